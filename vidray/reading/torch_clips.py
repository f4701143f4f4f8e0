"""The only importer of PyTorch."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ..format.shards.framing import plain_json
from ..plan.sampling import spread
from .dataset import Dataset, whole


class TorchClips(torch.utils.data.Dataset):
    def __init__(
        self, dataset: Dataset, transform: Callable[[Any], Any] | None, window: int | None, views: int | None
    ) -> None:
        self._dataset, self._transform, self._window, self._views = dataset, transform, window, views
        self._forms = _item_forms(dataset)

    def __len__(self) -> int:
        return len(self._dataset) * (self._views or 1)

    def __getitem__(self, index: int) -> Any:
        number, view = divmod(whole("an item's index", index, None), self._views or 1)
        row, loader = self._dataset._row(number), self._dataset._loader
        if self._window:
            starts = max(row["num_real_frames"] - self._window, 0) + 1
            first = spread(starts, self._views)[view] if self._views else torch.randint(starts, ())
            clip = loader.window(row, int(first), self._window)
        else:
            clip = loader.whole_clip(row)
        arrays = {name: getattr(clip, name) for name in ("frames", "frame_numbers", "timestamps")}
        item = {name: torch.from_numpy(array) for name, array in arrays.items() if array is not None}
        item |= {name: getattr(clip, name) for name in ("video_id", "clip_index", "source", "label_id")}
        if "label" in self._forms:
            item["label"] = self._forms["label"](clip.label)
        forms = {name: self._forms.get(f"extra.{name}") for name in clip.extra}
        item["extra"] = {name: form(clip.extra[name]) for name, form in forms.items() if form}
        if clip.fields:
            item["fields"] = {
                n: v if isinstance(v, str) else torch.from_numpy(np.asarray(v)) for n, v in clip.fields.items()
            }
        if self._views:
            item["view"] = view
        return self._transform(item) if self._transform else item


def _item_forms(dataset: Dataset) -> dict[str, Callable[[Any], Any]]:
    """The default collation takes no None and nothing ragged. Only text has a harmless blank."""
    reader, forms = dataset._reader, dict[str, Callable[[Any], Any]]()
    schema = reader.table_part(reader.table_files("videos")[0], ["label", "extra"]).flatten().schema
    numbers = [field.name for field in schema if _is_number(field.type) and (field.name != "label" or dataset.classes)]
    for table in dataset._tables([name.partition(".")[0] for name in numbers]) if numbers else ():
        if not (numbers := [name for name in numbers if not table.flatten()[name].null_count]):
            break
    for field in schema:
        if field.name in numbers or field.type in (pa.string(), pa.large_string()):
            forms[field.name] = _or_blank
        elif pa.types.is_nested(field.type):
            forms[field.name] = _as_json
    return forms


def _is_number(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean))


def _or_blank(value: Any) -> Any:
    return "" if value is None else value


def _as_json(value: Any) -> str:
    return json.dumps(plain_json(value), default=str, ensure_ascii=False)
