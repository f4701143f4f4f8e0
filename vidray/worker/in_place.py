"""The sink of format version 1: lanes write frames straight to their reserved places in the shards."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ..extract.assembly import Assembled, Assembler
from ..extract.path import Place, Settled
from ..extract.selection import Selection
from ..extract.steps import Event, forms_for
from ..format.schema import Fields, clip_schema
from ..format.shards.fixed_writer import Placement, ShardWriter
from ..format.tables import ClipFacts, fixed_clips, shared_columns, with_shared
from ..settings import Pixels, Settings


class InPlace:
    fields: Fields | None = None

    def __init__(self, writer: ShardWriter, inputs: pa.Table, settings: Settings) -> None:
        self.writer, self._shared, self._settings = writer, shared_columns(inputs), settings
        self._for_scores = Assembler({"gray": forms_for(settings)["gray"]}) if settings.scores else None
        self._facts: list[ClipFacts | None] = []
        self._scores: dict[tuple[int, int], Any] = {}

    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> Place[Assembled]:
        facts = selection.facts

        def describe(clip: int, is_padding: bool) -> dict[str, Any]:
            return {**self._shared.slice(position, 1).to_pylist()[0], **facts.of(clip), "is_padding": is_padding}

        placement = self.writer.reserve(position, selection.sample.shown, selection.canvas.size, describe)
        beside = self._for_scores.reserve(position, selection, wakeup) if self._for_scores else None
        return _Rows(self.writer, placement, self._settings.pixels, beside)

    def rewind(self) -> None:
        self.writer.rewind()

    def store(self, event: Event) -> None:
        if isinstance(event, Assembled):
            self._scores[event.position, event.clip_index] = event.scores
        elif isinstance(event, Settled):
            self._facts.append(event.selection.facts if event.selection else None)

    def finish(self) -> tuple[list[dict[str, Any]], pa.Table]:
        """The shards' records, and the clips table."""
        shards, stored = self.writer.finish()
        schema = clip_schema(self._settings, None)
        if not stored:
            return shards, with_shared(self._shared, [], schema.empty_table())
        owners, columns = fixed_clips(self._facts, stored, self._settings.batch_size)
        if self._settings.scores:
            columns["scores"] = [self._scores[key] for key in zip(owners, columns["clip_index"], strict=True)]
        return shards, with_shared(self._shared, owners, pa.table({n: columns[n] for n in schema.names}, schema))


class _Rows:
    """With `beside`, the frames also go to a place in memory."""

    def __init__(
        self, writer: ShardWriter, placement: Placement, form: Pixels, beside: Place[Assembled] | None
    ) -> None:
        self._writer, self._placement, self._beside = writer, placement, beside
        self.forms = list(dict.fromkeys([form, *(beside.forms if beside else ())]))

    def held_bytes(self, numbers: np.ndarray) -> int:
        return self._beside.held_bytes(numbers) if self._beside else 0

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        self._writer.put(self._placement, numbers, pixels[0])
        if self._beside:
            self._beside.put(numbers, pixels[-1:])

    def ready(self) -> Iterable[Assembled]:
        return self._beside.ready() if self._beside else ()

    def commit(self) -> None:
        self._writer.commit(self._placement)

    def halt(self) -> None:
        if self._beside:
            self._beside.halt()
