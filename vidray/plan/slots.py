"""Which slots of which clips show each frame."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np


class SlotMap:
    def __init__(self, shown: np.ndarray) -> None:
        """`shown` is [clips, length]: the frame that fills each slot, or -1."""
        self._length = shown.shape[1]
        self._slots = np.argsort(shown, axis=None, kind="stable")
        self._frames = shown.ravel()[self._slots]

    def count(self, numbers: np.ndarray) -> int:
        """How many slots show a stretch of the wanted frames."""
        return int(np.diff(np.searchsorted(self._frames, (numbers[0], numbers[-1] + 1)))[0])

    def blocks(self, numbers: np.ndarray) -> Iterator[tuple[int, int, slice]]:
        """For a stretch of the wanted frames: a clip, a slot in it, and the frames of the stretch that go there."""
        low, high = np.searchsorted(self._frames, (numbers[0], numbers[-1] + 1))
        order = np.argsort(self._slots[low:high])
        slots = self._slots[low:high][order]
        frames = np.searchsorted(numbers, self._frames[low:high][order])
        breaks = (np.diff(slots) != 1) | (np.diff(frames) != 1) | (slots[1:] % self._length == 0)
        for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(slots)]):
            first = int(frames[start])
            (clip, slot) = divmod(int(slots[start]), self._length)
            yield clip, slot, slice(first, first + stop - start)
