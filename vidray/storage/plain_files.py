"""Open a whole file on a disk, in a store or on the web, and tell the file's faults from the store's."""

import io
import os
import stat
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import takewhile
from typing import IO, TypeVar

from ..errors import JobError, VideoError
from . import web
from .files import CHANGED, MISSING, RandomAccessFile, Scratch, SourceFile
from .filesystems import NoFilesystem
from .location import Location
from .outages import add_control, reading
from .parallel import in_parallel
from .refusals import Denied, Unreadable
from .uris import is_web
from .versions import Stamp, sampled_hash, version_in

T = TypeVar("T")
_BLOCK_BYTES = 1 << 18
_WHOLE_FILE_BYTES = 4 << 20
_MOST_BLOCKS_AHEAD = 32
_BYTES_KEPT = 1 << 30


def plain_file(location: Location) -> SourceFile:
    if location.is_local:
        return _LocalFile(location)
    return _WebFile(location) if is_web(location.uri) else RemoteFile(location)


class _LocalFile:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._path = location.uri
        self._content: bytes | None = None  # of a small file, whose hash took all of it

    def open(self) -> IO[bytes]:
        if self._content is not None:
            return io.BytesIO(self._content)
        return self._open_on_disk()

    def _open_on_disk(self) -> IO[bytes]:
        return reading(self._location, self._open_once)

    def _open_once(self) -> IO[bytes]:
        try:
            status = os.stat(self._path)
            if stat.S_ISDIR(status.st_mode):
                raise VideoError("not a regular file: it is a folder, which --frame-folders FPS would read")
            if not stat.S_ISREG(status.st_mode):  # a pipe would block for ever
                raise VideoError("not a regular file")
            file = open(self._path, "rb", buffering=0)  # noqa: SIM115
            add_control(self._location, status.st_dev)
            return file
        except PermissionError:
            raise VideoError("no permission to read the file") from None
        except ValueError as error:
            raise VideoError(f"not a valid path: {error}") from None
        except (FileNotFoundError, NotADirectoryError):
            raise VideoError(MISSING) from None
        except OSError as error:
            if os.path.exists(self._path):
                raise
            raise VideoError(f"{MISSING}: {error.strerror}") from None

    def stamp(self) -> Stamp:
        def read_at(position: int, count: int) -> bytes:
            data = os.pread(file.fileno(), count, position)
            if len(data) == status.st_size:
                self._content = data
            return data

        with closing(self._open_on_disk()) as file:
            status = os.fstat(file.fileno())
            return Stamp(status.st_size, str(status.st_mtime_ns), sampled_hash(read_at, status.st_size))

    def peek(self, positions: Sequence[int], count: int) -> list[bytes]:
        with closing(self._open_on_disk()) as file:
            return [os.pread(file.fileno(), count, position) for position in positions]

    def drop_fetched_bytes(self) -> None:
        self._content = None

    def damage(self) -> None:
        return None

    def verify(self) -> None:
        """A plain file comes with no checksum."""


class _StagingError(JobError):
    pass


