"""Build the `clips` and `videos` tables."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .format import CLIP_FIELDS, SHARED_COLUMNS, STORAGE_FIELDS, VIDEO_FIELDS
from .shards import StoredRows


@dataclass(frozen=True)
class ClipTimes:
    """One video's clips. Each array is [clips, length]."""

    frame_numbers: np.ndarray
    timestamps: np.ndarray
    sample_times: np.ndarray | None

    def facts(self, clip: int) -> dict[str, Any]:
        return {
            "clip_index": clip,
            "frame_numbers": self.frame_numbers[clip].tolist(),
            "timestamps": self.timestamps[clip].tolist(),
            "sample_times": None if self.sample_times is None else self.sample_times[clip].tolist(),
            "num_real_frames": int((self.frame_numbers[clip] >= 0).sum()),
        }


def shared_columns(inputs: pa.Table) -> pa.Table:
    return inputs.select([name for name in SHARED_COLUMNS if name in inputs.column_names])


def videos_table(inputs: pa.Table, rows: list[dict[str, Any]]) -> pa.Table:
    return beside(shared_columns(inputs), pa.Table.from_pylist(rows, VIDEO_FIELDS))


def clips_table(
    inputs: pa.Table, times: Sequence[ClipTimes | None], stored: list[StoredRows], batch_size: int
) -> pa.Table:
    schema = pa.schema([*CLIP_FIELDS, *STORAGE_FIELDS])
    if not stored:
        return beside(shared_columns(inputs)[:0], schema.empty_table())
    counts = [len(part.rows) for part in stored]

    def repeated(name: str) -> np.ndarray:
        return np.repeat([getattr(part, name) for part in stored], counts)

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in stored])

    def per_slot(name: str) -> np.ndarray | None:
        arrays = [(getattr(times[part.owner], name), part.clip_indexes) for part in stored]
        return None if arrays[0][0] is None else np.concatenate([array[clips] for array, clips in arrays])

    numbers = per_slot("frame_numbers")
    assert numbers is not None
    columns = {
        "clip_index": joined("clip_indexes"),
        "frame_numbers": _lists(numbers, len(numbers)),
        "timestamps": _lists(per_slot("timestamps"), len(numbers)),
        "sample_times": _lists(per_slot("sample_times"), len(numbers)),
        "num_real_frames": (numbers >= 0).sum(axis=1),
        "is_padding": repeated("is_padding"),
        "shard": repeated("shard"),
        "row": joined("rows"),
        "batch": joined("rows") // batch_size,
        "byte_offset": joined("byte_offsets"),
        "byte_length": repeated("byte_length"),
    }
    return beside(shared_columns(inputs).take(repeated("owner")), pa.table(columns, schema))


def beside(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], schema=pa.schema([*left.schema, *right.schema]))


def to_parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd")
    return file.getvalue()


def from_parquet(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


def _lists(rows: np.ndarray | None, count: int) -> pa.Array:
    if rows is None:
        return pa.nulls(count, pa.list_(pa.float64()))
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * rows.shape[1], rows.ravel())
