"""Which clips each rank reads, and how many a shard holds."""

import numpy as np

from ..errors import UsageError


def clips_per_shard(clip_bytes: int, batch_size: int, shard_size: int) -> int:
    return max(shard_size // (clip_bytes * batch_size), 1) * batch_size


def rank_order(
    count: int, batch_size: int, shard_id: int, num_shards: int, pad: bool, shuffle_seed: tuple[int, int] | None
) -> tuple[np.ndarray, int]:
    """The clips that one rank reads, in order, and how many of them come before the padding."""
    if batch_size < 1:
        raise UsageError(f"batch_size must be 1 or more, not {batch_size}")
    if not 0 <= shard_id < num_shards:
        raise UsageError(f"shard_id must be from 0 to num_shards - 1, but they are {shard_id} and {num_shards}")
    if shuffle_seed and min(shuffle_seed) < 0:
        raise UsageError(f"seed and epoch must be 0 or more, but they are {shuffle_seed[0]} and {shuffle_seed[1]}")

    order = np.arange(count)
    if shuffle_seed:
        # NumPy keeps a bit generator's raw stream stable, so ranks with different NumPy versions agree.
        order = np.argsort(np.random.PCG64(shuffle_seed).random_raw(count), kind="stable")
    own = order[shard_id * count // num_shards : (shard_id + 1) * count // num_shards]
    if not pad or not count:
        return own, len(own)
    largest = -(-count // num_shards)
    filler = own[-1] if len(own) else count - 1
    return np.append(own, np.full(largest + -largest % batch_size - len(own), filler)), len(own)
