"""What a job's actors and its driver tell each other while units run, and what the driver tells Prometheus."""

import os
import time
import uuid
from collections import Counter
from collections.abc import Callable

import ray.util.metrics

from ..errors import JobError
from ..extract.events import Progress
from ..plan.status import Status
from ..stages import stage_seconds
from .store import KeyValueStore

_PAUSE_SECONDS_LEAST = 0.5
_REPORTS_A_SECOND_MOST = 400  # of all actors together
_PAUSE = "pause"
_OVER = -1  # in the place of the pause
_PROGRESS = "progress/"
_WARNINGS = "warnings/"
_COUNTS = {
    "all_videos": "Entries in the job",
    "videos": "Entries that are done",
    "failed": "Entries that failed",
    "frames": "Frames that are done",
    "bytes": "Bytes of shards that are written",
    "seconds_left": "The time left, at the present rate",
}


class Reports:
    """They go through a store, so the driver reads those of all actors in one call."""

    def __init__(self) -> None:
        self.store = KeyValueStore()
        self._pause = _PAUSE_SECONDS_LEAST

    def gather(self) -> tuple[dict[int, Progress], Counter[str]]:
        """In the driver: how far the units are whose replies have not come, and all actors' seconds in each stage."""
        reports = self.store.below(_PROGRESS).values()
        if len(reports) / _REPORTS_A_SECOND_MOST > self._pause:
            self._pause = len(reports) / _REPORTS_A_SECOND_MOST
            self.store.put(_PAUSE, self._pause)
        units = {unit: Progress(**counts) for own, _ in reports for unit, counts in own.items()}
        return units, sum((seconds for _, seconds in reports), Counter[str]())

    def take_warnings(self) -> dict[str, str]:
        """In the driver: what the actors have warned of since the last call, by topic."""
        return self.store.below(_WARNINGS, removes=True)

    def close(self) -> None:
        """In the driver: the actors now end themselves. Ray would let their running units finish."""
        self._pause = float("inf")
        self.store.put(_PAUSE, _OVER)
        self.store.below(_PROGRESS, removes=True)

    def warn(self, topic: str, text: str) -> None:
        self.store.put(_WARNINGS + topic, text)

    def require_running(self) -> None:
        if self.store.get(_PAUSE) == _OVER:
            raise JobError("the job was stopped")

    def keep_reporting(self, measure: Callable[[], dict[int, Progress]]) -> None:
        """In an actor, on a thread of its own."""
        key = _PROGRESS + uuid.uuid4().hex
        pause = _PAUSE_SECONDS_LEAST
        had_units = False
        while True:
            time.sleep(max(pause, _PAUSE_SECONDS_LEAST))
            units = measure()
            if units or had_units:
                pause = self.store.get(_PAUSE) or 0
                if pause == _OVER and units:
                    os._exit(1)
                if pause != _OVER:
                    self.store.put(key, ({unit: dict(vars(own)) for unit, own in units.items()}, stage_seconds()))
            had_units = bool(units)


class Metrics:
    """A job's status as Ray's metrics."""

    def __init__(self, output: str) -> None:
        self._tags = {"output": output}
        self._gauges = {
            name: ray.util.metrics.Gauge(f"vidray_{name}", text, ("output",)) for name, text in _COUNTS.items()
        }
        self._stages = ray.util.metrics.Counter(
            "vidray_stage_seconds", "Of all threads, in each stage", ("output", "stage")
        )
        self._published = Counter[str]()

    def publish(self, status: Status) -> None:
        for name, gauge in self._gauges.items():
            if getattr(status, name) is not None:
                gauge.set(getattr(status, name), self._tags)
        for stage, seconds in (status.stage_seconds - self._published).items():
            self._stages.inc(seconds, self._tags | {"stage": stage})
        self._published = status.stage_seconds
