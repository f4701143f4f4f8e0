"""An H.264 slice's header: read which pictures it refers to and releases, and write it again with others."""

import re
from typing import NamedTuple

from .base import Bits, Irregular
from .h264_parameters import IDR, PictureSet, Sequence
from .nal import unescaped

_P, _B, _I = 0, 1, 2
_END_OF_LIST, _RELEASE = 3, 1
_HEADER_BYTES_MOST, _LIST_LENGTH_MOST = 128, 16
_NEEDS_ESCAPE = re.compile(b"\0\0(?=[\0-\3])")

_Field = tuple[int, int]  # a value, and its width in bits


class Slice(NamedTuple):
    unit: bytes
    sequence: Sequence
    number: int  # frame_num
    order_bits: int  # the low ones of the picture order count
    list_lengths: tuple[int, ...]  # none in an I slice, one in a P slice, two in a B slice
    list_steps: list[list[int]]  # from one frame number to the next, for the pictures that each list puts first
    releases: list[int] | None  # how far back their numbers lie; None for the sliding window
    copied: tuple[_Field, _Field, _Field, _Field]  # before the number, before the lists, the weights, and the rest
    data_start: int

    def rewritten(self, number: int, list_steps: list[list[int]], releases: list[int]) -> bytes:
        width, (start, middle, weights, rest) = self.sequence.frame_number_bits, self.copied
        fields = [start, (number % (1 << width), width), middle]
        for steps in list_steps:
            fields.append((1, 1))
            for step in steps:  # a step of 0 goes once round all the numbers
                fields += _golomb(step > 0), _golomb((abs(step) - 1) % (1 << width))
            fields.append(_golomb(_END_OF_LIST))
        fields.append(weights)
        if self.unit[0] & 0x60:
            fields.append((bool(releases), 1))
            for distance in releases:
                fields += _golomb(_RELEASE), _golomb(distance - 1)
            fields += [_golomb(0)] * bool(releases)
        value = length = 0
        for field, field_width in (*fields, rest):
            value, length = value << field_width | field, length + field_width
        spare = -length % 8
        return _escaped(((value + 1 << spare) - 1).to_bytes((length + spare) // 8)) + self.unit[self.data_start :]


def read_slice(unit: bytes, sequences: dict[int, Sequence], picture_sets: dict[int, PictureSet]) -> Slice:
    """Raises Irregular for anything but whole frames with explicit order counts and short-term references."""
    bits = unescaped(unit[:_HEADER_BYTES_MOST])
    marks = [bits.left]
    bits.take(8), bits.golomb()  # the unit's own header, and the first macroblock
    kind, picture_set = bits.golomb() % 5, picture_sets[bits.golomb()]
    sequence, is_idr = sequences[picture_set.sequence_id], unit[0] & 31 == IDR
    if kind > _I or sequence.order_type or sequence.allows_gaps or not sequence.frames_only:
        raise Irregular("switching slices, implicit order counts, gaps or fields")
    marks.append(bits.left)
    number = bits.take(sequence.frame_number_bits)
    marks.append(bits.left)
    if is_idr:
        bits.golomb()  # its id
    order_bits = bits.take(sequence.order_bits + (kind == _B)) >> (kind == _B)  # then the kind of direct prediction
    lengths = picture_set.list_lengths[: (1, 2, 0)[kind]]
    if lengths and bits.take(1):
        lengths = tuple(bits.golomb() + 1 for _ in lengths)
    if max(lengths, default=0) > _LIST_LENGTH_MOST:
        raise ValueError
    marks.append(bits.left)
    list_steps = [_read_steps(bits) if bits.take(1) else [] for _ in lengths]
    marks.append(bits.left)
    if kind != _I and picture_set.has_weights[kind]:
        _skip_weights(bits, sum(lengths), sequence.has_chroma)
    marks.append(bits.left)
    if is_idr and bits.take(2) & 1:
        raise Irregular("a long-term reference")
    releases = _read_releases(bits) if not is_idr and unit[0] & 0x60 and bits.take(1) else None
    marks.append(bits.left)
    for _ in range(1 + (kind != _I)):  # CABAC's table, and the quantizer
        bits.golomb()
    if picture_set.controls_deblocking and bits.golomb() != 1:
        bits.golomb(), bits.golomb()
    marks.append(bits.left)

    spare = bits.left % 8
    if bits.take(spare) != (1 << spare) - 1:
        raise ValueError
    value, width = bits.between(marks[0], bits.left)
    header = _escaped(value.to_bytes(width // 8))
    if not header[-1] or not unit.startswith(header):  # so the data's escapes do not depend on the header
        raise ValueError
    copied = tuple(map(bits.between, marks[::2], marks[1::2]))
    return Slice(unit, sequence, number, order_bits, lengths, list_steps, releases, copied, len(header))  # type: ignore[arg-type]


def _read_steps(bits: Bits) -> list[int]:
    steps = []
    while (operation := bits.golomb()) != _END_OF_LIST:
        if operation > 1:
            raise Irregular("a long-term reference")
        steps.append((bits.golomb() + 1) * (1 if operation else -1))
    return steps


def _read_releases(bits: Bits) -> list[int]:
    distances = []
    while operation := bits.golomb():
        if operation != _RELEASE:
            raise Irregular("a long-term reference, or a reset")
        distances.append(bits.golomb() + 1)
    return distances


def _skip_weights(bits: Bits, count: int, has_chroma: bool) -> None:
    codes_by_plane = (2, 4)[: 1 + has_chroma]
    for _ in codes_by_plane:  # denominators
        bits.golomb()
    for codes in codes_by_plane * count:
        for _ in range(codes * bits.take(1)):
            bits.golomb()


def _golomb(value: int) -> _Field:
    return value + 1, 2 * (value + 1).bit_length() - 1


def _escaped(data: bytes) -> bytes:
    return _NEEDS_ESCAPE.sub(b"\0\0\3", data)
