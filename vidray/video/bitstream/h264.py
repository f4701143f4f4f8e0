"""H.264. Only IDR pictures count as start points: what follows a recovery point may refer to pictures before it."""

from .base import DROPPABLE, RESET, Irregular
from .h264_parameters import IDR, PPS, SEI, SLICE, SPS, Sequence, read_sequence
from .nal import (
    SLICE_HEADER_BYTES,
    NalSyntax,
    nearest_order,
    prefixed_units,
    refuse_film_grain,
    unescaped,
)

_ENCODER_NOTE = 9  # sorts after the parameter sets


class H264(NalSyntax):
    """Reads the headers of H.264 packets."""

    header_bytes = 1
    parameter_set_kinds = frozenset({SPS, PPS})

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._sequences: dict[int, Sequence] = {}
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

    def _kind(self, unit: bytes) -> int:
        return unit[0] & 31

    def _matters(self, unit: bytes) -> bool:
        return unit[0] & 31 <= PPS

    def _is_slice(self, unit: bytes) -> bool:
        return unit[0] & 31 in (SLICE, IDR)

    def _read_other(self, unit: bytes) -> bool:
        kind = unit[0] & 31
        if kind == SPS:
            identifier, self._sequences[identifier] = read_sequence(unescaped(unit[1:]))
            self._keep(kind, identifier, unit)
        elif kind == PPS:
            bits = unescaped(unit[1:SLICE_HEADER_BYTES])
            identifier, self._sequence_ids[identifier] = bits.golomb(), bits.golomb()
            self._keep(kind, identifier, unit)
        elif kind == SEI:
            refuse_film_grain(unit[1:])
            if b"x264 - core" in unit:  # FFmpeg works round the faults of old versions
                self._keep(_ENCODER_NOTE, 0, unit)
        elif SLICE < kind < IDR:
            raise Irregular("the slices are partitioned")
        return kind in (SPS, PPS)

    def _read_slice(self, unit: bytes) -> tuple[int, int]:
        is_idr = unit[0] & 31 == IDR
        is_reference = unit[0] & 0x60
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
            self._epoch = self._epoch + 1
            self._previous_order = 0
            self.coded_size = sequence.coded_size
            self.allows_interlacing = not sequence.frames_only
            self.nvdec_obstacle = self.nvdec_obstacle or sequence.nvdec_obstacle
        elif (number - self._reference_number) % (1 << sequence.frame_number_bits) > 1:
            # A number of 0 or 1 can also follow a lawful reset of the reference pictures.
            raise Irregular("frames are missing from the stream", is_damage=number > 1 and not sequence.allows_gaps)

        if sequence.order_type == 0:
            order = nearest_order(self._previous_order, bits.take(sequence.order_bits), sequence.order_bits)
        else:
            order = self._next_in_order()
        if not is_reference:
            return DROPPABLE, self._key(order)
        self._reference_number = number
        self._previous_order = order
        return RESET if is_idr else 0, self._key(order)
