"""What a process keeps from one stream to the next."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field

from ..video.scheduler import Decoders, Scheduler
from ..video.tasks import OneCall
from .probes import ProbeCache

_SCANNERS_LEAST = 4


@dataclass(frozen=True)
class DecodeResources:
    """The decoders, the probes and the threads with which a stream works."""

    decoders: Decoders
    probes: ProbeCache = field(default_factory=ProbeCache)
    scan: str = "auto"  # as the option
    stamps_files: bool = False  # whether each entry gets its file's size, version and hashes
    call: OneCall | None = None  # if the stream has the decoders to itself
    scanners: Executor | None = None  # without them, the stream's own thread probes
    entries_ahead: int = 0  # how many the scanners probe before their turn
    step_threads: Executor | None = None  # without them, the stream's own thread runs the steps


def threaded_resources(scheduler: Scheduler, scan: str, stamps_files: bool = False) -> DecodeResources:
    """With enough threads to keep all of a scheduler's lanes busy."""
    scanners = max(scheduler.counts.cpu, _SCANNERS_LEAST)
    return DecodeResources(
        decoders=scheduler,
        scan=scan,
        stamps_files=stamps_files,
        scanners=ThreadPoolExecutor(scanners, "scanner"),
        entries_ahead=scanners,
        step_threads=ThreadPoolExecutor(scheduler.counts.cpu + 1, "step"),
    )
