"""One shard of format version 2, while rows of any shape are added to it.

A safetensors header lists every tensor, so it can be written only at the end. Until then the rows wait in spools.
"""

import json
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from ...storage.location import Location
from ..files import checksum
from .framing import member_header, member_json, member_key, npy_header, tensor_type
from .shard_file import PIECE_BYTES, StagedFile

_SPOOL_BYTES_IN_MEMORY = 24 << 20
_EXTENSIONS = {"raw": "npy", "jpeg": "mjpeg", "h264": "mp4"}
Span = tuple[int, int]  # offset and length


@dataclass(frozen=True)
class PackedClip:
    """What a shard holds of one clip."""

    facts: dict[str, Any]  # for a tar's JSON
    arrays: dict[str, np.ndarray]  # compressed frames are one axis of bytes
    frames_encoding: str = "raw"

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


@dataclass(frozen=True)
class _Stored:
    """An array in a spool."""

    spool: int
    start: int
    size: int
    dtype: np.dtype
    shape: tuple[int, ...]


class PackedShard:
    """A shard that is not published yet. Its latest rows can still be cut off."""

    def __init__(self, target: Location, staging: Location) -> None:
        self._target = target
        self._staging = staging
        self._is_tar = target.uri.endswith(".tar")
        # PyTorch maps a tensor only if it starts on a multiple of its item size, and the format allows no gaps. So
        # there is a spool for each item size, and the largest goes first.
        self._spools: dict[int, IO[bytes]] = {}
        self._rows: list[dict[str, _Stored]] = []
        self._ends: list[dict[int, int]] = [{}]  # of the spools, before each row and after the last

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def nbytes(self) -> int:
        return sum(self._ends[-1].values())

    def add(self, row: PackedClip) -> None:
        with self._target.writing():
            stored = {name: self._add_array(row, name) for name in row.arrays}
            if self._is_tar:
                self._add_member(f"{member_key(row.facts)}.json", b"", member_json(row.facts))
        self._rows.append(stored)
        self._ends.append({key: spool.tell() for key, spool in self._spools.items()})

    def cut_to(self, rows: int) -> None:
        del self._rows[rows:]
        del self._ends[rows + 1 :]
        with self._target.writing():
            for key, spool in self._spools.items():
                spool.truncate(spool.seek(self._ends[-1].get(key, 0)))

    def seal(self) -> tuple[StagedFile, dict[str, Any], list[dict[str, Span]]]:
        """The whole file, its record, and where each row's fields lie in it."""
        ends = self._ends[-1]
        bases = {key: sum(end for other, end in ends.items() if other > key) for key in ends}
        head = b"" if self._is_tar else self._tensor_header(bases)
        tail = bytes(2 * tarfile.BLOCKSIZE) if self._is_tar else b""
        file = StagedFile(self._target, self._staging)

        def written() -> Iterator[bytes]:
            offset = 0
            for piece in self._pieces(head, tail):
                file.write(offset, piece)
                offset += len(piece)
                yield piece

        try:
            with file, self._target.writing():
                record = {
                    "size": len(head) + self.nbytes + len(tail),
                    "checksum": checksum(written()),
                    "rows": len(self),
                }
        finally:
            self.discard()
        places = [
            {name: (len(head) + bases[array.spool] + array.start, array.size) for name, array in row.items()}
            for row in self._rows
        ]
        return file, record, places

    def discard(self) -> None:
        while self._spools:
            self._spools.popitem()[1].close()

    def _add_array(self, row: PackedClip, name: str) -> _Stored:
        array = np.ascontiguousarray(row.arrays[name])
        key = 1 if self._is_tar else row.arrays[name].itemsize
        data = array.reshape(-1).view(np.uint8).data
        if self._is_tar:
            encoding = row.frames_encoding if name == "frames" else "raw"
            header = npy_header(array.dtype, array.shape) if encoding == "raw" else b""
            start = self._add_member(f"{member_key(row.facts)}.{name}.{_EXTENSIONS[encoding]}", header, data)
        else:
            start = self._spool(key).tell()
            self._spool(key).write(data)
        return _Stored(key, start, array.nbytes, array.dtype, array.shape)

    def _add_member(self, name: str, header: bytes, data: bytes | memoryview) -> int:
        spool = self._spool(1)
        size = len(header) + len(data)
        spool.write(member_header(name, size) + header)
        start = spool.tell()
        spool.write(data)
        spool.write(bytes(-size % tarfile.BLOCKSIZE))
        return start

    def _spool(self, key: int) -> IO[bytes]:
        if key not in self._spools:
            folder = self._staging.temporary_path().rpartition("/")[0] if self._target.is_local else None
            self._spools[key] = tempfile.SpooledTemporaryFile(_SPOOL_BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115
        return self._spools[key]

    def _tensor_header(self, bases: dict[int, int]) -> bytes:
        tensors = {
            f"{number}.{name}": {
                "dtype": tensor_type(stored.dtype),
                "shape": stored.shape,
                "data_offsets": [bases[stored.spool] + stored.start + size for size in (0, stored.size)],
            }
            for number, row in enumerate(self._rows)
            for name, stored in row.items()
        }
        text = json.dumps(tensors, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text

    def _pieces(self, head: bytes, tail: bytes) -> Iterator[bytes]:
        yield head
        for _, spool in sorted(self._spools.items(), reverse=True):
            spool.seek(0)
            yield from iter(partial(spool.read, PIECE_BYTES), b"")
        yield tail
