"""The numbers from which both kernels finish a frame: crop, turn, resize, colour, type and layout.

A launch has one RECIPE, and a FRAME for each of its frames. Both are small enough to be a kernel's arguments, and the
kernels work out the filter's weights from them. So a frame with its own crop or flip costs no upload and no wait.
video/cuda/resize.cu declares the same two structures.
"""

from dataclasses import astuple, dataclass
from functools import lru_cache

import numpy as np

from ..settings import Pixels
from ..settings.values import Size
from .color import RGB_FROM_0_TO_1, Encoding, plan_conversion, signal_matrix
from .geometry import Canvas, Shape, plan_axes
from .tone import plan_curve, to_bt709

# Each filter goes by its radius, in samples.
NEAREST, LINEAR, CUBIC, LANCZOS = range(4)
FILTERS = {"nearest": NEAREST, "linear": LINEAR, "cubic": CUBIC, "lanczos": LANCZOS}
AS_CODED, PQ, HLG, GAMMA = range(4)
_TRANSFERS = {"pq": PQ, "hlg": HLG, "gamma": GAMMA}

NARROWEST_PLANE = 32  # the CPU's kernel reads so many samples of a row at a time

# The fields of geometry.Axis.
AXIS = np.dtype([(name, "i4") for name in ("length", "start", "stop", "resized", "offset", "output", "mirror")])
# `across` and `down` run along the stored frame's rows and columns.
FRAME = np.dtype([("planes", "u8", 3), ("across", AXIS), ("down", AXIS)], align=True)
RECIPE = np.dtype(
    [
        # The decoded frame. Distances count samples.
        ("sample_bytes", "i4"),
        ("plane_count", "i4"),
        ("pitches", "i4", 3),
        ("chroma_step", "i4"),
        ("chroma_width", "i4"),
        ("chroma_height", "i4"),
        # Resizing
        ("filter", "i4"),
        ("antialias", "i4"),
        # The way to BT.709 SDR, unless `transfer` is AS_CODED. GAMMA needs no curve.
        ("transfer", "i4"),
        ("to_signal", "f4", (3, 4)),
        ("to_bt709", "f4", (3, 3)),
        ("peak", "f4"),
        ("knee", "f4"),
        ("target", "f4"),
        # The fields of color.Conversion
        ("matrix", "f4", (3, 4)),
        ("black", "f4", 3),
        ("gain", "f4", 3),
        ("bias", "f4", 3),
        # The output. Distances count values, and say how far a step across or down the stored frame leads.
        ("value_bytes", "i4"),
        ("channels", "i4"),
        ("across_step", "i4"),
        ("down_step", "i4"),
        ("channel_step", "i4"),
    ],
    align=True,
)


@dataclass(frozen=True)
class PlaneLayout:
    """How a decoded frame's samples lie in memory."""

    sample_bytes: int
    pitches: tuple[int, ...]  # of each plane, in samples; gray has one plane
    chroma_size: Size
    chroma_step: int = 1  # 2 where the chroma planes are interleaved
    shift: int = 0  # NVDEC puts deep samples in the high bits


@lru_cache(256)
def pack_recipe(layout: PlaneLayout, encoding: Encoding, transpose: bool, size: Size, pixels: Pixels) -> np.ndarray:
    """One RECIPE. It does not depend on the crop."""
    width, height = size
    pixel_step, channel_step = (pixels.channels, 1) if pixels.layout == "THWC" else (1, width * height)
    row_step = width * pixel_step
    # A power of two, so a frame gives the same bits whether NVDEC or FFmpeg decoded it.
    unshift = np.array([2.0**-layout.shift] * 3 + [1], np.float32)
    conversion = plan_conversion(RGB_FROM_0_TO_1 if encoding.space else encoding, pixels)
    values = {
        "sample_bytes": layout.sample_bytes,
        "plane_count": len(layout.pitches),
        "pitches": layout.pitches,
        "chroma_step": layout.chroma_step,
        "chroma_width": layout.chroma_size[0],
        "chroma_height": layout.chroma_size[1],
        "filter": FILTERS[pixels.interpolation],
        "antialias": pixels.antialias,
        **vars(conversion),
        "value_bytes": pixels.item_bytes,
        "channels": pixels.channels,
        "across_step": row_step if transpose else pixel_step,
        "down_step": pixel_step if transpose else row_step,
        "channel_step": channel_step,
    }
    space = encoding.space
    if space:
        values["transfer"] = _TRANSFERS[space.transfer]
        values["to_signal"] = signal_matrix(encoding) * unshift
        values["to_bt709"] = to_bt709(space.primaries)
        values |= vars(plan_curve(space.peak_nits))
    else:
        values["matrix"] = conversion.matrix * unshift

    recipe = np.zeros(1, RECIPE)
    for name, value in values.items():
        recipe[name] = value
    return recipe


def pack_axes(shape: Shape, canvas: Canvas) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A FRAME's `across` and `down`."""
    x, y = map(astuple, plan_axes(shape, canvas))
    return (y, x) if shape.orientation.transpose else (x, y)
