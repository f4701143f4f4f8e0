"""Tell whether a file has changed, without reading all of it."""

import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import xxhash

from . import web
from .location import Location
from .uris import is_web, split_chain

_HEAD_BYTES = 4096
_BLOCK_BYTES = 64 << 10
_BLOCKS = 5
HASHED_WHOLE_BYTES = 1 << 20
# Each of fsspec's file systems has its own name for it.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "mtime", "LastModified", "last_modified", "updated", "modify", "created")


@dataclass(frozen=True)
class Stamp:
    """Which state of a file was seen. What is unknown is None."""

    size: int | None = None
    version: str | None = None  # the mtime in nanoseconds, or the ETag
    hash: str | None = None  # see `sampled_hash`
    whole_hash: str | None = None  # of all its bytes

    @property
    def content(self) -> str | None:
        return content_id(self.size, self.hash) if self.size is not None and self.hash else None

    @property
    def known_whole_hash(self) -> str | None:
        """The sample of a small file is all of it."""
        is_small = self.size is not None and self.size <= HASHED_WHOLE_BYTES
        return self.hash.partition(":")[2] if self.hash and is_small else self.whole_hash


def content_id(size: int, sampled: str) -> str:
    """What a file is known by, wherever it lies and whatever its version."""
    return f"{size}:{sampled}"


def look_up(location: Location) -> Stamp | None:
    """A file's size and version, or None if there is no such file. A store's fault raises JobError."""
    if location.is_local:
        try:
            status = os.stat(location.uri)
        except (OSError, ValueError):
            return None
        return Stamp(status.st_size, str(status.st_mtime_ns)) if stat.S_ISREG(status.st_mode) else None
    if is_web(location.uri):
        try:
            reply = location.attempt("reach", lambda: web.head(location))
        except FileNotFoundError:
            return None
        return Stamp(reply.file_size, reply.version)
    info = location.info()
    if not info or info["type"] == "directory":
        return None
    return Stamp(info["size"], version_in(info, location))


def version_of(location: Location) -> str | None:
    stamp = look_up(location)
    return stamp.version if stamp else None


def version_in(info: Mapping[str, Any], location: Location) -> str | None:
    """The version in what fsspec tells of a file. A file in an archive has the archive's."""
    archive = split_chain(location.uri)[2]
    if archive:
        return version_of(Location(location.storage, archive.removeprefix("::")))
    value = next((info[key] for key in _VERSION_KEYS if info.get(key)), None)
    if isinstance(value, datetime):
        value = value.timestamp()
    if isinstance(value, float):
        value = round(value * 1e9)
    return None if value is None else str(value).strip('"')


def sampled_hash(read_at: Callable[[int, int], bytes], size: int) -> str:
    """`HEAD:REST`. The first hashes the file's start, and the second all of a small file, or blocks of a large one."""
    if size <= HASHED_WHOLE_BYTES:
        blocks = [read_at(0, size)]
    else:
        length = min(_BLOCK_BYTES, HASHED_WHOLE_BYTES)
        blocks = [read_at(index * (size - length) // (_BLOCKS - 1), length) for index in range(_BLOCKS)]
    return f"{xxhash.xxh3_64_hexdigest(blocks[0][:_HEAD_BYTES])}:{xxhash.xxh3_64_hexdigest(b''.join(blocks))}"


def starts_otherwise(first: Stamp, second: Stamp) -> bool:
    """Whether the hashes prove that neither file is the start of the other."""
    if not first.hash or not second.hash or min(first.size or 0, second.size or 0) < _HEAD_BYTES:
        return False
    return first.hash.partition(":")[0] != second.hash.partition(":")[0]
