"""Clips that are handed out as they are decoded, for `read_video` and `read_clips`. Nothing can be taken back."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..clip import Clip
from ..settings import Pixels
from .events import Assembled, Began, Event, Retracted, Settled
from .selection import Selection


def live_clips(
    events: Iterable[Event], pixels: Pixels, warn: Callable[[str], None]
) -> Iterator[Began | Clip | Settled]:
    """An entry that starts again goes on after the clips that it has given."""
    source = why_again = ""
    earlier: Selection | None = None
    given = 0
    for event in events:
        match event:
            case Began(selection=selection):
                source = event.request.entry.source
                if given and earlier and not _is_numbered_alike(selection, earlier):
                    warn(f"{source}: {why_again}; clips before {given} were numbered by packets")
                problem = selection.video.damage or selection.sample.why_empty
                if problem:
                    warn(f"{source}: {problem}")
                earlier = selection
                yield event
            case Assembled() if event.clip_index >= given:
                given = event.clip_index + 1
                if not event.failed_rule:
                    frames = event.arrays.get("frames")
                    yield Clip(frames=frames, fields=event.fields, **event.facts, source=source, _pixels=pixels)
            case Retracted():
                why_again = event.why
            case Settled():
                if event.sound_damage:
                    warn(f"{source}: {event.damage}")
                given = 0
                earlier = None
                yield event


def _is_numbered_alike(now: Selection, earlier: Selection) -> bool:
    return bool(now.video.packet_map) and np.array_equal(now.video.timeline.ticks, earlier.video.timeline.ticks)
