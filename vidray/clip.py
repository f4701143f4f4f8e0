"""What readers hand out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .settings import DEFAULTS


@dataclass(frozen=True, eq=False, kw_only=True)
class Clip:
    frames: Any = field(repr=False)  # a NumPy array, or a CuPy array with keep_on_gpu
    frame_numbers: np.ndarray  # -1 in padded slots
    timestamps: np.ndarray  # seconds since the first shown frame; -1 in padded slots
    sample_times: np.ndarray | None = None
    num_real_frames: int
    clip_index: int
    video_id: int = 0
    source: str
    label: int | str | None = None
    label_id: int = -1
    extra: dict[str, Any] = field(default_factory=dict)
    _settings: dict[str, Any] = field(default_factory=DEFAULTS.recorded, repr=False)

    def _repr_html_(self) -> str:
        from .preview import clip_html

        return clip_html(self)


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """Each attribute has one item for each clip, or for each frame in `frame_batches`."""

    frames: Any = field(repr=False)  # one array, or a list of arrays where their shapes differ
    frame_numbers: np.ndarray
    timestamps: np.ndarray
    video_ids: np.ndarray
    sources: list[str]
    labels: list[Any]
    label_ids: np.ndarray
    extra: dict[str, list[Any]]
    is_padding: np.ndarray

    def __len__(self) -> int:
        return len(self.is_padding)
