"""The columns of the `clips` and `videos` tables. docs/format.md describes them."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..settings import Settings
from ..settings.rules import SCORES

ARRAY_TYPES = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    "float16",
    "float32",
    "float64",
)
SHARED_COLUMNS = ("video_id", "source", "label", "label_id", "extra")

CLIP_FIELDS = pa.schema(
    {
        "clip_index": pa.int64(),
        "frame_numbers": pa.list_(pa.int64()),
        "timestamps": pa.list_(pa.float64()),
        "sample_times": pa.list_(pa.float64()),
        "num_real_frames": pa.int64(),
    }
)
STORAGE_FIELDS = pa.schema(
    {
        "is_padding": pa.bool_(),
        "shard": pa.string(),
        "row": pa.int64(),
        "batch": pa.int64(),
        "byte_offset": pa.int64(),
        "byte_length": pa.int64(),
    }
)
VIDEO_FIELDS = pa.schema(
    {
        "status": pa.string(),
        "error": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "num_frames": pa.int64(),
        "num_clips": pa.int64(),
        "first_pts_seconds": pa.float64(),
        "decoder": pa.string(),
        "decoder_reason": pa.string(),
        "codec": pa.string(),
        "pixel_format": pa.string(),
        "width": pa.int64(),
        "height": pa.int64(),
        "pixel_aspect": pa.float64(),
        "frame_rate": pa.float64(),
        "duration_seconds": pa.float64(),
        "rotation": pa.int64(),
        "mirrored": pa.bool_(),
        "interlaced": pa.bool_(),
        "bit_depth": pa.int64(),
        "color_matrix": pa.string(),
        "color_range": pa.string(),
        "color_primaries": pa.string(),
        "color_transfer": pa.string(),
        "entry_key": pa.string(),
        "file_size": pa.int64(),
        "revision": pa.int64(),
        "file_version": pa.string(),
        "file_hash": pa.string(),
        "num_lost_clips": pa.int64(),
        "removed_by": pa.string(),
        "untagged": pa.bool_(),
        "corrections": pa.list_(pa.string()),
    }
)
_LENGTHS = pa.list_(pa.int64())
_SPAN = pa.struct({"byte_offset": pa.int64(), "byte_length": pa.int64(), "shape": _LENGTHS})
_SHOT = pa.struct(dict.fromkeys(("start_frame", "end_frame"), pa.int64()))
_BOX = pa.struct(dict.fromkeys(("x", "y", "width", "height"), pa.int64()))
PLACE_COLUMNS = (*STORAGE_FIELDS.names, "frame_byte_lengths", "arrays")
COLUMN = "column"  # the encoding of a field that lies in the clips table
Fields = dict[str, dict[str, Any]]  # by name: the dtype, the encoding, and the number of axes for each clip


def own_fields(settings: Settings) -> Fields:
    """Those that do not come from a model."""
    fields = {
        "frames": settings.frames and {"dtype": settings.dtype, "encoding": settings.compress or "raw", "axes": 4},
        "audio": settings.audio and {"dtype": "float32", "encoding": "raw", "axes": 2},
    }
    return {name: kind for name, kind in fields.items() if isinstance(kind, dict)}


def array_names(fields: Fields) -> list[str]:
    """The fields, besides the frames, that lie in shards."""
    return [name for name, kind in fields.items() if kind["encoding"] != COLUMN and name != "frames"]


def clip_schema(settings: Settings, fields: Fields | None) -> pa.Schema:
    """Without the shared columns. Version 1 has no fields."""
    values = {name: _column_type(kind) for name, kind in (fields or {}).items() if kind["encoding"] == COLUMN}
    arrays = dict.fromkeys(array_names(fields or {}), _SPAN)
    optional = [
        ("shot_index", pa.int64(), settings.split_shots),
        ("scores", pa.struct(dict.fromkeys(SCORES, pa.float64())), settings.scores),
        ("fields", pa.struct(values), values),
        ("shape", _LENGTHS, fields is not None),
        ("frame_byte_lengths", _LENGTHS, settings.compress == "jpeg"),
        ("arrays", pa.struct(arrays), arrays),
    ]
    return pa.schema([*CLIP_FIELDS, *STORAGE_FIELDS, *((name, kind) for name, kind, is_there in optional if is_there)])


def video_schema(settings: Settings) -> pa.Schema:
    optional = [
        ("shots", pa.list_(_SHOT), settings.split_shots),
        ("content_box", _BOX, settings.trim_bars),
        ("num_dropped_clips", pa.int64(), settings.keep),
        ("has_audio", pa.bool_(), settings.audio),
    ]
    return pa.schema([*VIDEO_FIELDS, *((name, kind) for name, kind, is_there in optional if is_there)])


def _column_type(kind: dict[str, Any]) -> pa.DataType:
    item = pa.string() if kind["dtype"] == "string" else pa.from_numpy_dtype(np.dtype(kind["dtype"]))
    return pa.list_(item) if kind["axes"] else item
