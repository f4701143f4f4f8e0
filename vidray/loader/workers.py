"""A loader's worker processes, with the ring into which they decode."""

import weakref
from contextlib import suppress
from dataclasses import dataclass
from math import inf, prod
from statistics import fmean

import numpy as np
import pyarrow as pa

from ..errors import VidrayError
from ..inputs.table import entries_of
from ..plan.resources import crew_processes
from ..plan.sampling import spread
from ..storage.location import Location, Storage
from ..storage.parallel import in_parallel
from ..storage.sources import look_up_source
from ..video.cuda.card import free_bytes
from ..worker.crew import Crew, CrewSetup, Handler, share_of_cores
from .dealer import Dealer
from .messages import SampleRules
from .ring import GpuRing, HostRing, Ring
from .samples import Samples

BATCHES_AHEAD = 2
_SAMPLE_DECODER = f"{__package__}.decoding:SampleDecoder"
_SLOTS_A_CORE = 8  # enough that the others can go on while one works on a slow sample
_SPARE_SLOT_BYTES = 512 << 20
_REMEMBERED_BYTES = 1 << 30
_FILES_LOOKED_UP = 16


@dataclass(frozen=True)
class WorkersPlan:
    """What is known of the workers when the loader is made."""

    rules: SampleRules
    clip_shape: tuple[int, ...]
    batch_size: int
    library: str
    cores: int | None  # None: this rank's share
    video_timeout: float


class Workers:
    """The running processes. They end at `close`, or when nothing holds them any more."""

    def __init__(self, plan: WorkersPlan, samples: Samples, gpu: int | None) -> None:
        cores = plan.cores or share_of_cores()
        processes = _processes_for(samples.entries, samples.storage, cores, gpu)
        keeps_on_gpu = gpu is not None and plan.library != "numpy"
        setup = CrewSetup(samples.storage, cores, processes, gpu, plan.video_timeout, keeps_on_gpu, fills_batches=True)
        self.gpu = gpu
        self.ring = _ring_for(plan, setup)
        remembered_bytes = _REMEMBERED_BYTES // setup.processes
        handler = Handler(_SAMPLE_DECODER, (plan.rules, setup.storage, self.ring.share(), remembered_bytes))
        self.crew = Crew(setup, handler, self.ring.descriptors)
        self.dealer = Dealer(self.crew, setup.threads, len(samples.entries))
        self.close = weakref.finalize(self, _close, self.crew, self.ring)


def _close(crew: Crew, ring: Ring) -> None:
    crew.close()
    ring.close()


def _processes_for(entries: pa.Table, storage: Storage, cores: int, gpu: int | None) -> int:
    """On a GPU it depends on the files' sizes, of which a few are looked up."""
    if gpu is None:
        return crew_processes(cores, on_gpu=False)
    some = entries.take(spread(len(entries), min(len(entries), _FILES_LOOKED_UP)))
    sizes = [size for size in some["size"].to_pylist() if size]
    sizes = sizes or list(filter(None, in_parallel(_size_of, [place for _, place in entries_of(some, storage)])))
    return crew_processes(cores, True, fmean(sizes) if sizes else inf, free_bytes(gpu) or 0)


def _size_of(location: Location) -> int | None:
    with suppress(VidrayError, OSError):  # reading it will name the cause
        stamp = look_up_source(location)
        return stamp.size if stamp else None
    return None


def _ring_for(plan: WorkersPlan, setup: CrewSetup) -> Ring:
    dtype = plan.rules.clips.pixels.dtype
    affordable = _SPARE_SLOT_BYTES // (prod(plan.clip_shape) * np.dtype(dtype).itemsize)
    wanted = max(_SLOTS_A_CORE * setup.cores, 2 * setup.processes * setup.threads)
    spare = max(min(wanted, affordable), setup.cores) + plan.rules.augmentation.crops
    if setup.gpu is None or not setup.keep_on_gpu:
        return HostRing((plan.batch_size + spare, *plan.clip_shape), dtype)
    # Prepared batches wait in their slots.
    return GpuRing((BATCHES_AHEAD * plan.batch_size + spare, *plan.clip_shape), dtype, setup.gpu, plan.library)
