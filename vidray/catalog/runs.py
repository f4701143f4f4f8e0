"""Confirm that two videos share footage: their hashes must agree over a run, in step with each other."""

from typing import NamedTuple

import numpy as np

from .hashes import HASH_SECONDS, STEP_SECONDS, distances, is_flat

_ALIKE_BITS = 64  # unrelated pictures differ in about 128
_USUAL_BITS_MOST = 40  # the median over a run
_STILL_USUAL_BITS_MOST = 20  # slides of one template are nearer to each other than unrelated pictures are
_STILL_BITS = 12
_STILL_STEPS = 4
_GAP_STEPS_MOST = 2


class Run(NamedTuple):
    """Hashes from `first` on in one video match those from `first + shift` on in the other."""

    first: int
    shift: int
    matches: np.ndarray  # for each hash of the run
    usual_bits: float

    @property
    def seconds(self) -> float:
        return covered_seconds(len(self.matches))


def covered_seconds(hashes: int) -> float:
    return (hashes - 1) * STEP_SECONDS + HASH_SECONDS if hashes else 0.0


def longest_run(one: np.ndarray, other: np.ndarray, shift: int) -> Run | None:
    first = max(-shift, 0)
    stop = min(len(one), len(other) - shift)
    own = one[first:stop]
    bits = distances(own, other[first + shift : stop + shift])
    is_alike = (bits <= _ALIKE_BITS) & ~is_flat(own)
    places = np.flatnonzero(is_alike)
    if not len(places):
        return None
    best = max(np.split(places, np.flatnonzero(np.diff(places) > _GAP_STEPS_MOST + 1) + 1), key=len)
    span = slice(best[0], best[-1] + 1)
    usual_bits = float(np.sort(bits[best])[len(best) // 2])
    is_still = still_hashes(one)[first:][best].mean() > 0.5 if usual_bits > _STILL_USUAL_BITS_MOST else False
    if usual_bits > _USUAL_BITS_MOST or is_still:
        return None
    return Run(first + int(best[0]), shift, is_alike[span], usual_bits)


def still_hashes(hashes: np.ndarray) -> np.ndarray:
    """Those whose picture is the same a second before or after."""
    is_still = np.zeros(len(hashes), bool)
    is_unchanged = distances(hashes[:-_STILL_STEPS], hashes[_STILL_STEPS:]) <= _STILL_BITS
    is_still[: len(is_unchanged)] |= is_unchanged
    is_still[_STILL_STEPS:] |= is_unchanged
    return is_still