class RemoteFile(RandomAccessFile):
    """Fetches blocks as they are read, and keeps them. fsspec's own files read far ahead, and never retry."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._lock = threading.Lock()
        self._kept = Scratch()
        self._offsets: dict[int, int] = {}  # of the blocks that are kept
        self._size: int | None = None
        self._version: str | None = None
        self._next_block = -1
        self._blocks_in_a_row = 0

    def version(self) -> str | None:
        return self._version

    def drop_fetched_bytes(self) -> None:
        with self._lock:
            self._offsets.clear()
            self._kept = Scratch()

    def peek(self, positions: Sequence[int], count: int) -> list[bytes]:
        size = self.size()

        def bytes_at(position: int) -> bytes:
            stop = min(position + count, size)
            if {position // _BLOCK_BYTES, (stop - 1) // _BLOCK_BYTES} <= self._offsets.keys():
                return self.read_at(position, count)
            return self._asking(lambda: self._fetch(position, stop))

        return in_parallel(bytes_at, positions)

    def size(self) -> int:
        with self._lock:
            if self._size is None:
                self._size = self._asking(self._begin)
        return self._size

    def read_at(self, position: int, count: int) -> bytes:
        size = self.size()
        stop = min(position + count, size)
        pieces = []
        with self._lock:
            while position < stop:
                block, within = divmod(position, _BLOCK_BYTES)
                if block not in self._offsets:
                    self._fetch_from(block, stop, size)
                self._kept.seek(self._offsets[block] + within)
                pieces.append(self._kept.read(min(stop - position, _BLOCK_BYTES - within)))
                position += len(pieces[-1])
        return b"".join(pieces)

    def _asking(self, request: Callable[[], T]) -> T:
        """The request's answer. What concerns this object alone is raised as a VideoError."""

        def ask() -> T:
            try:
                return request()
            except FileNotFoundError:
                raise VideoError(MISSING) from None
            except NoFilesystem as error:
                raise VideoError(f"unknown scheme: {error}") from None
            except Unreadable as error:
                raise VideoError(f"forbidden, archived or damaged in its store: {error}") from None

        return reading(self._location, ask)

    def _begin(self) -> int:
        """Learn the file's version, and give its size."""
        try:
            info = self._location.info()
        except Denied:
            self._location.read(0, 1)  # S3 says whether it is the key or the object only in reply to a GET
            raise
        if not info:
            raise VideoError(MISSING)
        if info["type"] == "directory":
            raise VideoError("not a regular file")
        self._version = version_in(info, self._location)
        return int(info["size"])

    def _fetch(self, start: int, end: int) -> bytes:
        return self._location.read(start, end)

    def _fetch_from(self, first: int, needed_end: int, size: int) -> None:
        """The longer a file has been read in order, the further this reads ahead."""
        in_a_row = self._blocks_in_a_row if first == self._next_block else 0
        ahead = min(in_a_row // 2, _MOST_BLOCKS_AHEAD) * _BLOCK_BYTES
        wanted_end = size if size <= _WHOLE_FILE_BYTES else min(needed_end + ahead, size)
        blocks = list(takewhile(lambda block: block not in self._offsets, range(first, _block_count(wanted_end))))
        self._next_block = first + len(blocks)
        self._blocks_in_a_row = in_a_row + len(blocks)

        start = first * _BLOCK_BYTES
        end = min(self._next_block * _BLOCK_BYTES, size)
        data = self._asking(lambda: self._fetch(start, end))
        if len(data) != end - start:
            raise VideoError(CHANGED)
        add_control(self._location)
        if self._kept.seek(0, os.SEEK_END) > _BYTES_KEPT:
            self._forget()
        self._offsets |= {block: self._kept.tell() + (block - first) * _BLOCK_BYTES for block in blocks}
        self._keep(data)

    def _keep(self, data: bytes) -> None:
        try:
            self._kept.write(data)
        except OSError as error:
            raise _StagingError(f"cannot stage {self._location} on the local disk: {error.strerror}") from None

    def _forget(self) -> None:
        self._offsets.clear()
        self._kept.seek(0)
        self._kept.truncate()


class _WebFile(RemoteFile):
    """A server may answer a range with the whole file, or with less than was asked for."""

    _takes_ranges = True

    def drop_fetched_bytes(self) -> None:
        super().drop_fetched_bytes()
        if not self._takes_ranges:
            self._size = None  # so that the next read downloads it once, and not for each block

    def _begin(self) -> int:
        reply = self._download((0, _WHOLE_FILE_BYTES))
        size = reply.file_size
        if reply.is_part and size is None:
            size = self._attempt(partial(web.head, self._location)).file_size
        if reply.is_part and (size is None or reply.start > 0):
            reply = self._download(None)
            if reply.is_part:
                raise VideoError("download failed: the server sends only a part of the file, and does not say its size")

        received = self._kept.tell()
        if size is None or not reply.is_part:
            size = received
        whole_blocks = _block_count(size) if received >= size else received // _BLOCK_BYTES
        self._offsets = {block: block * _BLOCK_BYTES for block in range(whole_blocks)}
        self._version = reply.version
        self._takes_ranges = reply.is_part
        add_control(self._location)
        return size

    def _download(self, span: tuple[int, int] | None) -> web.Reply:
        def from_scratch() -> web.Reply:
            self._forget()
            return web.get(self._location, span, self._keep)

        return self._attempt(from_scratch)

    def _fetch(self, start: int, end: int) -> bytes:
        data = bytearray()

        def ask_for_the_rest() -> web.Reply:
            part.clear()
            return web.get(self._location, (start + len(data), end), part.extend)

        while (position := start + len(data)) < end:
            part = bytearray()
            reply = self._attempt(ask_for_the_rest)
            skipped = position - reply.start if reply.start >= 0 else 0
            if reply.file_size not in (None, self._size) or not 0 <= skipped < len(part):
                raise VideoError(CHANGED)
            data += part[skipped : skipped + end - position]
        return bytes(data)

    def _attempt(self, request: Callable[[], web.Reply]) -> web.Reply:
        """Each server is its own store, so its failure does not stop the job."""
        try:
            return self._location.attempt("download", request)
        except _StagingError:
            raise
        except JobError as error:
            raise VideoError(f"download failed: {error}") from None


def _block_count(size: int) -> int:
    return -(-size // _BLOCK_BYTES)
