"""The columns of the `clips` and `videos` tables. docs/format.md describes them."""

from typing import Any

import pyarrow as pa

from ..settings import ClipSettings, StoredSettings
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
# Where a clip lies in its source. A tar's JSON lacks these, and they are null in the rows of releases before 1.3.
ORIGIN_FIELDS = pa.schema(
    {
        "affine": pa.list_(pa.list_(pa.float64())),
        "source_size": pa.list_(pa.int64()),
        "stretch_frames": pa.list_(pa.int64()),
        "stretch_seconds": pa.list_(pa.float64()),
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
        "whole_file_hash": pa.string(),
        "bars_content": pa.bool_(),
        "num_unanswered_clips": pa.int64(),
    }
)
_SHOT = pa.struct(dict.fromkeys(("start_frame", "end_frame"), pa.int64()))
_BOX = pa.struct(dict.fromkeys(("x", "y", "width", "height"), pa.int64()))
PLACE_COLUMNS = (*STORAGE_FIELDS.names, "frame_byte_lengths", "arrays")
COLUMN = "column"  # the encoding of a field that lies in the clips table
Fields = dict[str, dict[str, Any]]  # by name: the dtype, the encoding, and the number of axes for each clip


def own_fields(settings: StoredSettings) -> Fields:
    """The fields of a clip that do not come from a model."""
    fields: Fields = {}
    if settings.clips.contents.frames:
        encoding = settings.output.compress or "raw"
        fields["frames"] = {"dtype": settings.clips.pixels.dtype, "encoding": encoding, "axes": 4}
    if settings.clips.contents.audio:
        fields["audio"] = {"dtype": "float32", "encoding": "raw", "axes": 2}
    return fields


def array_names(fields: Fields) -> list[str]:
    """The fields, besides the frames, that lie in shards."""
    return [name for name, kind in fields.items() if kind["encoding"] != COLUMN and name != "frames"]


def clip_schema(settings: ClipSettings) -> pa.Schema:
    """The columns of `clips` in both format versions, without those that it shares with `videos`."""
    columns = [*CLIP_FIELDS, *STORAGE_FIELDS, *ORIGIN_FIELDS]
    if settings.ranges.split_shots:
        columns.append(("shot_index", pa.int64()))
    if settings.contents.scores:
        columns.append(("scores", pa.struct(dict.fromkeys(SCORES, pa.float64()))))
    return pa.schema(columns)


def video_schema(settings: ClipSettings) -> pa.Schema:
    """The columns of `videos`, without those that it shares with `clips`."""
    columns = list(VIDEO_FIELDS)
    if settings.ranges.split_shots:
        columns.append(("shots", pa.list_(_SHOT)))
    if settings.geometry.trim_bars:
        columns.append(("content_box", _BOX))
    if settings.contents.keep:
        columns.append(("num_dropped_clips", pa.int64()))
    if settings.contents.audio:
        columns.append(("has_audio", pa.bool_()))
    return pa.schema(columns)
