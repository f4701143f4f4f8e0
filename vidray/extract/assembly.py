"""The sink that puts whole clips together in memory, and gives them out in order."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..plan.slots import SlotMap
from ..settings import Pixels
from .events import Assembled
from .selection import Selection

_UNREAD_BYTES_MOST = 64 << 20


class Assembler:
    """The sink of every reader that wants whole clips as arrays."""

    def __init__(self, named_forms: Mapping[str, Pixels], arrays: Any = np) -> None:
        """Each clip is wanted in these pixel settings, under these names. `arrays` is NumPy or CuPy."""
        self.named_forms = named_forms
        self.forms = list(dict.fromkeys(named_forms.values()))
        self.arrays = arrays

    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> "_Clips":
        return _Clips(self, position, selection, wakeup)

    def rewind(self) -> None:
        """There is nothing to take back, since places share no memory."""


class _Clips:
    """One entry's clips, while lanes fill them."""

    def __init__(self, assembler: Assembler, position: int, selection: Selection, wakeup: threading.Event) -> None:
        shown = selection.sample.shown
        self._forms = assembler.forms
        self._named_forms = assembler.named_forms
        self._arrays = assembler.arrays
        self._position = position
        self._selection = selection
        self._frame_bytes = sum(form.frame_bytes(*selection.canvas.size) for form in self._forms)
        self._clip_bytes = shown.shape[1] * self._frame_bytes
        self._slots = SlotMap(shown)
        self._missing = (shown >= 0).sum(axis=1).tolist() if self._forms else [0] * len(shown)  # frames of each clip
        self._begun: dict[int, list[Any]] = {}  # each clip's array in each form
        self._next = 0
        self._is_halted = False
        self._wakeup = wakeup
        self._changed = threading.Condition()

    def held_bytes(self, numbers: np.ndarray) -> int:
        return self._slots.count(numbers) * self._frame_bytes

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        with self._changed:
            # One task may give a whole film. A lane waits only for the reader, so lanes never wait for each other.
            self._changed.wait_for(lambda: self._is_halted or not self._is_far_ahead())
        for clip, slot, frames in self._slots.blocks(numbers):
            count = frames.stop - frames.start
            with self._changed:
                if clip not in self._begun:
                    self._begun[clip] = self._new_clip(clip)
                targets = self._begun[clip]
            for target, block, form in zip(targets, pixels, self._forms, strict=True):
                by_time = target.swapaxes(0, form.layout.index("T"))
                by_time[slot : slot + count] = block[frames]
            if self._arrays is not np:
                self._arrays.cuda.get_current_stream().synchronize()
            with self._changed:
                self._missing[clip] -= count
                if clip == self._next and not self._missing[clip]:
                    self._wakeup.set()

    def ready(self) -> Iterator[Assembled]:
        while self._next_is_whole():
            with self._changed:
                clip = self._next
                self._next += 1
                by_form = dict(zip(self._forms, self._begun.pop(clip, ()), strict=True))
                self._changed.notify_all()
            arrays = {name: by_form[form] for name, form in self._named_forms.items()}
            yield Assembled(self._position, self._selection, clip, arrays)

    def commit(self) -> None:
        assert self._next == len(self._missing)

    def halt(self) -> None:
        with self._changed:
            self._is_halted = True
            self._changed.notify_all()

    def _is_far_ahead(self) -> bool:
        return self._next_is_whole() and len(self._begun) * self._clip_bytes > _UNREAD_BYTES_MOST

    def _next_is_whole(self) -> bool:
        return self._next < len(self._missing) and not self._missing[self._next]

    def _new_clip(self, clip: int) -> list[Any]:
        shown = self._selection.sample.shown[clip, : self._selection.sample.lengths[clip]]
        make = self._arrays.zeros if shown.min() < 0 else self._arrays.empty
        return [make(form.clip_shape(self._selection.canvas.size, len(shown)), form.dtype) for form in self._forms]
