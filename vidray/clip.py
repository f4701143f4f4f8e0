"""What readers hand out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .settings import DEFAULTS


@dataclass(frozen=True, eq=False, kw_only=True)
class Clip:
    frames: Any = field(repr=False)  # a NumPy array, or a CuPy array with keep_on_gpu; None if left out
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
    fields: dict[str, Any] = field(default_factory=dict, repr=False)  # the sound, and a model's outputs
    scores: dict[str, float] | None = None
    shot_index: int | None = None
    _settings: dict[str, Any] = field(default_factory=DEFAULTS.recorded, repr=False)

    def _repr_html_(self) -> str:
        from .display.preview import clip_html

        return clip_html(self)


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """Each attribute has one item for each clip, or for each frame in `frame_batches`.

    Arrays are stacked into one where their shapes agree, and are else a list.
    """

    frames: Any = field(repr=False)
    frame_numbers: Any
    timestamps: Any
    video_ids: np.ndarray
    sources: list[str]
    labels: list[Any]
    label_ids: np.ndarray
    extra: dict[str, list[Any]]
    is_padding: np.ndarray
    fields: dict[str, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.is_padding)


class Shot(NamedTuple):
    """The ends are exclusive."""

    start_frame: int
    end_frame: int
    start_seconds: float
    end_seconds: float


def batch_of(clips: Sequence[Clip], frames: Any, is_padding: np.ndarray) -> Batch:
    return Batch(
        frames=frames,
        frame_numbers=stacked([clip.frame_numbers for clip in clips]),
        timestamps=stacked([clip.timestamps for clip in clips]),
        video_ids=np.array([clip.video_id for clip in clips]),
        sources=[clip.source for clip in clips],
        labels=[clip.label for clip in clips],
        label_ids=np.array([clip.label_id for clip in clips]),
        extra={name: [clip.extra[name] for clip in clips] for name in clips[0].extra},
        is_padding=is_padding,
        fields={name: stacked([clip.fields[name] for clip in clips]) for name in clips[0].fields},
    )


def stacked(items: Sequence[Any]) -> Any:
    return list(items) if isinstance(items[0], str) or len({item.shape for item in items}) > 1 else np.array(items)


def as_thwc(frames: Any, layout: str) -> Any:
    """A view of a clip's frames, whatever their layout."""
    return frames.transpose([layout.index(axis) for axis in "THWC"])
