"""A file that vidray writes among a user's own carries a checksum of itself. Only such a file may be replaced.

The writer puts BLANK_SEAL where its format allows a remark, and `sealed` fills that in.
"""

import io
import os
import re
from typing import IO, Any

import xxhash

from ..errors import UsageError
from .files import Scratch
from .location import Location

BLANK_SEAL = b"vidray-seal:" + b"0" * 16
_PIECE_BYTES = 32 << 20
_SEAL = re.compile(rb"vidray-seal:[0-9a-f]{16}")


def seal_of(data: bytes, head: xxhash.xxh3_64 | None = None) -> bytes:
    """`head` has taken in what comes before the data, if anything does."""
    digest = head or xxhash.xxh3_64()
    digest.update(data)
    return BLANK_SEAL[:-16] + digest.hexdigest().encode()


def sealed(data: bytes, head: xxhash.xxh3_64 | None = None) -> bytes:
    """The last blank seal is the file's own. A caption could quote another."""
    before, _, after = data.rpartition(BLANK_SEAL)
    return before + seal_of(data, head) + after


def seal_in_place(file: IO[bytes]) -> None:
    head, tail = _head_and_tail(file)
    file.seek(-len(tail), os.SEEK_END)
    file.write(sealed(tail, head))


def _head_and_tail(file: IO[bytes]) -> tuple[xxhash.xxh3_64, bytes]:
    """A large file is not held: its seal is in the tail, and the rest is only hashed."""
    pieces = max(file.seek(0, os.SEEK_END) // _PIECE_BYTES - 1, 0)
    file.seek(0)
    head = xxhash.xxh3_64()
    for _ in range(pieces):
        head.update(file.read(_PIECE_BYTES))
    return head, file.read()


def sealed_png(image: Any) -> bytes:
    """The seal follows the PNG's last chunk, where readers do not look. Inside a chunk it would spoil the CRC."""
    file = io.BytesIO()
    image.save(file, "PNG")
    return sealed(file.getvalue() + BLANK_SEAL)


def sealed_mp4(data: bytes) -> bytes:
    return sealed(data + (8 + len(BLANK_SEAL)).to_bytes(4) + b"free" + BLANK_SEAL)


def is_as_written(data: bytes, head: xxhash.xxh3_64 | None = None) -> bool:
    seals = list(_SEAL.finditer(data))
    return bool(seals) and data == sealed(data[: seals[-1].start()] + BLANK_SEAL + data[seals[-1].end() :], head)


def require_replaceable(target: Location) -> None:
    info = target.info()
    if info and info["type"] == "directory":
        raise not_replaceable(target)
    if info and info["size"]:
        with target.local_copy(Scratch()) as file:
            head, tail = _head_and_tail(file)
        if not is_as_written(tail, head):
            raise not_replaceable(target)


def not_replaceable(target: Location) -> UsageError:
    return UsageError(
        f"{target} is not vidray's own, or has been changed since; move it away, or name another --output"
    )
