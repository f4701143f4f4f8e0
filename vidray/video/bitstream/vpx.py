"""VP8 and VP9. Frames are shown as they are coded, and some are never shown."""

from itertools import accumulate

from .base import RESET, Bits, Irregular, Syntax

_RGB = 7
_HEADER_BYTES = 20  # reach past the picture's size
_ONE_TILE_WIDTH = 4096
# After the size, a header of zeros asks for no filter, no segments and one tile. Those fields take 26 to 29 bits, and
# the next 16 give the length of the probabilities. So a bit that is set here gives a length of 1 to 8.
_BITS_BEFORE_THE_ONE = 41
_PIXELS_A_ZERO_BYTE = 16  # zeros code flat blocks, and so many are more than enough


class Vp8(Syntax):
    """Reads the headers of VP8 packets."""

    bit_exact = True

    def read(self, data: bytes) -> tuple[int, int | None]:
        is_key = not data[0] & 1
        is_shown = data[0] & 16
        if is_key:
            self._require_constant(data[3:10])
        elif self._format is None:
            raise Irregular("the stream does not start at a keyframe")
        if int.from_bytes(data[:3], "little") >> 5 > len(data):
            raise Irregular("a packet's length fields do not add up")
        return RESET if is_key else 0, self._next_in_order() if is_shown else None


class Vp9(Syntax):
    """Reads the headers of VP9 packets."""

    bit_exact = True
    _size: int | None = None

    def read(self, data: bytes) -> tuple[int, int | None]:
        is_key, is_shown = self._read_frame(Bits(data[:_HEADER_BYTES]))
        for start in _later_frame_starts(data):
            _, is_shown_too = self._read_frame(Bits(data[start : start + _HEADER_BYTES]))
            if is_shown and is_shown_too:
                raise Irregular("a packet shows several frames")
            is_shown |= is_shown_too
        return RESET if is_key else 0, self._next_in_order() if is_shown else None

    def blank(self, data: bytes) -> bytes | None:
        """A keyframe takes a third of a short video's bits, so it should not be decoded for its header alone."""
        bits = Bits(data[:_HEADER_BYTES])
        is_key, is_shown = self._read_frame(bits)
        width, height = (side + 1 for side in divmod(self._size or 0, 1 << 16))
        if not is_key or not is_shown or width > _ONE_TILE_WIDTH:
            return None
        own_part = int.from_bytes(data[:_HEADER_BYTES]) >> bits.left << bits.left
        header = own_part | 1 << bits.left - _BITS_BEFORE_THE_ONE - 1
        return header.to_bytes(_HEADER_BYTES) + bytes(width * height // _PIXELS_A_ZERO_BYTE + _HEADER_BYTES)

    def _read_frame(self, bits: Bits) -> tuple[bool, bool]:
        """Whether it is a keyframe, and whether it shows a picture."""
        if bits.take(2) != 2:
            raise ValueError
        profile = bits.take(1) + 2 * bits.take(1)
        bits.take(profile == 3)
        repeats_a_frame = bits.take(1)
        is_key = not repeats_a_frame and not bits.take(1)
        if not is_key and self._size is None:
            raise Irregular("the stream does not start at a keyframe")
        if repeats_a_frame:
            return False, True
        is_shown = bool(bits.take(1))
        is_resilient = bits.take(1)
        if is_key:
            _ = bits.take(24)
            depth = bits.take(profile >= 2)
            space = bits.take(3)
            sampling = bits.take(profile % 2) if space == _RGB else bits.take(1 + 3 * (profile % 2))
            self._size = bits.take(32)
            self._require_constant((profile, depth, space, sampling, self._size))
            return True, is_shown
        if not is_shown and bits.take(1):
            raise Irregular("the stream has intra-only frames, which may change its format")
        bits.take(20 if is_resilient else 22)
        has_a_references_size = bits.take(1) or bits.take(1) or bits.take(1)
        if not has_a_references_size and bits.take(32) != self._size:
            raise Irregular("the picture's size or format changes in mid-stream")
        return False, is_shown


def _later_frame_starts(data: bytes) -> list[int]:
    """A packet may hold several frames, and then ends with an index of their lengths."""
    marker = data[-1]
    if marker >> 5 != 6:
        return []
    count = (marker & 7) + 1
    width = (marker >> 3 & 3) + 1
    index = data[-2 - count * width : -1]
    if len(index) != 1 + count * width or index[0] != marker:
        return []
    places = range(1, len(index) - width, width)
    return list(accumulate(int.from_bytes(index[place : place + width], "little") for place in places))
