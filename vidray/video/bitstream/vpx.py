"""VP8 and VP9. Frames are shown as they are coded, and some are never shown."""

from .base import RESET, Bits, Irregular, Syntax

_RGB = 7


class Vp8(Syntax):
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
    bit_exact = True
    _size: int | None = None

    def read(self, data: bytes) -> tuple[int, int | None]:
        frames = [self._read_frame(Bits(data[start : start + 16])) for start in _frame_starts(data)]
        shown = sum(is_shown for _, is_shown in frames)
        if shown > 1:
            raise Irregular("a packet shows several frames")
        return RESET if frames[0][0] else 0, self._next_in_order() if shown else None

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
        if not any(bits.take(1) for _ in range(3)) and bits.take(32) != self._size:
            raise Irregular("the picture's size or format changes in mid-stream")
        return False, is_shown


def _frame_starts(data: bytes) -> list[int]:
    marker = data[-1]
    count = (marker & 7) + 1
    width = (marker >> 3 & 3) + 1
    index = data[-2 - count * width : -1]
    if marker >> 5 != 6 or len(index) != 1 + count * width or index[0] != marker:
        return [0]
    starts = [0]
    for position in range(1, len(index) - width, width):
        starts.append(starts[-1] + int.from_bytes(index[position : position + width], "little"))
    return starts
