"""Build the `clips` and `videos` tables."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .schema import PLACE_COLUMNS, SHARED_COLUMNS
from .shards.fixed_writer import StoredRows

_ROWS_AT_ONCE, _BYTES_AT_ONCE = 4096, 128 << 20  # one array holds under 2 GiB of text


@dataclass(frozen=True)
class ClipFacts:
    """One video's clips. Each array has a row for each."""

    frame_numbers: np.ndarray
    timestamps: np.ndarray
    sample_times: np.ndarray | None
    lengths: np.ndarray
    shot_indexes: np.ndarray | None

    def of(self, clip: int) -> dict[str, Any]:
        slots = clip, slice(self.lengths[clip])
        return {
            "clip_index": clip,
            "frame_numbers": self.frame_numbers[slots].copy(),
            "timestamps": self.timestamps[slots].copy(),
            "sample_times": None if self.sample_times is None else self.sample_times[slots].copy(),
            "num_real_frames": int((self.frame_numbers[clip] >= 0).sum()),
        } | ({} if self.shot_indexes is None else {"shot_index": int(self.shot_indexes[clip])})


def shared_columns(inputs: pa.Table) -> pa.Table:
    return inputs.select([name for name in SHARED_COLUMNS if name in inputs.column_names])


def with_shared(inputs: pa.Table, owners: Sequence[int] | np.ndarray, own: pa.Table) -> pa.Table:
    return beside(take_rows(shared_columns(inputs), owners), own)


def member_facts(row: dict[str, Any]) -> dict[str, Any]:
    """What the JSON in a tar says of a row: all but its place."""
    return {n: cell for n, cell in row.items() if n not in PLACE_COLUMNS or n in ("is_padding", "frame_byte_lengths")}


def fixed_clips(
    facts: Sequence[ClipFacts | None], stored: list[StoredRows], batch_size: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """For format version 1: the video of each row, and its columns."""
    counts = [len(part.rows) for part in stored]

    def repeated(name: str) -> np.ndarray:
        return np.repeat([getattr(part, name) for part in stored], counts)

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in stored])

    def per_clip(name: str) -> Any:
        arrays = [(getattr(facts[part.owner], name), part.clip_indexes) for part in stored]
        return None if arrays[0][0] is None else np.concatenate([array[clips] for array, clips in arrays])

    numbers = per_clip("frame_numbers")
    return repeated("owner"), {
        "clip_index": joined("clip_indexes"),
        "frame_numbers": _lists(numbers, len(numbers)),
        "timestamps": _lists(per_clip("timestamps"), len(numbers)),
        "sample_times": _lists(per_clip("sample_times"), len(numbers)),
        "num_real_frames": (numbers >= 0).sum(axis=1),
        "is_padding": repeated("is_padding"),
        "shard": repeated("shard"),
        "row": joined("rows"),
        "batch": joined("rows") // batch_size,
        "byte_offset": joined("byte_offsets"),
        "byte_length": repeated("byte_length"),
        "shot_index": per_clip("shot_indexes"),
    }


def take_rows(table: pa.Table, rows: Sequence[int] | np.ndarray) -> pa.Table:
    """As `take`, which joins a column's chunks first, and fails where they or its result pass 2 GiB."""
    rows, batches = np.asarray(rows, np.int64), table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    homes, taken = np.searchsorted(starts, rows, side="right") - 1, []
    for first, stop in pairwise([*np.flatnonzero(np.diff(homes, prepend=-1)), len(rows)]):
        batch = batches[homes[first]]
        step = min(max(_BYTES_AT_ONCE // (batch.nbytes + 1), 1) * 64, _ROWS_AT_ONCE)
        taken += [batch.take(rows[i : min(i + step, stop)] - starts[homes[first]]) for i in range(first, stop, step)]
    return pa.Table.from_batches(taken, table.schema)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With these columns: null where the table has none, in structs too."""
    columns = [
        _cast(table[field.name], field.type) if field.name in table.column_names else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> Any:
    if column.type == kind or not (pa.types.is_struct(kind) and pa.types.is_struct(column.type)):
        return column.cast(kind)
    parts = conformed(pa.table(column.flatten(), column.type.names), pa.schema(kind))
    return (
        pc.if_else(column.is_valid(), struct_of(parts), pa.scalar(None, kind))
        if column.null_count
        else struct_of(parts)
    )


def struct_of(table: pa.Table) -> pa.ChunkedArray:
    return pa.chunked_array([batch.to_struct_array() for batch in table.to_batches()], pa.struct(table.schema))


def rows_of(batch: pa.RecordBatch | pa.Table) -> list[dict[str, Any]]:
    """As `to_pylist`, with a slot's facts and a model's numbers in NumPy's types, which is quicker and keeps them."""
    columns = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name == "fields":
            parts = zip(*map(_as_numpy, column.flatten()), strict=True)
            columns[name] = [dict(zip(column.type.names, part, strict=True)) for part in parts]
        else:
            is_per_slot = name in ("frame_numbers", "timestamps", "sample_times") and not column.null_count
            columns[name] = _as_numpy(column) if is_per_slot else column.to_pylist()
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _as_numpy(column: Any) -> list[Any]:
    cells = column.to_numpy(zero_copy_only=False)
    return [cell.copy() for cell in cells] if pa.types.is_list(column.type) else list(cells)


def beside(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], schema=pa.schema([*left.schema, *right.schema]))


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Each in the place of the column of its name, or at the end."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def to_parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    rows = max(_BYTES_AT_ONCE * len(table) // (table.nbytes + 1), 1) if table.nbytes > _BYTES_AT_ONCE else None
    with pq.ParquetWriter(file, table.schema, compression="zstd") as writer:
        if len(table):  # Hugging Face's reader fails on an empty row group
            writer.write_table(table, rows)
    return file.getvalue()


def from_parquet(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    schema, batches = parquet_batches(data, columns)
    return pa.Table.from_batches(batches, schema)


def parquet_batches(data: bytes, columns: Sequence[str] | None = None) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Of `columns`, those that the file has."""
    file = pq.ParquetFile(pa.BufferReader(data))
    schema = pa.schema(field for field in file.schema_arrow if columns is None or field.name in columns)
    rows = _ROWS_AT_ONCE // (4 if "extra" in schema.names else 1)
    groups = range(file.num_row_groups)
    return schema, (b for group in groups for b in file.iter_batches(rows, [group], schema.names, use_threads=False))


def _lists(rows: np.ndarray | None, count: int) -> pa.Array:
    if rows is None:
        return pa.nulls(count, pa.list_(pa.float64()))
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * rows.shape[1], rows.ravel())
