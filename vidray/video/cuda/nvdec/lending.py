"""A process's decoders on one card. A card makes them slowly, so lanes share and reuse them."""

import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Any, Protocol

import cupy
import numpy as np

from ....errors import JobError
from ....plan.passages import Passage
from ....settings.values import Size
from ...facts import ProbedVideo
from ...frames import Planes, Surface
from ...tasks import Payloads, Task
from ..card import capabilities
from ..device import library_lack, nvdec_lack
from ..reuse import DecoderPool, Picture
from ..rules import format_of, obstacle
from . import first_passage
from .direct.decoder import DirectDecoder
from .paths import DirectPicture, LibraryPicture, has_been_run, takes_direct_path

_LARGEST_BLOCK = 64


class Decoder(Protocol):
    """What both paths give a lane."""

    cuda_stream: Any

    def decode_passage(
        self, picture: Picture, passage: Passage, payloads: Payloads, consume: Callable[[], None]
    ) -> Iterator[tuple[int, Surface]]:
        """The passage's wanted frames. `consume` must queue all use of those given so far on this CUDA stream.

        NVDEC does not say which packet a picture came from, so only their count is checked.
        """


class Nvdec:
    """A card's NVDEC, as one process uses it."""

    def __init__(self, device: int, lanes: int, most_bytes: float, asked: str) -> None:
        """`asked` is the value of --nvdec."""
        self.device = device
        self._asked = asked
        self._pool = DecoderPool(lanes, self._new_decoder, most_bytes)
        self._lack = nvdec_lack(device)
        if asked == "library" and (lack := self._lack or library_lack()):
            raise JobError(f"--nvdec library cannot be used: {lack}", resumable=False)
        if self._lack:
            warnings.warn(f"NVDEC cannot be used, so the cores decode: {self._lack}", stacklevel=1)

    def bind_thread(self) -> None:
        cupy.cuda.runtime.setDevice(self.device)

    def new_cuda_stream(self) -> Any:
        self.bind_thread()
        # It must wait for the default one, or on a shared card JPEG surfaces are read before they are filled.
        return cupy.cuda.Stream(non_blocking=False)

    def obstacle(self, video: ProbedVideo) -> str | None:
        """Why NVDEC must not decode this video. It never depends on load."""
        found = self._lack.what if self._lack else obstacle(self.device, video)
        if found:
            return found
        stream_format = format_of(video)
        if first_passage.is_distrusted(self.device, stream_format):
            return f"this card's {video.stream.codec} differs from FFmpeg's"
        if not takes_direct_path(self.device, self._asked, stream_format) and (lack := library_lack()):
            warnings.warn(f"the cores decode {video.stream.codec}: {lack}", stacklevel=1)
            return lack.what
        return None

    def is_trusted_with(self, task: Task) -> bool:
        """For a task without an obstacle. The first of a format that was never run here is decoded once more."""
        stream_format = format_of(task.video)
        if has_been_run(self.device, stream_format):
            return True
        return first_passage.check_once(self.device, stream_format, task, partial(self._frames_on_host, task))

    def picture_of(self, video: ProbedVideo) -> Picture:
        assert video.packet_map
        stream_format = format_of(video)
        size = video.stream.look.shape.width, video.stream.look.shape.height
        if takes_direct_path(self.device, self._asked, stream_format):
            return DirectPicture(stream_format, size)
        return LibraryPicture(stream_format, size, video.packet_map.syntax.coded_size)

    def lend(self, picture: Picture) -> AbstractContextManager[Decoder]:
        return self._pool.lend(picture)

    def close(self) -> None:
        self._pool.clear()

    def _new_decoder(self, picture: Picture, room: Size) -> tuple[Decoder, Size]:
        card = capabilities(self.device, *picture.format)
        width, height = (side + -side % _LARGEST_BLOCK for side in room)
        if width * height > 256 * card.max_macroblocks and room != picture.size:
            return self._new_decoder(picture, picture.size)
        room = min(width, card.max_width), min(height, card.max_height)
        if isinstance(picture, DirectPicture):
            return DirectDecoder(self.device, room, self.new_cuda_stream()), room
        from .library import LibraryDecoder

        return LibraryDecoder(self.device, picture, room, self.new_cuda_stream()), room

    def _frames_on_host(self, task: Task) -> Generator[Planes, None, None]:
        assert task.passage and task.payloads
        self.bind_thread()
        picture = self.picture_of(task.video)
        with self.lend(picture) as decoder:
            frames: Any = decoder.decode_passage(picture, task.passage, task.payloads, lambda: None)
            with closing(frames):
                for _, surface in frames:
                    decoder.cuda_stream.synchronize()
                    yield _on_host(surface, picture.size)


def _on_host(surface: Surface, size: Size) -> Planes:
    """The surface's samples, as FFmpeg would hold them."""
    layout = surface.layout
    sizes = (size, layout.chroma_size, layout.chroma_size)
    steps = (1, layout.chroma_step, layout.chroma_step)
    planes = []
    for address, pitch, (width, height), step in zip(surface.planes, layout.pitches, sizes, steps, strict=True):
        rows = np.zeros((height, pitch), f"u{layout.sample_bytes}")
        used_bytes = ((height - 1) * pitch + (width - 1) * step + 1) * layout.sample_bytes
        cupy.cuda.runtime.memcpy(rows.ctypes.data, address, used_bytes, cupy.cuda.runtime.memcpyDeviceToHost)
        planes.append(rows[:, : width * step : step] >> layout.shift)
    return planes
