"""How many actors and lanes suit a machine. docs/performance.md gives the reasons."""

from dataclasses import dataclass, replace
from math import ceil

_CORES_PER_CPU_ACTOR, _ACTORS_PER_GPU_MOST = 4, 16
_LANES_PER_ENGINE_MOST = 4  # a waiting lane costs GPU memory, and spins in the driver
_HELPERS_MOST = 6  # more in one process decode no more, and delay its NVDEC lanes
SMALL_FRAME_PIXELS, _CORES_TO_FEED_AN_ENGINE = 150_000, 3  # with frames so small, NVDEC needs up to so many cores
_SMALL_FRAME_LANES_PER_ENGINE, _SMALL_FRAME_LANES_MOST = 8, 4  # such a lane spends much of its time away from NVDEC
_STREAMED_VIDEOS_AT_ONCE, _STREAM_DECODERS_PER_GPU = 4, 32
UNITS_AT_ONCE = 2  # in one actor, so that a unit's start and end overlap another's decoding


@dataclass(frozen=True)
class Node:
    cores: float
    gpus: float


@dataclass(frozen=True)
class Pool:
    size: int  # actors that fit now, or that were asked for
    most: int  # should the cluster grow
    cores: float  # that each actor claims
    gpus: float


@dataclass(frozen=True)
class LaneCounts:
    nvdec: int
    cpu: int
    helpers: int  # how many of the CPU lanes also take work that NVDEC could do
    reserve: int = 0  # further NVDEC lanes, for a long video
    least_helped_pixels: int = 0  # in a frame
    small_frame_reserve: int = 0  # how much of the reserve small frames may always use: their decoders are small too

    @property
    def backlog(self) -> int:
        """Tasks that keep NVDEC busy for as long as a core takes over one. With fewer left, help would end last."""
        return 2 * self.nvdec

    @property
    def tasks_in_flight(self) -> int:
        return self.nvdec + self.reserve + self.backlog + self.cpu * 3 // 2 + 1


def plan_pool(nodes: list[Node], on_gpu: bool, units: int, actors: int | None, may_grow: bool) -> Pool:
    if on_gpu:
        with_gpus = [node for node in nodes if node.gpus] or [Node(_ACTORS_PER_GPU_MOST, 1)]
        gpus, cores_per_gpu = int(sum(n.gpus for n in with_gpus)), min(n.cores / n.gpus for n in with_gpus)
        size = min(actors or gpus * min(max(int(cores_per_gpu), 1), _ACTORS_PER_GPU_MOST), units)
        # No cores are claimed, so a node with few of them still has all its GPUs used.
        claim = (0.0, 10_000 // ceil(size / gpus) / 10_000)
    else:
        cores = [int(node.cores) for node in nodes if node.cores >= 1] or [_CORES_PER_CPU_ACTOR]
        if actors or units < sum(cores) / _CORES_PER_CPU_ACTOR:
            size = min(actors or units, units)
            each: float = next((n for n in range(max(cores), 0, -1) if sum(c // n for c in cores) >= size), 0)
        else:
            # The size that leaves the fewest cores over, but no process for each core: each takes seconds to start.
            sizes = range(min(*cores, 2), _CORES_PER_CPU_ACTOR + 2)
            each = max(sizes, key=lambda n: (sum(count // n * n for count in cores), n))
            size = min(sum(count // int(each) for count in cores), units)
        claim = (each, 0.0)
    return Pool(size, units if may_grow and not actors else size, *claim)


def plan_stream(nodes: list[Node], on_gpu: bool, units: int, actors: int | None) -> tuple[Pool, int]:
    """The pool for `read_clips`, and how many videos each of its actors decodes at once."""
    pool = plan_pool(nodes, on_gpu, units, actors, may_grow=False)
    at_once = min(ceil(_STREAM_DECODERS_PER_GPU * (pool.gpus or 1)), _STREAMED_VIDEOS_AT_ONCE)
    # Claim half, so that the stages after this one can be scheduled.
    return replace(pool, cores=pool.cores // 2, gpus=pool.gpus / 2), at_once


def plan_lanes(node: Node, pool: Pool, engines: int, cpu_decoders: int | None) -> LaneCounts:
    if not pool.gpus:
        return LaneCounts(0, max(int(pool.cores), 1), 0)
    cores = max(round(node.cores / node.gpus * pool.gpus), 1)
    helpers = min(cores, _HELPERS_MOST) if cpu_decoders is None else ceil(cpu_decoders * pool.gpus)
    # More lanes than engines hide the kernel and the write. An actor left alone with a long file still fills the card.
    most = max(engines + 1, ceil(2 * engines * pool.gpus))
    nvdec = min(ceil(_LANES_PER_ENGINE_MOST * engines * pool.gpus), most)
    lacks_cores = cpu_decoders is None and node.cores / node.gpus < _CORES_TO_FEED_AN_ENGINE * engines
    least_helped = SMALL_FRAME_PIXELS if lacks_cores else 0
    for_small = min(ceil(_SMALL_FRAME_LANES_PER_ENGINE * engines * pool.gpus), _SMALL_FRAME_LANES_MOST, most)
    return LaneCounts(nvdec, max(cores, helpers), helpers, most - nvdec, least_helped, max(for_small - nvdec, 0))
