"""H.264. Only IDR pictures count as entries: what follows a recovery point may refer to pictures before it."""

from typing import NamedTuple

from .base import DROPPABLE, RESET, Bits, Irregular
from .nal import SLICE_HEADER_BYTES, NalSyntax, prefixed_units, refuse_film_grain, refuse_zero_run, unescaped

_SLICE, _IDR, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_ENCODER_NOTE = 9  # sorts after the parameter sets
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


class _Sequence(NamedTuple):
    frame_number_bits: int
    order_type: int
    order_bits: int
    allows_gaps: bool
    frames_only: bool
    picture_format: tuple[object, ...]
    nvdec_obstacle: str | None


class H264(NalSyntax):
    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._sequences: dict[int, _Sequence] = {}
        self._sequence_ids: dict[int, int] = {}
        self._reference_number = 0
        if extradata[:1] == b"\1":
            units, end = prefixed_units(extradata, 6, extradata[5] & 31)
            units += prefixed_units(extradata, end + 1, extradata[end])[0]
            self._length_bytes = (extradata[4] & 3) + 1
        else:
            units = self._split(extradata)
        for unit in units:
            self._read_other(unit)

    def _matters(self, unit: bytes) -> bool:
        return unit[0] & 31 <= _PPS

    def read(self, data: bytes) -> tuple[int, int | None]:
        picture, only_slices = None, True
        for unit in self._split(data):
            if unit[0] & 31 not in (_SLICE, _IDR):
                only_slices &= not self._read_other(unit)
                continue
            refuse_zero_run(unit)
            starts_picture = unit[1] >= 128
            if starts_picture != (picture is None):
                raise Irregular("a packet does not hold exactly one picture")
            picture = picture or self._read_slice(unit)
        if picture is None:
            raise Irregular("a packet holds no picture")
        return picture if only_slices else (picture[0] & ~DROPPABLE, picture[1])

    def _read_other(self, unit: bytes) -> bool:
        """True for a unit that later pictures may need."""
        kind = unit[0] & 31
        if kind == _SPS:
            identifier, self._sequences[identifier] = _read_sequence(unescaped(unit[1:]))
            self._keep(kind, identifier, unit)
        elif kind == _PPS:
            bits = unescaped(unit[1:SLICE_HEADER_BYTES])
            identifier, self._sequence_ids[identifier] = bits.golomb(), bits.golomb()
            self._keep(kind, identifier, unit)
        elif kind == _SEI:
            refuse_film_grain(unit[1:])
            if b"x264 - core" in unit:  # FFmpeg works round the faults of old versions
                self._keep(_ENCODER_NOTE, 0, unit)
        elif _SLICE < kind < _IDR:
            raise Irregular("the slices are partitioned")
        return kind in (_SPS, _PPS)

    def _read_slice(self, unit: bytes) -> tuple[int, int]:
        is_idr, is_reference = unit[0] & 31 == _IDR, unit[0] & 0x60
        if not is_idr and not self._epoch:
            raise Irregular("the stream does not start at an IDR picture")
        bits = unescaped(unit[1:SLICE_HEADER_BYTES])
        bits.take(1)  # first macroblock
        bits.golomb()  # slice type
        sequence = self._sequences[self._sequence_ids[bits.golomb()]]
        number = bits.take(sequence.frame_number_bits)
        if not sequence.frames_only and bits.take(1):
            raise Irregular("interlaced, with fields coded apart")
        self._require_constant(sequence.picture_format)

        if is_idr:
            bits.golomb()  # its id
            self._epoch, self._previous_order = self._epoch + 1, 0
            self.nvdec_obstacle = self.nvdec_obstacle or sequence.nvdec_obstacle
        elif (number - self._reference_number) % (1 << sequence.frame_number_bits) > 1:
            # A number of 0 or 1 can also follow a lawful reset of the reference pictures.
            raise Irregular("frames are missing from the stream", is_damage=number > 1 and not sequence.allows_gaps)

        if sequence.order_type == 0:
            order = self._order_count(bits.take(sequence.order_bits), sequence.order_bits)
        else:
            order = self._next_in_order()
        if not is_reference:
            return DROPPABLE, self._key(order)
        self._reference_number, self._previous_order = number, order
        return RESET if is_idr else 0, self._key(order)


def _read_sequence(bits: Bits) -> tuple[int, _Sequence]:
    profile, identifier = bits.take(24) >> 16, bits.golomb()
    chroma, depths, lossless = 1, (0, 0), 0
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        chroma = bits.golomb()
        if chroma == 3 and bits.take(1):
            raise Irregular("the colour planes are coded apart")
        depths, lossless = (bits.golomb(), bits.golomb()), bits.take(1)
        if bits.take(1):
            _skip_scaling_lists(bits, 12 if chroma == 3 else 8)
    frame_number_bits, order_type = bits.golomb() + 4, bits.golomb()
    order_bits = bits.golomb() + 4 if order_type == 0 else 0
    if max(frame_number_bits, order_bits) > 16:
        raise ValueError
    if order_type == 1:
        _require_coding_order(bits)
    bits.golomb()  # reference frames
    allows_gaps, size, frames_only = bits.take(1), (bits.golomb(), bits.golomb()), bits.take(1)
    bits.take(1 if frames_only else 2)
    crop = [bits.golomb() for _ in range(4)] if bits.take(1) else [0, 0, 0, 0]
    appearance = _read_appearance(bits) if bits.take(1) else None

    obstacles = {
        "interlaced": not frames_only,
        "cropped at the left or top": crop[0] or crop[2],
        "monochrome": chroma == 0,
        "lossless H.264": lossless,
    }
    obstacle = next((name for name, present in obstacles.items() if present), None)
    picture_format = (chroma, depths, size, frames_only, crop, appearance)
    return identifier, _Sequence(
        frame_number_bits, order_type, order_bits, bool(allows_gaps), bool(frames_only), picture_format, obstacle
    )


def _skip_scaling_lists(bits: Bits, count: int) -> None:
    for index in range(count):
        scale = 8 * bits.take(1)
        for _ in range(16 if index < 6 else 64):
            if scale:
                scale = (scale + bits.signed_golomb()) % 256


def _require_coding_order(bits: Bits) -> None:
    """Order counts of type 1 follow a cycle. Accept those that show pictures as they are coded."""
    always_on_cycle, non_reference_offset, _ = bits.take(1), bits.signed_golomb(), bits.signed_golomb()
    cycle = [bits.signed_golomb() for _ in range(bits.golomb())]
    if not (always_on_cycle and cycle and 0 <= non_reference_offset < min(cycle)):
        raise Irregular("the pictures' order follows a cycle that can reorder them")


def _read_appearance(bits: Bits) -> tuple[int, ...]:
    aspect = bits.take(8) if bits.take(1) else 0
    explicit_aspect = bits.take(32) if aspect == 255 else 0
    if bits.take(1):
        bits.take(1)  # overscan
    if not bits.take(1):
        return aspect, explicit_aspect
    return aspect, explicit_aspect, bits.take(4), bits.take(24) if bits.take(1) else 0
