"""Prove that NVDEC and the kernel work, so that a broken set-up cannot pass for a slow one."""

import io
from typing import Any

import av
import numpy as np

from ..errors import JobError
from ..plan.geometry import plan_canvas
from ..plan.units import Entry
from ..settings import Settings
from .container import Source
from .cpu_decoder import Mismatch
from .lane import Lane, why_not_nvdec
from .scan import scan
from .tasks import plan_tasks

_SIDE, _RATE = 256, 30


def decode_test_video(gpu: int | None, frames: int = _RATE) -> None:
    """Decode and resize a video whose frames grow brighter. Raises JobError unless they come out so."""
    levels = 40 + 6 * np.arange(frames)
    data, settings = _encode(levels), Settings(size=(64, 64))
    video = scan(Source("test.mp4", lambda: io.BytesIO(data)))
    if gpu is not None and (obstacle := why_not_nvdec(video, gpu)):
        raise JobError(f"the GPU has no usable NVDEC: {obstacle}; run `vidray doctor`")
    lane, canvas = Lane(settings, gpu), plan_canvas(video.stream.look.shape, Entry(""), settings)
    means: list[float] = []
    try:
        for task in plan_tasks(video, canvas, np.arange(frames)):
            for _, pixels in lane.chunks(task, use_nvdec=gpu is not None):
                means.extend(pixels.mean(axis=(1, 2, 3)))
    except Mismatch as mismatch:
        raise JobError(f"a test video does not decode: {mismatch}; run `vidray doctor`") from None
    if np.abs(means - levels).max() > 3:
        raise JobError("a test video decodes to the wrong pixels; run `vidray doctor`")


def _encode(levels: np.ndarray) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream: Any = container.add_stream("libx264", _RATE, {"preset": "ultrafast", "threads": "1"})
        stream.codec_context.width = stream.codec_context.height = _SIDE
        for level in levels:
            pixels = np.full((_SIDE, _SIDE, 3), level, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
