"""How many actors and lanes suit a machine. docs/architecture.md gives the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, inf

_ACTORS_PER_GPU_MOST = 16
_RAYS_PARTS_OF_A_GPU = 10_000  # a share is rounded down to these, so that the shares of a card add up to 1 at most
_LANES_PER_ENGINE_MOST = 4  # a waiting lane costs GPU memory, and spins in the driver
_HELPERS_MOST = 6  # more in one process decode no more, and delay its NVDEC lanes
# With frames so small, NVDEC needs up to so many cores.
_SMALL_FRAME_PIXELS = 150_000
_CORES_TO_FEED_AN_ENGINE = 3
_UNITS_AT_ONCE = 2  # in one actor, so that a unit's start and end overlap another's decoding
_UNITS_AT_ONCE_MOST = 16
# Of a card's memory:
_USABLE_SHARE = 0.9
_PROCESS_BYTES = 400e6  # a CUDA context, and the resizers' buffers
_LEAST_DECODER_BYTES = 500e6  # one decoder of 4K in 10 bits
# A process pool on a GPU:
_POOL_PROCESSES = 4  # with more, the loader would take over 4 GB from the model
_SMALL_FILE_BYTES = 1e6  # such a file costs more in Python than in NVDEC, so it pays to have more processes
_SMALL_FILES_PROCESSES_MOST = 16
_POOL_MEMORY_SHARE = 0.1  # of what is free, for those processes
_POOL_PROCESS_BYTES = 600e6
_ENGINES_MOST = 8  # on any card so far
_POOL_LANES_PER_ENGINE = 2
_POOL_LANES_MOST = 4  # in each process
_BATCH_HELP_PIXELS_MOST = 500_000  # a core takes so long over larger frames that batches would wait for it


@dataclass(frozen=True)
class Node:
    """What one machine of a cluster has."""

    cores: float
    gpus: float


@dataclass(frozen=True)
class Pool:
    """How many actors a job gets, and what each claims of Ray."""

    size: int  # actors that fit now, or that were asked for
    most: int  # should the cluster grow
    cores: float  # that each actor claims
    gpus: float
    units_at_once: int = 1  # in each actor
    share: float = 1  # of what an actor uses, how much it claims
    gpu_bytes: float = inf  # of its card's memory, what each may use

    def fitted_to(self, node: Node) -> "Pool":
        """Where a node's cores limit its actors, each of those has more of a card than it claims."""
        if not (self.cores and self.gpus):
            return self
        gpus = max(self.gpus, min(node.gpus / max(int(node.cores), 1), 1))
        return replace(self, gpus=gpus, gpu_bytes=self.gpu_bytes * gpus / self.gpus)


@dataclass(frozen=True)
class LaneCounts:
    """How many decoding threads one process has, and when its cores help NVDEC."""

    nvdec: int
    cpu: int
    helpers: int  # how many of the CPU lanes also take work that NVDEC could do
    lacks_cores: bool = False
    decoder_bytes: float = inf  # of the card's memory, for all NVDEC lanes together
    help_pixels_most: float = inf  # of the frames that helpers take

    def is_worth_helping(self, codec: str, pixels: int) -> bool:
        """A scarce core gives more by feeding NVDEC than by decoding small frames, or HEVC."""
        if pixels > self.help_pixels_most:
            return False
        return not self.lacks_cores or (pixels >= _SMALL_FRAME_PIXELS and codec != "hevc")

    @property
    def backlog(self) -> int:
        """Tasks that keep NVDEC busy for as long as a core takes over one. With fewer left, help would end last."""
        return 2 * self.nvdec

    @property
    def tasks_in_flight(self) -> int:
        return self.nvdec + self.backlog + self.cpu * 3 // 2 + 1


def plan_pool(
    nodes: list[Node],
    on_gpu: bool,
    units: int,
    actors: int | None,
    may_grow: bool,
    addable: Sequence[Node] = (),
    free_gpu_bytes: float = inf,
    model_calls: int = 1,
) -> Pool:
    """Sized for the nodes that are up, or else for those that an autoscaler can add.

    A model on each node takes `model_calls` at once, and a small unit may have only one to make.
    """
    up, later = ([node for node in some if (node.gpus if on_gpu else node.cores >= 1)] for some in (nodes, addable))
    pool = _gpu_pool(up or later, units, actors, free_gpu_bytes) if on_gpu else _cpu_pool(up, later, units, actors)
    for_the_model = min(ceil(model_calls * max(len(up), 1) / pool.size), _UNITS_AT_ONCE_MOST)
    return replace(
        pool,
        most=units if may_grow and not actors else pool.size,
        # Where each unit can have an actor of its own, the first actor to start must not take two.
        units_at_once=min(max(_UNITS_AT_ONCE, for_the_model), ceil(units / pool.size)),
    )


