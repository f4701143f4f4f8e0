"""A lane turns tasks into finished frames, on one thread: a decoder, then a resizer for each output."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import av
import numpy as np

from ..plan.geometry import Canvas
from ..settings import Settings
from .cpu.decoder import Mismatch, StraightDecode, decode_passage
from .cpu.resizer import CpuResizer
from .demux.container import open_video
from .frames import Look, Surface
from .probe import Video
from .tasks import Task

if TYPE_CHECKING:
    from .cuda.nvdec import Nvdec

# Rising frame numbers, and their pixels for each output, which are valid until the next chunk is asked for.
Chunk = tuple[np.ndarray, list[Any]]
Receiver = Callable[[np.ndarray, list[Any]], None]
_KEPT_RESIZERS = 6


class Resizer(Protocol):
    def start(self, canvas: Canvas, cuda_stream: Any) -> int:
        """Forget any frames held, and say how many may be added before each `take`."""

    def add(self, frame: av.VideoFrame | Surface, look: Look) -> None: ...

    def launch(self) -> None:
        """Start on the frames added, ahead of anything else that is queued on the CUDA stream."""

    def take(self) -> Any: ...


class Lane:
    def __init__(self, nvdec: "Nvdec | None", keep_on_gpu: bool = False) -> None:
        self._nvdec, self._keep_on_gpu = nvdec, keep_on_gpu
        self._cuda_stream = nvdec.new_cuda_stream() if nvdec else None
        self._resizer = lru_cache(_KEPT_RESIZERS)(self._new_resizer)

    def chunks(self, task: Task, use_nvdec: bool) -> Generator[Chunk, None, None]:
        """The task's wanted frames. The last chunk comes only after the decoder's output has been checked."""
        if self._nvdec:
            self._nvdec.bind_thread()
        resizers, numbers = [self._resizer(output.settings) for output in task.outputs], list[int]()
        with ExitStack() as stack:
            # One CUDA stream for decoder and kernel keeps a surface from being overwritten while it is read.
            decoder = stack.enter_context(self._nvdec.lend(task.video)) if self._nvdec and use_nvdec else None
            cuda_stream = decoder.cuda_stream if decoder else self._cuda_stream
            capacity = min(r.start(out.canvas, cuda_stream) for r, out in zip(resizers, task.outputs, strict=True))
            for number, frame, look in stack.enter_context(closing(_frames(task, decoder, resizers))):  # type: ignore[type-var]
                if len(numbers) == capacity:
                    yield np.array(numbers), [resizer.take() for resizer in resizers]
                    numbers = []
                for resizer in resizers:
                    resizer.add(frame, look)
                numbers.append(number)
            last = [resizer.take() for resizer in resizers]
        yield np.array(numbers), last

    def _new_resizer(self, settings: Settings) -> Resizer:
        if not self._nvdec:
            return CpuResizer(settings)
        from .cuda.resizer import GpuResizer

        return GpuResizer(settings, self._keep_on_gpu)


def open_nvdec(gpu: int | None, lanes: int) -> "Nvdec | None":
    if gpu is None:
        return None
    from .cuda.nvdec import Nvdec

    return Nvdec(gpu, lanes)


def why_not_nvdec(video: Video, gpu: int | None) -> str | None:
    if gpu is None:
        return "the device is the CPU" + (f"; {video.why_straight}" if video.why_straight else "")
    from .cuda.rules import obstacle

    return obstacle(gpu, video)


def _frames(task: Task, decoder: Any, resizers: list[Resizer]) -> Iterator[tuple[int, av.VideoFrame | Surface, Look]]:
    video, look = task.video, task.video.stream.look
    if not (task.passage and task.payloads and video.packet_map):
        yield from _straight_frames(video, task.wanted)
        return

    def launch() -> None:
        for resizer in resizers:
            resizer.launch()

    if decoder:
        frames = decoder.decode_passage(video, task.passage, task.payloads, launch)
    else:
        picture = look.shape.width, look.shape.height, video.stream.pixel_format
        frames = decode_passage(video.packet_map.setup, task.passage, task.payloads, picture)
    for number, frame in frames:
        yield number, frame, look


def _straight_frames(video: Video, wanted: np.ndarray) -> Iterator[tuple[int, av.VideoFrame, Look]]:
    kept, video.kept_frames = video.kept_frames, None
    numbers = wanted.tolist()
    if kept:
        yield from ((number, *kept[number]) for number in numbers)
        return
    numbers.reverse()
    with open_video(video.source) as demuxer:
        for number, (frame, look) in enumerate(StraightDecode(demuxer)):
            if number == numbers[-1]:
                yield numbers.pop(), frame, look
                if not numbers:
                    return
    raise Mismatch("the file changed while it was read")
