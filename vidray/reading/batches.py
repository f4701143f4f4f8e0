"""Batches of a stored dataset, read and decoded ahead of the training loop."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..clip import Batch, Clip, as_thwc, batch_of, stacked
from ..format.loading import ClipLoader
from ..format.tables import ClipRow
from ..machine import share_of_cores
from .view import View

_ROWS_AT_ONCE = 256
_REMOTE_READS_AT_ONCE = 16
_CLIPS_AHEAD_A_THREAD = 4
_BYTES_AHEAD = 256 << 20
Run = Callable[..., Any]  # calls a function with its arguments, at once or in a thread


class Batches(Iterator[Batch]):
    """One rank's batches for one epoch. Its length is the number of steps."""

    def __init__(self, view: View, clips: np.ndarray, is_padding: np.ndarray, size: int) -> None:
        self._clips = clips
        self._size = size
        self._remaining = _batches(view, clips, is_padding, size)

    def __len__(self) -> int:
        return -(-len(self._clips) // self._size)

    def __next__(self) -> Batch:
        return next(self._remaining)

    @cached_property
    def indices(self) -> list[list[int]]:
        """Each batch's clip indexes, for a DataLoader's `batch_sampler`."""
        return [self._clips[first : first + self._size].tolist() for first in range(0, len(self._clips), self._size)]

    def close(self) -> None:
        """Stop reading ahead."""
        self._remaining.close()


def _batches(view: View, clips: np.ndarray, is_padding: np.ndarray, size: int) -> Generator[Batch, None, None]:
    for step, (loaded, frames) in enumerate(_load_ahead(view.loader, _row_groups(view, clips, size))):
        yield batch_of(loaded, frames, is_padding[step * size : (step + 1) * size].copy())


class _Frame(NamedTuple):
    clip: Clip
    slot: int
    pixels: np.ndarray


def frame_batches(view: View, batch_size: int, pad_last_batch: bool) -> Iterator[Batch]:
    loader = ClipLoader(view.reader, ["frames"])
    waiting: list[_Frame] = []
    for (clip,), (frames,) in _load_ahead(loader, _row_groups(view, np.arange(len(view)), 1)):
        for slot, pixels in enumerate(as_thwc(frames, loader.pixels.layout)[: clip.num_real_frames]):
            waiting.append(_Frame(clip, slot, pixels))
            if len(waiting) == batch_size:
                yield _frame_batch(waiting, batch_size)
                waiting = []
    if waiting:
        padding = [waiting[-1]] * (batch_size - len(waiting)) if pad_last_batch else []
        yield _frame_batch(waiting + padding, len(waiting))


def _frame_batch(frames: list[_Frame], real: int) -> Batch:
    pixels = stacked([frame.pixels for frame in frames])
    if isinstance(pixels, list):  # views would keep whole clips alive, and padding would share its memory
        pixels = [frame.copy() for frame in pixels]
    return replace(
        batch_of([frame.clip for frame in frames], pixels, np.arange(len(frames)) >= real),
        frame_numbers=np.array([frame.clip.frame_numbers[frame.slot] for frame in frames]),
        timestamps=np.array([frame.clip.timestamps[frame.slot] for frame in frames]),
    )


def _row_groups(view: View, clips: np.ndarray, size: int) -> Iterator[list[ClipRow]]:
    """The rows of these clips, `size` at a time. They are cheaper in bulk, but the first batch should not wait."""
    first = 0
    count = size
    while first < len(clips):
        rows = view.rows(clips[first : first + count])
        yield from (rows[start : start + size] for start in range(0, len(rows), size))
        first += count
        if count < _ROWS_AT_ONCE:
            count *= 2


@dataclass(frozen=True)
class _Loading:
    """A group of clips whose reads have been started."""

    clips: list[Any]  # clips, or their futures
    frames: Any  # one array, a list where the shapes differ, or None
    reads: list[Any]

    @cached_property
    def nbytes(self) -> int:
        return 0 if self.frames is None else sum(frames.nbytes for frames in self.frames)

    def result(self) -> tuple[list[Clip], Any]:
        for read in self.reads:
            _waited(read)
        return list(map(_waited, self.clips)), self.frames


def _waited(value: Any) -> Any:
    return value.result() if isinstance(value, Future) else value


def _load_ahead(loader: ClipLoader, groups: Iterable[list[ClipRow]]) -> Iterator[tuple[list[Clip], Any]]:
    """Each group's clips, and their frames."""
    is_local = loader.reader.location.is_local
    if is_local and not loader.compression:  # threads would gain nothing
        yield from (_start(loader, rows, lambda work, *arguments: work(*arguments)).result() for rows in groups)
        return
    cores = share_of_cores()
    threads = cores if is_local else max(cores, _REMOTE_READS_AT_ONCE)
    ahead = deque[_Loading]()

    def is_far_ahead() -> bool:
        clips = sum(len(group.clips) for group in ahead)
        return clips > _CLIPS_AHEAD_A_THREAD * threads or sum(group.nbytes for group in ahead) > _BYTES_AHEAD

    pool = ThreadPoolExecutor(threads)
    try:
        for rows in groups:
            ahead.append(_start(loader, rows, pool.submit))
            while len(ahead) > 1 and is_far_ahead():
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _start(loader: ClipLoader, rows: list[ClipRow], run: Run) -> _Loading:
    reader = loader.reader
    clips = [run(loader.clip, row) if "arrays" in row else loader.clip(row) for row in rows]
    if not loader.wants("frames"):
        return _Loading(clips, None, [])
    is_uniform = len(set(map(reader.clip_shape, rows))) == 1
    frames: Any = loader.empty(rows[0], len(rows)) if is_uniform else list(map(loader.empty, rows))
    if loader.compression or not is_uniform:
        return _Loading(clips, frames, [run(loader.fill, *pair) for pair in zip(frames, rows, strict=True)])

    # Clips that lie side by side go in one read.
    places = [(row["shard"], row["byte_offset"]) for row in rows]
    ends = [(shard, offset + frames[0].nbytes) for shard, offset in places]
    cuts = [index for index in range(1, len(rows)) if places[index] != ends[index - 1]]
    reads = [
        run(reader.read_into, frames[first:stop], *places[first]) for first, stop in pairwise([0, *cuts, len(rows)])
    ]
    return _Loading(clips, frames, reads)
