"""The loader's sink: an order's frames go straight into its samples' slots."""

import threading
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from ..extract.events import Assembled
from ..extract.selection import Selection
from ..plan.slots import SlotMap
from ..settings import Pixels


class SlotSink:
    """For a stream of one entry with one clip, so it is its own place."""

    def __init__(self, slots: list[Any], pixels: Pixels) -> None:
        """`slots` has an array for each crop."""
        self.forms = [pixels]
        self._by_time = [slot.swapaxes(0, pixels.layout.index("T")) for slot in slots]

    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> "SlotSink":
        (shown,) = selection.sample.shown
        self._clip: Assembled | None = Assembled(position, selection, 0, {})
        self._places = SlotMap(selection.sample.shown)
        self._missing = int((shown >= 0).sum())
        if self._missing < len(shown):
            for frames in self._by_time:
                frames[self._missing :] = 0
        return self

    def rewind(self) -> None:
        """The next `reserve` starts the slots afresh."""

    def held_bytes(self, numbers: np.ndarray) -> int:
        return 0

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        for _, first, own in self._places.blocks(numbers):
            count = own.stop - own.start
            for frames, block in zip(self._by_time, pixels, strict=True):
                frames[first : first + count] = block[own]
            self._missing -= count
        if not isinstance(pixels[0], np.ndarray):
            import_module("cupy").cuda.get_current_stream().synchronize()

    def ready(self) -> Iterator[Assembled]:
        if self._clip and not self._missing:
            clip = self._clip
            self._clip = None
            yield clip

    def commit(self) -> None:
        assert not self._missing

    def halt(self) -> None:
        """`put` never waits."""
