"""An actor's lanes, each on its own thread, and the rule for which lane takes which task."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import numpy as np

from ..plan.resources import LaneCounts
from ..settings import Settings
from . import pulse
from .lane import Lane, why_not_nvdec
from .tasks import Task

Sink = Callable[[np.ndarray, Any], None]


@dataclass(eq=False)
class _Order:
    task: Task
    sink: Sink
    suits_nvdec: bool
    suits_helper: bool
    future: "Future[str]" = field(default_factory=Future)


Inbox = SimpleQueue[_Order | None]


class Engine:
    def __init__(self, settings: Settings, gpu: int | None, counts: LaneCounts) -> None:
        self.gpu, self.counts = gpu, counts
        self._waiting: list[_Order] = []
        self._lock = threading.Lock()
        self._idle = {name: [Inbox() for _ in range(getattr(counts, name))] for name in ("nvdec", "cpu")}
        self._threads = {
            inbox: threading.Thread(
                target=self._serve, args=(name, inbox, Lane(settings, gpu)), name="lane", daemon=True
            )
            for name, inboxes in self._idle.items()
            for inbox in inboxes
        }
        for thread in self._threads.values():
            thread.start()

    def submit(self, task: Task, sink: Sink) -> "Future[str]":
        """Have the task's frames given to the sink. The future names the decoder that ran."""
        suits_nvdec = why_not_nvdec(task.video, self.gpu) is None
        order = _Order(task, sink, suits_nvdec, bool(task.video.index and task.video.index.syntax.bit_exact))
        with self._lock:
            self._waiting.append(order)
            self._hand_out()
        return order.future

    def close(self) -> None:
        for inbox, thread in self._threads.items():
            inbox.put(None)
            thread.join()

    def _hand_out(self) -> None:
        """Cores help only when every NVDEC lane is busy. The lane that finished last goes first: it is warm."""
        nvdec, cpu = self._idle["nvdec"], self._idle["cpu"]
        for order in list(self._waiting) if nvdec or cpu else ():
            may_help = order.suits_helper and self.counts.cpu - len(cpu) < self.counts.helpers
            lanes = nvdec if order.suits_nvdec and (nvdec or not may_help) else cpu
            if lanes:
                self._waiting.remove(order)
                lanes.pop().put(order)

    def _serve(self, decoder: str, inbox: Inbox, lane: Lane) -> None:
        while order := inbox.get():
            if order.future.set_running_or_notify_cancel():
                try:
                    with pulse.expected():
                        for chunk in lane.chunks(order.task, use_nvdec=decoder == "nvdec"):
                            with pulse.expected(False):
                                order.sink(*chunk)
                    order.future.set_result(decoder)
                except BaseException as error:
                    order.future.set_exception(error)
            del order  # its packets would stay in memory while the lane waits
            with self._lock:
                self._idle[decoder].append(inbox)
                self._hand_out()
