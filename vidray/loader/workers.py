"""How many processes, threads and slots a loader gets."""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from ..storage.location import Storage
from .crew import Crew
from .feed import BATCHES_AHEAD
from .messages import SampleRules, WorkerSetup
from .ring import GpuRing, HostRing, Ring

_GPU_PROCESSES_MOST = 6  # each costs a CUDA context
_SLOTS_A_WORKER = 8  # enough that a worker seldom waits because the next samples are all another's
_SPARE_SLOT_BYTES = 512 << 20
_REMEMBERED_BYTES = 1 << 30


@dataclass(frozen=True)
class CrewPlan:
    rules: SampleRules
    storage: Storage
    clip_shape: tuple[int, ...]
    batch_size: int
    workers: int
    gpu: int | None
    library: str
    video_timeout: float

    def start(self) -> Crew:
        processes = self.workers if self.gpu is None else min(self.workers, _GPU_PROCESSES_MOST)
        ring = self._ring()
        setup = WorkerSetup(
            rules=self.rules,
            storage=self.storage,
            ring=ring.share(),
            gpu=self.gpu,
            threads=ceil(self.workers / processes),
            share_of_card=1 / processes,
            remembered_bytes=_REMEMBERED_BYTES // processes,
            video_timeout=self.video_timeout,
        )
        return Crew(setup, ring, processes)

    def _ring(self) -> Ring:
        dtype = self.rules.clips.pixels.dtype
        affordable = _SPARE_SLOT_BYTES // (prod(self.clip_shape) * np.dtype(dtype).itemsize)
        spare = max(min(_SLOTS_A_WORKER * self.workers, affordable), self.workers) + self.rules.augmentation.crops
        if self.gpu is None or self.library == "numpy":
            return HostRing((self.batch_size + spare, *self.clip_shape), dtype)
        # Prepared batches wait in their slots.
        return GpuRing((BATCHES_AHEAD * self.batch_size + spare, *self.clip_shape), dtype, self.gpu, self.library)
