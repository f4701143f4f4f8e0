"""What a process keeps from one stream to the next."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

from ..video.scheduler import Decoders, Scheduler
from .probes import Probes

_SCANNERS_LEAST = 4


@dataclass(frozen=True)
class Tools:
    decoders: Decoders
    probes: Probes
    scanners: Executor | None = None  # without them, the stream's own thread probes
    entries_ahead: int = 0  # how many the scanners probe before their turn
    step_threads: Executor | None = None  # without them, the stream's own thread runs the steps


def threaded_tools(scheduler: Scheduler, probes: Probes) -> Tools:
    """Tools that keep all of a scheduler's lanes busy."""
    scanners = max(scheduler.counts.cpu, _SCANNERS_LEAST)
    return Tools(
        decoders=scheduler,
        probes=probes,
        scanners=ThreadPoolExecutor(scanners, "scanner"),
        entries_ahead=scanners,
        step_threads=ThreadPoolExecutor(scheduler.counts.cpu + 1, "step"),
    )
