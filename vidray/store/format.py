"""Dataset format version 1: file names, table schemas, checksums and dataset.json. docs/format.md describes it."""

import json
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import xxhash

from ..errors import DatasetError
from .location import Location

FORMAT_VERSION = 1
INDEX, JOB_FOLDER = "dataset.json", "_job"
DATA_FOLDERS = ("tensors", "clips", "videos")
OWN_FILE = re.compile(r"tensors/\d{5}-\d{5,}\.(safetensors|tar)|(clips|videos)/\d{5}\.parquet")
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
    }
)


def shard_path(unit: int, index: int, suffix: str) -> str:
    return f"tensors/{unit:05d}-{index:05d}{suffix}"


def table_path(table: str, unit: int) -> str:
    return f"{table}/{unit:05d}.parquet"


def checksum(pieces: Iterable[bytes | memoryview]) -> str:
    digest = xxhash.xxh3_64()
    for piece in pieces:
        digest.update(piece)
    return f"xxh3_64:{digest.hexdigest()}"


def to_json(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode()


def read_index(dataset: Location) -> dict[str, Any]:
    """dataset.json, with every path in it proved to lie inside the dataset."""
    if (data := (dataset / INDEX).read_if_present()) is None:
        if (dataset / JOB_FOLDER).children():
            raise DatasetError(f"{dataset} is unfinished; run the same command again to finish it")
        raise DatasetError(f"there is no dataset at {dataset}: it has no {INDEX}")
    try:
        index = json.loads(data)
        if (version := index["format_version"]) > FORMAT_VERSION:
            raise DatasetError(
                f"{dataset} has format version {version}, and this vidray reads up to {FORMAT_VERSION}; upgrade vidray"
            )
        for file in (*index["shards"], *index["tables"]):
            folder, _, name = file["path"].partition("/")
            if folder not in DATA_FOLDERS or not re.fullmatch(r"\w[\w.-]*", name):
                raise DatasetError(f"{dataset}/{INDEX} names a file outside the dataset: {file['path']!r}")
            int(file["size"]), str(file["checksum"])
        if index["settings"]["dtype"] not in ("uint8", "float16", "float32"):
            raise ValueError("unknown dtype")
        [[int(side) for side in shard["shape"]] for shard in index["shards"]], index["classes"], index["totals"]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DatasetError(f"{dataset}/{INDEX} is damaged, or is not vidray's: {error!r}") from None
    return dict(index)
