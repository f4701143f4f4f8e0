"""What goes into the clip stream, and what comes out of it.

An entry's events come in this order: `Began`, an `Assembled` for each clip, and `Settled`. `Retracted` may come at any
point before `Settled`, and then they start over. An entry that cannot be probed has only `Settled`.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import VideoError
from ..plan.augment import Draw
from ..plan.entry import Entry
from ..settings import Pixels
from ..settings.rules import Rule
from ..storage.location import Location
from ..storage.versions import Stamp
from ..video.facts import Depth
from .selection import Selection


@dataclass(frozen=True)
class Request:
    """An entry, and where its file is."""

    entry: Entry
    location: Location
    verdict: str | None = None  # why it fails without being opened, as after it crashed its process
    depth: Depth = Depth.TABLES  # the least at which to probe
    draw: Draw | None = None  # with this, only one of its clips is wanted


@dataclass
class Progress:
    """How much a stream, or a work unit, has done so far."""

    videos: float = 0  # a long video counts bit by bit
    frames: int = 0
    bytes: int = 0

    @classmethod
    def of(cls, totals: dict[str, int]) -> "Progress":
        """Of a finished unit."""
        return cls(totals["videos"], totals["frames"], totals["bytes"])


@dataclass(frozen=True)
class Began:
    """The file is probed, and the entry's frames are chosen."""

    position: int  # of the entry, among the stream's requests
    request: Request
    selection: Selection
    depth: Depth  # at which the probe was asked for


class ModelError(NamedTuple):
    """What a model raised on one clip."""

    cause: str
    traceback: str


@dataclass(eq=False)
class Assembled:
    """A clip on its way through the steps."""

    position: int
    selection: Selection
    clip_index: int
    arrays: dict[str, Any]  # by the names of the sink's forms
    scores: dict[str, float] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    compressed: list[bytes] | None = None
    # With either of these it is left out.
    failed_rule: Rule | None = None
    model_error: ModelError | None = None

    @property
    def is_kept(self) -> bool:
        return not self.failed_rule and not self.model_error

    @property
    def facts(self) -> dict[str, Any]:
        facts = self.selection.facts.of(self.clip_index)
        return facts | {"scores": self.scores} if self.scores else facts

    def shape(self, pixels: Pixels) -> tuple[int, ...]:
        length = int(self.selection.sample.lengths[self.clip_index])
        return pixels.clip_shape(self.selection.canvas.size, length)


@dataclass(frozen=True)
class Retracted:
    """What this entry has given so far is void. It starts again, or fails."""

    position: int
    why: str


@dataclass(frozen=True)
class Settled:
    """An entry's last event. It has either a selection or an error."""

    position: int
    entry: Entry
    selection: Selection | None
    decoders: set[str]
    corrections: set[str]  # that its frames needed
    error: VideoError | None
    stamp: Stamp | None  # of the file, if the resources ask for it
    depth: Depth  # at which its last probe was asked for
    was_probed: bool  # else it is the whole file that fails, and not only this entry
    sound_damage: str | None = None

    @property
    def damage(self) -> str | None:
        parts = []
        if self.selection and self.selection.video.damage:
            parts.append(self.selection.video.damage)
        if self.sound_damage:
            parts.append(f"the sound is damaged, and silent there: {self.sound_damage}")
        return "; ".join(parts) or None


Event = Began | Assembled | Retracted | Settled
