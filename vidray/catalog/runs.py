"""Confirm that two videos share footage: their hashes must agree over a run, in step with each other."""

from typing import NamedTuple

import numpy as np

from .hashes import CHANGE, HASH_SECONDS, PICTURE, STEP_SECONDS, distances, is_blank

_ALIKE_BITS = 64  # unrelated hashes differ in about 128
# Of the median over a run:
CHANGE_BITS_MOST = 75
_STILL_BITS_MOST = 20  # slides of one template are nearer to each other than unrelated pictures are
_MOVING_SHARE_LEAST = 1 / 3  # of a run's steps, for it to be judged by its changes
_GAP_STEPS_MOST = 2


class Run(NamedTuple):
    """Steps from `first` on in one video match those from `first + shift` on in the other."""

    first: int
    shift: int
    matches: np.ndarray  # for each step of the run
    moves: np.ndarray  # for each, whether both videos change there
    usual_bits: float

    @property
    def seconds(self) -> float:
        return covered_seconds(len(self.matches))


def covered_seconds(steps: int) -> float:
    return (steps - 1) * STEP_SECONDS + HASH_SECONDS if steps else 0.0


def longest_run(one: np.ndarray, other: np.ndarray, shift: int) -> Run | None:
    first = max(-shift, 0)
    stop = min(len(one), len(other) - shift)
    own = one[first:stop]
    theirs = other[first + shift : stop + shift]
    bits = distances(own, theirs)
    is_known = ~is_blank(own) & ~is_blank(theirs)
    is_alike = ((bits <= _ALIKE_BITS) & is_known).any(axis=1)
    places = np.flatnonzero(is_alike)
    if not len(places):
        return None
    best = max(np.split(places, np.flatnonzero(np.diff(places) > _GAP_STEPS_MOST + 1) + 1), key=len)
    moving = best[is_known[best, CHANGE]]
    is_moving = len(moving) >= _MOVING_SHARE_LEAST * len(best)
    telling_bits = bits[moving, CHANGE] if is_moving else bits[best, PICTURE]
    usual_bits = float(np.sort(telling_bits)[len(telling_bits) // 2])
    if usual_bits > (CHANGE_BITS_MOST if is_moving else _STILL_BITS_MOST):
        return None
    span = slice(best[0], best[-1] + 1)
    return Run(first + int(best[0]), shift, is_alike[span], is_known[span, CHANGE], usual_bits)
