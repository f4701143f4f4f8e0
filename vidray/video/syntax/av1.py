"""AV1. Each packet is a temporal unit, which shows one frame."""

from collections.abc import Iterator

from .base import RESET, Irregular, Syntax

_SEQUENCE, _FRAME_HEADERS = 1, (3, 6)
_DELIMITER = b"\x12\0"


class Av1(Syntax):
    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        for kind, unit, _ in _units(extradata[4:] if extradata[:1] >= b"\x80" else extradata):
            if kind == _SEQUENCE:
                self.headers = unit

    def payload(self, data: bytes, headers: bytes) -> bytes:
        return _DELIMITER + headers + data.removeprefix(_DELIMITER)

    def read(self, data: bytes) -> tuple[int, int | None]:
        flags = []  # each frame's first four bits: repeats a frame, type (two), shown
        for kind, unit, body in _units(data):
            if kind == _SEQUENCE:
                if body[0] & 16:
                    raise Irregular("the stream is a still picture")
                self._require_constant(body)
                self.headers = unit
            elif kind in _FRAME_HEADERS:
                flags.append(body[0] >> 4)
        if sum(bool(bits & 0b1001) for bits in flags) != 1:
            raise Irregular("a packet does not show exactly one frame")
        is_key = flags[0] == 0b0001
        if not is_key and not self.count:
            raise Irregular("the stream does not start at a keyframe")
        return RESET if is_key else 0, self._next_in_order()


def _units(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each unit's type, its bytes, and those after its header."""
    end = 0
    while (start := end) < len(data):
        if not data[start] & 2:
            raise Irregular("a unit does not state its length")
        position, size, shift = start + 1 + (data[start] >> 2 & 1), 0, 0
        while not shift or data[position - 1] & 128:
            size |= (data[position] & 127) << shift
            position, shift = position + 1, shift + 7
        if (end := position + size) > len(data):
            raise Irregular("a packet's length fields do not add up")
        yield data[start] >> 3 & 15, data[start:end], data[position:end]
