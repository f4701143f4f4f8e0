"""Group the inputs into work units. Nothing here depends on the cluster, so the output does not either."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

MAX_BLOCKS = 10_000  # Ray Data slows down badly with more
MOST_VIDEOS = 512  # in a unit, which is what a stop may lose
MOST_VIDEOS_WITH_A_MODEL = 64
USUAL_MULTIPLE = 8
_USUAL_MOST_VIDEOS = 64
_USUAL_MOST_UNITS = 10_000  # each costs a few files, so units grow before there are more
_BUNDLED_UNITS_MOST = 32
_LEAST_BYTES = 32_000_000
_USUAL_MOST_BYTES = 1_000_000_000
# A job ends with small units, so that its actors run out of work all at once.
_LAST_UNITS = 48
_LAST_UNITS_VIDEOS = 8


class UnitSpan(NamedTuple):
    """A work unit, and its rows among the entries."""

    unit: int
    first: int
    stop: int


Bundle = list[UnitSpan]  # units that one actor does in turn; to Ray Data, a block


def unit_bounds(
    sizes: np.ndarray, multiple: int = USUAL_MULTIPLE, cuts: Sequence[int] = (), limit: int = MOST_VIDEOS
) -> list[int]:
    """The video ids at which units start, and then the count of videos. A file's size of 0 is unknown.

    Units prefer a multiple of `multiple` videos. Where each video gives as many clips, a batch then needs no padding.
    A unit starts at each of `cuts`, which rise, and has at most `limit` videos.
    """

    def rounded_up(videos: int) -> int:
        videos = min(videos, limit)
        return min(videos + -videos % multiple, limit - limit % multiple) if videos > multiple else videos

    count = len(sizes)
    total_bytes = int(sizes.sum())
    of_least_bytes = _LEAST_BYTES * count // total_bytes if sizes.all() and count else 0
    most_videos = max(of_least_bytes, _USUAL_MOST_VIDEOS)
    videos = max(min(ceil(sqrt(count) / 2), most_videos), ceil(count / (_USUAL_MOST_UNITS - 2 * _LAST_UNITS)))
    usual_videos = rounded_up(videos)
    last_videos = rounded_up(min(videos, _LAST_UNITS_VIDEOS))
    most_bytes = max(min(total_bytes // 16, _USUAL_MOST_BYTES), _LEAST_BYTES, 2 * total_bytes // _USUAL_MOST_UNITS)

    ends = np.cumsum(sizes)
    bounds = [0]
    while bounds[-1] < count:
        first = bounds[-1]
        fitting = int(np.searchsorted(ends, ends[first] - sizes[first] + most_bytes, side="right"))
        is_near_the_end = count - first < usual_videos + _LAST_UNITS * last_videos
        own_videos = last_videos if is_near_the_end else usual_videos
        next_cut = cuts[bisect_right(cuts, first)] if cuts and first < cuts[-1] else count
        bounds.append(max(first + 1, min(first + own_videos, fitting, next_cut)))
    return bounds


def heaviest_first(unit_bytes: Mapping[int, int]) -> list[int]:
    """An order of work that leaves no long file for the end."""
    return sorted(unit_bytes, key=lambda unit: -unit_bytes[unit])


def bundle(units: list[int], shared_file: Callable[[int], str | None]) -> list[list[int]]:
    """Group the units that start in one file, which each actor would have to scan, so that one actor takes them."""
    by_file: dict[object, list[int]] = {}
    for unit in units:
        by_file.setdefault(shared_file(unit) or unit, []).append(unit)
    return [
        some[first : first + _BUNDLED_UNITS_MOST]
        for some in by_file.values()
        for first in range(0, len(some), _BUNDLED_UNITS_MOST)
    ]


def as_blocks(bundles: list[Bundle]) -> list[Bundle]:
    """Where there are too many, neighbours are joined. The first blocks take the most, so that actors end together."""
    if len(bundles) <= MAX_BLOCKS:
        return bundles
    starts = np.unique(np.rint(len(bundles) * (1 - np.linspace(1, 0, MAX_BLOCKS + 1) ** 2)).astype(np.int64))
    return [list(chain.from_iterable(bundles[first:stop])) for first, stop in pairwise(starts)]
