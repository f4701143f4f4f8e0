"""A loader's worker processes, with the ring into which they decode."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from ..worker.crew import Crew, CrewSetup
from .dealer import Dealer
from .messages import SampleRules
from .ring import GpuRing, HostRing, Ring

BATCHES_AHEAD = 2
_SLOTS_A_CORE = 8  # enough that the others can go on while one works on a slow sample
_SPARE_SLOT_BYTES = 512 << 20
_REMEMBERED_BYTES = 1 << 30


@dataclass(frozen=True)
class WorkersPlan:
    rules: SampleRules
    setup: CrewSetup
    clip_shape: tuple[int, ...]
    batch_size: int
    library: str
    entries: int


class Workers:
    def __init__(self, plan: WorkersPlan) -> None:
        from .decoding import SampleDecoder  # FFmpeg takes a while to load

        setup = plan.setup
        self.ring = _ring_for(plan)
        remembered_bytes = _REMEMBERED_BYTES // setup.processes
        make_decoder = partial(SampleDecoder, plan.rules, setup.storage, self.ring.share(), remembered_bytes)
        self.crew = Crew(setup, make_decoder, self.ring.descriptors)
        self.dealer = Dealer(self.crew, setup.threads, plan.entries)

    def close(self) -> None:
        self.crew.close()
        self.ring.close()


def _ring_for(plan: WorkersPlan) -> Ring:
    setup = plan.setup
    dtype = plan.rules.clips.pixels.dtype
    affordable = _SPARE_SLOT_BYTES // (prod(plan.clip_shape) * np.dtype(dtype).itemsize)
    wanted = max(_SLOTS_A_CORE * setup.cores, 2 * setup.processes * setup.threads)
    spare = max(min(wanted, affordable), setup.cores) + plan.rules.augmentation.crops
    if setup.gpu is None or not setup.keep_on_gpu:
        return HostRing((plan.batch_size + spare, *plan.clip_shape), dtype)
    # Prepared batches wait in their slots.
    return GpuRing((BATCHES_AHEAD * plan.batch_size + spare, *plan.clip_shape), dtype, setup.gpu, plan.library)
