"""The host's side of resize.cu that needs no GPU: its source, and the recipe that it reads."""

from importlib.resources import files

import numpy as np

from ...plan.color import plan_conversion
from ...plan.filters import plan_taps
from ...plan.geometry import Canvas, plan_axes
from ...settings import Settings
from ..frames import Look, SurfaceLayout

SAMPLE_TYPES = {1: "unsigned char", 2: "unsigned short"}
OUTPUT_TYPES = {"uint8": "unsigned char", "float16": "Half", "float32": "float"}
FRAMES_PER_LAUNCH = 32
_RECIPE_WORDS = 46


def kernel_source(sample_bytes: int, dtype: str) -> str:
    types = f"#define SAMPLE {SAMPLE_TYPES[sample_bytes]}\n#define OUTPUT {OUTPUT_TYPES[dtype]}\n"
    return (
        types
        + f"#define FRAMES_PER_LAUNCH {FRAMES_PER_LAUNCH}\n"
        + files(__package__).joinpath("resize.cu").read_text()
    )


def pack_recipe(look: Look, layout: SurfaceLayout, canvas: Canvas, settings: Settings) -> np.ndarray:
    (width, height), transpose = canvas.size, look.shape.orientation.transpose
    steps = (settings.channels, 1) if settings.layout == "THWC" else (1, width * height)
    header = [width, height, settings.channels, *steps, transpose, *layout.starts, *layout.pitches, layout.chroma_step]

    axes = plan_axes(look.shape, canvas, settings)[:: -1 if transpose else 1]
    tables, position = [], _RECIPE_WORDS
    for axis, luma, chroma in zip(axes, (look.shape.width, look.shape.height), layout.chroma_size, strict=True):
        for samples in (luma, chroma):
            taps = plan_taps(axis, samples, settings.interpolation, settings.antialias)
            header += [taps.weights.shape[1], position, position + taps.first.size]
            tables += [taps.first, taps.weights]
            position += taps.first.size + taps.weights.size

    conversion = plan_conversion(look.encoding, settings)
    # A power of two, so a frame gives the same bits whether NVDEC or FFmpeg decoded it.
    matrix = conversion.matrix * np.array([2.0**-layout.shift] * 3 + [1], np.float32)
    parts = [np.array(header, np.int32), matrix, conversion.black, conversion.gain, conversion.bias, *tables]
    return np.concatenate([part.ravel().view(np.int32) for part in parts])
