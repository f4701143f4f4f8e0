"""Open a video's bytes, and tell the video's faults from the store's."""

import io
import os
import stat
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from typing import IO, Any

from ..errors import JobError, VideoError
from .filesystems import NoFilesystem
from .location import Location
from .refusals import Denied, Unreadable
from .secrets import is_web

_BLOCK_BYTES = 1 << 18
_WHOLE_FILE_BYTES, _MOST_BLOCKS_AHEAD = 4 << 20, 32
_BYTES_IN_MEMORY, _BYTES_KEPT = 8 << 20, 1 << 30
_MISSING = "file not found"


def opener(location: Location) -> Callable[[], IO[bytes]]:
    """Opens the file. All that it opens share what has been fetched of a remote one."""
    if location.is_local:
        return partial(_open_local, location.uri)
    return partial(_Cursor, (_WebFile if is_web(location.uri) else _RemoteFile)(location))  # type: ignore[return-value]


def times_out(location: Location) -> bool:
    return location.is_s3 or is_web(location.uri)


def _open_local(path: str) -> IO[bytes]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe would block for ever
            raise VideoError("not a regular file")
        return open(path, "rb", buffering=0)
    except PermissionError:
        raise VideoError("no permission to read the file") from None
    except ValueError as error:
        raise VideoError(f"not a valid path: {error}") from None
    except NotADirectoryError:
        raise VideoError(_MISSING) from None
    except OSError as error:
        if os.path.exists(path):
            raise
        raise VideoError(
            _MISSING if isinstance(error, FileNotFoundError) else f"{_MISSING}: {error.strerror}"
        ) from None


@contextmanager
def _blaming_the_object() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise VideoError(_MISSING) from None
    except NoFilesystem as error:
        raise VideoError(f"unknown scheme: {error}") from None
    except Unreadable as error:
        raise VideoError(f"forbidden, archived or damaged in its store: {error}") from None


class _StagingError(JobError):
    pass


class _RemoteFile:
    """Fetches blocks as they are read, and keeps them. fsspec's own files read far ahead, and never retry."""

    def __init__(self, location: Location) -> None:
        self._location, self._lock = location, threading.Lock()
        self._kept = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._kept.close)
        self._offsets: dict[int, int] = {}  # of the blocks that are kept
        self._size: int | None = None
        self._next_block, self._blocks_in_a_row = -1, 0

    def size(self) -> int:
        with self._lock, _blaming_the_object():
            if self._size is None:
                self._size = self._open()
        return self._size

    def read_at(self, position: int, count: int) -> bytes:
        size, pieces = self.size(), []
        stop = min(position + count, size)
        with self._lock, _blaming_the_object():
            while position < stop:
                block, within = divmod(position, _BLOCK_BYTES)
                if block not in self._offsets:
                    self._fetch_from(block, stop, size)
                self._kept.seek(self._offsets[block] + within)
                pieces.append(self._kept.read(min(stop - position, _BLOCK_BYTES - within)))
                position += len(pieces[-1])
        return b"".join(pieces)

    def _open(self) -> int:
        try:
            info = self._location.info()
        except Denied:
            self._location.read(0, 1)  # S3 says whether it is the key or the object only in reply to a GET
            raise
        if not info:
            raise VideoError(_MISSING)
        if info["type"] == "directory":
            raise VideoError("not a regular file")
        return int(info["size"])

    def _fetch(self, start: int, end: int) -> bytes:
        return self._location.read(start, end)

    def _fetch_from(self, first: int, needed_end: int, size: int) -> None:
        """The longer a file has been read in order, the further this reads ahead."""
        in_a_row = self._blocks_in_a_row if first == self._next_block else 0
        end = size if size <= _WHOLE_FILE_BYTES else needed_end + min(in_a_row // 2, _MOST_BLOCKS_AHEAD) * _BLOCK_BYTES
        blocks = list(takewhile(lambda b: b not in self._offsets, range(first, -(-min(end, size) // _BLOCK_BYTES))))
        self._next_block, self._blocks_in_a_row = first + len(blocks), in_a_row + len(blocks)
        start, end = first * _BLOCK_BYTES, min(self._next_block * _BLOCK_BYTES, size)
        data = self._fetch(start, end)
        if len(data) != end - start:
            raise VideoError("the file changed while it was read")
        if self._kept.seek(0, os.SEEK_END) > _BYTES_KEPT:
            self._forget()
        self._offsets |= {block: self._kept.tell() + (block - first) * _BLOCK_BYTES for block in blocks}
        self._keep(data)

    def _keep(self, data: bytes) -> int:
        try:
            return self._kept.write(data)
        except OSError as error:
            raise _StagingError(f"cannot stage {self._location} on the local disk: {error.strerror}") from None

    def _forget(self) -> None:
        self._offsets.clear()
        self._kept.seek(0)
        self._kept.truncate()


class _WebFile(_RemoteFile):
    """A server that does not take ranges answers the first request with the whole file."""

    def _open(self) -> int:
        size = self._download({"Range": f"bytes=0-{_WHOLE_FILE_BYTES - 1}"})
        if size != _WHOLE_FILE_BYTES:
            return size
        return int((self._request(self._location.info) or {}).get("size") or self._download({}))

    def _fetch(self, start: int, end: int) -> bytes:
        return bytes(self._request(partial(self._location.read, start, end)))

    def _download(self, headers: dict[str, str]) -> int:
        location, target = self._location, io.RawIOBase()
        target.write = self._keep  # type: ignore[method-assign, assignment]

        def fetch() -> None:
            self._forget()
            location.fs.get_file(location.uri, target, headers=location.fs.kwargs.get("headers", {}) | headers)

        self._request(partial(location.attempt, "download", fetch))
        size = self._kept.tell()
        self._offsets = {block: block * _BLOCK_BYTES for block in range(-(-size // _BLOCK_BYTES))}
        return size

    def _request(self, action: Callable[[], Any]) -> Any:
        """Each server is its own store, so its failure does not stop the job."""
        try:
            return action()
        except _StagingError:
            raise
        except JobError as error:
            raise VideoError(f"download failed: {error}") from None


class _Cursor:
    def __init__(self, file: _RemoteFile) -> None:
        self._file, self._position = file, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size())[whence]
        return self._position

    def read(self, count: int) -> bytes:
        data = self._file.read_at(self._position, count)
        self._position += len(data)
        return data

    def close(self) -> None:
        """What was fetched stays, for the next cursor."""
