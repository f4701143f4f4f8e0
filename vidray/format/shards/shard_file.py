"""One shard while it is written: a local file that is filled in any order, and that then appears whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np

from ...storage.location import Location
from ..files import checksum
from .framing import Framing

PIECE_BYTES = 1 << 20  # stays in a core's cache between the read and the checksum


class StagedFile:
    """A local file that becomes `target` once it is whole."""

    def __init__(self, target: Location, staging: Location) -> None:
        self._target = target
        with target.writing():
            if target.is_local:
                self._path = staging.temporary_path()
                self._file = open(self._path, "w+b", buffering=0)  # noqa: SIM115
            else:  # without a name, so that a killed actor leaves nothing on the disk
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                self._path = f"/dev/fd/{self._file.fileno()}"

    def write(self, offset: int, data: bytes | np.ndarray) -> None:
        view = memoryview(data).cast("B")  # type: ignore[arg-type]
        with self._target.writing():
            while view:
                written = os.pwrite(self._file.fileno(), view, offset)
                view = view[written:]
                offset += written

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self.discard()

    def publish(self) -> None:
        with self._target.writing():
            self._target.publish(self._file.fileno(), self._path)
        self._file.close()

    def discard(self) -> None:
        self._file.close()
        if self._target.is_local:
            with suppress(OSError):
                os.unlink(self._path)


class ShardFile(StagedFile):
    """A staged shard of format version 1."""

    def __init__(self, target: Location, staging: Location, framing: Framing) -> None:
        super().__init__(target, staging)
        self._framing = framing

    def cut_to(self, rows: int) -> None:
        """End the file after this many clips. What was never written reads as zeros, which is what padding needs."""
        with self._target.writing():
            self._file.truncate(self._framing.offset(rows - 1) + self._framing.clip_bytes)

    def seal(self, real_rows: int, rows: int) -> dict[str, Any]:
        """Repeat the last real clip up to `rows`, and add the format's own bytes."""
        framing = self._framing
        self.cut_to(real_rows)
        with self._target.writing():
            for row in range(real_rows, rows):
                offset = framing.offset(row)
                for piece in self._read(framing.offset(real_rows - 1), framing.clip_bytes):
                    self.write(offset, piece)  # type: ignore[arg-type]
                    offset += len(piece)
            for offset, data in framing.pieces(rows):
                self.write(offset, data)
            size = os.fstat(self._file.fileno()).st_size
            return {"size": size, "checksum": checksum(self._read(0, size)), "shape": [rows, *framing.clip_shape]}

    def _read(self, start: int, size: int) -> Iterator[memoryview]:
        buffer = memoryview(bytearray(min(size, PIECE_BYTES)))
        for offset in range(start, start + size, PIECE_BYTES):
            piece = buffer[: start + size - offset]
            if os.preadv(self._file.fileno(), [piece], offset) != len(piece):
                raise OSError(0, "the staged file is shorter than what was written")
            yield piece
