"""What a decoded frame is: its shape, the meaning of its samples, and its three planes."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import numpy as np

from ..plan.color import Encoding
from ..plan.geometry import Margins, Orientation, Shape

# FFmpeg's ids. Any other matrix counts as untagged.
_MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 8: "ycgco", 9: "bt2020", 10: "bt2020"}
_FULL_RANGE = 2


@dataclass(frozen=True)
class Look:
    """All that a resizer must know of a frame besides its samples."""

    shape: Shape
    encoding: Encoding


@dataclass(frozen=True)
class Surface:
    """A frame in GPU memory. Planes are counted in samples from the address."""

    address: int
    layout: "SurfaceLayout"


@dataclass(frozen=True)
class SurfaceLayout:
    sample_bytes: int
    shift: int  # NVDEC puts deep samples in the high bits
    starts: tuple[int, ...]
    pitches: tuple[int, ...]
    chroma_step: int  # 2 where the chroma planes are interleaved
    chroma_size: tuple[int, int]


def look_of(frame: av.VideoFrame, pixel_aspect: Fraction, orientation: Orientation, crop: Margins) -> Look:
    _, family, bits = _planar_format(frame.format.name)
    if family == "yuv":
        full_range = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
        encoding = Encoding(_MATRICES.get(int(frame.colorspace), "bt601"), full_range, bits)
    else:
        encoding = Encoding(family, True, bits)
    return Look(Shape(frame.width, frame.height, pixel_aspect, orientation, crop), encoding)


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
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)),
        graph.add("sidedata", "mode=delete:type=ICC_PROFILE"),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(frame)
    return graph.vpull().side_data


def planes_of(frame: av.VideoFrame) -> list[np.ndarray]:
    """Views of the planes: one for gray, else three."""
    name, family, bits = _planar_format(frame.format.name)
    if name != frame.format.name:
        if name == "gbrp":  # only on this way does swscale stretch 5-bit colours to full white
            frame = frame.reformat(format="rgb24", threads=1)
        frame = frame.reformat(format=name, threads=1)
    dtype = np.dtype(np.uint8 if bits == 8 else np.uint16)
    views = []
    for plane in frame.planes[: 1 if family == "gray" else 3]:
        # A bottom-up picture has a negative pitch, and its buffer starts at its last row.
        rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)  # type: ignore[call-overload]
        views.append(rows[:: 1 if plane.line_size > 0 else -1, : plane.width])
    return views


@lru_cache
def _planar_format(name: str) -> tuple[str, str, int]:
    """The planar format that holds this one without loss, its family and its bits."""
    described = av.VideoFormat(name)
    bits = max(8, *(component.bits for component in described.components))
    family = "yuv" if len(described.components) >= 3 else "gray"
    if described.is_rgb or described.has_palette:
        family = "gbr"
    if (
        name.startswith(("yuv", "gbrp", "gray"))
        and not described.is_big_endian
        and "f" not in name
        and "msb" not in name
    ):
        return name, family, bits
    stem = {"gbr": "gbrp", "yuv": "yuv444p", "gray": "gray"}[family]
    return (stem, family, 8) if bits == 8 else (stem + "16le", family, 16)
