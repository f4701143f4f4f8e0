"""Clips that are handed out as they are decoded, for `read_video` and `read_clips`. Nothing can be taken back."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..clip import Clip
from ..plan.units import Entry
from ..settings import Settings
from .path import Retracted, Settled
from .selection import Selection
from .steps import Event


def live_clips(
    events: Iterable[Event],
    entries: list[Entry],
    settings: Settings,
    warn: Callable[[str], None],
    first: Selection | None = None,
) -> Iterator[Clip | Settled]:
    """An entry that starts again goes on after the clips that it has given. `first` has been warned of already."""
    recorded, given, why_again = settings.recorded(), 0, ""
    for event in events:
        source = entries[event.position].source
        if isinstance(event, Retracted):
            why_again = event.why
            continue
        if event.selection and event.selection is not first:
            video = event.selection.video
            if (
                given
                and first
                and not (video.packet_map and np.array_equal(video.timeline.ticks, first.video.timeline.ticks))
            ):
                warn(f"{source}: {why_again}; clips before {given} were numbered by packets")
            if problem := video.damage or event.selection.sample.why_empty:
                warn(f"{source}: {problem}")
            first = event.selection
        if isinstance(event, Settled):
            if event.sound_damage:
                warn(f"{source}: {event.damage}")
            given, first = 0, None
            yield event
        elif event.clip_index >= given:
            given = event.clip_index + 1
            if not event.failed_rule:
                frames = event.arrays.get("frames")
                yield Clip(frames=frames, fields=event.fields, **event.facts, source=source, _settings=recorded)
