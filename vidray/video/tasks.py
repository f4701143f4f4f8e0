"""Cut the decoding of a video's wanted frames into tasks that any lane can take."""

import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, islice, starmap
from typing import IO

import numpy as np

from ..plan.geometry import Canvas
from ..plan.runs import Run, plan_runs
from .scan import KEPT_FRAME_BYTES, Index, Video

# Long enough to hide the cost of draining a decoder, short enough to spread one file over all of them.
_RUN_PIXELS, _RUN_PACKETS_MOST = 100_000_000, 200
_RUN_BYTES_IN_MEMORY = 32 << 20
_THINNING_PIXELS = 7_000  # to decode so many costs about as much as to read and rewrite one header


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
    bytes_per_pixel: float = 0  # of the run's packets

    @property
    def memory_bytes(self) -> int:
        return self.payloads.memory_bytes if self.payloads else KEPT_FRAME_BYTES * bool(self.video.kept_frames)


def plan_tasks(video: Video, canvas: Canvas, wanted: np.ndarray) -> Iterator[Task]:
    if not len(wanted):
        return
    if not (index := video.index):
        yield Task(video, canvas, wanted)
        return
    pixels = video.stream.look.shape.pixels
    runs = plan_runs(index.packets, wanted, min(_RUN_PIXELS // pixels + 1, _RUN_PACKETS_MOST))
    data = index.log.read(array("q", chain.from_iterable(run.packets for run in runs)))
    for run in runs:
        headers = [index.headers[number] if number in run.jumps else b"" for number in run.packets]
        packets = zip(islice(data, len(headers)), headers, strict=True)
        run, thinned = _thinned(index, run, packets, pixels)
        payloads, numbers = Payloads(thinned), np.array([n for n in run.keep if n >= 0])
        yield Task(video, canvas, numbers, run, payloads, payloads.memory_bytes / (len(run.packets) * pixels))


def _thinned(
    index: Index, run: Run, packets: Iterator[tuple[bytes, bytes]], pixels: int
) -> tuple[Run, Iterable[bytes]]:
    """The run less the pictures that only a closer reading of its headers shows to be needless, and its payloads."""
    wanted = {packet for packet, number in zip(run.outputs, run.keep, strict=True) if number >= 0}
    ranks = index.packets.ranks.take(run.packets)
    is_reordered = (ranks < np.maximum.accumulate(ranks)).tolist()
    likely_needless = sum(packet not in wanted for packet in compress(run.packets, is_reordered))
    held, size = [], 0
    if likely_needless * pixels >= len(run.packets) * _THINNING_PIXELS:
        while size < _RUN_BYTES_IN_MEMORY and (packet := next(packets, None)):
            held.append(packet)
            size += len(packet[0])
    if len(held) == len(run.packets) and (kept := index.syntax.thinned(held, [p in wanted for p in run.packets])):
        return run.only([run.packets[position] for position in kept]), kept.values()
    return run, starmap(index.syntax.payload, chain(held, packets))
