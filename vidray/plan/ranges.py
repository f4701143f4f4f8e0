"""From an entry's start and end to the frames that they stand for."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

from ..settings import Ranges
from ..settings.values import exact
from .entry import Entry
from .timeline import Timeline

Number = TypeVar("Number", Fraction, float)
_DENOMINATOR_MOST = 10**6  # of the fraction that a stored time was rounded from


@dataclass(frozen=True)
class Range:
    """The frames from `first` up to `stop`, and the times that were asked for."""

    first: int
    stop: int
    start_time: Fraction
    end_time: Fraction
    clip_frames: int = 0  # if not 0, it is to give just one clip, of so many frames


def resolve_range(timeline: Timeline, entry: Entry, ranges: Ranges) -> Range:
    """The frames that an entry's start and end stand for."""
    span = _range_between_bounds(timeline, entry, ranges)
    if not entry.repeated_clip or ranges.split_shots or span.stop <= span.first:
        return span
    # An earlier stage's clip may have begun between two frames, so its range alone would give other moments at --fps.
    first_time, frames = entry.repeated_clip
    return replace(span, start_time=Fraction(first_time).limit_denominator(_DENOMINATOR_MOST), clip_frames=int(frames))


def _range_between_bounds(timeline: Timeline, entry: Entry, ranges: Ranges) -> Range:
    if not entry.start and not entry.end:
        return Range(0, len(timeline), Fraction(0), timeline.duration)
    by_frames = ranges.range_unit == "frames"
    total = Fraction(len(timeline)) if by_frames else timeline.duration
    start, end = placed_within(total, exact(entry.start or 0), exact(entry.end or 0))
    if by_frames:
        first = int(start)
        stop = int(end)
        return Range(first, stop, timeline.time_of(first), timeline.time_of(stop))
    start = timeline.counts_as(start, True)
    end = timeline.counts_as(end, True)
    add_preceding = ranges.include_preceding_frame and start < end
    first = timeline.on_display(start) if add_preceding else timeline.count_before(start)
    return Range(first, timeline.count_before(end), start, end)


def placed_within(total: Number, start: Number, end: Number) -> tuple[Number, Number]:
    """A negative bound counts from the video's end, and an end of 0 is that end. Neither lies outside the video."""
    start = min(max(start + total if start < 0 else start, 0 * total), total)
    return start, min(max(end + total if end <= 0 else end, start), total)
