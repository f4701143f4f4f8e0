"""What all kinds of source have in common."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import IO, Any, Protocol

import xxhash

from .. import pulse
from .versions import Stamp, sampled_hash

MISSING = "file not found"
CHANGED = "the file changed while it was read"
_BYTES_IN_MEMORY = 8 << 20
_PIECE_BYTES = 1 << 20


class SourceFile(Protocol):
    """A video's file. All that is opened from one shares what has been fetched of it."""

    def open(self) -> IO[bytes]: ...

    def stamp(self) -> Stamp:
        """Its size, version and hash."""

    def peek(self, positions: Sequence[int], count: int) -> list[bytes]:
        """A few bytes at each of many places, without what lies around them."""

    def drop_fetched_bytes(self) -> None:
        """Give back the room of what has been fetched. The file can still be read."""

    def damage(self) -> str | None:
        """What is wrong with the source that its bytes do not show."""

    def verify(self) -> None:
        """Raise VideoError if the source comes with a checksum that its bytes do not have. It reads all of them."""


class RandomAccessFile:
    """A source that is made of a size, a version and a way to read at any position."""

    def size(self) -> int:
        raise NotImplementedError

    def version(self) -> str | None:
        raise NotImplementedError

    def read_at(self, position: int, count: int) -> bytes:
        raise NotImplementedError

    def open(self) -> Any:
        return Cursor(self.size, self.read_at)

    def stamp(self) -> Stamp:
        size = self.size()
        return Stamp(size, self.version(), sampled_hash(self.read_at, size))

    def peek(self, positions: Sequence[int], count: int) -> list[bytes]:
        return [self.read_at(position, count) for position in positions]

    def drop_fetched_bytes(self) -> None:
        """By default nothing is kept."""

    def damage(self) -> str | None:
        return None

    def verify(self) -> None:
        """By default there is no checksum."""


def with_hash_of_all(stamp: Stamp, file: SourceFile) -> Stamp:
    """The stamp with its whole hash, which may take reading the file."""
    if stamp.known_whole_hash:
        return replace(stamp, whole_hash=stamp.known_whole_hash)
    digest = xxhash.xxh3_64()
    with closing(file.open()) as opened:
        while piece := opened.read(_PIECE_BYTES):
            pulse.beat()
            digest.update(piece)
    return replace(stamp, whole_hash=digest.hexdigest())


class Scratch(tempfile.SpooledTemporaryFile[bytes]):
    """Room in memory, or past a few megabytes in a file without a name. It lasts for as long as it is held."""

    def __init__(self) -> None:
        super().__init__(_BYTES_IN_MEMORY)

    def __del__(self) -> None:
        self.close()


class Cursor:
    """As much of an open file as FFmpeg, Arrow and the archive readers need."""

    closed = False

    def __init__(self, size: Callable[[], int], read_at: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._read_at = read_at
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size())[whence]
        if position < 0:
            raise OSError("a position before the file's start")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def read(self, count: int = -1) -> bytes:
        data = self._read_at(self._position, self._size() if count < 0 else count)
        self._position += len(data)
        return data

    def close(self) -> None:
        """What was fetched stays, for the next cursor."""