def _gpu_pool(nodes: list[Node], units: int, actors: int | None, free_gpu_bytes: float) -> Pool:
    """An actor for each core, as far as the cards' memory goes."""
    nodes = nodes or [Node(cores=_ACTORS_PER_GPU_MOST, gpus=1)]
    gpus = int(sum(node.gpus for node in nodes))
    usable_bytes = _USABLE_SHARE * free_gpu_bytes
    room_for = min(usable_bytes / (_PROCESS_BYTES + _LEAST_DECODER_BYTES), _ACTORS_PER_GPU_MOST)
    on_each_gpu = [max(int(min(node.cores / node.gpus, room_for)), 1) for node in nodes]
    fewest = min(on_each_gpu)
    most = max(on_each_gpu)
    if fewest < most and units > gpus * fewest and not actors and all(node.cores >= 1 for node in nodes):
        # The nodes are unlike. Each actor claims a core too, so that Ray gives a small node only as many as fit.
        size = min(sum(int(min(node.cores, node.gpus * most)) for node in nodes), units)
        share_of_card = _RAYS_PARTS_OF_A_GPU // most / _RAYS_PARTS_OF_A_GPU
        return Pool(size, most=size, cores=1.0, gpus=share_of_card, gpu_bytes=usable_bytes * share_of_card)

    size = min(actors or gpus * fewest, units)
    # Ray fills one card before it takes the next, so only an equal share on each leaves none idle.
    if size > gpus:
        size -= size % gpus
    share_of_card = _RAYS_PARTS_OF_A_GPU // ceil(size / gpus) / _RAYS_PARTS_OF_A_GPU
    # No cores are claimed, so a node with few of them still has all its GPUs used.
    return Pool(size, most=size, cores=0.0, gpus=share_of_card, gpu_bytes=usable_bytes * share_of_card)


def _cpu_pool(up: list[Node], later: list[Node], units: int, actors: int | None) -> Pool:
    """An actor for each core. Fewer actors each get as many cores as still lets all of them fit."""
    cores = [int(node.cores) for node in up or later] or [1]
    size = min(actors or sum(cores), units)
    largest = min([max(cores), *(int(node.cores) for node in later)])  # a larger actor may never find a node

    def all_fit(cores_each: int) -> bool:
        return sum(of_node // cores_each for of_node in cores) >= size

    return Pool(size, most=size, cores=next(filter(all_fit, range(largest, 0, -1)), 0), gpus=0.0)


def plan_readers(
    nodes: list[Node],
    on_gpu: bool,
    units: int,
    actors: int | None,
    addable: Sequence[Node] = (),
    free_gpu_bytes: float = inf,
) -> Pool:
    """The pool for `read_clips`. It claims half of the cluster, so that the stages after it can be scheduled."""
    pool = plan_pool(nodes, on_gpu, units, actors, False, addable, free_gpu_bytes / 2)
    return replace(pool, units_at_once=1, share=0.5)


def plan_lanes(node: Node, pool: Pool, engines: int, cpu_decoders: int | None) -> LaneCounts:
    """For one actor of the pool, on a card with so many NVDEC engines."""
    if not pool.gpus:
        return LaneCounts(nvdec=0, cpu=max(int(pool.cores), 1), helpers=0)
    cores = max(round(node.cores / node.gpus * pool.gpus), 1)
    helpers = min(cores, _HELPERS_MOST) if cpu_decoders is None else ceil(cpu_decoders * pool.gpus)
    # More lanes than engines hide the kernel and the write. An actor left alone with a long file still fills the card.
    own_engines = engines * pool.gpus
    wanted = max(engines + 1, ceil(2 * own_engines))
    nvdec = min(wanted, ceil(_LANES_PER_ENGINE_MOST * own_engines))
    lacks_cores = cpu_decoders is None and node.cores / node.gpus < _CORES_TO_FEED_AN_ENGINE * engines
    return LaneCounts(nvdec, max(cores, helpers), helpers, lacks_cores, pool.gpu_bytes - _PROCESS_BYTES)


def plan_call_lanes(threads: int, engines: int) -> LaneCounts:
    """For one call that has the machine to itself. One core is for planning, which keeps the engines fed."""
    helpers = min(threads - 1, _HELPERS_MOST) if engines else 0
    return LaneCounts(nvdec=engines, cpu=threads, helpers=helpers)


def plan_processes(cores: int, on_gpu: bool, mean_file_bytes: float = inf, free_gpu_bytes: float = 0) -> int:
    """For the loader and for fingerprints, which run without Ray."""
    if not on_gpu:
        return cores
    affordable = int(min(_POOL_MEMORY_SHARE * free_gpu_bytes / _POOL_PROCESS_BYTES, _SMALL_FILES_PROCESSES_MOST))
    return min(cores, max(_POOL_PROCESSES, affordable if mean_file_bytes < _SMALL_FILE_BYTES else 0))


def tasks_at_once(cores: int, processes: int) -> int:
    """In each process on a GPU: enough for all its lanes, and for the backlog without which no core helps."""
    lanes = plan_process_lanes(cores, processes, engines=_ENGINES_MOST)
    return lanes.nvdec + lanes.backlog + lanes.cpu


def plan_process_lanes(cores: int, processes: int, engines: int, fills_batches: bool = False) -> LaneCounts:
    """In each process of a pool on a GPU. A few cores are enough to keep all engines busy."""
    cpu = ceil(cores / processes)
    nvdec = min(ceil(_POOL_LANES_PER_ENGINE * engines / processes), _POOL_LANES_MOST)
    helpers = min(cpu - 1, _HELPERS_MOST)  # one core is for probing, without which NVDEC would stand idle
    lacks_cores = cores < _CORES_TO_FEED_AN_ENGINE * engines
    help_pixels_most = _BATCH_HELP_PIXELS_MOST if fills_batches else inf
    return LaneCounts(nvdec, cpu, helpers, lacks_cores, help_pixels_most=help_pixels_most)
