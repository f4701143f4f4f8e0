"""How long this process's threads spend in each stage of the work. A stage within another counts for itself alone."""

import threading
from collections import Counter
from time import perf_counter, process_time

STAGES = ("reading", "probing", "nvdec", "decoding", "finishing", "steps", "model", "writing")
CORES = "cores"  # no stage: the processor time of all threads


class _Clock(threading.local):
    stage: str | None = None
    since = 0.0


_clock = _Clock()
_seconds = dict.fromkeys(STAGES, 0.0)


class timed:
    """A block that belongs to this stage, or with None to a wait that is no work. It must not hold a `yield`."""

    def __init__(self, stage: str | None) -> None:
        self._stage = stage

    def __enter__(self) -> None:
        self._outer = _switch_to(self._stage)

    def __exit__(self, *_: object) -> None:
        _switch_to(self._outer)


class Stopwatch:
    """Gives each stage's seconds since its last lap."""

    def __init__(self) -> None:
        self._last = stage_seconds()
        self._lock = threading.Lock()

    def lap(self) -> dict[str, float]:
        """The seconds of each stage since the last lap."""
        with self._lock:
            now = stage_seconds()
            lap = now - self._last
            self._last = now
        return {stage: round(seconds, 4) for stage, seconds in lap.items()}


def stage_seconds() -> Counter[str]:
    """Since the process began."""
    return Counter(_seconds | {CORES: process_time()})  # type: ignore[arg-type]


def _switch_to(stage: str | None) -> str | None:
    now = perf_counter()
    before = _clock.stage
    if before:
        _seconds[before] += now - _clock.since
    _clock.stage = stage
    _clock.since = now
    return before
