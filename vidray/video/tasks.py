"""Cut the decoding of a video's wanted frames into tasks that any lane can take."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import IO, Any, NamedTuple

import numpy as np

from ..plan.geometry import Canvas
from ..plan.passages import Passage
from ..settings import Pixels
from .facts import ProbedVideo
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
            self._file.flush()
            for size, end in zip(self._spilled_sizes, accumulate(self._spilled_sizes), strict=True):
                yield os.pread(self._file.fileno(), size, end - size)  # two decoders may read side by side

    def _spill(self, payload: bytes) -> None:
        if not self._file:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._spilled_sizes.append(self._file.write(payload))


class Rendering(NamedTuple):
    """One way to finish a frame."""

    canvas: Canvas
    form: Pixels


# Rising frame numbers, and their pixels for each output.
Chunk = tuple[np.ndarray, list[Any]]


class Done(NamedTuple):
    """What a task gave, where that is kept."""

    decoder_name: str
    chunks: list[Chunk]


@dataclass(frozen=True)
class Task:
    """Some of a video's frames, with all that one lane needs to give them."""

    video: ProbedVideo
    outputs: Sequence[Rendering]  # a frame is decoded once, and finished for each
    wanted: np.ndarray  # the frames that it gives, rising
    passage: Passage | None = None  # None: straight through
    payloads: Payloads | None = None
    bytes_per_pixel: float = 0  # of the passage's packets
    corrections: set[str] = field(default_factory=set)  # those that its frames needed, once it is done
    done: Done | None = None  # then its frames are among these, and nothing is decoded

    @property
    def memory_bytes(self) -> int:
        return self.payloads.memory_bytes if self.payloads else KEPT_FRAME_BYTES * bool(self.video.kept_frames)


def plan_tasks(video: ProbedVideo, outputs: Sequence[Rendering], wanted: np.ndarray) -> Iterator[Task]:
    if not len(wanted) or not outputs:
        return
    if not video.packet_map:
        yield Task(video, outputs, wanted)
        return
    pixels = video.stream.look.shape.pixels
    target_packets = min(_PASSAGE_PIXELS // pixels + 1, _PASSAGE_PACKETS_MOST)
    for passage, data in video.packet_map.passages(wanted, target_packets, video.reach):
        payloads = Payloads(data)
        bytes_per_pixel = payloads.memory_bytes / (len(passage.packets) * pixels)
        yield Task(video, outputs, passage.wanted, passage, payloads, bytes_per_pixel)


def narrowed(tasks: Iterable[Task], wanted: np.ndarray) -> Iterator[Task]:
    """Tasks that are done, cut down to the frames that are still wanted."""
    for task in tasks:
        own = np.intersect1d(task.wanted, wanted)
        if len(own):
            yield replace(task, wanted=own)
