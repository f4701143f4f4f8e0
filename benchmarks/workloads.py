"""The workloads, and their generated inputs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from vidray.plan.sampling import spread

RATE, GOP, LOOP_FRAMES = 30, 60, 300


@dataclass(frozen=True)
class Workload:
    name: str
    picture: tuple[int, int]
    bit_rate: int
    files: int
    frames: int = LOOP_FRAMES
    stride: int = 1
    length: int = 16
    side: int = 224
    one_spread_clip: bool = False

    @property
    def options(self) -> dict[str, int]:
        if self.one_spread_clip:
            return {"size": self.side, "frames_per_video": self.length}
        return {"size": self.side, "sequence_length": self.length, "stride": self.stride}

    @property
    def wanted(self) -> list[int]:
        numbers = (
            spread(self.frames, self.length).tolist() if self.one_spread_clip else range(0, self.frames, self.stride)
        )
        return list(numbers)

    @property
    def clips(self) -> list[list[int]]:
        wanted = self.wanted
        return [wanted[start : start + self.length] for start in range(0, len(wanted), self.length)]


GPU_WORKLOADS = [
    Workload("dense", (1920, 1080), 6_000_000, files=256),
    Workload("strided", (1280, 720), 2_500_000, files=576, stride=4),
    Workload("small", (340, 256), 400_000, files=1600, stride=4),
    Workload("sparse", (1920, 1080), 6_000_000, files=400, length=10, side=256, one_spread_clip=True),
    Workload("long", (1280, 720), 2_500_000, files=1, frames=51_000, length=25),
]
CPU_WORKLOAD = Workload("cpu", (1280, 720), 2_500_000, files=80, frames=660, stride=4)


def make_inputs(workload: Workload, scratch: Path, source: Path | None) -> Path:
    """A folder of the workload's files. They are links to one video, which no contender can profit from."""
    encoded_frames = workload.frames if workload.frames % LOOP_FRAMES else LOOP_FRAMES
    video = scratch / f"{workload.picture[1]}p-{encoded_frames}.mp4"
    if not video.exists():
        _encode(video, workload, islice(_footage(source), encoded_frames))
    if workload.frames > encoded_frames:
        video = _repeat(video, workload.frames // encoded_frames)
    folder = scratch / f"{workload.name}-{workload.files}-{workload.frames}"
    if not folder.exists():
        folder.mkdir()
        for index in range(workload.files):
            os.symlink(video, folder / f"{index:05d}.mp4")
    return folder


def _footage(source: Path | None) -> Iterator[av.VideoFrame]:
    while source:
        with av.open(str(source)) as container:
            yield from container.decode(video=0)
    # A pan over texture of several scales, with a patch that moves against it.
    random = np.random.default_rng(0)
    layers = [random.integers(0, 256, (rows, 2 * rows, 3), np.uint8) for rows in (8, 40, 300)]
    smooth = [np.asarray(Image.fromarray(layer).resize((2560, 1280), Image.Resampling.BICUBIC)) for layer in layers]
    scene = np.average(smooth, 0, (5, 3, 1)).astype(np.uint8)
    for number in count():
        left, top = 3 * number % 1280, number % 560
        pixels = scene[top : top + 720, left : left + 1280].copy()
        pixels[200:500, (across := 7 * number % 980) : across + 300] = scene[:300, :300]
        yield av.VideoFrame.from_ndarray(pixels, "rgb24")


def _encode(path: Path, workload: Workload, frames: Iterator[av.VideoFrame]) -> None:
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream("libx264", RATE, {"preset": "veryfast", "g": str(GOP)})
        context = stream.codec_context
        (context.width, context.height), context.bit_rate = workload.picture, workload.bit_rate
        context.thread_type = "FRAME"  # as the ffmpeg program does; slices would make the stream easier to split
        for number, frame in enumerate(frames):
            planes = frame.reformat(*workload.picture, "yuv420p").to_ndarray()
            fresh = av.VideoFrame.from_ndarray(planes, "yuv420p")  # without the source's picture types
            fresh.pts, fresh.time_base = number, Fraction(1, RATE)
            container.mux(stream.encode(fresh))
        container.mux(stream.encode())


def _repeat(video: Path, times: int) -> Path:
    path = video.with_stem(f"{video.stem}x{times}")
    if path.exists():
        return path
    with av.open(str(path), "w") as container:
        stream = None
        for turn in range(times):
            with av.open(str(video)) as part:
                original: Any = part.streams.video[0]
                stream = stream or container.add_stream_from_template(original)
                for packet in part.demux(original):
                    if packet.pts is not None and packet.dts is not None:
                        shift = turn * LOOP_FRAMES * original.time_base.denominator // RATE
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        container.mux(packet)
    return path
