"""Codecs whose every packet is one whole picture."""

from collections.abc import Callable

from .base import DROPPABLE, RESET, Irregular, Syntax

_BASELINE = 0xC0
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class IntraOnly(Syntax):
    """Any such codec. Its packets need no reading."""

    flags_vary = True
    uses_extradata = True

    def read(self, data: bytes) -> tuple[int, int | None]:
        return RESET | DROPPABLE, self._next_in_order()


class Jpeg(IntraOnly):
    """Motion JPEG, and photos."""

    flags_vary = False  # fields are pictures of half the height, which `read` would notice
    # For photos: from a packet and its header's length, what else must be the same in all of them.
    describe_photo: Callable[[bytes, int], object] | None = None

    def read(self, data: bytes) -> tuple[int, int | None]:
        if not data.startswith(b"\xff\xd8") or data.rfind(b"\xff\xd9") <= data.rfind(b"\xff\xda"):
            raise Irregular("a packet does not hold a whole JPEG picture")
        position = _frame_header_in(data)
        components = data[position + 9]
        photo = self.describe_photo(data, position) if self.describe_photo else None
        self._require_constant((data[position + 4 : position + 10 + 3 * components], photo))
        if data[position + 1] != _BASELINE:
            self.nvdec_obstacle = "not baseline JPEG"
        return super().read(data)


def is_cut_jpeg(data: bytes) -> bool:
    """Whether its picture has no end. A thumbnail, which comes before the frame header, has an end of its own."""
    try:
        return data.find(b"\xff\xd9", _frame_header_in(data)) < 0
    except (ValueError, LookupError):  # the decoder will say what is wrong
        return False


def _frame_header_in(data: bytes) -> int:
    position = 2
    while data[position + 1] not in _FRAME_MARKERS:
        if data[position] != 0xFF:
            raise ValueError
        is_filler = data[position + 1] == 0xFF
        position += 1 if is_filler else 2 + int.from_bytes(data[position + 2 : position + 4])
    return position
