"""An actor's lanes, each on its own thread, and the rule for which lane takes which task."""

import threading
from bisect import insort
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Literal

import numpy as np

from ..plan.resources import SMALL_FRAME_PIXELS, LaneCounts
from ..settings import Settings
from . import pulse
from .container import Source
from .lane import Lane, why_not_nvdec
from .reserve import Permit
from .tasks import Task

_LONG_VIDEO_TASKS = 48  # so many in a row from one video show that the actor is busy with a long one
Sink = Callable[[np.ndarray, Any], None]


@dataclass(eq=False)
class _Order:
    task: Task
    sink: Sink
    rank: float
    suits_nvdec: bool
    suits_helper: bool
    has_small_frames: bool
    future: "Future[str]" = field(default_factory=Future)


Inbox = SimpleQueue[_Order | Literal["rest"] | None]


class Engine:
    def __init__(self, settings: Settings, gpu: int | None, counts: LaneCounts) -> None:
        self.gpu, self.counts = gpu, counts
        self._waiting: list[_Order] = []
        self._last_source: Source | None = None
        self._tasks_in_a_row = 0
        self._permit = Permit(gpu)
        self._uses_reserve = False
        self._lanes_closing = 0
        self._lock = threading.Lock()
        self._idle = {kind: [Inbox() for _ in range(getattr(counts, kind))] for kind in ("nvdec", "reserve", "cpu")}
        self._reserve = list(self._idle["reserve"])
        self._threads = {
            inbox: threading.Thread(
                target=self._serve, args=(kind, inbox, Lane(settings, gpu)), name="lane", daemon=True
            )
            for kind, inboxes in self._idle.items()
            for inbox in inboxes
        }
        for thread in self._threads.values():
            thread.start()

    def submit(self, task: Task, sink: Sink, rank: float) -> "Future[str]":
        """Have the task's frames given to the sink, lower ranks first. The future names the decoder that ran."""
        video, pixels = task.video, task.video.stream.look.shape.pixels
        is_bit_exact = bool(video.index and video.index.syntax.bit_exact)
        suits_helper = is_bit_exact and pixels >= self.counts.least_helped_pixels
        order = _Order(
            task, sink, rank, why_not_nvdec(video, self.gpu) is None, suits_helper, pixels < SMALL_FRAME_PIXELS
        )
        with self._lock:
            self._tasks_in_a_row = self._tasks_in_a_row + 1 if video.source is self._last_source else 1
            self._last_source = video.source
            if self._reserve and order.suits_nvdec and self._tasks_in_a_row >= _LONG_VIDEO_TASKS:
                self._uses_reserve = self._permit.try_to_take()
            insort(self._waiting, order, key=lambda order: order.rank)
            self._hand_out()
        return order.future

    def in_the_way(self, running: "list[Future[str]]", rank: float) -> "list[Future[str]]":
        """Tasks of which one should end before a unit that has these running plans another. Empty if there is room.

        What older units have waiting for NVDEC counts too. Else a new unit would plan many videos in one burst, and
        keep the interpreter from the lanes.
        """
        with self._lock:
            ahead = running + [order.future for order in self._waiting if order.suits_nvdec and order.rank < rank]
        return ahead if running and len(ahead) >= self.counts.tasks_in_flight else []

    def rest_reserve(self) -> None:
        """Free the reserve lanes' GPU memory for another actor, until a long video calls for them again."""
        with self._lock:
            if self._uses_reserve:
                self._uses_reserve = False
                self._lanes_closing += len(self._reserve)
                for inbox in self._reserve:
                    inbox.put("rest")

    def close(self) -> None:
        for inbox, thread in self._threads.items():
            inbox.put(None)
            thread.join()
        self._permit.give_back()

    def _hand_out(self) -> None:
        """The lane that finished last goes first: it is warm."""
        counts, waiting, cpu = self.counts, self._waiting, self._idle["cpu"]
        for position in range(-len(waiting), 0):
            if lanes := self._idle_lanes_for(waiting[position]):
                lanes.pop().put(waiting.pop(position))
        while counts.cpu - len(cpu) < counts.helpers and len(waiting) > counts.backlog:
            suitable = (order for order in waiting if order.suits_helper)
            # Bits slow a core far more than they slow NVDEC.
            if not (order := min(suitable, key=lambda order: order.task.bytes_per_pixel, default=None)):
                return
            waiting.remove(order)
            cpu.pop().put(order)

    def _idle_lanes_for(self, order: _Order) -> list[Inbox]:
        if not order.suits_nvdec:
            return self._idle["cpu"]
        reserve = self._idle["reserve"]
        at_work = len(self._reserve) - len(reserve)
        is_open = self._uses_reserve or (order.has_small_frames and at_work < self.counts.small_frame_reserve)
        return self._idle["nvdec"] or (reserve if is_open else [])

    def _rest(self, lane: Lane) -> None:
        lane.close_decoders()
        with self._lock:
            self._lanes_closing -= 1
            if not self._lanes_closing and not self._uses_reserve:
                self._permit.give_back()

    def _serve(self, kind: str, inbox: Inbox, lane: Lane) -> None:
        while order := inbox.get():
            if order == "rest":
                self._rest(lane)
                continue
            if order.future.set_running_or_notify_cancel():
                try:
                    with pulse.expected():
                        for chunk in lane.chunks(order.task, use_nvdec=kind != "cpu"):
                            with pulse.expected(False):
                                order.sink(*chunk)
                    order.future.set_result("cpu" if kind == "cpu" else "nvdec")
                except BaseException as error:
                    order.future.set_exception(error)
            del order  # its packets would stay in memory while the lane waits
            with self._lock:
                self._idle[kind].append(inbox)
                self._hand_out()
