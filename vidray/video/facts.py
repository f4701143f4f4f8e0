"""What a probe learns of a video."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import av

from ..plan.geometry import Region, Shape
from ..plan.timeline import Timeline
from ..settings import Corrections
from .colors import ColorTags
from .demux.container import SoundTrack, Source
from .frames import Look
from .packet_map import PacketMap, ScannedMap


@dataclass(frozen=True)
class Stream:
    """The stream's facts, as of its first shown frame."""

    codec: str
    pixel_format: str
    look: Look
    tags: ColorTags
    interlaced: bool
    transparent: bool
    pads_with_alpha: bool  # AVI's 32-bit formats often have an unused byte where FFmpeg sees alpha
    file_bit_rate: int | None  # of all its streams together, if the container states a duration


class Depth(IntEnum):
    """How much of a file was read to learn its timeline."""

    TABLES = 0
    PACKETS = 1
    FRAMES = 2


def depth_for(scan: str) -> Depth:
    """At which probing begins, under this value of --scan."""
    return Depth.PACKETS if scan == "full" else Depth.TABLES


class PausedDecode(NamedTuple):
    """A decoder that has stopped after the last frame that was wanted, and can still give the next ones."""

    frames: Iterator[Any]
    numbers: range


@dataclass(kw_only=True)
class ProbedVideo:
    """A video's stream and timeline, and what it takes to decode any part of it."""

    source: Source
    stream: Stream
    timeline: Timeline
    sound: SoundTrack | None
    corrections: Corrections  # as they are asked for
    depth: Depth
    keyframe_interval: int  # the most frames from one keyframe to the next, or to an end
    may_be_interlaced: bool = False  # in any of its frames
    packet_map: PacketMap | None = None  # None: decode straight through
    why_straight: str | None = None
    damage: str | None = None
    kept_frames: list[tuple[av.VideoFrame, Look]] | None = field(default=None, repr=False)
    content: Region | None = None  # inside the black bars, once they have been sought

    shape_changes: list[tuple[int, Shape]] = field(default_factory=list)  # each from its frame's number on
    paused: deque[PausedDecode] = field(default_factory=lambda: deque(maxlen=1), repr=False)
    last_read: int = -1  # by the latest call that may pause

    def shape_of(self, number: int) -> Shape:
        changes = bisect_right(self.shape_changes, number, key=lambda change: change[0])
        return self.shape_changes[changes - 1][1] if changes else self.stream.look.shape

    def drop_kept_data(self) -> None:
        """Let go of the decoder, and of the frames and packets that the probe has left in memory."""
        self.paused.clear()
        self.kept_frames = None
        if isinstance(self.packet_map, ScannedMap):
            self.packet_map.reader.log.drop_kept()

    @property
    def is_deinterlaced(self) -> bool:
        asked = self.corrections.deinterlace
        return asked == "on" or (asked == "auto" and self.may_be_interlaced)

    @property
    def is_bit_exact(self) -> bool:
        """Whether NVDEC and FFmpeg give the same samples, so that either may take any part of it."""
        return bool(self.packet_map and self.packet_map.syntax.bit_exact)

    @property
    def reach(self) -> int:
        """How many frames before and after a wanted one must be decoded too."""
        return 1 if self.is_deinterlaced else 0

    @property
    def first_frames_corrections(self) -> set[str]:
        """The names of those that the first frame needs. Later frames may need others."""
        stream = self.stream
        asked = self.corrections
        needs = {
            "deinterlace": asked.deinterlace == "on" or (asked.deinterlace == "auto" and stream.interlaced),
            "alpha": asked.alpha != "ignore" and stream.transparent,
        }
        return stream.look.colour_corrections | {name for name, is_needed in needs.items() if is_needed}
