"""The sink that puts whole clips together in memory, and gives them out in order."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..plan.slots import SlotMap
from ..settings import Pixels, Settings
from ..settings.rules import Rule
from .selection import Selection

_UNREAD_BYTES_MOST = 64 << 20


@dataclass(eq=False)
class Assembled:
    """A clip on its way through the steps."""

    position: int
    selection: Selection
    clip_index: int
    arrays: dict[str, Any]  # by the names of the sink's forms
    scores: dict[str, float] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    compressed: list[bytes] | None = None
    failed_rule: Rule | None = None  # then it is dropped

    @property
    def facts(self) -> dict[str, Any]:
        return self.selection.facts.of(self.clip_index) | ({"scores": self.scores} if self.scores else {})

    def shape(self, settings: Settings) -> tuple[int, ...]:
        return settings.clip_shape(*self.selection.canvas.size, int(self.selection.sample.lengths[self.clip_index]))


class Assembler:
    def __init__(self, forms: Mapping[str, Pixels], arrays: Any = np) -> None:
        """`forms` names the pixel settings in which each clip is wanted. `arrays` is NumPy or CuPy."""
        self._forms, self._arrays = forms, arrays

    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> "_Clips":
        return _Clips(position, selection, self._forms, self._arrays, wakeup)

    def rewind(self) -> None:
        """Each place holds all that is its own."""


class _Clips:
    def __init__(
        self, position: int, selection: Selection, forms: Mapping[str, Pixels], arrays: Any, wakeup: threading.Event
    ) -> None:
        self._position, self._selection, self._forms, self._arrays = position, selection, forms, arrays
        self.forms = list(dict.fromkeys(forms.values()))
        self._frame_bytes = sum(form.frame_bytes(*selection.canvas.size) for form in self.forms)
        self._slots = SlotMap(selection.sample.shown)
        self._missing = ((selection.sample.shown >= 0).sum(axis=1) * bool(forms)).tolist()
        self._begun: dict[int, list[Any]] = {}
        self._next, self._is_halted = 0, False
        self._clip_bytes = selection.sample.shown.shape[1] * self._frame_bytes
        self._wakeup, self._changed = wakeup, threading.Condition()

    def held_bytes(self, numbers: np.ndarray) -> int:
        return self._slots.count(numbers) * self._frame_bytes

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        with self._changed:
            # One task may give a whole film. A lane waits only for the reader, so lanes never wait for each other.
            self._changed.wait_for(lambda: self._is_halted or not self._is_far_ahead())
        for clip, time, frames in self._slots.blocks(numbers):
            with self._changed:
                targets = self._begun.get(clip) or self._begun.setdefault(clip, self._new_clip(clip))
            for target, block, form in zip(targets, pixels, self.forms, strict=True):
                by_time = target.swapaxes(0, form.layout.index("T"))
                by_time[time : time + frames.stop - frames.start] = block[frames]
            if self._arrays is not np:
                self._arrays.cuda.get_current_stream().synchronize()
            with self._changed:
                self._missing[clip] -= frames.stop - frames.start
                if clip == self._next and not self._missing[clip]:
                    self._wakeup.set()

    def ready(self) -> Iterator[Assembled]:
        while self._next_is_whole():
            with self._changed:
                clip, self._next = self._next, self._next + 1
                arrays = dict(zip(self.forms, self._begun.pop(clip, ()), strict=True))
                self._changed.notify_all()
            yield Assembled(self._position, self._selection, clip, {n: arrays[form] for n, form in self._forms.items()})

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
        return [make(form.clip_shape(*self._selection.canvas.size, len(shown)), form.dtype) for form in self.forms]
