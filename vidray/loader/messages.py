"""What a loader and its worker processes tell each other."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..plan.augment import Augmentation, CropAndFlip
from ..plan.entry import Entry
from ..settings import ClipSettings
from ..settings.values import Size


@dataclass(frozen=True)
class SampleRules:
    """All that decides a sample, given its epoch and its entry."""

    clips: ClipSettings
    size: Size
    augmentation: Augmentation
    jitter: bool
    seed: int


@dataclass(frozen=True)
class Order:
    """Some crops of one clip, which one decode gives."""

    position: int  # of its first sample, in the rank's epoch
    epoch: int
    video_id: int
    clip: int
    crops: tuple[int, ...]
    entry: Entry
    uri: str
    detail: Any  # of its location
    has_time: bool = False  # the loader is well ahead of the training loop


class Decoded(NamedTuple):
    """One sample's facts. Its frames are in its slot."""

    frame_numbers: np.ndarray
    timestamps: np.ndarray
    draw: CropAndFlip
    fields: dict[str, Any]


class Reply(NamedTuple):
    samples: list[Decoded]  # none if the video failed
    problem: str | None  # why it failed, or what the damage is
    was_probed: bool = True  # else the whole file fails, and not only this entry
