"""Which clips each rank reads, and how many a shard holds."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Epoch:
    """One rank's clips, in order."""

    clips: np.ndarray
    is_padding: np.ndarray
    whole_steps: np.ndarray  # for each step, whether no rank needs padding in it


def clips_per_shard(clip_bytes: int, batch_size: int, shard_size: int) -> int:
    return max(shard_size // (clip_bytes * batch_size), 1) * batch_size


def permutation(count: int, seed: tuple[int, ...] | None) -> np.ndarray:
    # NumPy keeps a bit generator's raw stream stable, so ranks with different NumPy versions agree.
    return np.argsort(np.random.PCG64(seed).random_raw(count), kind="stable") if seed else np.arange(count)


def plain_epoch(count: int, size: int, rank: int, ranks: int, pad: bool, seed: tuple[int, ...] | None) -> Epoch:
    own = permutation(count, seed)[rank * count // ranks : (rank + 1) * count // ranks]
    steps = -(-count // (ranks * size))
    clips = np.append(own, np.full((steps * size - len(own)) * pad, own[-1] if len(own) else count - 1))
    return Epoch(clips, np.arange(len(clips)) >= len(own), np.arange(-(-len(clips) // size)) < count // ranks // size)


def same_shape_epoch(shapes: np.ndarray, size: int, rank: int, ranks: int, seed: tuple[int, ...] | None) -> Epoch:
    """`shapes` numbers each clip's shape, from 0."""
    order = permutation(len(shapes), seed)
    order = order[np.argsort(shapes[order], kind="stable")]
    counts = np.bincount(shapes)
    steps = -(-counts // (size * ranks))
    # For each step: where it starts in `order`, and where its shape ends.
    ends = np.repeat(np.cumsum(counts), steps)
    within = np.arange(steps.sum()) - np.repeat(np.cumsum(steps) - steps, steps)
    starts = ends - np.repeat(counts, steps) + within * size * ranks
    turns = permutation(len(starts), seed and (*seed, 1))
    starts = starts[turns, None]
    ends = ends[turns, None]
    places = starts + rank * size + np.arange(size)
    return Epoch(
        order[np.minimum(places, ends - 1)].ravel(), (places >= ends).ravel(), (starts + size * ranks <= ends).ravel()
    )
