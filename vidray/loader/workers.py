"""A loader's worker processes, with the ring into which they decode."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from ..worker.crew import Crew, CrewSetup
from .messages import SampleRules
from .ring import GpuRing, HostRing, Ring

BATCHES_AHEAD = 2
_SLOTS_A_WORKER = 8  # enough that a worker seldom waits because the next samples are all another's
_SPARE_SLOT_BYTES = 512 << 20
_REMEMBERED_BYTES = 1 << 30


@dataclass(frozen=True)
class WorkersPlan:
    rules: SampleRules
    setup: CrewSetup
    clip_shape: tuple[int, ...]
    batch_size: int
    library: str


class Workers:
    def __init__(self, plan: WorkersPlan) -> None:
        from .decoding import SampleDecoder  # FFmpeg takes a while to load

        setup = plan.setup
        self.ring = _ring_for(plan)
        remembered_bytes = _REMEMBERED_BYTES // setup.processes
        make_decoder = partial(SampleDecoder, plan.rules, setup.storage, self.ring.share(), remembered_bytes)
        self.crew = Crew(setup, make_decoder, self.ring.descriptors)

    def close(self) -> None:
        self.crew.close()
        self.ring.close()


def _ring_for(plan: WorkersPlan) -> Ring:
    setup = plan.setup
    dtype = plan.rules.clips.pixels.dtype
    affordable = _SPARE_SLOT_BYTES // (prod(plan.clip_shape) * np.dtype(dtype).itemsize)
    spare = max(min(_SLOTS_A_WORKER * setup.workers, affordable), setup.workers) + plan.rules.augmentation.crops
    if setup.gpu is None or not setup.keep_on_gpu:
        return HostRing((plan.batch_size + spare, *plan.clip_shape), dtype)
    # Prepared batches wait in their slots.
    return GpuRing((BATCHES_AHEAD * plan.batch_size + spare, *plan.clip_shape), dtype, setup.gpu, plan.library)
