"""Choose each clip's frames from a timeline."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import numpy as np

from ..errors import UsageError, VideoError
from ..settings import Settings
from ..values import exact
from .timeline import Timeline
from .units import Entry

MAX_SLOTS = 100_000_000


@dataclass(frozen=True)
class Sample:
    """Each array is [clips, length]. A place in a clip is a slot."""

    frame_numbers: np.ndarray  # -1 in padded slots
    shown: np.ndarray  # the frame whose pixels fill the slot, or -1 for zeros
    sample_times: np.ndarray | None = None
    why_empty: str | None = None

    def __len__(self) -> int:
        return len(self.frame_numbers)

    def wanted(self) -> np.ndarray:
        return np.unique(self.frame_numbers[self.frame_numbers >= 0])


Sampler = Callable[[Timeline, Entry, Settings], Sample]


@dataclass(frozen=True)
class _Range:
    first: int
    stop: int
    start_time: Fraction
    end_time: Fraction


def sample_clips(timeline: Timeline, entry: Entry, settings: Settings) -> Sample:
    span = _resolve_range(timeline, entry, settings)
    # Clips are laid over a row of candidates: the range's frames, or its moments at --fps.
    count = ceil((span.end_time - span.start_time) * settings.fps) if settings.fps else span.stop - span.first
    if count <= 0:
        has = f"{len(timeline)} frames, {float(timeline.duration):.3f} s"
        return _empty(settings, f"the range holds no frame: the video has {has}")

    positions = _positions(count, entry, settings)
    if not len(positions):
        return _empty(settings, f"too short for a whole clip with --pad drop: {count} frames to choose from")
    real = positions < count
    positions = np.where(real, positions, 0)
    if settings.fps:
        numbers = timeline.on_display_every(span.start_time, 1 / settings.fps, positions)
        times = np.where(real, float(span.start_time) + positions / float(settings.fps), -1.0)
    else:
        numbers, times = span.first + positions, None
    numbers = np.where(real, numbers, -1)
    return Sample(numbers, _padded(numbers, settings.pad), times)


def sample_numbers(numbers: Sequence[int], timeline: Timeline) -> Sample:
    for number in numbers:
        if not 0 <= number < len(timeline):
            raise UsageError(f"there is no frame {number}: the video has frames 0 to {len(timeline) - 1}")
    clip = np.array([numbers], np.int64)
    return Sample(clip, clip)


def sample_timestamps(seconds: Sequence[float], timeline: Timeline) -> Sample:
    for time in seconds:
        if not 0 <= time < timeline.duration:
            raise UsageError(f"no frame is on display at {time} s: the video lasts {float(timeline.duration):.6g} s")
    clip = np.array([[timeline.on_display(exact(time)) for time in seconds]], np.int64)
    return Sample(clip, clip, np.array([seconds], np.float64))


def spread(count: int, picks: int) -> np.ndarray:
    """floor(i * (count - 1) / (picks - 1) + 0.5) for each i, in integers; the middle for one pick."""
    if picks == 1:
        return np.array([count // 2])
    return (2 * np.arange(picks) * (count - 1) + picks - 1) // (2 * (picks - 1))


def _resolve_range(timeline: Timeline, entry: Entry, settings: Settings) -> _Range:
    by_frames = settings.range_unit == "frames"
    total = Fraction(len(timeline)) if by_frames else timeline.duration
    start, end = exact(entry.start or 0), exact(entry.end or 0)
    start = min(max(start + total if start < 0 else start, Fraction(0)), total)
    end = min(max(end + total if end <= 0 else end, start), total)
    if by_frames:
        first, stop = int(start), int(end)
        return _Range(first, stop, timeline.time_of(first), timeline.time_of(stop))
    add_preceding = settings.include_preceding_frame and start < end
    first = timeline.on_display(start) if add_preceding else timeline.count_before(start)
    return _Range(first, timeline.count_before(end), start, end)


def _positions(count: int, entry: Entry, settings: Settings) -> np.ndarray:
    """Each slot's index among the candidates. Indices from count up are padding."""
    length, stride = settings.sequence_length, settings.stride
    if settings.frames_per_video:
        return spread(count, length)[None]
    whole_starts = count - (length - 1) * stride
    if whole_starts < 1 and settings.pad == "drop":
        return np.empty((0, length), np.int64)

    step = settings.step or length * stride
    picks = settings.clips_per_video or ceil(Fraction(whole_starts if settings.pad == "drop" else count, step))
    if picks * length > MAX_SLOTS:
        raise VideoError(f"the settings ask for {picks * length:,} frames of this video; the limit is {MAX_SLOTS:,}")
    if not settings.clips_per_video:
        starts = np.arange(picks) * step
    elif settings.seed is None:
        starts = spread(max(whole_starts, 1), picks)
    else:
        generator = random.Random(f"{settings.seed} {entry.source} {entry.start or 0.0} {entry.end or 0.0}")
        choices = range(max(whole_starts, 1))
        rounds, rest = divmod(picks, len(choices))  # no start repeats until all have been used
        starts = np.sort([*choices] * rounds + generator.sample(choices, rest))
    return starts[:, None] + np.arange(length) * stride


def _padded(numbers: np.ndarray, mode: str) -> np.ndarray:
    if mode in ("zeros", "drop"):
        return numbers
    shown = numbers.copy()
    for clip in np.flatnonzero(numbers[:, -1] < 0):
        real = numbers[clip][numbers[clip] >= 0]
        filled = (0, numbers.shape[1] - len(real))
        shown[clip] = np.pad(real, filled, "wrap" if mode == "loop" else mode)  # type: ignore[call-overload]
    return shown


def _empty(settings: Settings, why: str) -> Sample:
    nothing = np.empty((0, settings.sequence_length), np.int64)
    return Sample(nothing, nothing, nothing.astype(np.float64) if settings.fps else None, why)
