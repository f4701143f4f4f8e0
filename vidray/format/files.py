"""The names and checksums of a dataset's files. docs/format.md describes them."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import xxhash

MANIFEST = "dataset.json"
REMOVALS = "removals.parquet"
JOB_FOLDER = "_job"
DATA_FOLDERS = ("tensors", "clips", "videos")
LITTER = {".DS_Store", "lost+found", ".ipynb_checkpoints"}  # a folder that holds only these counts as empty
_DATA_FILE = re.compile(
    r"tensors/\d{5,}(-r\d+)?-\d{5,}\.(safetensors|tar)|(clips|videos)/\d{5,}(-r\d+|-\d{5,})?\.parquet"
)
_UNITS_MOST = 10**7  # a name with a larger number is more likely a date


def unit_name(unit: int, revision: int) -> str:
    """How the names of a work unit's files begin. Each revision has its own, so that no name is used twice."""
    return f"{unit:05d}-r{revision}" if revision else f"{unit:05d}"


def unit_of(path: str) -> int:
    return int(re.split(r"\D", path.rpartition("/")[2])[0])


def units_in(table: Mapping[str, Any]) -> range:
    """The work units whose rows a file of `clips` or `videos` holds, by its record."""
    first = unit_of(table["path"])
    return range(first, first + table.get("work_units", 1))


def count_units(manifest: Mapping[str, Any]) -> int:
    return max((units_in(table).stop for table in manifest["tables"]), default=0)


def is_data_file(path: str, unit_count: int = _UNITS_MOST) -> bool:
    """Whether a job with so many work units may have written this file. A user's `videos/20241231.parquet` is not."""
    if not _DATA_FILE.fullmatch(path):
        return False
    return "-r" in path or (unit_of(path) < unit_count and path.partition("/")[2].startswith(f"{unit_of(path):05d}"))


def shard_path(name: str, index: int, suffix: str) -> str:
    return f"tensors/{name}-{index:05d}{suffix}"


def checksum(pieces: Iterable[bytes | memoryview]) -> str:
    digest = xxhash.xxh3_64()
    for piece in pieces:
        digest.update(piece)
    return f"xxh3_64:{digest.hexdigest()}"


def to_json(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode()
