"""A video that the caller holds, as bytes or as an open file."""

import os
from typing import IO

from .files import RandomAccessFile


class GivenFile(RandomAccessFile):
    def __init__(self, content: IO[bytes]) -> None:
        self._content = content

    def size(self) -> int:
        return self._content.seek(0, os.SEEK_END)

    def version(self) -> None:
        return None

    def read_at(self, position: int, count: int) -> bytes:
        self._content.seek(position)
        return self._content.read(count)
