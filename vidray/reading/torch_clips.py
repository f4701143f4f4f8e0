"""A stored dataset's clips as PyTorch items."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from ..clip import Clip, as_thwc
from ..format.shards.framing import plain_json
from ..plan.augment import Augmentation
from ..plan.geometry import Canvas, Shape, plan_affine
from ..plan.sampling import spread
from ..settings.values import Size, exact
from ..video.cpu.resizer import resize_again
from .arguments import whole
from .view import View

Convert = Callable[[Any], Any]


class Windows(NamedTuple):
    """The shorter clips that are cut from each stored one."""

    length: int
    stride: int
    views: int | None  # evenly spread ones; None for one at random


class TorchClips(torch.utils.data.Dataset):
    """What `Dataset.to_torch` gives: an item for each clip, window and crop."""

    def __init__(
        self, view: View, transform: Convert | None, windows: Windows | None, augmentation: Augmentation, size: Size
    ) -> None:
        self._view = view
        self._transform = transform
        self._windows = windows
        self._augmentation = augmentation
        self._size = size
        self._has_views = bool(windows and windows.views) or augmentation.crops > 1
        self._items_a_clip = (windows.views or 1 if windows else 1) * augmentation.crops
        self._converters = _converters(view)
        # The default collation takes no None, and an updated dataset may have rows of an earlier release.
        self._has_affines = all(
            "source_size" in table.column_names and not table["source_size"].null_count
            for table in view.all_rows.tables(["source_size"])
        )

    def __len__(self) -> int:
        return len(self._view) * self._items_a_clip

    def __getitem__(self, index: int) -> Any:
        number, view_number = divmod(whole("an item's index", index, least=None), self._items_a_clip)
        window_number, crop = divmod(view_number, self._augmentation.crops)
        clip = self._clip(number, window_number)
        if self._augmentation.crop or self._augmentation.flip:
            clip = self._augmented(clip, crop)
        item = self._item_of(clip)
        if self._has_views:
            item["view"] = view_number
        return self._transform(item) if self._transform else item

    def _clip(self, number: int, window_number: int) -> Clip:
        row = self._view.row(number)
        if not self._windows:
            return self._view.loader.whole_clip(row)
        length, stride, views = self._windows
        starts = max(row["num_real_frames"] - (length - 1) * stride, 1)
        first = spread(starts, views)[window_number] if views else torch.randint(starts, ())
        return self._view.loader.window(row, int(first), length, stride)

    def _augmented(self, clip: Clip, crop: int) -> Clip:
        pixels = self._view.loader.pixels
        frames = as_thwc(clip.frames, pixels.layout)
        height, width = frames.shape[1:3]
        draws = self._augmentation.draw((width, height), self._size, lambda: float(torch.rand((), dtype=torch.float64)))
        roi, flipped = draws[crop]
        canvas = Canvas((width, height), (width, height), "stretch", stretched=False)
        if self._augmentation.crop:
            canvas = replace(canvas, resized=self._size, size=self._size, roi=tuple(map(exact, roi)))
            frames = resize_again(frames, canvas, pixels)
        if flipped:
            frames = frames[:, :, ::-1]
        frames = frames.transpose(["THWC".index(axis) for axis in pixels.layout]).copy()
        second = np.array(plan_affine(Shape(width, height), Shape(width, height), replace(canvas, flipped=flipped)))
        affine = None if clip.affine is None else second @ np.vstack([clip.affine, (0, 0, 1)])
        return replace(clip, frames=frames, affine=affine)

    def _item_of(self, clip: Clip) -> dict[str, Any]:
        arrays = {name: getattr(clip, name) for name in ("frames", "frame_numbers", "timestamps")}
        item = {name: torch.from_numpy(array) for name, array in arrays.items() if array is not None}
        item |= {name: getattr(clip, name) for name in ("video_id", "clip_index", "source", "label_id")}
        if self._has_affines:
            item |= {"affine": torch.from_numpy(clip.affine), "source_size": torch.tensor(clip.source_size)}
        if "label" in self._converters:
            item["label"] = self._converters["label"](clip.label)
        item["extra"] = {
            name: self._converters[f"extra.{name}"](cell)
            for name, cell in clip.extra.items()
            if f"extra.{name}" in self._converters
        }
        if clip.fields:
            item["fields"] = {
                name: value if isinstance(value, str) else torch.from_numpy(np.asarray(value))
                for name, value in clip.fields.items()
            }
        return item


def _converters(view: View) -> dict[str, Convert]:
    """For `label` and each `extra.NAME` that an item can hold, how to convert its cells.

    The default collation takes no None and nothing ragged. Only text has a harmless blank, so a column of numbers is
    left out if it has gaps.
    """
    reader = view.reader
    schema = reader.table_part(reader.table_files("videos")[0], ["label", "extra"]).flatten().schema
    has_labels = bool(reader.manifest["classes"])
    numbers = [field.name for field in schema if _is_number(field.type) and (field.name != "label" or has_labels)]
    for table in view.tables([name.partition(".")[0] for name in numbers]) if numbers else ():
        numbers = [name for name in numbers if not table.flatten()[name].null_count]
        if not numbers:
            break

    converters: dict[str, Convert] = {}
    for field in schema:
        if field.name in numbers or field.type in (pa.string(), pa.large_string()):
            converters[field.name] = _or_blank
        elif pa.types.is_nested(field.type):
            converters[field.name] = _as_json
    return converters


def _is_number(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean))


def _or_blank(value: Any) -> Any:
    return "" if value is None else value


def _as_json(value: Any) -> str:
    return json.dumps(plain_json(value), default=str, ensure_ascii=False)
