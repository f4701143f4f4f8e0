"""One rank's batches for one epoch, read and decoded ahead of the training loop."""

import operator
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..clip import Batch, Clip, batch_of
from ..format.loading import Loader, Row

_ROWS_AT_ONCE, _REMOTE_READS_AT_ONCE, _BYTES_AHEAD = 256, 16, 256 << 20


class Batches(Iterator[Batch]):
    def __init__(
        self,
        loader: Loader,
        rows_at: Callable[[np.ndarray], list[Row]],
        clips: np.ndarray,
        is_padding: np.ndarray,
        size: int,
    ) -> None:
        self._clips, self._size = clips, size
        self._remaining = _batches(loader, rows_at, clips, is_padding, size)

    def __len__(self) -> int:
        return -(-len(self._clips) // self._size)

    def __next__(self) -> Batch:
        return next(self._remaining)

    @cached_property
    def indices(self) -> list[list[int]]:
        """Each batch's clip indexes, for a DataLoader's `batch_sampler`."""
        return [self._clips[first : first + self._size].tolist() for first in range(0, len(self._clips), self._size)]

    def close(self) -> None:
        self._remaining.close()


def _batches(
    loader: Loader, rows_at: Callable[[np.ndarray], list[Row]], clips: np.ndarray, is_padding: np.ndarray, size: int
) -> Generator[Batch, None, None]:
    for step, (loaded, frames) in enumerate(load_ahead(loader, row_groups(rows_at, clips, size))):
        yield batch_of(loaded, frames, is_padding[step * size : (step + 1) * size].copy())


def row_groups(rows_at: Callable[[np.ndarray], list[Row]], clips: np.ndarray, size: int) -> Iterator[list[Row]]:
    """Rows are cheaper many at a time, but the first batch should not wait for that."""
    first, count = 0, size
    while first < len(clips):
        rows = rows_at(clips[first : first + count])
        yield from (rows[start : start + size] for start in range(0, len(rows), size))
        first, count = first + count, count * 2 if count < _ROWS_AT_ONCE else count


def load_ahead(loader: Loader, groups: Iterable[list[Row]]) -> Iterator[tuple[list[Clip], Any]]:
    """Each group's clips, and their frames: one array, a list where the shapes differ, or None."""
    is_local, is_compressed = loader.reader.location.is_local, loader.reader.settings.compress
    if is_local and not is_compressed:
        yield from (_start(loader, rows, operator.call)[:2] for rows in groups)
        return
    threads = max(len(os.sched_getaffinity(0)), 0 if is_local else _REMOTE_READS_AT_ONCE)
    pool, ahead = ThreadPoolExecutor(threads), deque[tuple[list[Any], Any, list[Any], int]]()

    def oldest() -> tuple[list[Clip], Any]:
        clips, frames, reads, _ = ahead.popleft()
        for read in reads:
            read.result()
        return [clip.result() if hasattr(clip, "result") else clip for clip in clips], frames

    try:
        for rows in groups:
            clips, frames, reads = _start(loader, rows, pool.submit)
            ahead.append((clips, frames, reads, sum(item.nbytes for item in (() if frames is None else frames))))
            while len(ahead) > 1 and (
                sum(len(group[0]) for group in ahead) > 4 * threads or sum(group[3] for group in ahead) > _BYTES_AHEAD
            ):
                yield oldest()
        while ahead:
            yield oldest()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _start(loader: Loader, rows: list[Row], run: Callable[..., Any]) -> tuple[list[Any], Any, list[Any]]:
    reader = loader.reader
    clips = [run(loader.clip, row) if "arrays" in row else loader.clip(row) for row in rows]
    if not loader.wants("frames"):
        return clips, None, []
    is_uniform = len(set(map(reader.clip_shape, rows))) == 1
    frames: Any = loader.empty(rows[0], len(rows)) if is_uniform else list(map(loader.empty, rows))
    if reader.settings.compress or not is_uniform:
        return clips, frames, [run(loader.fill, *pair) for pair in zip(frames, rows, strict=True)]
    # Clips that lie side by side go in one read.
    places, size = [(row["shard"], row["byte_offset"]) for row in rows], frames[0].nbytes
    cuts = [i for i in range(1, len(rows)) if places[i] != (places[i - 1][0], places[i - 1][1] + size)]
    return clips, frames, [run(reader.read_into, frames[a:b], *places[a]) for a, b in pairwise([0, *cuts, len(rows)])]
