"""Cut the decoding of a video's wanted frames into tasks that any lane can take."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import IO

import numpy as np

from ..plan.geometry import Canvas
from ..plan.runs import Run, plan_runs
from .container import open_video
from .cpu_decoder import Mismatch
from .scan import KEPT_FRAME_BYTES, Index, Video

# Long enough to hide the cost of draining a decoder, short enough to spread one file over all of them.
_RUN_PIXELS, _RUN_PACKETS_MOST = 100_000_000, 200
_RUN_BYTES_IN_MEMORY = 32 << 20


class Payloads:
    """A run's packets. Where keyframes are far apart they go to a temporary file, which bounds memory."""

    def __init__(self, payloads: Iterable[bytes]) -> None:
        self.memory_bytes = 0
        self._held: list[bytes] = []
        self._file: IO[bytes] | None = None
        self._spilled_sizes: list[int] = []
        for payload in payloads:
            if self.memory_bytes < _RUN_BYTES_IN_MEMORY:
                self._held.append(payload)
                self.memory_bytes += len(payload)
            else:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._spilled_sizes.append(self._file.write(payload))

    def __iter__(self) -> Iterator[bytes]:
        yield from self._held
        if self._file:
            with self._file as file:
                file.seek(0, os.SEEK_SET)
                yield from map(file.read, self._spilled_sizes)


@dataclass(frozen=True)
class Task:
    video: Video
    canvas: Canvas
    wanted: np.ndarray  # the frames that it gives, rising
    run: Run | None = None  # None: straight through
    payloads: Payloads | None = None

    @property
    def memory_bytes(self) -> int:
        return self.payloads.memory_bytes if self.payloads else KEPT_FRAME_BYTES * bool(self.video.kept_frames)


def plan_tasks(video: Video, canvas: Canvas, wanted: np.ndarray) -> Iterator[Task]:
    if not len(wanted):
        return
    if not (index := video.index):
        yield Task(video, canvas, wanted)
        return
    shape = video.stream.look.shape
    runs = plan_runs(index.packets, wanted, min(_RUN_PIXELS // (shape.width * shape.height) + 1, _RUN_PACKETS_MOST))
    packets = _numbered_packets(video, index)
    shared: dict[int, bytes] = {}  # with an open GOP, a run ends past the start of the next

    def payloads(run: Run, following: Run | None) -> Iterator[bytes]:
        also_needed = set(following.packets if following else ())
        for number in run.packets:
            while number not in shared:
                found, data = next(packets, (None, b""))
                if found is None:
                    raise Mismatch("the file changed while it was read")
                if found == number or found in also_needed:
                    shared[found] = data
            data = shared[number] if number in also_needed else shared.pop(number)
            yield index.syntax.payload(data, index.headers[number] if number in run.jumps else b"")

    for run, following in zip_longest(runs, runs[1:]):
        yield Task(video, canvas, np.array([n for n in run.keep if n >= 0]), run, Payloads(payloads(run, following)))


def _numbered_packets(video: Video, index: Index) -> Iterator[tuple[int, bytes]]:
    kept, index.kept = index.kept, None
    if kept:
        yield from enumerate(kept)
        return
    with open_video(video.source) as demuxer:
        yield from enumerate(map(bytes, demuxer.packets()))
