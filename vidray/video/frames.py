"""What a decoded frame is: its shape, the meaning of its samples, and its planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import av
import numpy as np

from ..plan.color import Encoding
from ..plan.geometry import Orientation, Shape
from ..plan.recipe import PlaneLayout

Planes = list[np.ndarray]  # a frame in the host's memory: one plane for gray, else three


@dataclass(frozen=True)
class Look:
    """All that a resizer must know of a frame besides its samples."""

    shape: Shape
    encoding: Encoding
    had_profile: bool = False  # and was brought from that to sRGB when it was decoded

    @property
    def colour_corrections(self) -> set[str]:
        """Their names, as `corrections` has them."""
        space = self.encoding.space
        if space and space.is_hdr:
            return {"tone_map"}
        return {"gamut"} if space or self.had_profile else set()


class Surface(NamedTuple):
    """A frame in GPU memory."""

    planes: Sequence[int]  # three addresses
    layout: PlaneLayout


class PlanarFormat(NamedTuple):
    """The format of separate planes that holds a pixel format without loss."""

    name: str
    family: str  # "yuv", "gbr" or "gray"
    bits: int
    has_alpha: bool


def orientation_of(frame: av.VideoFrame) -> Orientation:
    matrix = side_data_of(frame).get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):  # other angles go to the nearest quarter turn
        return Orientation(True, c < 0, b < 0)
    return Orientation(False, a < 0, d < 0)


def side_data_of(frame: av.VideoFrame) -> Any:
    """Use this in place of `frame.side_data`, which crashes on an ICC profile with a name, as a PNG's has.

    PyAV frees the name that the frame still owns. So FFmpeg takes the profile off first.
    """
    if frame.format.name.startswith("yuv"):  # no codec that names its profiles gives these
        return frame.side_data
    graph = filter_graph(frame, ("sidedata", "mode=delete:type=ICC_PROFILE"))
    graph.vpush(frame)
    return graph.vpull().side_data


def filter_graph(like: av.VideoFrame, *filters: tuple[str, str]) -> Any:
    """A chain of FFmpeg's filters, each with its arguments, for frames like this one. It starts no thread."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{like.width}x{like.height}",
        pix_fmt=like.format.name,
        time_base="1/25",
        colorspace=str(int(like.colorspace)),
        range=str(int(like.color_range)),
    )
    graph.link_nodes(source, *(graph.add(*step) for step in filters), graph.add("buffersink")).configure()
    return graph


def planes_of(frame: av.VideoFrame) -> Planes:
    """Views of the colour planes."""
    planar = planar_format(frame.format.name)
    return _views(frame, planar)[: 1 if planar.family == "gray" else 3]


def planes_with_alpha(frame: av.VideoFrame) -> tuple[Planes, np.ndarray]:
    """Views of the colour planes, and of the alpha plane, of a frame whose format has one."""
    planar = planar_format(frame.format.name)
    if planar.family == "gray":  # FFmpeg has no planar format for gray with alpha
        with_alpha = planar._replace(name="gbrap" if planar.bits == 8 else "gbrap16le")
        return planes_of(frame), _views(frame, with_alpha)[3]
    *colours, alpha = _views(frame, planar)
    return colours, alpha


def _views(frame: av.VideoFrame, planar: PlanarFormat) -> Planes:
    if planar.name != frame.format.name:
        if planar.name in ("gbrp", "gbrap"):  # only on this way does swscale stretch 5-bit colours to full white
            frame = frame.reformat(format="rgba" if planar.has_alpha else "rgb24", threads=1)
        frame = frame.reformat(format=planar.name, threads=1)
    dtype = np.uint8 if planar.bits == 8 else np.uint16
    views = []
    for plane in frame.planes:
        # A bottom-up picture has a negative pitch, and its buffer starts at its last row.
        rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)  # type: ignore[call-overload]
        views.append(rows[:: 1 if plane.line_size > 0 else -1, : plane.width])
    return views


@lru_cache
def planar_format(name: str) -> PlanarFormat:
    described = av.VideoFormat(name)
    bits = max(8, *(component.bits for component in described.components))
    has_alpha = described.has_palette or len(described.components) in (2, 4)
    family = "yuv" if len(described.components) >= 3 else "gray"
    if described.is_rgb or described.has_palette:
        family = "gbr"
    is_plain = not described.is_big_endian and "f" not in name and "msb" not in name
    if is_plain and name.startswith(("yuv", "gbrp", "gbrap", "gray")) and "32" not in name:
        return PlanarFormat(name, family, bits, has_alpha)
    stem = {"gbr": ("gbrp", "gbrap"), "yuv": ("yuv444p", "yuva444p"), "gray": ("gray", "gray")}[family][has_alpha]
    return PlanarFormat(stem, family, 8, has_alpha) if bits == 8 else PlanarFormat(f"{stem}16le", family, 16, has_alpha)
