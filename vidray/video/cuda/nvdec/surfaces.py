"""How a decoder of either path lays out a frame in GPU memory: plane after plane, with no room between rows."""

from ....plan.recipe import PlaneLayout
from ...frames import Surface
from ..reuse import Picture

# Pixels for each chroma sample, across and down. The two chroma planes are interleaved unless they are whole.
_CHROMA_DIVISORS = {"420": (2, 2), "422": (2, 1), "444": (1, 1)}


class SurfaceLayout:
    """The layout of one picture's frames. `chroma` is that of the output, which may be less than the stream has."""

    def __init__(self, picture: Picture, chroma: str) -> None:
        width, height = picture.size
        bits = picture.format[2]
        across, down = _CHROMA_DIVISORS[chroma]
        sample_bytes, shift = (1, 0) if bits == 8 else (2, 16 - bits)
        chroma_width = -(-width // across)
        chroma_rows = -(-height // down)
        pitch = chroma_width * across
        is_interleaved = across == 2
        self.row_bytes = pitch * sample_bytes
        self.plane_rows = (height, chroma_rows, 0 if is_interleaved else chroma_rows)
        self.nbytes = sum(self.plane_rows) * self.row_bytes
        self._layout = PlaneLayout(sample_bytes, (pitch,) * 3, (chroma_width, chroma_rows), across, shift)
        blue = height * self.row_bytes
        red = blue + (sample_bytes if is_interleaved else chroma_rows * self.row_bytes)
        self._starts = (0, blue, red)

    def surface_at(self, address: int) -> Surface:
        return Surface([address + start for start in self._starts], self._layout)
