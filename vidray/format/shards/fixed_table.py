"""The `clips` table in format version 1. It is built a column at a time, since one video may have a million rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...plan.sampling import ClipFacts


@dataclass(frozen=True)
class StoredRows:
    """Rows in one shard that hold one video's clips, or repeat one of them."""

    owner: int
    facts: ClipFacts
    clip_indexes: np.ndarray
    is_padding: bool
    shard: str
    rows: np.ndarray
    byte_offsets: list[int]
    byte_length: int


def clip_columns(stored: list[StoredRows], batch_size: int) -> tuple[np.ndarray, dict[str, Any]]:
    """The owner of each row, and the table's own columns."""
    counts = [len(part.rows) for part in stored]

    def repeated(name: str) -> np.ndarray:
        return np.repeat([getattr(part, name) for part in stored], counts)

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in stored])

    def from_facts(name: str) -> Any:
        if getattr(stored[0].facts, name) is None:
            return None
        return np.concatenate([getattr(part.facts, name)[part.clip_indexes] for part in stored])

    numbers = from_facts("frame_numbers")
    return repeated("owner"), {
        "clip_index": joined("clip_indexes"),
        "frame_numbers": _lists(numbers, len(numbers)),
        "timestamps": _lists(from_facts("timestamps"), len(numbers)),
        "sample_times": _lists(from_facts("sample_times"), len(numbers)),
        "num_real_frames": (numbers >= 0).sum(axis=1),
        "is_padding": repeated("is_padding"),
        "shard": repeated("shard"),
        "row": joined("rows"),
        "batch": joined("rows") // batch_size,
        "byte_offset": joined("byte_offsets"),
        "byte_length": repeated("byte_length"),
        "shot_index": from_facts("shot_indexes"),
        "affine": _lists(from_facts("affines"), len(numbers)),
        "source_size": _lists(from_facts("source_sizes"), len(numbers)),
        "stretch_frames": _lists(from_facts("stretch_frames"), len(numbers)),
        "stretch_seconds": _lists(from_facts("stretch_seconds"), len(numbers)),
    }


def _lists(rows: np.ndarray | None, count: int) -> pa.Array:
    if rows is None:
        return pa.nulls(count, pa.list_(pa.float64()))
    items = rows.reshape(-1, *rows.shape[2:])
    offsets = np.arange(count + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, _lists(items, len(items)) if items.ndim > 1 else items)
