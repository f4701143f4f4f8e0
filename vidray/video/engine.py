"""An actor's lanes, each on its own thread, and the rule for which lane takes which task."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..plan.resources import LaneCounts
from ..settings import Settings
from . import pulse
from .lane import Lane, why_not_nvdec
from .tasks import Task

Sink = Callable[[np.ndarray, Any], None]


@dataclass(eq=False)
class _Job:
    task: Task
    sink: Sink
    suits_nvdec: bool
    suits_helper: bool
    future: "Future[str]" = field(default_factory=Future)


class Engine:
    def __init__(self, settings: Settings, gpu: int | None, counts: LaneCounts) -> None:
        self.gpu, self.counts = gpu, counts
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()
        self._busy_nvdec: set[int] = set()
        self._closed = False
        self._threads = [
            threading.Thread(target=self._serve, args=(index, Lane(settings, gpu)), name=f"lane-{index}", daemon=True)
            for index in range(counts.nvdec + counts.cpu)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, task: Task, sink: Sink) -> "Future[str]":
        """Have the task's frames given to the sink. The future names the decoder that ran."""
        suits_nvdec = why_not_nvdec(task.video, self.gpu) is None
        job = _Job(task, sink, suits_nvdec, bool(task.video.index and task.video.index.syntax.bit_exact))
        with self._changed:
            self._jobs.append(job)
            self._changed.notify_all()
        return job.future

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _serve(self, index: int, lane: Lane) -> None:
        is_nvdec = index < self.counts.nvdec
        while job := self._take(index):
            if not job.future.set_running_or_notify_cancel():
                continue
            try:
                with pulse.expected():
                    for chunk in lane.chunks(job.task, is_nvdec):
                        with pulse.expected(False):
                            job.sink(*chunk)
                job.future.set_result("nvdec" if is_nvdec else "cpu")
            except BaseException as error:
                job.future.set_exception(error)
            del job  # its packets would stay in memory while the lane waits

    def _take(self, index: int) -> _Job | None:
        with self._changed:
            self._busy_nvdec.discard(index)
            self._changed.wait_for(lambda: self._closed or self._next_for(index))
            if job := self._next_for(index):
                self._jobs.remove(job)
                if index < self.counts.nvdec:
                    self._busy_nvdec.add(index)
            return job

    def _next_for(self, index: int) -> _Job | None:
        if index < self.counts.nvdec:
            return next((job for job in self._jobs if job.suits_nvdec), None)
        # A core helps only with what the idle NVDEC lanes will not reach.
        idle_nvdec = self.counts.nvdec - len(self._busy_nvdec)
        helps = index - self.counts.nvdec < self.counts.helpers
        for job in self._jobs:
            idle_nvdec -= job.suits_nvdec
            if not job.suits_nvdec or (helps and job.suits_helper and idle_nvdec < 0):
                return job
        return None
