"""A finished dataset, for training loops and notebooks."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clip import Batch, Clip, as_thwc, batch_of, stacked
from ..errors import UsageError
from ..format.loading import Loader, Row
from ..format.reader import Reader
from ..format.tables import take_rows
from ..plan.batches import plain_epoch, same_shape_epoch
from .batches import Batches, load_ahead, row_groups
from .clip_rows import ClipRows

if TYPE_CHECKING:
    import ray.data
    import torch.utils.data


class Dataset:
    """The real clips, in the order (video_id, clip_index). Get one from `vidray.open` or `vidray.materialize`."""

    def __init__(self, reader: Reader, fields: Sequence[str] | None = None, chosen: np.ndarray | None = None) -> None:
        self._reader, self._fields, self._chosen = reader, fields, chosen
        self._loader, self._rows = Loader(reader, fields), ClipRows(reader)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(Dataset, name, None), cached_property)
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give back the memory of the tables. No file is held open."""
        self.__dict__ = self.__getstate__() | {"_rows": ClipRows(self._reader)}

    @cached_property
    def clips(self) -> pa.Table:
        """One row for each clip, without stored padding: row i is ds[i]."""
        with self._reader.parsing("clips"):
            return pa.concat_tables(self._tables(), promote_options="default")

    @cached_property
    def videos(self) -> pa.Table:
        """One row for each input, whatever became of it."""
        return self._reader.videos()

    @property
    def classes(self) -> list[Any]:
        return list(self._reader.manifest["classes"])

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._reader.manifest["settings"])

    def __len__(self) -> int:
        return len(self._chosen) if self._chosen is not None else int(self._reader.manifest["totals"]["clips"])

    def __getitem__(self, index: int | slice) -> Any:
        """A clip; or, for a slice, a dataset."""
        if not isinstance(index, slice):
            return self._loader.whole_clip(self._row(index))
        if whole("a slice's step", 1 if index.step is None else index.step, 1) and not all(
            bound is None or hasattr(bound, "__index__") for bound in (index.start, index.stop)
        ):
            raise UsageError(f"a slice takes whole numbers, not {index}")
        return self._only(np.arange(*index.indices(len(self))))

    def __repr__(self) -> str:
        return f"<vidray.Dataset of {len(self):,} clips at {self._reader.location}>"

    def _repr_html_(self) -> str:
        from ..display.preview import dataset_html

        return dataset_html(self)

    def filter(self, clips: Any = None, *, videos: Any = None) -> "Dataset":
        """The clips that match. Each argument is a pyarrow expression on that table, or a mask of its rows."""
        try:
            matches = np.ones(len(self), bool)
            if isinstance(clips, pc.Expression):
                matches = np.concatenate([_matching(table, clips) for table in self._tables()])
            elif clips is not None:
                matches = _matching(pa.table({"row": matches}), clips)
            if videos is not None:
                ids = np.concatenate([table["video_id"].to_numpy() for table in self._tables(["video_id"])])
                matches &= np.isin(ids, self.videos["video_id"].to_numpy()[_matching(self.videos, videos)])
        except (pa.ArrowException, TypeError) as error:
            raise UsageError(f"the filter does not fit the table: {str(error).splitlines()[0][:200]}") from None
        return self._only(np.flatnonzero(matches))

    def batches(
        self,
        batch_size: int,
        shard_id: int = 0,
        num_shards: int = 1,
        pad_last_batch: bool = True,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        same_shape: bool = False,
        drop_last: bool = False,
        start_step: int = 0,
    ) -> Batches:
        """One rank's batches. With padding, all ranks take the same number of steps."""
        size, ranks = whole("batch_size", batch_size, 1), whole("num_shards", num_shards, 1)
        if (rank := whole("shard_id", shard_id)) >= ranks:
            raise UsageError(f"shard_id must be from 0 to num_shards - 1, but they are {shard_id} and {num_shards}")
        if same_shape and not pad_last_batch:
            raise UsageError("same_shape and pad_last_batch=False cannot be used together; use drop_last=True")
        key = (whole("seed", seed), whole("epoch", epoch)) if shuffle else None
        if same_shape:
            plan = same_shape_epoch(self._shapes[0], size, rank, ranks, key)
        else:
            plan = plain_epoch(len(self), size, rank, ranks, bool(pad_last_batch), key)
        places = np.arange(len(plan.clips))
        if drop_last:
            places = places[plan.whole_steps[places // size]]
            self._warn_of_lost_shapes(size * ranks, same_shape)
        places = places[whole("start_step", start_step) * size :]
        return Batches(self._loader, self._rows_at, plan.clips[places], plan.is_padding[places], size)

    def frame_batches(self, batch_size: int, pad_last_batch: bool = True) -> Iterator[Batch]:
        """The clips' real frames in order, as [N, H, W, C] whatever the stored layout."""
        if not self._loader.wants("frames"):
            raise UsageError("frame_batches needs frames, and this dataset has none")
        return self._frame_batches(whole("batch_size", batch_size, 1), pad_last_batch)

    def to_ray(self) -> "ray.data.Dataset":
        """The clips as a Ray dataset: their fields, and the columns of `clips` that do not concern storage."""
        from ..ray_backend import stored_clips

        return stored_clips(self._loader, self.clips, one_shape=len(self._shapes[1]) == 1)

    def to_torch(
        self, transform: Callable[[Any], Any] | None = None, window: int | None = None, views: int | None = None
    ) -> "torch.utils.data.Dataset":
        """A map-style dataset of dictionaries that PyTorch's default collation accepts."""
        from .torch_clips import TorchClips

        if transform is not None and not callable(transform):
            raise UsageError("transform must be a function from an item to an item")
        if views is not None and window is None:
            raise UsageError("views needs window")
        window, views = (None if n is None else whole(name, n, 1) for name, n in (("window", window), ("views", views)))
        return TorchClips(self, transform, window, views)

    def _only(self, indexes: np.ndarray) -> "Dataset":
        numbers = indexes if self._chosen is None else self._chosen[indexes]
        chosen = Dataset(self._reader, self._fields, numbers.astype(np.min_scalar_type(numbers.max(initial=0))))
        chosen._rows = self._rows
        return chosen

    def _row(self, index: int) -> Row:
        if not -len(self) <= (index := whole("a clip's index", index, None)) < len(self):
            raise IndexError(f"there is no clip {index}: the dataset has {len(self)}")
        return self._rows_at(np.array([index % len(self)]))[0]

    def _rows_at(self, indexes: np.ndarray) -> list[Row]:
        return self._rows.rows(indexes if self._chosen is None else self._chosen[indexes])

    def _tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        first, chosen = 0, None if self._chosen is None else self._chosen.astype(np.int64)
        for table in self._rows.tables(columns):
            if chosen is None:
                yield table
            else:
                yield take_rows(table, chosen[slice(*np.searchsorted(chosen, (first, first + len(table))))] - first)
            first += len(table)

    @cached_property
    def _shapes(self) -> tuple[np.ndarray, list[tuple[int, ...]]]:
        """Each clip's index into the list of shapes."""
        shapes: dict[tuple[int, ...], int] = {}
        column, indexes = "shape" if self._reader.manifest["format_version"] > 1 else "shard", []
        for table in self._tables([column]):
            cells = (self._reader.clip_shape({column: cell}) for cell in table[column].to_pylist())
            indexes.append(np.array([shapes.setdefault(shape, len(shapes)) for shape in cells], np.int32))
        return np.concatenate(indexes), list(shapes)

    def _warn_of_lost_shapes(self, step_clips: int, same_shape: bool) -> None:
        if same_shape:
            counts = np.bincount(self._shapes[0]).tolist()
            lost = [
                str(list(shape)) for shape, count in zip(self._shapes[1], counts, strict=True) if count < step_clips
            ]
            what = f"every clip of {len(lost):,} shape{'s' * (len(lost) > 1)} ({', '.join(lost[:5])})" if lost else None
        else:
            what = "every clip" if 0 < len(self) < step_clips else None
        if what:
            warnings.warn(f"drop_last leaves out {what}, since a step needs {step_clips}", stacklevel=3)

    def _frame_batches(self, batch_size: int, pad_last_batch: bool) -> Iterator[Batch]:
        def batch(items: list[tuple[Clip, np.ndarray, int]], real: int) -> Batch:
            clips, frames, slots = zip(*items, strict=True)
            per_slot = {
                name: np.array([getattr(clip, name)[slot] for clip, slot in zip(clips, slots, strict=True)])
                for name in ("frame_numbers", "timestamps")
            }
            together = stacked(frames)
            own = [frame.copy() for frame in together] if isinstance(together, list) else together
            return replace(batch_of(clips, own, np.arange(len(items)) >= real), **per_slot)  # type: ignore[arg-type]

        waiting: list[tuple[Clip, np.ndarray, int]] = []
        groups = row_groups(self._rows_at, np.arange(len(self)), 1)
        for (clip,), (frames,) in load_ahead(Loader(self._reader, ["frames"]), groups):
            for slot, frame in enumerate(as_thwc(frames, self._reader.settings.layout)[: clip.num_real_frames]):
                waiting.append((clip, frame, slot))
                if len(waiting) == batch_size:
                    yield batch(waiting, batch_size)
                    waiting = []
        if waiting:
            yield batch(waiting + waiting[-1:] * (batch_size - len(waiting)) * pad_last_batch, len(waiting))


def whole(name: str, value: Any, least: int | None = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise _NotWhole(f"{name} must be a whole number, not {value!r}") from None
    if least is not None and number < least:
        raise UsageError(f"{name} must be {least} or more, not {number}")
    return number


class _NotWhole(UsageError, TypeError):
    """Callers that catch TypeError, as Python's own sequences raise it, catch this too."""


def _matching(table: pa.Table, condition: Any) -> np.ndarray:
    matches = np.zeros(len(table), bool)
    matches[table.append_column("_row", pa.array(np.arange(len(table)))).filter(condition)["_row"].to_numpy()] = True
    return matches
