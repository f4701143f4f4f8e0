"""Where clips lie in a shard of format version 1, and the bytes around them, for each shard format.

A clip's place is known before any of its frames is decoded, so lanes write in any order and nothing is buffered.
"""

import io
import json
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from math import isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from ...storage.location import Location

Describe = Callable[[], dict[str, Any]]


class Framing(ABC):
    """The layout of one kind of shard file."""

    suffix: str

    def __init__(self, clip_shape: tuple[int, ...], dtype: str) -> None:
        self.clip_shape = clip_shape
        self.dtype = np.dtype(dtype)
        self.clip_bytes = prod(clip_shape) * self.dtype.itemsize

    @abstractmethod
    def offset(self, row: int) -> int:
        """Where the row's raw array starts."""

    @abstractmethod
    def describe(self, row: int, describe: Describe) -> None:
        """Make this row the last, and give it its facts."""

    @abstractmethod
    def pieces(self, rows: int) -> Iterator[tuple[int, bytes]]:
        """All bytes but the clips', each at its offset."""


class Safetensors(Framing):
    """A header, and then one tensor that holds all clips."""

    suffix = ".safetensors"
    _HEADER_BYTES = 4096  # clips start on a page

    def offset(self, row: int) -> int:
        return self._HEADER_BYTES + row * self.clip_bytes

    def describe(self, row: int, describe: Describe) -> None:
        """The format holds pixels alone."""

    def pieces(self, rows: int) -> Iterator[tuple[int, bytes]]:
        tensor = {
            "dtype": tensor_type(self.dtype),
            "shape": [rows, *self.clip_shape],
            "data_offsets": [0, rows * self.clip_bytes],
        }
        header = json.dumps({"frames": tensor}).encode().ljust(self._HEADER_BYTES - 8)
        yield 0, len(header).to_bytes(8, "little") + header


class WebDataset(Framing):
    """A tar with a sample for each clip."""

    suffix = ".tar"

    def __init__(self, clip_shape: tuple[int, ...], dtype: str) -> None:
        super().__init__(clip_shape, dtype)
        self._array_header = npy_header(self.dtype, clip_shape)
        self._array_bytes = len(self._array_header) + self.clip_bytes
        self._starts = [0]
        self._members: list[tuple[str, bytes]] = []

    def offset(self, row: int) -> int:
        return self._starts[row] + tarfile.BLOCKSIZE + len(self._array_header)

    def describe(self, row: int, describe: Describe) -> None:
        facts = describe()
        key = f"{member_key(facts)}_padding{row}" if facts["is_padding"] else member_key(facts)
        text = member_json(facts)
        self._members[row:] = [(key, text)]
        self._starts[row + 1 :] = [self._starts[row] + _member_bytes(self._array_bytes) + _member_bytes(len(text))]

    def pieces(self, rows: int) -> Iterator[tuple[int, bytes]]:
        for start, (key, text) in zip(self._starts, self._members[:rows], strict=False):
            yield start, member_header(f"{key}.npy", self._array_bytes) + self._array_header
            yield start + _member_bytes(self._array_bytes), member_header(f"{key}.json", len(text)) + text
        yield self._starts[rows], bytes(2 * tarfile.BLOCKSIZE)


FRAMINGS: dict[str, type[Framing]] = {"safetensors": Safetensors, "webdataset": WebDataset}


class TensorHeader(NamedTuple):
    """What the header of a safetensors file says."""

    data_start: int
    tensors: dict[str, Any]


def read_tensor_header(file: Location) -> TensorHeader:
    data_start = 8 + int.from_bytes(file.read(0, 8), "little")
    return TensorHeader(data_start, json.loads(file.read(8, data_start)))


def tensor_type(dtype: np.dtype) -> str:
    return "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"


def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def member_key(facts: dict[str, Any]) -> str:
    return f"{facts['video_id']:09d}_{facts['clip_index']:06d}"


def member_json(facts: dict[str, Any]) -> bytes:
    return json.dumps(plain_json(facts), default=str).encode()


def plain_json(value: Any) -> Any:
    """The value in JSON's own types, which have no NaN and no infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: plain_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_json, value))
    return None if isinstance(value, float) and not isfinite(value) else value


def _member_bytes(size: int) -> int:
    return tarfile.BLOCKSIZE + size + -size % tarfile.BLOCKSIZE


def member_header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf(tarfile.GNU_FORMAT)  # always one block, even past 8 GiB
