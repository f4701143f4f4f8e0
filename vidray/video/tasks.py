"""Cut the decoding of a video's wanted frames into tasks that any lane can take."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from ..plan.geometry import Canvas
from ..plan.passages import Passage
from ..settings import Pixels
from .facts import Video
from .probe import KEPT_FRAME_BYTES

# Long enough to hide the cost of draining a decoder, short enough to spread one file over all of them.
_PASSAGE_PIXELS = 100_000_000
_PASSAGE_PACKETS_MOST = 200
_PASSAGE_BYTES_IN_MEMORY = 32 << 20


class Payloads:
    """A passage's packets. Where keyframes are far apart they go to a temporary file, which bounds memory."""

    def __init__(self, payloads: Iterable[bytes]) -> None:
        self.memory_bytes = 0
        self._held: list[bytes] = []
        self._file: IO[bytes] | None = None
        self._spilled_sizes: list[int] = []
        for payload in payloads:
            if self.memory_bytes < _PASSAGE_BYTES_IN_MEMORY:
                self._held.append(payload)
                self.memory_bytes += len(payload)
            else:
                self._spill(payload)

    def __iter__(self) -> Iterator[bytes]:
        yield from self._held
        if self._file:
            self._file.seek(0)
            yield from map(self._file.read, self._spilled_sizes)

    def _spill(self, payload: bytes) -> None:
        if not self._file:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._spilled_sizes.append(self._file.write(payload))


@dataclass(frozen=True)
class Task:
    video: Video
    # A frame is decoded once, and finished on each canvas in each form. The canvases have one size.
    canvases: Sequence[Canvas]
    forms: Sequence[Pixels]
    wanted: np.ndarray  # the frames that it gives, rising
    passage: Passage | None = None  # None: straight through
    payloads: Payloads | None = None
    bytes_per_pixel: float = 0  # of the passage's packets
    corrections: set[str] = field(default_factory=set)  # those that its frames needed, once it is done

    @property
    def memory_bytes(self) -> int:
        return self.payloads.memory_bytes if self.payloads else KEPT_FRAME_BYTES * bool(self.video.kept_frames)


def plan_tasks(video: Video, canvases: Sequence[Canvas], forms: Sequence[Pixels], wanted: np.ndarray) -> Iterator[Task]:
    if not len(wanted) or not forms:
        return
    if not video.packet_map:
        yield Task(video, canvases, forms, wanted)
        return
    pixels = video.stream.look.shape.pixels
    target_packets = min(_PASSAGE_PIXELS // pixels + 1, _PASSAGE_PACKETS_MOST)
    for passage, data in video.packet_map.passages(wanted, target_packets, video.reach):
        payloads = Payloads(data)
        bytes_per_pixel = payloads.memory_bytes / (len(passage.packets) * pixels)
        yield Task(video, canvases, forms, passage.wanted, passage, payloads, bytes_per_pixel)
