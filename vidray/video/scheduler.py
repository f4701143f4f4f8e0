"""Who decodes which task: an actor's lanes, each on its own thread, or one lane on the caller's thread."""

import threading
from bisect import insort
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Protocol

from .. import pulse
from ..errors import Mismatch
from ..plan.resources import LaneCounts
from ..stages import timed
from .lane import Lane, Receiver, open_nvdec, why_not_nvdec
from .selftest import decode_test_video
from .tasks import Chunk, Task

Decoding = Future[str]  # names the decoder that ran
_LIGHT_PIXELS_MOST = 1920 * 1088


class Decoders(Protocol):
    """What a stream hands its tasks to."""

    gpu: int | None
    spares_gpu: bool  # while this is set, NVDEC takes only what the cores have no time for

    def submit(self, task: Task, receive: Receiver, priority: float) -> Decoding:
        """Have the task's frames given to `receive`, lower priorities first."""

    def has_room(self, running: int, priority: float) -> bool:
        """Whether a caller with so many unfinished tasks should plan another."""

    def waking(self, wakeup: threading.Event) -> AbstractContextManager[None]:
        """In this block, the end of any task sets the event."""

    def wait(self, wakeup: threading.Event) -> None:
        """Until the event is set, or decoding has made some progress."""

    def cancel(self, futures: Iterable[Decoding]) -> None:
        """Afterwards no lane works on them. Those that have begun must be stopped by their receivers."""


@dataclass(eq=False)
class _QueuedTask:
    task: Task
    receive: Receiver
    priority: float
    suits_nvdec: bool
    suits_helper: bool
    future: Decoding = field(default_factory=Future)

    @property
    def pixels(self) -> int:
        return self.task.video.stream.look.shape.pixels

    @property
    def is_light(self) -> bool:
        """Whether a core gives the same samples as NVDEC, and within about a second."""
        video = self.task.video
        return video.is_bit_exact and video.stream.codec != "hevc" and self.pixels <= _LIGHT_PIXELS_MOST


Inbox = SimpleQueue[_QueuedTask | None]


