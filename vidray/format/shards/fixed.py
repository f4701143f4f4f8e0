"""Format version 1: a shard holds raw clips of one shape, in whole batches."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.location import Location
from ..schema import Fields, clip_schema, own_fields
from ..tables import ClipRow, member_facts
from .destination import Destination
from .fixed_writer import FixedWriter, padding_rows
from .framing import FRAMINGS, Safetensors, WebDataset, npy_header, read_tensor_header
from .interface import MISPLACED, ReadArray, ShardFormat, ShardRecord, UnitWriter
from .shard_file import ShardFile


class FixedShards(ShardFormat):
    """The shard format of version 1."""

    version = 1
    stores_batches = True
    takes_frames_in_place = True
    shape_column = "shard"

    @property
    def unit_multiple(self) -> int:
        return self.settings.output.batch_size

    def fields_in(self, manifest: Mapping[str, Any]) -> Fields:
        if not all(isinstance(side, int) for shard in manifest["shards"] for side in shard["shape"]):
            raise ValueError("a shard's shape is not whole numbers")
        return own_fields(self.settings)

    def manifest_entries(self, fields: Fields) -> dict[str, Any]:
        return {"format_version": self.version}

    def clip_schema(self, fields: Fields) -> pa.Schema:
        return clip_schema(self.settings.clips)

    def shape_of(self, row: ClipRow, shard_record: Callable[[str], ShardRecord]) -> tuple[int, ...]:
        return tuple(shard_record(row["shard"])["shape"][1:])

    def writer(self, destination: Destination, inputs: pa.Table) -> UnitWriter:
        return FixedWriter(destination, self.settings.clips, self.settings.output, inputs)

    def copy(
        self, rows: list[ClipRow], shard: ShardRecord, read: ReadArray, fields: Fields, to: Destination, path: str
    ) -> tuple[ShardRecord, list[ClipRow]]:
        output = self.settings.output
        framing = FRAMINGS[output.format](tuple(shard["shape"][1:]), self.settings.clips.pixels.dtype)
        real = len(rows)
        rows = rows + [rows[-1] | {"is_padding": True} for _ in range(padding_rows(real, output))]
        with ShardFile(to.output / path, to.staging, framing) as file:
            for number, row in enumerate(rows):
                facts = {name: cell for name, cell in row.items() if name != "scores"}  # a tar of version 1 has none
                framing.describe(number, partial(member_facts, facts))
                offset = framing.offset(number)
                if number < real:
                    file.write(offset, read(row["shard"], row["byte_offset"], [row["byte_length"]], "uint8"))
                row.update(shard=path, row=number, batch=number // output.batch_size, byte_offset=offset)
            record = file.seal(real, len(rows))
            to.fence()
            file.publish()
        return {"path": path, **record}, rows

    def count_rows(self, shard: ShardRecord) -> int:
        return int(shard["shape"][0])

    def find_fault(self, file: Location, shard: ShardRecord, rows: pa.Table, fields: Fields) -> str | None:
        shape = tuple(shard["shape"][1:])
        dtype = np.dtype(self.settings.clips.pixels.dtype)
        clip_bytes = prod(shape) * dtype.itemsize
        offsets = rows["byte_offset"].to_numpy()
        if shard["path"].endswith(Safetensors.suffix):
            header = read_tensor_header(file).tensors["frames"]
            agrees = header["shape"] == shard["shape"] and header["data_offsets"][1] == len(rows) * clip_bytes
            are_in_place = np.array_equal(offsets, shard["size"] - clip_bytes * np.arange(len(offsets), 0, -1))
        else:
            agrees = file.read(0, WebDataset(shape, dtype.name).offset(0)).endswith(npy_header(dtype, shape))
            are_in_place = (np.diff(offsets, append=shard["size"]) >= clip_bytes).all() and offsets[0] > 0
        if not agrees:
            return "its header and dataset.json differ on its shape or type"
        return None if are_in_place and (rows["byte_length"].to_numpy() == clip_bytes).all() else MISPLACED
