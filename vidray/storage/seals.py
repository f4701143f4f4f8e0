"""A file that vidray writes among a user's own carries a checksum of itself. Only such a file may be replaced.

The writer puts BLANK_SEAL where its format allows a remark, and `sealed` fills that in.
"""

import io
import re
from typing import Any

import xxhash

from ..errors import UsageError
from .location import Location

BLANK_SEAL = b"vidray-seal:" + b"0" * 16
_SEAL = re.compile(rb"vidray-seal:[0-9a-f]{16}")


def seal_of(data: bytes) -> bytes:
    return BLANK_SEAL[:-16] + xxhash.xxh3_64_hexdigest(data).encode()


def sealed(data: bytes) -> bytes:
    """The last blank seal is the file's own. A caption could quote another."""
    before, _, after = data.rpartition(BLANK_SEAL)
    return before + seal_of(data) + after


def sealed_png(image: Any) -> bytes:
    """The seal follows the PNG's last chunk, where readers do not look. Inside a chunk it would spoil the CRC."""
    file = io.BytesIO()
    image.save(file, "PNG")
    return sealed(file.getvalue() + BLANK_SEAL)


def sealed_mp4(data: bytes) -> bytes:
    return sealed(data + (8 + len(BLANK_SEAL)).to_bytes(4) + b"free" + BLANK_SEAL)


def is_as_written(data: bytes) -> bool:
    seals = list(_SEAL.finditer(data))
    return bool(seals) and data == sealed(data[: seals[-1].start()] + BLANK_SEAL + data[seals[-1].end() :])


def require_replaceable(target: Location) -> None:
    info = target.info()
    if info and (info["type"] == "directory" or (info["size"] and not is_as_written(target.read()))):
        raise not_replaceable(target)


def not_replaceable(target: Location) -> UsageError:
    return UsageError(
        f"{target} is not vidray's own, or has been changed since; move it away, or name another --output"
    )
