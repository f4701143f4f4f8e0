"""What a loader and its worker processes tell each other."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..plan.augment import Augmentation, CropAndFlip, Draw
from ..plan.entry import Entry
from ..settings import ClipSettings


@dataclass(frozen=True)
class SampleRequest:
    """Some crops of one clip, which one decode gives."""

    position: int  # of its first sample, in the rank's epoch
    epoch: int
    video_id: int
    clip: int
    turn: int  # how often the epoch has had this clip before
    crops: tuple[int, ...]
    entry: Entry
    uri: str
    detail: Any  # of its location
    length: int | None = None  # that was planned for it
    has_time: bool = False  # the loader is well ahead of the training loop


@dataclass(frozen=True)
class SampleRules:
    """All that decides a sample, given its request."""

    clips: ClipSettings
    augmentation: Augmentation
    jitter: bool
    seed: int

    def draw_for(self, request: SampleRequest) -> Draw:
        seed = f"{self.seed} {request.epoch} {request.video_id} {request.clip}"
        seed += f" {request.turn}" if request.turn else ""
        return Draw(seed, request.clip, request.crops, self.jitter, self.augmentation, request.length)


class DecodedSample(NamedTuple):
    """One sample's facts. Its frames are in its slot, if they fit."""

    facts: dict[str, Any]  # as keywords of a Clip
    shape: tuple[int, ...]
    crop: CropAndFlip
    oversized: Any = None  # its frames on the host, if they do not


class SampleReply(NamedTuple):
    """What became of a request."""

    samples: list[DecodedSample]  # none if the video failed
    problem: str | None  # why it failed, or what the damage is
    was_probed: bool  # else the whole file fails, and not only this entry
