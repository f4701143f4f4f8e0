"""An H.264 slice's header: read which pictures it refers to and releases, and write it again with others.

Headers are handled as text of 0s and 1s, so that a regular expression reads many fields in one call.
"""

import re
from functools import lru_cache, reduce
from itertools import islice, pairwise
from typing import NamedTuple

from .base import Irregular
from .h264_parameters import IDR, PictureSet, Sequence
from .nal import without_escapes

_P, _B, _I = 0, 1, 2
_HEADER_BYTES_MOST, _LIST_LENGTH_MOST = 128, 16
_NEEDS_ESCAPE = re.compile(b"\0\0(?=[\0-\3])")

_CODE = reduce(lambda shorter, _: f"(?:1|0{shorter}.)", range(16), "1")  # Exp-Golomb: n zeros, a one, and n bits
_ONE_CODE = re.compile(_CODE)
_START = re.compile(f".{{8}}{_CODE}({_CODE})({_CODE})")  # the unit's header, first macroblock, type and picture set
# The operations that are matched. The others concern long-term references, or reset them all.
_BACK, _FORWARD, _END_OF_LIST = "1", "010", "00100"
_RELEASE, _END_OF_RELEASES = "010", "1"

Steps = tuple[tuple[int, ...], ...]  # from one frame number to the next, for the pictures that each list puts first


class Slice(NamedTuple):
    unit: bytes
    sequence: Sequence
    number: int  # frame_num
    order_bits: int  # the low ones of the picture order count
    list_lengths: tuple[int, ...]  # none in an I slice, one in a P slice, two in a B slice
    list_steps: Steps
    releases: tuple[int, ...] | None  # how far back their numbers lie; None for the sliding window
    copied: tuple[str, str, str, str]  # before the number, before the lists, the weights, and the rest
    data_start: int

    def rewritten(self, number: int, references: list[int], releases: list[int]) -> bytes:
        """Pictures are named by how far back their numbers lie. The reference lists come end to end."""
        width, (start, middle, weights, rest) = self.sequence.frame_number_bits, self.copied
        lists = _write_lists(self.list_lengths, width, *references)
        marking = _write_releases(*releases) if self.unit[0] & 0x60 else ""
        bits = "".join((start, bin(number | 1 << width)[-width:], middle, lists, weights, marking, rest))
        return _header_bytes(bits) + self.unit[self.data_start :]


def read_slice(unit: bytes, sequences: dict[int, Sequence], picture_sets: dict[int, PictureSet]) -> Slice:
    """Raises Irregular for anything but whole frames with explicit order counts and short-term references."""
    bits = bin(int.from_bytes(b"\1" + without_escapes(unit[:_HEADER_BYTES_MOST])))[3:]
    start = _match(_START, bits, 0)
    kind, picture_set = (int(start[1], 2) - 1) % 5, picture_sets[int(start[2], 2) - 1]
    sequence, is_idr = sequences[picture_set.sequence_id], unit[0] & 31 == IDR
    if kind > _I or sequence.order_type or sequence.allows_gaps or not sequence.frames_only:
        raise Irregular("switching slices, implicit order counts, gaps or fields")
    at = number_end = start.end() + sequence.frame_number_bits
    number = int(bits[start.end() : at], 2)
    if is_idr:
        at = _match(_ONE_CODE, bits, at).end()  # its id
    order_bits = int(bits[at : at + sequence.order_bits], 2)
    at += sequence.order_bits + (kind == _B)  # a B slice names its kind of direct prediction
    lengths = picture_set.list_lengths[: (1, 2, 0)[kind]]
    if lengths:
        has_own_lengths, at = bits[at] == "1", at + 1
        if has_own_lengths:
            lengths = ()
            for _ in range(1 + kind):
                length = _match(_ONE_CODE, bits, at)
                lengths, at = (*lengths, int(length[0], 2)), length.end()

    end = _match(_end_pattern(picture_set, lengths, sequence.has_chroma, unit[0]), bits, at)
    lists, weights, marking, rest = end.groups()
    header = _header_bytes(bits[: end.end()])
    if not header[-1] or not unit.startswith(header):  # so the data's escapes do not depend on the header
        raise ValueError
    steps, releases = _read_steps(lists), _read_releases(marking)
    copied = start[0], bits[number_end:at], weights, rest
    return Slice(unit, sequence, number, order_bits, lengths, steps, releases, copied, len(header))


