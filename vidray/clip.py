"""What readers hand out: clips, batches and shots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .film_strip import Strip, strips_html
from .redaction import without_secrets
from .settings import Pixels

_TITLE_CHARACTERS = 200  # of each fact


@dataclass(frozen=True, eq=False, kw_only=True)
class Clip:
    """Some frames of one video. A place in a clip is a slot, and slots past the video's end are padding.

    Attributes:
        frames: A NumPy array with the axes of `layout`, a CuPy array with `keep_on_gpu`, or None if left out.
        frame_numbers: Each slot's frame in the video, or -1 for padding.
        timestamps: Each slot's time in seconds since the video's first frame, or -1 for padding.
        sample_times: The times that `fps` asked for, or None.
        num_real_frames: How many slots are not padding.
        clip_index: The clip's position within its video.
        video_id: The entry's position in the inputs.
        source: The video's path or URI.
        label: As the list gave it, or None.
        label_id: The label's index in `classes`, or -1.
        extra: The list's other columns.
        fields: The sound, and a model's outputs.
        scores: Brightness, sharpness and motion, with `scores`.
        shot_index: The shot that the clip is from, with `split_shots`.
    """

    frames: Any = field(repr=False)
    frame_numbers: np.ndarray
    timestamps: np.ndarray
    sample_times: np.ndarray | None = None
    num_real_frames: int
    clip_index: int
    video_id: int = 0
    source: str
    label: int | str | None = None
    label_id: int = -1
    extra: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    scores: dict[str, float] | None = None
    shot_index: int | None = None
    _pixels: Pixels = field(default=Pixels(), repr=False)

    def _repr_html_(self) -> str:
        return strips_html([strip_of(self)])


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """Several clips. Each attribute has one item for each clip, or for each frame in `frame_batches`.

    Arrays are stacked into one where their shapes agree, and are else a list. `is_padding` marks the items that only
    repeat another, to fill the batch. A `Loader` also gives each clip's `views` (`clip * crops + crop`), its `boxes`
    (as `roi`) and whether it is `flipped`. The other attributes are those of `Clip`.
    """

    frames: Any = field(repr=False)
    frame_numbers: Any
    timestamps: Any
    video_ids: Any
    sources: list[str]
    labels: list[Any]
    label_ids: Any
    extra: dict[str, list[Any]]
    is_padding: Any
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    views: Any = None
    boxes: Any = None
    flipped: Any = None

    def __len__(self) -> int:
        return len(self.is_padding)


class Shot(NamedTuple):
    """A stretch of a video between two cuts. The ends are exclusive."""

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
    """One array if the items are arrays of one shape, and else a list."""
    if isinstance(items[0], str) or len({item.shape for item in items}) > 1:
        return list(items)
    return np.array(items)


def as_thwc(frames: Any, layout: str) -> Any:
    """A view of a clip's frames with the axes time, height, width and channel, whatever their layout."""
    return frames.transpose([layout.index(axis) for axis in "THWC"])


def strip_of(clip: Clip, title: str | None = None) -> Strip:
    frames = None if clip.frames is None else as_thwc(clip.frames, clip._pixels.layout)
    return Strip(title or _title(clip), frames, clip.frame_numbers, clip.timestamps, clip._pixels)


def _title(clip: Clip) -> str:
    numbers = (clip.scores or {}) | {name: value for name, value in clip.fields.items() if isinstance(value, Real)}
    facts = {
        "shot": clip.shot_index,
        **{name: f"{value:.4g}" for name, value in numbers.items()},
        "label": clip.label,
        **without_secrets(clip.extra),
        **{name: value for name, value in clip.fields.items() if isinstance(value, str)},
    }
    shown = [f"{name}: {str(value)[:_TITLE_CHARACTERS]}" for name, value in facts.items() if value is not None]
    return " \N{MIDDLE DOT} ".join([clip.source, f"clip {clip.clip_index}", *shown])
