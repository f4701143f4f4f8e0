"""HEVC's base layer."""

from typing import NamedTuple

from .base import DROPPABLE, LEADING, RESET, START, Bits, Irregular
from .nal import SLICE_HEADER_BYTES, NalSyntax, nearest_order, prefixed_units, refuse_film_grain, unescaped

_DECODABLE_LEADING = (6, 7)
_SKIPPED_LEADING = (8, 9)
_IDR = (19, 20)
_CRA = 21
_VPS = 32
_SPS = 33
_PPS = 34
_ENDS = (36, 37)
_SEI = 39


class _Sequence(NamedTuple):
    top_layer: int
    order_bits: int
    coded_size: tuple[int, int]
    nvdec_obstacle: str | None
    unit: bytes


class _PictureSet(NamedTuple):
    sequence_id: int
    has_output_flag: int
    extra_bits: int


class Hevc(NalSyntax):
    """Reads the headers of HEVC packets."""

    header_bytes = 2
    parameter_set_kinds = frozenset({_SPS, _PPS})

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._sequences: dict[int, _Sequence] = {}
        self._picture_sets: dict[int, _PictureSet] = {}
        self._starts = 0
        self._ended = False
        units = []
        if extradata and not extradata.startswith((b"\0\0\1", b"\0\0\0\1")):
            self._length_bytes = (extradata[21] & 3) + 1
            position = 23
            for _ in range(extradata[22]):
                count = int.from_bytes(extradata[position + 1 : position + 3])
                more, position = prefixed_units(extradata, position + 3, count)
                units += more
        else:
            units = self._split(extradata)
        for unit in units:
            self._read_other(unit)

    def _kind(self, unit: bytes) -> int:
        return unit[0] >> 1

    def _matters(self, unit: bytes) -> bool:
        return unit[0] >> 1 <= _PPS and _in_base_layer(unit)

    def _is_slice(self, unit: bytes) -> bool:
        return unit[0] >> 1 < _VPS and _in_base_layer(unit)

    def _read_other(self, unit: bytes) -> bool:
        if not _in_base_layer(unit):
            return False
        kind = unit[0] >> 1
        if kind == _VPS:
            self._keep(kind, unit[2] >> 4, unit)
        elif kind == _SPS:
            identifier, self._sequences[identifier] = _read_sequence(unescaped(unit[2:]), unit)
            self._keep(kind, identifier, unit)
        elif kind == _PPS:
            bits = unescaped(unit[2:SLICE_HEADER_BYTES])
            identifier = bits.golomb()
            self._picture_sets[identifier] = _PictureSet(bits.golomb(), bits.take(2) & 1, bits.take(3))
            self._keep(kind, identifier, unit)
        elif kind == _SEI:
            refuse_film_grain(unit[2:])
        self._ended |= kind in _ENDS
        return kind <= _PPS

    def _read_slice(self, unit: bytes) -> tuple[int, int | None]:
        kind = unit[0] >> 1
        layer = (unit[1] & 7) - 1
        is_start = kind in _IDR or kind == _CRA
        if not is_start and not self._starts:
            raise Irregular("the stream does not start at a keyframe")
        bits = unescaped(unit[2:SLICE_HEADER_BYTES])
        discards_earlier = bits.take(2 if is_start else 1) == 3 and kind in _IDR and self._starts
        if self._ended or discards_earlier or (kind > max(_SKIPPED_LEADING) and not is_start):
            raise Irregular("the stream is spliced, so decoders may drop pictures")
        picture_set = self._picture_sets[bits.golomb()]
        sequence = self._sequences[picture_set.sequence_id]
        self._require_constant(sequence.unit.rstrip(b"\0"))
        self.nvdec_obstacle = sequence.nvdec_obstacle
        self.coded_size = sequence.coded_size
        bits.take(picture_set.extra_bits)
        bits.golomb()  # slice type
        if picture_set.has_output_flag and not bits.take(1):
            raise Irregular("some pictures are marked as not shown")

        if kind in _IDR:
            self._epoch = self._epoch + 1
            order = 0
        else:
            order = nearest_order(self._previous_order, bits.take(sequence.order_bits), sequence.order_bits)
        unreferenced_in_layer = not is_start and kind % 2 == 0
        if layer == 0 and not unreferenced_in_layer and kind not in _DECODABLE_LEADING + _SKIPPED_LEADING:
            self._previous_order = order
        self._starts += is_start

        if is_start:
            return RESET if kind in _IDR else START, self._key(order)
        roles = DROPPABLE if unreferenced_in_layer and layer == sequence.top_layer else 0
        if kind in _SKIPPED_LEADING:
            return roles | LEADING, self._key(order) if self._starts > 1 else None
        return roles, self._key(order)


def _in_base_layer(unit: bytes) -> bool:
    return not (unit[0] & 1 or unit[1] >> 3)


def _read_sequence(bits: Bits, unit: bytes) -> tuple[int, _Sequence]:
    top_layer = bits.take(8) >> 1 & 7
    profile = bits.take(96) >> 88 & 31
    described = [bits.take(2) for _ in range(8 if top_layer else 0)][:top_layer]
    bits.take(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in described))
    identifier = bits.golomb()
    chroma = bits.golomb()
    if chroma == 3 and bits.take(1):
        raise Irregular("the colour planes are coded apart")
    blocks = -(-bits.golomb() // 64), -(-bits.golomb() // 64)  # NVDEC may round the size up as far as this
    crop = [bits.golomb() for _ in range(4)] if bits.take(1) else [0, 0, 0, 0]
    bits.golomb(), bits.golomb()  # bit depths
    order_bits = bits.golomb() + 4
    if order_bits > 16:
        raise ValueError
    obstacle = "cropped at the left or top" if crop[0] or crop[2] else None
    return identifier, _Sequence(
        top_layer, order_bits, blocks, f"HEVC profile {profile}" if profile > 4 else obstacle, unit
    )
