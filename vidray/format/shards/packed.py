"""Format version 2: a shard holds clips of any shape, each with named fields, and no padding."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from ...plan.units import USUAL_MULTIPLE
from ...storage.location import Location
from ..schema import ARRAY_TYPES, COLUMN, Fields, array_names, clip_schema
from ..tables import ClipRow, member_facts
from .destination import Destination
from .framing import Safetensors, read_tensor_header
from .interface import MISPLACED, ReadArray, ShardFormat, ShardRecord, UnitWriter
from .packed_writer import PackedWriter, place_row, publish
from .packing import PackedClip, PackedShard

_LENGTHS = pa.list_(pa.int64())
_SPAN = pa.struct({"byte_offset": pa.int64(), "byte_length": pa.int64(), "shape": _LENGTHS})


class PackedShards(ShardFormat):
    """The shard format of version 2."""

    version = 2
    stores_batches = False
    takes_frames_in_place = False
    shape_column = "shape"

    @property
    def unit_multiple(self) -> int:
        return USUAL_MULTIPLE  # not the batch size, which may change on a resume

    def fields_in(self, manifest: Mapping[str, Any]) -> Fields:
        fields: Fields = manifest["fields"]
        if not all(kind["dtype"] in (*ARRAY_TYPES, "string") for kind in fields.values()):
            raise ValueError("unknown dtype")
        return fields

    def manifest_entries(self, fields: Fields) -> dict[str, Any]:
        return {"format_version": self.version, "fields": fields}

    def clip_schema(self, fields: Fields) -> pa.Schema:
        columns = list(clip_schema(self.settings.clips))
        in_table = {name: _column_type(kind) for name, kind in fields.items() if kind["encoding"] == COLUMN}
        if in_table:
            columns.append(("fields", pa.struct(in_table)))
        columns.append(("shape", _LENGTHS))
        if self.settings.output.compress == "jpeg":
            columns.append(("frame_byte_lengths", _LENGTHS))
        if array_names(fields):
            columns.append(("arrays", pa.struct(dict.fromkeys(array_names(fields), _SPAN))))
        return pa.schema(columns)

    def shape_of(self, row: ClipRow, shard_record: Callable[[str], ShardRecord]) -> tuple[int, ...]:
        return tuple(row["shape"])

    def writer(self, destination: Destination, inputs: pa.Table) -> UnitWriter:
        return PackedWriter(destination, self.settings.output, inputs, self.clip_schema)

    def copy(
        self, rows: list[ClipRow], shard: ShardRecord, read: ReadArray, fields: Fields, to: Destination, path: str
    ) -> tuple[ShardRecord, list[ClipRow]]:
        def read_field(name: str, span: Mapping[str, Any]) -> np.ndarray:
            if fields[name]["encoding"] == "raw":
                return read(shard["path"], span["byte_offset"], span["shape"], fields[name]["dtype"])
            return read(shard["path"], span["byte_offset"], [span["byte_length"]], "uint8")

        packed = PackedShard(to.output / path, to.staging)
        try:
            for row in rows:
                arrays = {name: read_field(name, span) for name, span in _spans_of(row, fields).items()}
                packed.add(PackedClip(member_facts(row), arrays, self.settings.output.compress or "raw"))
            record, places = publish(path, packed, to.fence)
        finally:
            packed.discard()
        for number, (row, place) in enumerate(zip(rows, places, strict=True)):
            place_row(row, path, number, place)
        return record, rows

    def count_rows(self, shard: ShardRecord) -> int:
        return int(shard["rows"])

    def find_fault(self, file: Location, shard: ShardRecord, rows: pa.Table, fields: Fields) -> str | None:
        extents = {}
        for row in rows.to_pylist():
            for name, span in _spans_of(row, fields).items():
                length = span["byte_length"]
                expected = {
                    "raw": prod(span["shape"]) * np.dtype(fields[name]["dtype"]).itemsize,
                    "jpeg": sum(row.get("frame_byte_lengths", ())),
                }
                if length != expected.get(fields[name]["encoding"], length):
                    return MISPLACED
                extents[f"{row['row']}.{name}"] = [span["byte_offset"], span["byte_offset"] + length]
        if shard["path"].endswith(Safetensors.suffix):
            data_start, tensors = read_tensor_header(file)
            stated = {name: [data_start + end for end in tensor["data_offsets"]] for name, tensor in tensors.items()}
            are_in_place = extents == stated
        else:
            are_in_place = bool((np.diff([0, *np.ravel(sorted(extents.values())), shard["size"]]) >= 0).all())
        return None if are_in_place else MISPLACED


def _spans_of(row: ClipRow, fields: Fields) -> dict[str, Mapping[str, Any]]:
    """For each of a clip's fields that lies in the shard, its `byte_offset`, `byte_length` and `shape`."""
    frames = {"frames": row} if "frames" in fields else {}
    return frames | {name: row["arrays"][name] for name in array_names(fields)}


def _column_type(kind: dict[str, Any]) -> pa.DataType:
    item = pa.string() if kind["dtype"] == "string" else pa.from_numpy_dtype(np.dtype(kind["dtype"]))
    return pa.list_(item) if kind["axes"] else item
