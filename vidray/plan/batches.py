"""Which clips each rank reads, and how many a shard holds."""

from dataclasses import dataclass
from typing import Any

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
    """Each rank takes one run of the order, in batches of `size`. With `pad`, all take the same number of full ones."""
    own = permutation(count, seed)[rank * count // ranks : (rank + 1) * count // ranks]
    steps_of_all = _rounded_up(count, ranks * size)
    missing = steps_of_all * size - len(own) if pad else 0
    last_clip = own[-1] if len(own) else count - 1  # a rank with no clip pads with the dataset's last
    clips = np.append(own, np.full(missing, last_clip))
    whole_steps = count // ranks // size  # those of the rank with the fewest clips
    return Epoch(
        clips=clips,
        is_padding=np.arange(len(clips)) >= len(own),
        whole_steps=np.arange(_rounded_up(len(clips), size)) < whole_steps,
    )


def same_shape_epoch(shapes: np.ndarray, size: int, rank: int, ranks: int, seed: tuple[int, ...] | None) -> Epoch:
    """At each step, all ranks take clips of one shape. `shapes` numbers each clip's shape, from 0.

    The clips are lined up shape by shape. Each shape's run is cut into steps, of which the last may need padding, and
    then the steps are shuffled.
    """
    shuffled = permutation(len(shapes), seed)
    line = shuffled[np.argsort(shapes[shuffled], kind="stable")]
    clips_a_step = size * ranks
    counts = np.bincount(shapes)
    run_ends = np.cumsum(counts)

    # An item for each step: where it starts in the line, and where its shape's run ends.
    runs = zip(run_ends - counts, run_ends, strict=True)
    starts = np.array([start for first, end in runs for start in range(first, end, clips_a_step)], np.int64)
    ends = np.repeat(run_ends, _rounded_up(counts, clips_a_step))
    turns = permutation(len(starts), seed and (*seed, 1))
    starts = starts[turns]
    ends = ends[turns]

    # A row for each step: this rank's places in the line. Those past the run's end repeat its last clip.
    places = starts[:, None] + rank * size + np.arange(size)
    last_places = ends[:, None] - 1
    return Epoch(
        clips=line[np.minimum(places, last_places)].ravel(),
        is_padding=(places > last_places).ravel(),
        whole_steps=starts + clips_a_step <= ends,
    )


def _rounded_up(count: Any, divisor: int) -> Any:
    """The quotient, of a number or of an array."""
    return -(-count // divisor)
