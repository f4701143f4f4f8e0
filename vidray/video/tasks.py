"""Cut the decoding of a video's wanted frames into tasks that any lane can take."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import ceil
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
PIXEL_BYTES_IN_FLIGHT = 384 << 20  # of the finished frames that a stream's tasks may hold
_PASSAGES_A_THREAD = 4  # with fewer, the longest would end well after the others
_PACKETS_A_THREAD_LEAST = 4  # each of FFmpeg's threads takes a while to start
_FFMPEG_THREADS_MOST = 16
_THREADS_TO_BEAT_AN_ENGINE = 8
_FRAMES_PLANNED_AHEAD = 300


class OneCall(NamedTuple):
    """A caller that has the decoders to itself, and waits for its frames."""

    threads: int
    pauses: bool  # a later call may read on where this one ends
    on_gpu: bool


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

    threads: int = 1  # for FFmpeg
    resumed: Iterator[Any] | None = None  # a paused decoder, which gives its frames
    pause_until: int = 0  # if not 0, its decoder is kept, with the frames up to this number still to give

    @property
    def needs_cores(self) -> bool:
        """NVDEC's frames are checked only at a passage's end, so it cannot pause.

        And a passage has only one engine. Where a caller waits for a few, several cores each give the same sooner.
        """
        is_quicker = self.threads >= _THREADS_TO_BEAT_AN_ENGINE and self.video.stream.codec == "h264"
        return bool(self.done or self.resumed or self.pause_until or (is_quicker and self.video.is_bit_exact))

    @property
    def memory_bytes(self) -> int:
        return self.payloads.memory_bytes if self.payloads else KEPT_FRAME_BYTES * bool(self.video.kept_frames)


def plan_tasks(
    video: ProbedVideo, outputs: Sequence[Rendering], wanted: np.ndarray, call: OneCall | None = None
) -> Iterator[Task]:
    if not len(wanted) or not outputs:
        return
    pauses = call is not None and _may_pause(video, wanted, call)
    resumed = _resumed_task(video, outputs, wanted) if pauses else None
    if resumed:
        yield resumed
        wanted = wanted[len(resumed.wanted) :]
        if not len(wanted):
            return
    if not video.packet_map:
        yield Task(video, outputs, wanted, pause_until=len(video.timeline) if pauses else 0)
        return

    pixels = video.stream.look.shape.pixels
    target_packets = min(_PASSAGE_PIXELS // pixels + 1, _PASSAGE_PACKETS_MOST)
    threads = 1
    if call and call.threads > 1:
        target_packets, threads = _share_out(video, outputs, wanted, call.threads, target_packets)
    last = int(wanted[-1])
    planned = np.append(wanted, np.arange(last + 1, _end_of_run(video, last))) if pauses else wanted
    for passage, data in video.packet_map.passages(planned, target_packets, video.reach):
        own = passage.wanted[passage.wanted <= last]
        if not len(own):
            return
        payloads = Payloads(data)
        yield Task(
            video,
            outputs,
            own,
            passage,
            payloads,
            bytes_per_pixel=payloads.memory_bytes / (len(passage.packets) * pixels),
            threads=min(threads, len(passage.packets) // _PACKETS_A_THREAD_LEAST + 1),
            pause_until=int(passage.wanted[-1]) + 1 if len(own) < len(passage.wanted) else 0,
        )


def _may_pause(video: ProbedVideo, wanted: np.ndarray, call: OneCall) -> bool:
    """Only a core can pause. On a GPU it takes over once a call begins just after the last one's end."""
    if not call.pauses:
        return False
    last_read = video.last_read
    video.last_read = int(wanted[-1])
    if not call.on_gpu or not video.packet_map:
        return True
    return video.is_bit_exact and 0 <= last_read < wanted[0] <= _end_of_run(video, last_read)


def _resumed_task(video: ProbedVideo, outputs: Sequence[Rendering], wanted: np.ndarray) -> Task | None:
    """For those of the first wanted frames that the video's paused decoder can give."""
    try:
        paused = video.paused.pop()  # so that no other thread has it too
    except IndexError:
        return None
    if int(wanted[0]) not in paused.numbers:
        return None
    own = wanted[wanted < paused.numbers.stop]
    pause_until = paused.numbers.stop if len(own) == len(wanted) else 0
    return Task(video, outputs, own, resumed=paused.frames, pause_until=pause_until)


def _end_of_run(video: ProbedVideo, number: int) -> int:
    """How far a decoder that has come to this frame should be able to go on: as a rule, to the next keyframe.

    Where keyframes are far apart, the distance doubles each time, so that reading on costs at most two passes.
    """
    assert video.packet_map
    starts = video.packet_map.start_frames
    following = int(starts.searchsorted(number, "right"))
    end = starts[following] if following < len(starts) else len(video.timeline)
    return int(min(end, number + max(number - starts[max(following - 1, 0)], _FRAMES_PLANNED_AHEAD)))


def _share_out(
    video: ProbedVideo, outputs: Sequence[Rendering], wanted: np.ndarray, threads: int, target_packets: int
) -> tuple[int, int]:
    """A length of passages that gives each core some, and FFmpeg's threads for each where they are too few."""
    assert video.packet_map
    starts = video.packet_map.start_frames
    runs = len(np.unique(starts.searchsorted(wanted, "right")))
    packets = runs * len(video.timeline) // len(starts)
    wanted_bytes = len(wanted) * sum(form.frame_bytes(*canvas.size) for canvas, form in outputs)
    side_by_side = min(runs, runs * PIXEL_BYTES_IN_FLIGHT // wanted_bytes + 1)
    target_packets = min(target_packets, packets // (_PASSAGES_A_THREAD * threads) + 1)
    return target_packets, min(ceil(threads / side_by_side), _FFMPEG_THREADS_MOST)


def narrowed(tasks: Iterable[Task], wanted: np.ndarray) -> Iterator[Task]:
    """Tasks that are done, cut down to the frames that are still wanted."""
    for task in tasks:
        own = np.intersect1d(task.wanted, wanted)
        if len(own):
            yield replace(task, wanted=own)
