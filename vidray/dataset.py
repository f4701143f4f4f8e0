"""A finished dataset, for training loops and notebooks."""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .clip import Batch, Clip
from .errors import UsageError
from .plan.batches import rank_order
from .store.reader import Reader

if TYPE_CHECKING:
    import ray.data
    import torch.utils.data

_ROWS_DESCRIBED_AT_ONCE = 1024
_REMOTE_READS_AT_ONCE, _REMOTE_BYTES_AHEAD = 16, 256 << 20


class Dataset:
    """The real clips, in the order (video_id, clip_index). Get one from `vidray.open` or `vidray.materialize`."""

    def __init__(self, reader: Reader, clips: pa.Table | None = None) -> None:
        self._reader = reader
        self._selected = clips

    @cached_property
    def clips(self) -> pa.Table:
        """One row for each clip, without stored padding: row i is ds[i]."""
        if self._selected is not None:
            return self._selected
        return self._reader.table("clips").filter(~pc.field("is_padding")).combine_chunks()

    @cached_property
    def videos(self) -> pa.Table:
        """One row for each input, whatever became of it."""
        return self._reader.table("videos")

    @property
    def classes(self) -> list[Any]:
        return list(self._reader.index["classes"])

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._reader.index["settings"])

    def __len__(self) -> int:
        return len(self._selected) if self._selected is not None else int(self._reader.index["totals"]["clips"])

    def __getitem__(self, index: int) -> Clip:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"there is no clip {index}: the dataset has {len(self)}")
        row = self.clips.slice(index % len(self), 1).to_pylist()[0]
        frames = np.empty(self._reader.clip_shape(row["shard"]), self._reader.dtype)
        self._reader.read_into(frames, row["shard"], row["byte_offset"])
        return Clip(
            frames=frames,
            frame_numbers=np.array(row["frame_numbers"], np.int64),
            timestamps=np.array(row["timestamps"]),
            sample_times=None if row["sample_times"] is None else np.array(row["sample_times"]),
            extra=row.get("extra") or {},
            _settings=self._reader.index["settings"],
            **{
                name: row[name] for name in ("num_real_frames", "clip_index", "video_id", "source", "label", "label_id")
            },
        )

    def __repr__(self) -> str:
        return f"<vidray.Dataset of {len(self):,} clips at {self._reader.location}>"

    def _repr_html_(self) -> str:
        from .preview import dataset_html

        return dataset_html(self)

    def filter(self, clips: Any = None, *, videos: Any = None) -> "Dataset":
        """The clips that match. Each argument is a pyarrow expression on that table, or a mask of its rows."""
        try:
            selected = self.clips if clips is None else self.clips.filter(clips)
            if videos is not None:
                selected = selected.filter(pc.is_in(selected["video_id"], self.videos.filter(videos)["video_id"]))
        except (pa.ArrowException, TypeError) as error:
            raise UsageError(f"the filter does not fit the table: {str(error).splitlines()[0][:200]}") from None
        return Dataset(self._reader, selected.combine_chunks())

    def batches(
        self,
        batch_size: int,
        shard_id: int = 0,
        num_shards: int = 1,
        pad_last_batch: bool = True,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
    ) -> Iterator[Batch]:
        """One rank's batches. With padding, all ranks take the same number of steps."""
        shuffle_seed = (seed, epoch) if shuffle else None
        order, real = rank_order(len(self), batch_size, shard_id, num_shards, pad_last_batch, shuffle_seed)
        return self._batches(order, real, batch_size)

    def frame_batches(self, batch_size: int, pad_last_batch: bool = True) -> Iterator[Batch]:
        """The clips' real frames in order, as [N, H, W, C] whatever the stored layout."""
        if batch_size < 1:
            raise UsageError(f"batch_size must be 1 or more, not {batch_size}")
        return self._frame_batches(batch_size, pad_last_batch)

    def to_ray(self) -> "ray.data.Dataset":
        """The clips as a Ray dataset: `frames`, and the columns of `clips` that do not concern storage."""
        from .pipeline import stored_clips

        return stored_clips(self._reader, self.clips)

    def to_torch(self) -> "torch.utils.data.Dataset":
        """A map-style dataset of dictionaries that PyTorch's default collation accepts."""
        from .torch_dataset import TorchClips

        return TorchClips(self)

    def _batches(self, order: np.ndarray, real: int, size: int) -> Iterator[Batch]:
        loaded = self._load(order[start : start + size] for start in range(0, len(order), size))
        step = -(-_ROWS_DESCRIBED_AT_ONCE // size) * size
        for first in range(0, len(order), step):
            rows = order[first : first + step]
            facts = self._describe(rows, slice(None), np.arange(first, first + len(rows)) >= real)
            extra = facts.pop("extra")
            for start, (_, frames) in zip(range(0, len(rows), size), loaded, strict=False):
                part = slice(start, start + size)
                yield Batch(frames=frames, extra=_sliced(extra, part), **_sliced(facts, part))

    def _frame_batches(self, batch_size: int, pad_last_batch: bool) -> Iterator[Batch]:
        def batch(items: list[tuple[np.ndarray, int, int]], real: int) -> Batch:
            frames, rows, slots = zip(*items, strict=True)
            stacked = np.stack(frames) if len({frame.shape for frame in frames}) == 1 else [f.copy() for f in frames]
            return Batch(
                frames=stacked, **self._describe(np.array(rows), np.array(slots), np.arange(len(items)) >= real)
            )

        axes = [self.settings["layout"].index(axis) for axis in "THWC"]
        waiting: list[tuple[np.ndarray, int, int]] = []
        for (row,), (clip,) in self._load(np.arange(len(self))[:, None]):
            for slot in np.flatnonzero(self._columns["frame_numbers"][row] >= 0).tolist():
                waiting.append((clip.transpose(axes)[slot], row, slot))
                if len(waiting) == batch_size:
                    yield batch(waiting, batch_size)
                    waiting = []
        if waiting:
            yield batch(waiting + waiting[-1:] * (batch_size - len(waiting)) * pad_last_batch, len(waiting))

    @cached_property
    def _columns(self) -> dict[str, Any]:
        """The columns that every batch needs, in forms that are quick to index."""
        clips, length = self.clips, self.settings["sequence_length"]
        columns = {name: clips[name].to_numpy() for name in ("video_id", "label_id", "byte_offset", "byte_length")}
        for name in ("frame_numbers", "timestamps"):
            columns[name] = pc.list_flatten(clips[name]).to_numpy().reshape(-1, length)
        shards = clips["shard"].combine_chunks().dictionary_encode()
        columns["shard"] = np.array(shards.dictionary.to_pylist(), object)[shards.indices.to_numpy()]
        columns["text"] = clips.select([name for name in ("source", "label", "extra") if name in clips.column_names])
        return columns

    def _describe(self, rows: np.ndarray, slots: Any, is_padding: np.ndarray) -> dict[str, Any]:
        columns = self._columns
        text = columns["text"].take(rows).flatten().to_pydict()
        return {
            "frame_numbers": columns["frame_numbers"][rows, slots],
            "timestamps": columns["timestamps"][rows, slots],
            "video_ids": columns["video_id"][rows],
            "sources": text.pop("source"),
            "labels": text.pop("label"),
            "label_ids": columns["label_id"][rows],
            "extra": {name.removeprefix("extra."): cells for name, cells in text.items()},
            "is_padding": is_padding,
        }

    def _load(self, groups: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Any]]:
        """Each group of rows with its frames. From a remote store, the next groups are fetched meanwhile."""
        if self._reader.location.is_local:
            yield from ((rows, self._start_reads(rows, operator.call)[0]) for rows in groups)
            return
        pool = ThreadPoolExecutor(_REMOTE_READS_AT_ONCE)
        ahead: deque[tuple[np.ndarray, Any, list[Future[None]]]] = deque()

        def oldest() -> tuple[np.ndarray, Any]:
            rows, frames, reads = ahead.popleft()
            for read in reads:
                read.result()
            return rows, frames

        def is_far_ahead() -> bool:
            rows = np.concatenate([rows for rows, _, _ in ahead])
            return (
                len(rows) > 4 * _REMOTE_READS_AT_ONCE or self._columns["byte_length"][rows].sum() > _REMOTE_BYTES_AHEAD
            )

        try:
            for rows in groups:
                ahead.append((rows, *self._start_reads(rows, pool.submit)))
                while len(ahead) > 1 and is_far_ahead():
                    yield oldest()
            while ahead:
                yield oldest()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _start_reads(self, rows: np.ndarray, run: Callable[..., Any]) -> tuple[Any, list[Any]]:
        reader = self._reader
        shards, offsets = (self._columns[name][rows].tolist() for name in ("shard", "byte_offset"))
        if len(shapes := set(map(reader.clip_shape, set(shards)))) > 1:
            clips = [np.empty(reader.clip_shape(shard), reader.dtype) for shard in shards]
            return clips, [run(reader.read_into, *read) for read in zip(clips, shards, offsets, strict=True)]
        frames = np.empty((len(rows), *shapes.pop()), reader.dtype)
        # Clips that lie side by side go in one read.
        size = frames[0].nbytes
        cuts = [i for i in range(1, len(rows)) if (shards[i], offsets[i]) != (shards[i - 1], offsets[i - 1] + size)]
        spans = pairwise([0, *cuts, len(rows)])
        return frames, [run(reader.read_into, frames[a:b], shards[a], offsets[a]) for a, b in spans]


def _sliced(columns: dict[str, Any], part: slice) -> dict[str, Any]:
    return {name: cells[part] for name, cells in columns.items()}
