"""The only importer of PyTorch."""

from typing import Any

import pyarrow as pa
import torch

from .dataset import Dataset


class TorchClips(torch.utils.data.Dataset):
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, clips = dataset, dataset.clips  # read the table now, and not once in each worker
        extra = clips["extra"].flatten() if "extra" in clips.column_names else []
        names = [field.name for field in clips["extra"].type] if extra else []
        self._extra = [name for name, column in zip(names, extra, strict=True) if _collates(column)]
        self._has_labels = clips["label"].null_count < len(clips) and _collates(clips["label"])

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        clip = self._dataset[index]
        item = {name: torch.from_numpy(getattr(clip, name)) for name in ("frames", "frame_numbers", "timestamps")}
        item |= {name: getattr(clip, name) for name in ("video_id", "clip_index", "source", "label_id")}
        if self._has_labels:
            item["label"] = _or_blank(clip.label)
        return item | {"extra": {name: _or_blank(clip.extra[name]) for name in self._extra}}


def _collates(column: pa.ChunkedArray) -> bool:
    """The default collation takes no None and no lists of varying length. Only text has a harmless blank."""
    is_number = any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean))
    return column.type in (pa.string(), pa.large_string()) or (is_number and not column.null_count)


def _or_blank(value: Any) -> Any:
    return "" if value is None else value