@lru_cache(256)
def _end_pattern(
    picture_set: PictureSet, lengths: tuple[int, ...], has_chroma: bool, unit_header: int
) -> re.Pattern[str]:
    """From the reference lists to the header's end."""
    if max(lengths, default=0) > _LIST_LENGTH_MOST:
        raise ValueError
    lists = f"(?:0|1(?:(?:{_BACK}|{_FORWARD}){_CODE})*{_END_OF_LIST}){{{len(lengths)}}}"
    weights = ""
    if lengths and picture_set.has_weights[len(lengths) - 1]:
        reference = f"(?:0|1{_CODE}{{2}})" + f"(?:0|1{_CODE}{{4}})" * has_chroma
        weights = f"{_CODE}{{{1 + has_chroma}}}(?:{reference}){{{sum(lengths)}}}"
    marking = f"0|1(?:{_RELEASE}{_CODE})*{_END_OF_RELEASES}" if unit_header & 0x60 else ""
    if unit_header & 31 == IDR:
        weights, marking = weights + ".0", ""  # its flags, of which the second would make it long-term
    quantizer = _CODE * (1 + bool(lengths))  # after CABAC's table
    deblocking = f"(?:010|{_CODE}{{3}})" * picture_set.controls_deblocking  # off, or a mode and two offsets
    return re.compile(f"({lists})({weights})({marking})({quantizer}{deblocking})")


def _match(pattern: re.Pattern[str], bits: str, position: int) -> re.Match[str]:
    if not (match := pattern.match(bits, position)):
        raise Irregular("a long-term reference, a reset, or a broken header")
    return match


@lru_cache(256)
def _read_steps(bits: str) -> Steps:
    lists, at = [], 0
    while at < len(bits):
        steps, is_open, at = [], bits[at] == "1", at + 1
        while is_open:
            operation = _match(_ONE_CODE, bits, at)[0]
            at += len(operation)
            if is_open := operation != _END_OF_LIST:
                distance = _match(_ONE_CODE, bits, at)[0]
                at += len(distance)
                steps.append(int(distance, 2) * (1 if operation == _FORWARD else -1))
        lists.append(tuple(steps))
    return tuple(lists)


@lru_cache(256)
def _read_releases(bits: str) -> tuple[int, ...] | None:
    return tuple(int(code, 2) for code in _ONE_CODE.findall(bits, 1)[1::2]) if bits.startswith("1") else None


@lru_cache(256)
def _write_lists(lengths: tuple[int, ...], width: int, *references: int) -> str:
    bits, remaining = "", iter(references)
    for length in lengths:
        bits += "1"
        for last, this in pairwise([0, *islice(remaining, length)]):  # a step of 0 goes once round all the numbers
            bits += (_FORWARD if this < last else _BACK) + _code((abs(this - last) - 1) % (1 << width))
        bits += _END_OF_LIST
    return bits


@lru_cache(256)
def _write_releases(*releases: int) -> str:
    operations = "".join(_RELEASE + _code(distance - 1) for distance in releases)
    return f"1{operations}{_END_OF_RELEASES}" if releases else "0"


def _code(value: int) -> str:
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def _header_bytes(bits: str) -> bytes:
    """Filled up with ones, as CABAC wants, and escaped."""
    spare = -len(bits) % 8
    data = int(bits + "1" * spare, 2).to_bytes((len(bits) + spare) // 8)
    return _NEEDS_ESCAPE.sub(b"\0\0\3", data) if b"\0\0" in data else data
