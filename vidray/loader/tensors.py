"""A batch's arrays as PyTorch tensors."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from ..clip import Batch

_ON_THE_HOST = ("frame_numbers", "timestamps", "video_ids", "affines", "source_sizes", "views", "boxes", "flipped")


def as_tensors(batch: Batch) -> Batch:
    """None is copied, but `label_ids` and `is_padding` go to the frames' device."""
    torch = import_module("torch")
    frames = torch.as_tensor(batch.frames)

    def beside_frames(array: Any) -> Any:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(frames.device, non_blocking=True) if frames.is_cuda else tensor

    def field(value: Any) -> Any:
        return list(map(torch.from_numpy, value)) if isinstance(value, list) else torch.from_numpy(value)

    return replace(
        batch,
        frames=frames,
        label_ids=beside_frames(batch.label_ids),
        is_padding=beside_frames(batch.is_padding),
        fields={name: field(value) for name, value in batch.fields.items()},
        **{name: torch.from_numpy(getattr(batch, name)) for name in _ON_THE_HOST},
    )
