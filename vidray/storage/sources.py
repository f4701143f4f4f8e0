"""Open a video's bytes, whatever kind of source holds them."""

from .files import SourceFile
from .frame_folders import FrameFolderFile, folder_stamp
from .given import GivenFile
from .location import FrameFolder, Given, Location
from .members import member_file
from .parquet_rows import ParquetRowFile
from .plain_files import plain_file
from .uris import container_of, is_web, split_member, split_row
from .versions import Stamp, look_up


def source_file(location: Location) -> SourceFile:
    if isinstance(location.detail, Given):
        return GivenFile(location.detail.content)
    if isinstance(location.detail, FrameFolder):
        return FrameFolderFile(location, location.detail.rate)
    if split_member(location.uri):
        return member_file(location)
    if split_row(location.uri):
        return ParquetRowFile(location)
    return plain_file(location)


def look_up_source(location: Location) -> Stamp | None:
    """A source's version and perhaps its size, without reading it. None if it is not there."""
    if isinstance(location.detail, FrameFolder):
        return folder_stamp(location, location.detail.rate)
    container = container_of(location.uri)
    if not container:
        return look_up(location)
    stamp = look_up(Location(location.storage, container))
    return Stamp(version=stamp.version) if stamp else None


def times_out(location: Location) -> bool:
    """Whether the store itself ends a read that has stalled."""
    holder = Location(location.storage, container_of(location.uri) or location.uri)
    return holder.is_s3 or is_web(holder.uri)
