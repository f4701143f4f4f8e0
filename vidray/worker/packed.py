"""The sink of format version 2: clips are put together in memory, go through the steps, and are then packed."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..clip import Batch, Clip, batch_of
from ..extract.assembly import Assembled, Assembler
from ..extract.path import Retracted, Settled
from ..extract.steps import Event, forms_for
from ..format.schema import COLUMN, Fields, array_names, clip_schema, own_fields
from ..format.shards.packed_writer import PackedWriter, place_row
from ..format.shards.packing import Row
from ..format.tables import member_facts, shared_columns, with_shared
from ..settings import Settings
from .model import CallModel


class Packed(Assembler):
    def __init__(
        self, writer: PackedWriter, inputs: pa.Table, settings: Settings, call_model: CallModel | None
    ) -> None:
        super().__init__(forms_for(settings))
        self.writer, self._shared, self._settings = writer, shared_columns(inputs), settings
        self._call_model = call_model
        self.fields: Fields = own_fields(settings)  # a model's join at its first call
        self._rows: list[dict[str, Any]] = []
        self._owners: list[int] = []

    def run_model(self, clips: list[Assembled]) -> list[dict[str, Any]]:
        assert self._call_model
        kinds, values = self._call_model(self._batch(clips))
        self.fields |= kinds
        return values

    def store(self, event: Event) -> None:
        if isinstance(event, Settled):
            self.writer.settle()
        elif isinstance(event, Retracted):
            self.writer.retract()
            while self._owners[-1:] == [event.position]:
                del self._owners[-1], self._rows[-1]
        elif not event.failed_rule:
            self._add(event)

    def finish(self) -> tuple[list[dict[str, Any]], pa.Table]:
        """The shards' records, and the clips table."""
        sealed, rows = self.writer.finish(), iter(self._rows)
        for shard, places in sealed:
            for number, spans in enumerate(places):
                place_row(next(rows), shard["path"], number, spans)
        own = pa.Table.from_pylist(self._rows, clip_schema(self._settings, self.fields))
        return [shard for shard, _ in sealed], with_shared(self._shared, self._owners, own)

    def _add(self, clip: Assembled) -> None:
        settings, arrays = self._settings, {name: clip.fields[name] for name in array_names(self.fields)}
        row = clip.facts | {"is_padding": False, "shape": clip.shape(settings)}
        if values := {name: clip.fields[name] for name, kind in self.fields.items() if kind["encoding"] == COLUMN}:
            row["fields"] = values
        row["arrays"] = {name: {"shape": array.shape} for name, array in arrays.items()}
        if clip.compressed:
            arrays = {"frames": np.frombuffer(b"".join(clip.compressed), np.uint8), **arrays}
            row |= {"frame_byte_lengths": list(map(len, clip.compressed))} if settings.compress == "jpeg" else {}
        elif settings.frames:
            arrays = {"frames": clip.arrays["frames"], **arrays}
        if arrays:
            facts = member_facts(self._shared_of(clip) | row) if settings.format == "webdataset" else {}
            self.writer.add(Row(facts, arrays, settings.compress or "raw"))
        self._rows.append(row)
        self._owners.append(clip.position)

    def _shared_of(self, clip: Assembled) -> dict[str, Any]:
        return dict(self._shared.slice(clip.position, 1).to_pylist()[0])

    def _batch(self, assembled: list[Assembled]) -> Batch:
        """The frames stay a list: the model's process stacks them, on its own device."""
        clips = [Clip(frames=None, fields=clip.fields, **clip.facts, **self._shared_of(clip)) for clip in assembled]
        return batch_of(clips, [clip.arrays["frames"] for clip in assembled], np.zeros(len(clips), bool))
