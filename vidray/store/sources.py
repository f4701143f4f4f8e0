"""Open a video's bytes, and tell the video's faults from the store's."""

import io
import os
import stat
import tempfile
from typing import IO

from fsspec.caching import BlockCache

from ..errors import JobError, VideoError
from .location import Location
from .secrets import is_web

_BLOCK_BYTES, _BLOCKS = 4 << 20, 4
_MISSING = "file not found"


def open_source(location: Location) -> IO[bytes]:
    try:
        if location.is_local:
            return _open_local(location.uri)
        return _download(location) if is_web(location.uri) else _RangedFile(location)  # type: ignore[return-value]
    except (FileNotFoundError, NotADirectoryError):
        raise VideoError(_MISSING) from None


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
    except OSError as error:
        if os.path.exists(path):
            raise
        raise VideoError(
            _MISSING if isinstance(error, FileNotFoundError) else f"{_MISSING}: {error.strerror}"
        ) from None


def _download(location: Location) -> IO[bytes]:
    """Web servers need not serve ranges. Each is its own store, so its failure does not stop the job."""
    file = tempfile.SpooledTemporaryFile(_BLOCK_BYTES * _BLOCKS)  # noqa: SIM115

    class Target(io.RawIOBase):
        def write(self, data: bytes) -> int:  # type: ignore[override]
            try:
                return file.write(data)
            except OSError as error:
                raise _StagingError(f"cannot stage {location} on the local disk: {error.strerror}") from None

    def fetch() -> None:
        file.seek(0)
        file.truncate()
        location.fs.get_file(location.uri, Target())

    try:
        location.attempt("download", fetch)
    except _StagingError:
        raise
    except JobError as error:
        raise VideoError(f"download failed: {error}") from None
    return file  # type: ignore[return-value]


class _StagingError(JobError):
    pass


class _RangedFile:
    """fsspec's own files read far ahead and give up on a cut connection."""

    def __init__(self, location: Location) -> None:
        self._location, self._position = location, 0
        if not (info := location.info()):
            raise VideoError(_MISSING)
        if info["type"] == "directory":
            raise VideoError("not a regular file")
        self._size = info["size"]
        self._cache = BlockCache(_BLOCK_BYTES, self._fetch, self._size, _BLOCKS)

    def _fetch(self, start: int, end: int) -> bytes:
        try:
            return self._location.read(start, min(end, self._size)) if start < self._size else b""
        except FileNotFoundError:
            raise VideoError(_MISSING) from None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, count: int) -> bytes:
        data = self._cache._fetch(self._position, min(self._position + count, self._size))
        self._position += len(data)
        return bytes(data)

    def close(self) -> None:
        del self._cache
