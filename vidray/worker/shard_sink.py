"""A work unit's sink: frames and finished clips go to its shards."""

import threading
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ..clip import Clip
from ..extract.assembly import Assembler
from ..extract.events import Assembled, Event, Retracted, Settled
from ..extract.selection import Selection
from ..extract.sink import EntryBuffer
from ..extract.steps import Answer, forms_for
from ..format.schema import Fields, own_fields
from ..format.shards import FinishedClip, FramePlace, ShardFormat
from ..format.shards.destination import Destination
from ..format.tables import shared_columns
from ..stages import timed
from ..storage.refusals import NoAnswer
from .model import CallModel, Result


class ShardSink:
    """Connects a stream to a unit's shard writer, and to the model."""

    def __init__(
        self, shard_format: ShardFormat, destination: Destination, inputs: pa.Table, call_model: CallModel | None
    ) -> None:
        settings = shard_format.settings
        self.writer = shard_format.writer(destination, inputs)
        self.fields: Fields = own_fields(settings)  # a model's join at its first call
        self.ends_unanswered = False  # whether the model raised on the latest clip
        self._storage = destination.output.storage
        self._started = time.time()
        self._pixels = settings.clips.pixels
        self._shared = shared_columns(inputs)
        self._call_model = call_model
        forms = forms_for(settings.clips, has_model=bool(call_model), compresses=bool(settings.output.compress))
        in_place = [forms.pop("frames")] if shard_format.takes_frames_in_place else []
        self._assembler = Assembler(forms)
        self.forms = list(dict.fromkeys([*in_place, *self._assembler.forms]))

    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> EntryBuffer:
        rows = self.writer.reserve(position, selection.facts, selection.sample.shown, selection.canvas.size)
        if not rows:
            return self._assembler.reserve(position, selection, wakeup)
        in_memory = self._assembler.reserve(position, selection, wakeup) if self._assembler.forms else None
        return _InPlace(rows, in_memory)

    def rewind(self) -> None:
        self.writer.rewind()

    def run_model(self, assembled: list[Assembled]) -> list[Answer]:
        """A model may ask a server, whose outage is waited out as a store's is."""
        clips = [
            Clip(frames=clip.arrays["frames"], fields=clip.fields, _pixels=self._pixels, **self._facts_of(clip))
            for clip in assembled
        ]

        def call() -> Result:
            assert self._call_model
            return self._call_model(clips, self._started)

        try:
            kinds, answers = call()
        except NoAnswer as silence:
            kinds, answers = self._storage.retry_after_outage(silence, call)
        self.fields |= kinds
        return answers

    def store(self, event: Event) -> None:
        if isinstance(event, Assembled) and not event.failed_rule:
            self.ends_unanswered = bool(event.model_error)
        match event:
            case Assembled() if event.is_kept:
                shape = event.shape(self._pixels)
                frames = event.arrays.get("frames")
                clip = FinishedClip(event.position, event.facts, shape, frames, event.compressed, event.fields)
                self.writer.add(clip, self.fields)
            case Retracted():
                self.writer.retract()
            case Settled():
                self.writer.settle()

    def _facts_of(self, clip: Assembled) -> dict[str, Any]:
        return clip.facts | dict(self._shared.slice(clip.position, 1).to_pylist()[0])


class _InPlace:
    """Frames go straight to their rows in the shards, and also to a place in memory if they are to be scored."""

    def __init__(self, rows: FramePlace, in_memory: EntryBuffer | None) -> None:
        self._rows = rows
        self._in_memory = in_memory

    def held_bytes(self, numbers: np.ndarray) -> int:
        return self._in_memory.held_bytes(numbers) if self._in_memory else 0

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        with timed("writing"):
            self._rows.put(numbers, pixels[0])
        if self._in_memory:
            self._in_memory.put(numbers, pixels[-1:])

    def ready(self) -> Iterable[Assembled]:
        return self._in_memory.ready() if self._in_memory else ()

    def commit(self) -> None:
        self._rows.commit()

    def halt(self) -> None:
        if self._in_memory:
            self._in_memory.halt()
