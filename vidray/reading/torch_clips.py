"""A stored dataset's clips as PyTorch items. The only importer of PyTorch."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ..clip import Clip
from ..format.shards.framing import plain_json
from ..plan.sampling import spread
from .arguments import whole
from .view import View

Convert = Callable[[Any], Any]


class TorchClips(torch.utils.data.Dataset):
    def __init__(self, view: View, transform: Convert | None, window: int | None, views: int | None) -> None:
        self._view = view
        self._transform = transform
        self._window = window
        self._views = views
        self._converters = _converters(view)

    def __len__(self) -> int:
        return len(self._view) * (self._views or 1)

    def __getitem__(self, index: int) -> Any:
        number, view_number = divmod(whole("an item's index", index, least=None), self._views or 1)
        item = self._item_of(self._clip(number, view_number))
        if self._views:
            item["view"] = view_number
        return self._transform(item) if self._transform else item

    def _clip(self, number: int, view_number: int) -> Clip:
        row = self._view.row(number)
        if not self._window:
            return self._view.loader.whole_clip(row)
        starts = max(row["num_real_frames"] - self._window, 0) + 1
        first = spread(starts, self._views)[view_number] if self._views else torch.randint(starts, ())
        return self._view.loader.window(row, int(first), self._window)

    def _item_of(self, clip: Clip) -> dict[str, Any]:
        arrays = {name: getattr(clip, name) for name in ("frames", "frame_numbers", "timestamps")}
        item = {name: torch.from_numpy(array) for name, array in arrays.items() if array is not None}
        item |= {name: getattr(clip, name) for name in ("video_id", "clip_index", "source", "label_id")}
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
