"""AV1. Each packet is a temporal unit, which shows one frame."""

from collections.abc import Iterator
from typing import NamedTuple

from .base import RESET, Bits, Irregular, Syntax

_SEQUENCE = 1
_FRAME_HEADERS = (3, 6)
_SWITCH = 3
_DELIMITER = b"\x12\0"


class _SequenceHeader(NamedTuple):
    """What decides the fields that come before a frame's size."""

    time_bits: int
    id_bits: int
    screen_tools: int  # 2 where each frame says
    integer_motion: int


class Av1(Syntax):
    """Reads the headers of AV1 packets."""

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._sequence: _SequenceHeader | None = None
        for kind, unit, body in _units(extradata[4:] if extradata[:1] >= b"\x80" else extradata):
            if kind == _SEQUENCE:
                self._take_sequence(unit, body)

    def _take_sequence(self, unit: bytes, body: bytes) -> None:
        self.headers = unit
        self._sequence = _read_sequence(Bits(body))
        # That flag is the header's last, so it stands just before the 1 with which the padding begins.
        value = int.from_bytes(body)
        if value & (value & -value) << 1:
            self.nvdec_obstacle = "film grain"

    def payload(self, data: bytes, headers: bytes) -> bytes:
        return _DELIMITER + headers + data.removeprefix(_DELIMITER)

    def read(self, data: bytes) -> tuple[int, int | None]:
        flags = []  # each frame's first four bits: repeats a frame, type (two), shown
        for kind, unit, body in _units(data):
            if kind == _SEQUENCE:
                self._require_constant(body)
                self._take_sequence(unit, body)
            elif kind in _FRAME_HEADERS:
                if self._sequence and _states_own_size(Bits(body[:24]), self._sequence):
                    raise Irregular("the picture's size or format changes in mid-stream")
                flags.append(body[0] >> 4)
        if sum(bool(bits & 0b1001) for bits in flags) != 1:
            raise Irregular("a packet does not show exactly one frame")
        is_key = flags[0] == 0b0001
        if not is_key and not self.count:
            raise Irregular("the stream does not start at a keyframe")
        return RESET if is_key else 0, self._next_in_order()


def _read_sequence(bits: Bits) -> _SequenceHeader:
    if bits.take(5) & 3:
        raise Irregular("the stream is a still picture")
    time_bits = delay_bits = 0
    if bits.take(1):  # timing
        bits.take(64)
        is_even = bits.take(1)
        if is_even:
            bits.golomb()
        if bits.take(1):  # a decoder model
            delay_bits = bits.take(5) + 1
            time_bits = ((bits.take(42) & 31) + 1) * (not is_even)
    has_display_delays = bits.take(1)
    for _ in range(bits.take(5) + 1):  # operating points
        bits.take(bits.take(17) & 31 > 7)
        bits.take(2 * delay_bits + 1 if delay_bits and bits.take(1) else 0)
        bits.take(4 if has_display_delays and bits.take(1) else 0)
    bits.take(bits.take(4) + bits.take(4) + 2)  # the largest size
    id_bits = bits.take(4) + bits.take(3) + 3 if bits.take(1) else 0
    bits.take(2 * (bits.take(8) & 1))  # coding tools
    screen_tools = 2 if bits.take(1) else bits.take(1)
    return _SequenceHeader(time_bits, id_bits, screen_tools, 2 if not screen_tools or bits.take(1) else bits.take(1))


def _states_own_size(bits: Bits, sequence: _SequenceHeader) -> bool:
    if bits.take(1):  # repeats a frame
        return False
    kind = bits.take(2)
    is_shown = bits.take(1)
    if kind == _SWITCH:
        return True
    bits.take(sequence.time_bits if is_shown else 1)
    bits.take(1 if is_shown and not kind else 2)
    has_screen_tools = bits.take(1) if sequence.screen_tools == 2 else sequence.screen_tools
    bits.take(sequence.id_bits + bool(has_screen_tools and sequence.integer_motion == 2))
    return bool(bits.take(1))


def _units(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each unit's type, its bytes, and those after its header."""
    end = 0
    while end < len(data):
        start = end
        if not data[start] & 2:
            raise Irregular("a unit does not state its length")
        position = start + 1 + (data[start] >> 2 & 1)
        size = 0
        shift = 0
        while not shift or data[position - 1] & 128:
            size |= (data[position] & 127) << shift
            position = position + 1
            shift = shift + 7
        end = position + size
        if end > len(data):
            raise Irregular("a packet's length fields do not add up")
        yield data[start] >> 3 & 15, data[start:end], data[position:end]
