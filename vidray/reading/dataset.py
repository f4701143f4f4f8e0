"""A finished dataset, for training loops and notebooks."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clip import Batch, Clip
from ..errors import UsageError
from ..format.tables import take_rows
from ..plan.augment import Crop, RandomFlip, parse_augment
from ..plan.batches import plain_epoch, same_shape_epoch
from ..settings import parse_settings
from ..words import counted
from .arguments import rank_among, whole
from .batches import Batches, frame_batches
from .clip_rows import ClipRows
from .view import ClipShapes, View

if TYPE_CHECKING:
    import torch.utils.data

    from ..ray_backend.blocks import RayDataset

_LOST_SHAPES_NAMED = 5


class Dataset:
    """The real clips of a stored dataset, in the order (video_id, clip_index).

    Get one from `vidray.open` or `vidray.materialize`. `dataset[i]` reads a clip, and a slice
    or a list of indexes gives a dataset.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._reader = view.reader

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._view,)  # without the tables that it has read

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give back the memory of the tables. No file is held open."""
        self.__dict__ = vars(Dataset(replace(self._view, all_rows=ClipRows(self._reader))))

    @cached_property
    def clips(self) -> pa.Table:
        """One row for each clip, without stored padding: row i is dataset[i]."""
        with self._reader.parsing("clips"):
            return pa.concat_tables(self._view.tables(), promote_options="default")

    @cached_property
    def videos(self) -> pa.Table:
        """One row for each input, whatever became of it. A part of a dataset has only the rows of its own clips."""
        videos = self._reader.videos()
        return videos if self._view.chosen is None else take_rows(videos, np.unique(self._view.video_ids()))

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of their ids."""
        return list(self._reader.manifest["classes"])

    @property
    def settings(self) -> dict[str, Any]:
        """The options that the dataset was made with, as dataset.json records them."""
        return dict(self._reader.manifest["settings"])

    def __len__(self) -> int:
        return len(self._view)

    @overload
    def __getitem__(self, index: int) -> Clip: ...

    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Dataset": ...

    def __getitem__(self, index: Any) -> "Clip | Dataset":
        if hasattr(index, "tolist"):  # a NumPy or PyTorch number or array
            index = index.tolist()
        if isinstance(index, list | tuple | range):
            is_mask = bool(index) and all(isinstance(item, bool) for item in index)
            return self.filter(index) if is_mask else Dataset(self._view.picked(index))
        if not isinstance(index, slice):
            return self._view.loader.whole_clip(self._view.row(index))
        whole("a slice's step", 1 if index.step is None else index.step, least=1)
        if not all(bound is None or hasattr(bound, "__index__") for bound in (index.start, index.stop)):
            raise UsageError(f"a slice takes whole numbers, not {index}")
        return Dataset(self._view.only(np.arange(*index.indices(len(self)))))

    def __repr__(self) -> str:
        return f"<vidray.Dataset of {len(self):,} clips at {self._reader.location}>"

    def _repr_html_(self) -> str:
        from .preview import preview_of

        return preview_of(self._view).html()

    def filter(self, clips: Any = None, *, videos: Any = None) -> "Dataset":
        """The clips that match both conditions, as a dataset.

        Args:
            clips: A pyarrow expression on the `clips` table, or a mask of its rows.
            videos: The same for the `videos` table.
        """
        try:
            matches = np.ones(len(self), bool)
            if isinstance(clips, pc.Expression):
                matches = np.concatenate([_matching(table, clips) for table in self._view.tables()])
            elif clips is not None:
                matches = _matching(pa.table({"row": matches}), clips)
            if videos is not None:
                matching_ids = self.videos["video_id"].to_numpy()[_matching(self.videos, videos)]
                matches &= np.isin(self._view.video_ids(), matching_ids)
        except (pa.ArrowException, TypeError) as error:
            raise UsageError(f"the filter does not fit the table: {str(error).splitlines()[0][:200]}") from None
        return Dataset(self._view.only(np.flatnonzero(matches)))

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
        """One rank's batches for one epoch, read ahead of the loop that takes them.

        Args:
            batch_size: Clips in a batch.
            shard_id: This rank's number, from 0.
            num_shards: The number of ranks.
            pad_last_batch: Repeat a rank's last clip until all ranks take the same number of full steps.
            shuffle: Take the clips in an order that `seed` and `epoch` decide.
            seed: With `shuffle`. All ranks must give the same.
            epoch: With `shuffle`. Each gives another order.
            same_shape: Group the clips by shape, so that all ranks have one shape at each step.
            drop_last: Leave out the steps in which any rank would need padding.
            start_step: Resume the epoch at this step, and read nothing before it.
        """
        size = whole("batch_size", batch_size, least=1)
        rank, ranks = rank_among(shard_id, num_shards)
        if same_shape and not pad_last_batch:
            raise UsageError("same_shape and pad_last_batch=False cannot be used together; use drop_last=True")
        order = (whole("seed", seed), whole("epoch", epoch)) if shuffle else None
        if same_shape:
            plan = same_shape_epoch(self._shapes.indexes, size, rank, ranks, order)
        else:
            plan = plain_epoch(len(self), size, rank, ranks, bool(pad_last_batch), order)

        places = np.arange(len(plan.clips))
        if drop_last:
            places = places[plan.whole_steps[places // size]]
            self._warn_of_dropped_clips(size * ranks, same_shape)
        places = places[whole("start_step", start_step) * size :]
        return Batches(self._view, plan.clips[places], plan.is_padding[places], size)

    def frame_batches(self, batch_size: int, pad_last_batch: bool = True) -> Iterator[Batch]:
        """The clips' real frames in order, as [N, H, W, C] whatever the stored layout.

        Args:
            batch_size: Frames in a batch.
            pad_last_batch: Fill up the last batch by repeating its last frame.
        """
        if not self._view.loader.wants("frames"):
            raise UsageError("frame_batches needs frames, and this dataset has none")
        return frame_batches(self._view, whole("batch_size", batch_size, least=1), pad_last_batch)

    def to_ray(self) -> "RayDataset":
        """The clips as a Ray dataset: their fields, and the columns of `clips` that do not concern storage."""
        from ..ray_backend.blocks import stored_clips

        counts = np.bincount(self._shapes.indexes).tolist()
        return stored_clips(self._view.loader, self.clips, dict(zip(self._shapes.shapes, counts, strict=True)))

    def to_torch(
        self,
        transform: Callable[[Any], Any] | None = None,
        window: int | None = None,
        views: int | None = None,
        *,
        stride: int = 1,
        augment: Sequence[Crop | RandomFlip] = (),
        size: int | tuple[int, int] | str | None = None,
    ) -> "torch.utils.data.Dataset":
        """A map-style PyTorch dataset, of dictionaries that the default collation accepts.

        Args:
            transform: A function from an item to an item.
            window: Give so many successive real frames of a clip, from a start that PyTorch's generator draws.
            views: With `window`, give so many items for each clip, from evenly spread starts.
            stride: With `window`, the distance between its frames.
            augment: As for `Loader`, drawn from PyTorch's generator.
            size: The width and height to which a crop is resized; 224 by default.
        """
        from .torch_clips import TorchClips, Windows

        if transform is not None and not callable(transform):
            raise UsageError("transform must be a function from an item to an item")
        windows = None
        if window is not None:
            count = None if views is None else whole("views", views, least=1)
            windows = Windows(whole("window", window, least=1), whole("stride", stride, least=1), count)
        elif views is not None or stride != 1:
            raise UsageError(f"{'stride' if views is None else 'views'} needs window")
        output_size = parse_settings({"size": size}).clips.geometry.size
        if not isinstance(output_size, tuple):
            raise UsageError("size takes a width and a height")
        augmentation = parse_augment(augment, output_size)
        if size is not None and not augmentation.crop:
            raise UsageError("size needs a crop in augment")
        if (augmentation.crop or augmentation.flip) and not self._view.loader.wants("frames"):
            raise UsageError("augment needs frames, and this dataset has none")
        return TorchClips(self._view, transform, windows, augmentation, output_size)

    def export(
        self, dir: str | os.PathLike[str], caption: str | None = None, crf: int = 18, overwrite: bool = False
    ) -> None:
        """Write the clips as loose MP4s with captions, as video trainers and Hugging Face's `videofolder` read them.

        Args:
            dir: A new or empty folder, as a path or URI. An export that was stopped there goes on.
            caption: The column of `extra`, or the model's field, that has the captions. Else `caption`, or the label.
            crf: The quality, from 0 (best) to 51. Clips that are stored as H.264 are copied as they are.
            overwrite: Replace another export that is there.
        """
        from .export import export

        export(self._view, dir, caption, crf, overwrite)

    @cached_property
    def _shapes(self) -> ClipShapes:
        return self._view.find_shapes()

    def _warn_of_dropped_clips(self, step_clips: int, same_shape: bool) -> None:
        """drop_last may leave out a whole shape, or all clips, where there are too few for one step."""
        what = None
        if same_shape:
            counts = np.bincount(self._shapes.indexes)
            lost = [str(list(self._shapes.shapes[index])) for index in np.flatnonzero(counts < step_clips)]
            if lost:
                what = f"every clip of {counted(len(lost), 'shape')} ({', '.join(lost[:_LOST_SHAPES_NAMED])})"
        elif 0 < len(self) < step_clips:
            what = "every clip"
        if what:
            warnings.warn(f"drop_last leaves out {what}, since a step needs {step_clips}", stacklevel=3)


def _matching(table: pa.Table, condition: Any) -> np.ndarray:
    numbered = table.append_column("_row", pa.array(np.arange(len(table))))
    matches = np.zeros(len(table), bool)
    matches[numbered.filter(condition)["_row"].to_numpy()] = True
    return matches
