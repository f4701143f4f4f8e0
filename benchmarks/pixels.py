"""Time the CPU's kernel on one core: python -m benchmarks.pixels"""

import time
from typing import Any

import av
import numpy as np

from vidray.plan.color import Encoding
from vidray.plan.entry import Entry
from vidray.plan.geometry import Shape, plan_canvas
from vidray.plan.tone import ColorSpace
from vidray.settings import parse_settings
from vidray.video.cpu.resizer import CpuResizer
from vidray.video.frames import Look, planes_of

_REPEATS = 50
_SIZES = {"240p": (320, 240), "720p": (1280, 720), "1080p": (1920, 1080)}


def milliseconds_a_frame(width: int, height: int, hdr: ColorSpace | None = None, **options: Any) -> float:
    """From a decoded 4:2:0 frame to 224x224. The best of the repeats, since other work only ever adds time."""
    picture = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format="yuv420p")
    settings = parse_settings(options).clips
    look = Look(Shape(width, height), Encoding("bt709", False, 8, hdr))
    canvas = plan_canvas(look.shape, Entry(""), settings.geometry)
    resizer = CpuResizer(settings.pixels)
    times = []
    for _ in range(_REPEATS):
        count = resizer.start(canvas.size)
        began = time.thread_time()
        for _ in range(count):
            resizer.add(planes_of(frame), look, canvas)
        times.append((time.thread_time() - began) / count)
    return 1000 * min(times)


def main() -> None:
    for name, size in _SIZES.items():
        plain = milliseconds_a_frame(*size)
        region = milliseconds_a_frame(*size, roi="0.1,0.1,0.8,0.8")
        tone_mapped = milliseconds_a_frame(*size, ColorSpace("hlg", "bt2020", 1000))
        print(f"{name}: {plain:.2f} ms; with --roi {region:.2f}; from HLG {tone_mapped:.2f}")


if __name__ == "__main__":
    main()
