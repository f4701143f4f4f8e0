"""Open a video's bytes, whatever kind of source holds them."""

import os
from collections.abc import Hashable
from contextlib import suppress

from ..errors import VidrayError
from .files import RandomAccessFile, SourceFile
from .frame_folders import FrameFolderFile, folder_stamp
from .location import FrameFolder, Given, Location
from .members import member_file
from .parquet_rows import ParquetRowFile
from .photos import JPEG_EXTENSIONS, PhotoFile
from .plain_files import RemoteFile, plain_file
from .uris import container_of, is_web, own_part, split_member, split_row
from .versions import Stamp, look_up


class _GivenFile(RandomAccessFile):
    """A video that the caller holds, as bytes or as an open file. It is never closed."""

    def __init__(self, given: Given) -> None:
        self._given = given

    def size(self) -> int:
        return self._given.size()

    def version(self) -> None:
        return None

    def read_at(self, position: int, count: int) -> bytes:
        return self._given.read_at(position, count)


def source_file(location: Location) -> SourceFile:
    if isinstance(location.detail, Given):
        return _GivenFile(location.detail)
    if isinstance(location.detail, FrameFolder):
        return FrameFolderFile(location, location.detail.rate)
    if split_row(location.uri):
        return ParquetRowFile(location)
    file = member_file(location) if split_member(location.uri) else plain_file(location)
    return PhotoFile(file) if own_part(str(location)).lower().endswith(JPEG_EXTENSIONS) else file


def look_up_source(location: Location) -> Stamp | None:
    """A source's version and perhaps its size, without reading it. None if it is not there."""
    if isinstance(location.detail, FrameFolder):
        return folder_stamp(location, location.detail.rate)
    container = container_of(location.uri)
    if not container:
        return look_up(location)
    stamp = look_up(Location(location.storage, container))
    return Stamp(version=stamp.version) if stamp else None


def state_of(location: Location) -> Hashable | None:
    """Something that differs once the source has changed, or None if a change could not be noticed."""
    if isinstance(location.detail, Given):
        return None
    with suppress(VidrayError, OSError, ValueError):  # reading it will name the cause
        if location.is_local and not location.detail:
            status = os.stat(location.uri)  # a copy may keep the size and the mtime, but never the ctime
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        stamp = look_up_source(location)
        return stamp if stamp and stamp.version else None
    return None


def tells_state_when_read(location: Location) -> bool:
    """A whole file in a store or on the web does, which spares a request."""
    return not (location.is_local or location.detail or container_of(location.uri))


def state_as_read(file: SourceFile) -> Hashable | None:
    """What `state_of` would have given at the file's first read, if that has told it."""
    return Stamp(file.size(), file.version()) if isinstance(file, RemoteFile) and file.version() else None


def times_out(location: Location) -> bool:
    """Whether the store itself ends a read that has stalled."""
    holder = Location(location.storage, container_of(location.uri) or location.uri)
    return holder.is_s3 or is_web(holder.uri)
