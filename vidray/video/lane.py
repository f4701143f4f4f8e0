"""A lane turns tasks into finished frames, on one thread: a decoder, then a resizer for each output."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..plan.geometry import Canvas
from ..settings import Pixels
from ..settings.values import Size
from ..stages import timed
from .corrected import corrected_frames
from .cpu.resizer import CpuResizer
from .cuda.reuse import GpuFull, Picture
from .facts import ProbedVideo
from .frames import Look, Planes, Surface
from .tasks import Chunk, Task

if TYPE_CHECKING:
    from .cuda.nvdec.lending import Decoder, Nvdec

Receiver = Callable[[np.ndarray, list[Any]], None]
_KEPT_RESIZERS = 16


class Resizer(Protocol):
    """Finishes decoded frames, on either device."""

    def start(self, size: Size, cuda_stream: Any) -> int:
        """Forget any frames held, and say how many may be added before each `take`."""

    def add(self, frame: Planes | Surface, look: Look, canvas: Canvas) -> None:
        """Each frame may have a canvas of its own, of the size that `start` was given."""

    def launch(self) -> None:
        """Start on the frames added, ahead of anything else that is queued on the CUDA stream."""

    def take(self) -> Any: ...


class Lane:
    """One thread's way to decode a task, with the resizers that it keeps for the next."""

    def __init__(self, nvdec: "Nvdec | None", keep_on_gpu: bool = False) -> None:
        self._nvdec = nvdec
        self._keep_on_gpu = keep_on_gpu
        self._cuda_stream = nvdec.new_cuda_stream() if nvdec else None
        self._resizer = lru_cache(_KEPT_RESIZERS)(self._new_resizer)
        self.decoder_name = "cpu"  # of the last task

    def chunks(self, task: Task, use_nvdec: bool) -> Generator[Chunk, None, None]:
        """The task's wanted frames. A chunk is valid until the next is asked for.

        The last comes only after the decoder's output has been checked.
        """
        if task.done:
            self.decoder_name = task.done.decoder_name
            yield from _only_wanted(task.done.chunks, task.wanted)
            return
        has_begun = False
        while True:
            try:
                use_nvdec = use_nvdec and self._nvdec is not None and self._nvdec.is_trusted_with(task)
                self.decoder_name = "nvdec" if use_nvdec else "cpu"
                with closing(self._chunks(task, use_nvdec)) as chunks:
                    for chunk in chunks:
                        has_begun = True
                        yield chunk
                return
            except GpuFull as full:  # try again with fewer decoders, or on a core if that gives the same samples
                if has_begun or not (full.has_made_room or task.video.is_bit_exact):
                    raise
                use_nvdec = full.has_made_room

    def _chunks(self, task: Task, use_nvdec: bool) -> Generator[Chunk, None, None]:
        if self._nvdec:
            self._nvdec.bind_thread()
        canvases = [output.canvas for output in task.outputs]
        resizers = [self._resizer(output.form, place) for place, output in enumerate(task.outputs)]
        numbers: list[int] = []
        with ExitStack() as stack:
            if self._nvdec and use_nvdec:
                picture = self._nvdec.picture_of(task.video)
                decoder = stack.enter_context(self._nvdec.lend(picture))
                # One CUDA stream for decoder and kernel keeps a surface from being overwritten while it is read.
                cuda_stream = decoder.cuda_stream
                frames: Any = _nvdec_frames(task, decoder, picture, resizers)
            else:
                cuda_stream = self._cuda_stream
                frames = corrected_frames(task)
            sizes = [canvas.size for canvas in canvases]
            capacity = min(resizer.start(size, cuda_stream) for resizer, size in zip(resizers, sizes, strict=True))
            for number, frame, look in stack.enter_context(closing(frames)):
                if len(numbers) == capacity:
                    yield np.array(numbers), [resizer.take() for resizer in resizers]
                    numbers = []
                with timed("finishing"):
                    for resizer, canvas in zip(resizers, canvases, strict=True):
                        resizer.add(frame, look, canvas)
                numbers.append(number)
            last = [resizer.take() for resizer in resizers]
        yield np.array(numbers), last

    def _new_resizer(self, pixels: Pixels, place: int) -> Resizer:
        """`place` only tells apart the resizers of one task's outputs."""
        if not self._nvdec:
            return CpuResizer(pixels)
        from .cuda.resizer import GpuResizer

        return GpuResizer(pixels, self._keep_on_gpu)


def open_nvdec(gpu: int | None, asked: str, lanes: int, most_bytes: float = inf) -> "Nvdec | None":
    """`asked` is the value of --nvdec."""
    if gpu is None:
        return None
    from .cuda.nvdec.lending import Nvdec

    return Nvdec(gpu, lanes, most_bytes, asked)


def why_not_nvdec(video: ProbedVideo, nvdec: "Nvdec | None") -> str | None:
    if nvdec is None:
        return "the device is the CPU" + (f"; {video.why_straight}" if video.why_straight else "")
    return nvdec.obstacle(video)


def _only_wanted(chunks: list[Chunk], wanted: np.ndarray) -> Iterator[Chunk]:
    for numbers, pixels in chunks:
        rows = np.flatnonzero(np.isin(numbers, wanted))
        if len(rows) == len(numbers):
            yield numbers, pixels
        elif len(rows):
            yield numbers[rows], [frames[rows] for frames in pixels]


def _nvdec_frames(
    task: Task, decoder: "Decoder", picture: Picture, resizers: list[Resizer]
) -> Iterator[tuple[int, Surface, Look]]:
    def launch() -> None:
        for resizer in resizers:
            resizer.launch()

    look = task.video.stream.look
    task.corrections.update(look.colour_corrections)
    assert task.passage and task.payloads
    for number, surface in decoder.decode_passage(picture, task.passage, task.payloads, launch):
        yield number, surface, look
