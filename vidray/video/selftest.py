"""Prove that NVDEC and the kernel work, so that a broken set-up cannot pass for a slow one."""

import io
from typing import TYPE_CHECKING, Any

import av
import numpy as np

from ..errors import JobError, Mismatch
from ..plan.entry import Entry
from ..plan.geometry import plan_canvas
from ..settings import Corrections, Geometry, Pixels
from .demux.container import Source
from .lane import Lane, why_not_nvdec
from .probe import probe
from .tasks import Rendering, plan_tasks

if TYPE_CHECKING:
    from .cuda.nvdec.lending import Nvdec

_SIZE = (272, 208)  # few videos have it, and PyNvVideoCodec's decoder cannot change to a like one
_RATE = 30


def decode_test_video(nvdec: "Nvdec | None", frames: int = _RATE, use_nvdec: bool = True) -> None:
    """Decode and resize a video whose frames grow brighter. Raises JobError unless they come out so."""
    levels = 40 + 6 * np.arange(frames)
    data = _encode(levels)
    video = probe(Source("test.mp4", lambda: io.BytesIO(data)), Corrections())
    use_nvdec = use_nvdec and not why_not_nvdec(video, nvdec)
    lane = Lane(nvdec)
    canvas = plan_canvas(video.stream.look.shape, Entry(""), Geometry())
    try:
        tasks = plan_tasks(video, [Rendering(canvas, Pixels())], np.arange(frames))
        chunks = (chunk for task in tasks for chunk in lane.chunks(task, use_nvdec))
        means = np.concatenate([pixels.mean(axis=(1, 2, 3)) for _, (pixels,) in chunks])
    except Mismatch as mismatch:
        raise JobError(f"a test video does not decode: {mismatch}; run `vidray doctor`") from None
    if np.abs(means - levels).max() > 3:
        raise JobError("a test video decodes to the wrong pixels; run `vidray doctor`")


def _encode(levels: np.ndarray) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream: Any = container.add_stream("libx264", _RATE, {"preset": "ultrafast", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = _SIZE
        for level in levels:
            pixels = np.full((*_SIZE[::-1], 3), level, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
