"""An entry: one video of a job, with what is taken from it."""

from dataclasses import dataclass
from typing import Literal

from ..settings.values import Size


@dataclass(frozen=True)
class Entry:
    """What the decoding side needs to know of one input."""

    source: str  # free of secrets
    start: float | None = None
    end: float | None = None
    # Either of these picks the frames of one clip.
    frame_numbers: tuple[int, ...] | None = None
    timestamps: tuple[float, ...] | None = None
    resize: Size | Literal["source"] | None = None  # in the place of the job's own size
    content: str | None = None  # the size and hash that its file must have, if a catalog or a dataset recorded them
    # Of an earlier stage's clip that these options would take again: its first sample time, and its real frames.
    repeated_clip: tuple[float, int] | None = None

    @property
    def picks_frames(self) -> bool:
        return self.frame_numbers is not None or self.timestamps is not None
