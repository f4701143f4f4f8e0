"""Codecs whose every packet is one whole picture."""

from .base import DROPPABLE, RESET, Irregular, Syntax

_BASELINE = 0xC0
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class IntraOnly(Syntax):
    flags_vary = True
    uses_extradata = True

    def read(self, data: bytes) -> tuple[int, int | None]:
        return RESET | DROPPABLE, self._next_in_order()


class Jpeg(IntraOnly):
    flags_vary = False  # fields are pictures of half the height, which `read` would notice

    def read(self, data: bytes) -> tuple[int, int | None]:
        if not data.startswith(b"\xff\xd8") or data.rfind(b"\xff\xd9") <= data.rfind(b"\xff\xda"):
            raise Irregular("a packet does not hold a whole JPEG picture")
        position = 2
        while data[position + 1] not in _FRAME_MARKERS:
            if data[position] != 0xFF:
                raise ValueError
            is_filler = data[position + 1] == 0xFF
            position += 1 if is_filler else 2 + int.from_bytes(data[position + 2 : position + 4])
        components = data[position + 9]
        self._require_constant(data[position + 4 : position + 10 + 3 * components])
        if data[position + 1] != _BASELINE:
            self.nvdec_obstacle = "not baseline JPEG"
        return super().read(data)
