"""Which slots of which clips show each frame."""

from collections.abc import Iterator

import numpy as np


class SlotMap:
    """Finds the slots that a run of decoded frames fills."""

    def __init__(self, shown: np.ndarray) -> None:
        """`shown` is [clips, length]: the frame that fills each slot, or -1."""
        self._length = shown.shape[1]
        self._slots = np.argsort(shown, axis=None, kind="stable")
        self._frames = shown.ravel()[self._slots]

    def count(self, numbers: np.ndarray) -> int:
        """How many slots show a stretch of the wanted frames."""
        low, high = self._span_of(numbers)
        return high - low

    def blocks(self, numbers: np.ndarray) -> Iterator[tuple[int, int, slice]]:
        """For a stretch of the wanted frames: a clip, a slot in it, and the frames of the stretch that go there."""
        low, high = self._span_of(numbers)
        indexes = numbers.searchsorted(self._frames[low:high])
        # A stretch is a few dozen frames, for which plain Python is several times as fast as NumPy.
        pairs = sorted(zip(self._slots[low:high].tolist(), indexes.tolist(), strict=True))
        start = 0
        for stop, (slot, index) in enumerate(pairs, 1):
            goes_on = stop < len(pairs) and pairs[stop] == (slot + 1, index + 1) and (slot + 1) % self._length
            if not goes_on:
                first_slot, first_index = pairs[start]
                clip, place = divmod(first_slot, self._length)
                yield clip, place, slice(first_index, index + 1)
                start = stop

    def _span_of(self, numbers: np.ndarray) -> tuple[int, int]:
        return int(self._frames.searchsorted(numbers[0])), int(self._frames.searchsorted(numbers[-1], "right"))
