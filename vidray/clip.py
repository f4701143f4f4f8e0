"""What readers hand out: clips, batches and shots."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .film_strip import Strip, strips_html
from .redaction import is_secret_column, without_secrets
from .settings import Pixels

JSON_MEMBER = "_json"  # the only member of a cell of `extra` that no type of Arrow can hold as it was written
_TITLE_CHARACTERS = 200  # of each fact
_CLIPS_SHOWN = 16
_MILLISECONDS = 1000
_STEADY_RATE_SECONDS = 0.0015  # containers round times to the millisecond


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
        affine: A 2x3 array that takes (x, y, 1) in the source's pixels to the clip's, for its first frame.
        source_size: The width and height of the source's upright frames.
        stretch_frames: The first frame and the end of the part of the video that the clip stands for.
        stretch_seconds: The same, as times.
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
    affine: Any = field(default=None, repr=False)
    source_size: Any = None
    stretch_frames: Any = field(default=(0, 0), repr=False)
    stretch_seconds: Any = field(default=(0.0, 0.0), repr=False)
    _pixels: Pixels = field(default=Pixels(), repr=False)

    def __post_init__(self) -> None:
        """Tables and messages hold these as lists, or as text."""
        if any(map(_is_json, self.extra.values())):
            extra = {
                name: json.loads(cell[JSON_MEMBER]) if _is_json(cell) else cell for name, cell in self.extra.items()
            }
            object.__setattr__(self, "extra", extra)
        for name, form in (("affine", np.array), ("source_size", tuple)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, form(getattr(self, name)))

    @property
    def video_metadata(self) -> dict[str, Any]:
        """The clip's place in its stretch, as transformers and vLLM take it.

        Models get a frame's time from its index over `fps`. So where the rate varies, frames count as milliseconds.
        """
        first, end = self.stretch_frames
        start_seconds, end_seconds = self.stretch_seconds
        duration = end_seconds - start_seconds
        if not self.num_real_frames:
            return {"total_num_frames": 0, "fps": None, "duration": 0.0, "frames_indices": []}
        slots = np.minimum(np.arange(len(self.frame_numbers)), self.num_real_frames - 1)
        times = self.timestamps[slots] - start_seconds
        indices = self.frame_numbers[slots] - first
        total = end - first
        fps = total / duration
        if np.abs(indices / fps - times).max() > _STEADY_RATE_SECONDS:
            fps = float(_MILLISECONDS)
            indices = np.rint(times * fps).astype(np.int64)
            total = max(round(duration * fps), int(indices.max()) + 1)
        return {"total_num_frames": total, "fps": fps, "duration": duration, "frames_indices": indices.tolist()}

    def _repr_html_(self) -> str:
        return strips_html([strip_of(self)])


@dataclass(eq=False, kw_only=True)  # not frozen, since Lightning changes a batch's precision in a copy of it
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
    affines: Any = field(default=None, repr=False)
    source_sizes: Any = None
    video_metadata: list[dict[str, Any]] = field(default_factory=list, repr=False)
    views: Any = None
    boxes: Any = None
    flipped: Any = None
    _pixels: Any = field(default=None, repr=False)  # as a dict, since Lightning refuses a frozen dataclass anywhere

    def __len__(self) -> int:
        return len(self.is_padding)

    def to(self, device: Any, non_blocking: bool = False) -> "Batch":
        """A batch whose arrays are all PyTorch's tensors, on this device."""
        torch = import_module("torch")
        return with_arrays_changed(self, lambda array: torch.as_tensor(array).to(device, non_blocking=non_blocking))

    def _repr_html_(self) -> str:
        batch = with_arrays_changed(self, on_host)
        pixels = Pixels(**self._pixels or {})
        strips = []
        for index in range(min(len(self), _CLIPS_SHOWN)):
            frames = None if batch.frames is None else batch.frames[index]
            if frames is not None:
                frames = frames[None] if frames.ndim == 3 else as_thwc(frames, pixels.layout)
            numbers, times = (np.atleast_1d(values[index]) for values in (batch.frame_numbers, batch.timestamps))
            label = self.labels[index]
            notes = [] if label is None else [f"label: {label}"]
            notes += ["only fills the batch"] if batch.is_padding[index] else []
            title = " \N{MIDDLE DOT} ".join([without_secrets(self.sources[index]), *notes])
            strips.append(Strip(title, frames, numbers, times, pixels))
        return strips_html(strips)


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
        affines=_known([clip.affine for clip in clips]),
        source_sizes=_known([clip.source_size for clip in clips]),
        video_metadata=[clip.video_metadata for clip in clips],
        _pixels=dict(vars(clips[0]._pixels)),
    )


def with_arrays_changed(batch: Batch, change: Callable[[Any], Any]) -> Batch:
    """A batch in which every array, of whichever library, has gone through `change`."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if hasattr(value, "__dlpack__") else value

    arrays = {name: changed(value) for name, value in vars(batch).items() if name not in ("fields", "extra")}
    return replace(batch, **arrays, fields={name: changed(value) for name, value in batch.fields.items()})


def on_host(array: Any) -> np.ndarray:
    if hasattr(array, "cpu"):
        array = (array.float() if array.is_floating_point() else array).cpu()  # NumPy has no bfloat16
    return np.asarray(array.get() if hasattr(array, "get") else array)


def _is_json(cell: Any) -> bool:
    return isinstance(cell, dict) and cell.keys() == {JSON_MEMBER}


def _known(items: list[Any]) -> np.ndarray | None:
    """None if any clip is from an earlier release, which did not record it."""
    return None if any(item is None for item in items) else np.array(items)


def stacked(items: Sequence[Any]) -> Any:
    """One array if the items are arrays of one shape, and else a list."""
    if isinstance(items[0], str) or len({item.shape for item in items}) > 1:
        return list(items)
    return np.array(items)


def as_thwc(frames: Any, layout: str) -> Any:
    """A view of a clip's frames with the axes time, height, width and channel, whatever their layout."""
    return frames.transpose([layout.index(axis) for axis in "THWC"])


def strip_of(clip: Clip, title: str | None = None) -> Strip:
    frames = None if clip.frames is None else as_thwc(on_host(clip.frames), clip._pixels.layout)
    return Strip(title or _title(clip), frames, clip.frame_numbers, clip.timestamps, clip._pixels)


def _title(clip: Clip) -> str:
    numbers = (clip.scores or {}) | {name: value for name, value in clip.fields.items() if isinstance(value, Real)}
    facts = {
        "shot": clip.shot_index,
        **{name: f"{value:.4g}" for name, value in numbers.items()},
        "label": clip.label,
        **{name: without_secrets(cell) for name, cell in clip.extra.items() if not is_secret_column(name)},
        **{name: value for name, value in clip.fields.items() if isinstance(value, str)},
    }
    shown = [f"{name}: {str(value)[:_TITLE_CHARACTERS]}" for name, value in facts.items() if value is not None]
    return " \N{MIDDLE DOT} ".join([without_secrets(clip.source), f"clip {clip.clip_index}", *shown])
