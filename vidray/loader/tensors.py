"""A batch's arrays as PyTorch tensors."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from ..clip import Batch, with_arrays_changed


def as_tensors(batch: Batch) -> Batch:
    """None is copied, but `label_ids` and `is_padding` go to the frames' device."""
    torch = import_module("torch")
    batch = with_arrays_changed(batch, torch.as_tensor)
    device = batch.frames[0].device

    def beside_frames(tensor: Any) -> Any:
        return tensor if tensor.device == device else tensor.pin_memory().to(device, non_blocking=True)

    return replace(batch, label_ids=beside_frames(batch.label_ids), is_padding=beside_frames(batch.is_padding))