class Scheduler:
    """Lanes on threads of their own, and the queue of the tasks that wait for one."""

    def __init__(self, gpu: int | None, counts: LaneCounts, nvdec: str = "auto", keep_on_gpu: bool = False) -> None:
        self.gpu = gpu
        self.spares_gpu = False
        self.counts = counts
        self.nvdec = open_nvdec(gpu, nvdec, counts.nvdec, counts.decoder_bytes)
        self._has_nvdec_worked = False
        self._waiting: list[_QueuedTask] = []
        self._wakeups: set[threading.Event] = set()
        self._lock = threading.Lock()
        self._idle = {kind: [Inbox() for _ in range(getattr(counts, kind))] for kind in ("nvdec", "cpu")}
        self._threads: dict[Inbox, threading.Thread] = {}
        for kind, inboxes in self._idle.items():
            for inbox in inboxes:
                arguments = (kind, inbox, Lane(self.nvdec, keep_on_gpu))
                self._threads[inbox] = threading.Thread(target=self._serve, args=arguments, name="lane", daemon=True)
                self._threads[inbox].start()

    def submit(self, task: Task, receive: Receiver, priority: float) -> Decoding:
        video = task.video
        is_worth_helping = self.counts.is_worth_helping(video.stream.codec, video.stream.look.shape.pixels)
        suits_helper = video.is_bit_exact and is_worth_helping
        suits_nvdec = not task.needs_cores and why_not_nvdec(video, self.nvdec) is None
        queued = _QueuedTask(task, receive, priority, suits_nvdec, suits_helper)
        with self._lock:
            insort(self._waiting, queued, key=lambda queued: queued.priority)
            self._hand_out()
        return queued.future

    def has_room(self, running: int, priority: float) -> bool:
        # Older units count too. Else a new one would plan many videos in a burst, and keep the interpreter from lanes.
        with self._lock:
            older = sum(queued.suits_nvdec and queued.priority < priority for queued in self._waiting)
        return not running or running + older < self.counts.tasks_in_flight

    @contextmanager
    def waking(self, wakeup: threading.Event) -> Iterator[None]:
        self._wakeups.add(wakeup)
        try:
            yield
        finally:
            self._wakeups.discard(wakeup)

    def wait(self, wakeup: threading.Event) -> None:
        wakeup.wait()

    def cancel(self, futures: Iterable[Decoding]) -> None:
        wait([future for future in list(futures) if not future.cancel()])

    def close(self) -> None:
        for inbox, thread in self._threads.items():
            inbox.put(None)
            thread.join()
        if self.nvdec:
            self.nvdec.close()

    def _hand_out(self) -> None:
        """The lane that finished last goes first: it is warm."""
        counts = self.counts
        waiting = self._waiting
        cpu = self._idle["cpu"]
        kept_for_cores = self._kept_for_cores() if self.spares_gpu else []
        for position in range(-len(waiting), 0):
            is_for_nvdec = waiting[position].suits_nvdec and waiting[position] not in kept_for_cores
            lanes = self._idle["nvdec"] if is_for_nvdec else cpu
            if lanes:
                lanes.pop().put(waiting.pop(position))
        while counts.cpu - len(cpu) < counts.helpers and len(waiting) > counts.backlog:
            suitable = (queued for queued in waiting if queued.suits_helper)
            # Bits slow a core far more than they slow NVDEC.
            queued = min(suitable, key=lambda queued: queued.task.bytes_per_pixel, default=None)
            if not queued:
                return
            waiting.remove(queued)
            cpu.pop().put(queued)

    def _kept_for_cores(self) -> list[_QueuedTask]:
        """Enough for the idle cores, and for each core's next turn.

        Every picture of NVDEC interrupts the card's other work, whatever its size. So cores take the smallest frames.
        """
        light = sorted((queued for queued in self._waiting if queued.is_light), key=lambda queued: queued.pixels)
        return light[: len(self._idle["cpu"]) + self.counts.cpu]

    def _serve(self, kind: str, inbox: Inbox, lane: Lane) -> None:
        while queued := inbox.get():
            if queued.future.set_running_or_notify_cancel():
                try:
                    self._decode(queued, lane, use_nvdec=kind == "nvdec")
                    queued.future.set_result(lane.decoder_name)
                except BaseException as error:
                    queued.future.set_exception(error)
            del queued  # its packets would stay in memory while the lane waits
            with self._lock:
                self._idle[kind].append(inbox)
                self._hand_out()
            for wakeup in self._wakeups.copy():
                wakeup.set()

    def _decode(self, queued: _QueuedTask, lane: Lane, use_nvdec: bool) -> None:
        chunks = lane.chunks(queued.task, use_nvdec)
        try:
            with pulse.expected(), timed("nvdec" if use_nvdec else "decoding"), closing(chunks):
                for chunk in chunks:
                    with pulse.expected(False), timed(None):
                        queued.receive(*chunk)
        except Mismatch:
            # The video would now go to the cores. So would all others, were it the set-up that is broken.
            if use_nvdec and not self._has_nvdec_worked:
                decode_test_video(self.nvdec)
                self._has_nvdec_worked = True
            raise
        self._has_nvdec_worked |= use_nvdec


class OnThisThread:
    """Decodes one chunk each time its caller waits, so nothing runs ahead and nothing outlives the caller's loop."""

    def __init__(self, gpu: int | None, nvdec: str = "auto", keep_on_gpu: bool = False) -> None:
        self.gpu = gpu
        self.spares_gpu = False  # which its one lane cannot heed
        self._nvdec = open_nvdec(gpu, nvdec, lanes=1)
        self._lane = Lane(self._nvdec, keep_on_gpu)
        self._begun: deque[tuple[Decoding, Generator[Chunk, None, None], Receiver]] = deque()

    def submit(self, task: Task, receive: Receiver, priority: float) -> Decoding:
        use_nvdec = not task.needs_cores and why_not_nvdec(task.video, self._nvdec) is None
        future = Decoding()
        self._begun.append((future, self._lane.chunks(task, use_nvdec), receive))
        return future

    def has_room(self, running: int, priority: float) -> bool:
        return not running

    @contextmanager
    def waking(self, wakeup: threading.Event) -> Iterator[None]:
        yield

    def wait(self, wakeup: threading.Event) -> None:
        if not self._begun:
            return
        future, chunks, receive = self._begun[0]
        try:
            with pulse.expected():
                chunk = next(chunks, None)
            if chunk:
                receive(*chunk)
                return
            future.set_result(self._lane.decoder_name)
        except Exception as error:
            future.set_exception(error)
        self._begun.popleft()[1].close()

    def cancel(self, futures: Iterable[Decoding]) -> None:
        while self._begun:
            self._begun.pop()[1].close()

    def close(self) -> None:
        if self._nvdec:
            self._nvdec.close()
