"""Group the inputs into work units. Nothing here depends on the cluster, so the output does not either."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Literal

import numpy as np

from ..settings.values import Size

MAX_UNITS = 10_000  # Ray Data slows down badly with more blocks
_USUAL_MOST_VIDEOS, _USUAL_BATCH = 64, 8
_BUNDLED_UNITS_MOST = 32
_LAST_UNITS, _LAST_UNITS_VIDEOS = 48, 8  # small ones, so that a pool runs out of work all at once
_LEAST_BYTES, _USUAL_MOST_BYTES = 32_000_000, 1_000_000_000


@dataclass(frozen=True)
class Entry:
    """What the decoding side needs to know of one input."""

    source: str  # free of secrets
    start: float | None = None
    end: float | None = None
    resize: Size | Literal["source"] | None = None
    frame_numbers: tuple[int, ...] | None = None  # either of these picks the frames of one clip
    timestamps: tuple[float, ...] | None = None


def unit_bounds(sizes: np.ndarray, batch_size: int = _USUAL_BATCH) -> list[int]:
    """Video ids at which units start, then the count of videos. A size of 0 is unknown."""
    count, total_bytes = len(sizes), int(sizes.sum())
    usual = max(min(ceil(sqrt(count) / 2), _USUAL_MOST_VIDEOS), ceil(count / (MAX_UNITS - 2 * _LAST_UNITS)))
    # Where each video gives the same number of clips, a multiple of the batch size needs no padding.
    usual, last = (n + -n % batch_size if n > batch_size else n for n in (usual, min(usual, _LAST_UNITS_VIDEOS)))
    most_bytes = max(min(total_bytes // 16, _USUAL_MOST_BYTES), _LEAST_BYTES, 2 * total_bytes // MAX_UNITS)

    ends = np.cumsum(sizes)
    bounds = [0]
    while (first := bounds[-1]) < count:
        fitting = int(np.searchsorted(ends, ends[first] - sizes[first] + most_bytes, side="right"))
        most_videos = usual if count - first >= usual + _LAST_UNITS * last else last
        bounds.append(max(first + 1, min(first + most_videos, fitting)))
    return bounds


def heaviest_first(unit_bytes: Mapping[int, int]) -> list[int]:
    """An order of work that leaves no long file for the end."""
    return sorted(unit_bytes, key=lambda unit: -unit_bytes[unit])


def bundle(units: list[int], shared_file: Callable[[int], str | None]) -> list[list[int]]:
    """Units for one actor to take in a row: those that all start in one file, which each actor would have to scan."""
    bundles: dict[object, list[int]] = {}
    for unit in units:
        bundles.setdefault(shared_file(unit) or unit, []).append(unit)
    return [
        some[i : i + _BUNDLED_UNITS_MOST] for some in bundles.values() for i in range(0, len(some), _BUNDLED_UNITS_MOST)
    ]
