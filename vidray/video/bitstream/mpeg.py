"""MPEG-1, MPEG-2 and MPEG-4 part 2, where B pictures are shown ahead of the picture coded before them."""

import re

from .base import LEADING, RESET, START, Bits, Irregular, Syntax

_START = b"\0\0\1"
_VIDEO_PLANE = _START + b"\xb6"  # starts a picture of MPEG-4
_B_PICTURES_MOST = 1 << 20


class _Mpeg(Syntax):
    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._anchors = 0
        self._since_anchor = 0
        self._after_start = False
        self._start_roles = START

    def _place(self, is_start: bool, is_b: bool) -> tuple[int, int]:
        if (not self._anchors and not is_start) or (is_b and self._anchors == 1):
            raise Irregular("the stream starts in an open group of pictures")
        if is_b:
            self._since_anchor += 1
            return LEADING if self._after_start else 0, (self._anchors - 1) * _B_PICTURES_MOST + self._since_anchor
        self._anchors += 1
        self._since_anchor = 0
        self._after_start = is_start
        return self._start_roles if is_start else 0, self._anchors * _B_PICTURES_MOST


class Mpeg2(_Mpeg):
    """Reads the headers of MPEG-1 and MPEG-2 packets."""

    def read(self, data: bytes) -> tuple[int, int | None]:
        before, *pictures = data.split(_START + b"\0")
        if len(pictures) != 1:
            raise Irregular("a packet does not hold exactly one picture")
        _, has_sequence, sequence = before.partition(_START + b"\xb3")
        if has_sequence:
            extensions = {part[0] >> 4: part for part in sequence.split(_START + b"\xb5")[1:]}
            coding = extensions.get(1, b"")
            display = extensions.get(2, b"")
            self._require_constant((sequence[:4], coding[1:2], display[:4]))
            if coding and not coding[1] & 8:
                self.allows_interlacing = True
        picture_coding = pictures[0][:32].partition(_START + b"\xb5")[2]
        if picture_coding and picture_coding[2] & 3 != 3:
            raise Irregular("interlaced, with fields coded apart")
        kind = pictures[0][1] >> 3 & 7
        # Without a sequence header, a picture may inherit quantizer tables.
        return self._place(is_start=kind == 1 and bool(has_sequence), is_b=kind == 3)


class Mpeg4(_Mpeg):
    """Reads the headers of MPEG-4 part 2 packets."""

    uses_extradata = True
    _LAYER = re.compile(b"\0\0\1[\x20-\x2f]")

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._time_bits = 0
        self._read_headers(extradata)

    def read(self, data: bytes) -> tuple[int, int | None]:
        start = data.find(_VIDEO_PLANE)
        if start < 0 or data.rfind(_VIDEO_PLANE) != start:
            raise Irregular("B-frames are packed, so packets and frames do not match")
        if start:
            self._read_headers(data[:start])
        if not self._time_bits:
            raise Irregular("the stream starts without its headers")
        bits = Bits(data[start + 4 : start + 20])
        kind = bits.take(2)
        while bits.take(1):  # whole seconds
            pass
        if not bits.take(self._time_bits + 3) & 1:
            raise Irregular("some packets give no frame")
        return self._place(is_start=kind == 0, is_b=kind == 2)

    def _read_headers(self, data: bytes) -> None:
        layer = self._LAYER.search(data)
        if not layer:
            return
        if re.search(rb"DivX\d+\w+\d+p", data):
            raise Irregular("B-frames are packed, so packets and frames do not match")
        bits = Bits(data[layer.end() : layer.end() + 40])
        bits.take(9)
        bits.take(7 * bits.take(1))  # version
        aspect = bits.take(4)
        explicit_aspect = bits.take(16 * (aspect == 15))
        _, lacks_b_pictures, has_buffer_model = map(bits.take, (2, 1, 1) if bits.take(1) else (0, 0, 0))
        bits.take(79 * has_buffer_model)
        self._start_roles = RESET if lacks_b_pictures else START
        if bits.take(2):
            raise Irregular("the pictures are not rectangles")
        self._time_bits = max(((bits.take(18) >> 1 & 0xFFFF) - 1).bit_length(), 1)
        bits.take(self._time_bits * bits.take(1))  # fixed rate
        self._require_constant((aspect, explicit_aspect, bits.take(29)))
        if bits.take(1):
            self.allows_interlacing = True
        self.headers = data.partition(_START + b"\xb3")[0]
