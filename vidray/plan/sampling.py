"""Choose each clip's frames from a timeline."""

import random
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import numpy as np

from ..errors import UsageError, VideoError
from ..settings import Settings
from ..settings.values import exact
from .timeline import Timeline
from .units import Entry

MAX_SLOTS = 100_000_000
_SLACK_MOST = Fraction(5, 1000)


class NoSuchFrame(UsageError, VideoError):
    """The caller's mistake in `read_video`, and one failed row in a job."""


@dataclass(frozen=True)
class Sample:
    """A place in a clip is a slot. The first three arrays are [clips, longest length]."""

    frame_numbers: np.ndarray  # -1 in padded slots, and past a clip's end
    shown: np.ndarray  # the frame whose pixels fill the slot, or -1 for zeros
    sample_times: np.ndarray | None
    lengths: np.ndarray
    why_empty: str | None = None
    shot_indexes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.frame_numbers)

    def wanted(self) -> np.ndarray:
        return np.unique(self.frame_numbers[self.frame_numbers >= 0])

    def sound_seconds(self, timeline: Timeline, fps: Fraction | None) -> np.ndarray:
        """How long each clip's sound is, with the silence of its padded slots."""
        if fps and self.sample_times is not None:
            return self.lengths / float(fps)
        numbers, ticks = self.frame_numbers, np.append(timeline.ticks, timeline.end_tick)
        first = numbers.min(axis=1, initial=len(timeline), where=numbers >= 0)
        return (ticks[numbers.max(axis=1) + 1] - ticks[first]) * float(timeline.tick_seconds)


@dataclass(frozen=True)
class Range:
    first: int
    stop: int
    start_time: Fraction
    end_time: Fraction


def sample_clips(
    timeline: Timeline, entry: Entry, settings: Settings, shots: Sequence[tuple[int, int]] | None = None
) -> Sample:
    if entry.frame_numbers == () or entry.timestamps == ():
        return no_clips("the list picks no frame")
    if entry.frame_numbers:
        return sample_numbers(entry.frame_numbers, timeline)
    if entry.timestamps:
        return sample_timestamps(list(map(float, entry.timestamps)), timeline)
    seed = f"{settings.seed} {entry.source} {entry.start or 0.0} {entry.end or 0.0}"
    if not shots:
        return _sample_range(timeline, resolve_range(timeline, entry, settings), settings, seed, MAX_SLOTS)
    samples, room = [], MAX_SLOTS
    for first, stop in shots:
        span = Range(first, stop, timeline.time_of(first), timeline.time_of(stop))
        samples.append(_sample_range(timeline, span, settings, f"{seed} {first}", room))
        room -= samples[-1].shown.size
    return _joined(samples)


def no_clips(why: str) -> Sample:
    nothing = np.empty((0, 1), np.int64)
    return Sample(nothing, nothing, None, nothing.ravel(), why)


def _sample_range(timeline: Timeline, span: Range, settings: Settings, seed: str, room: int) -> Sample:
    # Clips are laid over a row of candidates: the range's frames, or its moments at --fps.
    count = _count_moments(timeline, span, settings.fps) if settings.fps else span.stop - span.first
    if count <= 0:
        return no_clips(
            f"the range holds no frame: the video has {len(timeline)} frames, {float(timeline.duration):.3f} s"
        )
    if settings.max_frames:
        positions, lengths = _variable_positions(count, span.stop - span.first, settings, room)
    else:
        positions = _positions(count, settings, seed, room)
        lengths = np.full(len(positions), settings.sequence_length)
    if not len(positions):
        wanted = (
            f"a clip of {settings.allowed_lengths[0]} frames" if settings.max_frames else "a whole clip with --pad drop"
        )
        left = -(-count // settings.stride) if settings.max_frames else count
        return no_clips(f"too short for {wanted}: {left} frames to choose from")
    real = np.arange(positions.shape[1]) < lengths[:, None] if settings.max_frames else positions < count
    positions = np.where(real, positions, 0)
    if settings.fps and settings.overflow != "spread":
        numbers = timeline.on_display_every(span.start_time, 1 / settings.fps, positions)
        times = np.where(real, float(span.start_time) + positions / float(settings.fps), -1.0)
    else:
        numbers, times = span.first + positions, None
    numbers = np.where(real, numbers, -1)
    return Sample(numbers, padded(numbers, settings.pad), times, lengths)


def _joined(shots: list[Sample]) -> Sample:
    if not (full := [sample for sample in shots if len(sample)]):
        return no_clips(f"no shot gives a clip; the first is {shots[0].why_empty}")
    width = max(sample.shown.shape[1] for sample in full)

    def rows(name: str) -> np.ndarray:
        parts = [getattr(sample, name) for sample in full]
        return np.concatenate([np.pad(p, ((0, 0), (0, width - p.shape[1])), constant_values=-1) for p in parts])

    times = None if full[0].sample_times is None else rows("sample_times")
    lengths = np.concatenate([sample.lengths for sample in full])
    indexes = np.repeat(np.arange(len(shots)), list(map(len, shots)))
    return Sample(rows("frame_numbers"), rows("shown"), times, lengths, None, indexes)


def sample_numbers(numbers: Sequence[int], timeline: Timeline) -> Sample:
    for number in numbers:
        if not 0 <= number < len(timeline):
            raise NoSuchFrame(f"there is no frame {number}: the video has frames 0 to {len(timeline) - 1}")
    clip = np.array([numbers], np.int64)
    return Sample(clip, clip, None, np.array([len(numbers)]))


def sample_timestamps(seconds: Sequence[float], timeline: Timeline) -> Sample:
    numbers = []
    for time in seconds:
        if (
            not -1 < time < timeline.duration
            or (number := timeline.on_display(timeline.counts_as(exact(time), True))) < 0
        ):
            raise NoSuchFrame(f"no frame is on display at {time} s: the video lasts {float(timeline.duration):.6g} s")
        numbers.append(number)
    clip = np.array([numbers], np.int64)
    return Sample(clip, clip, np.array([seconds], np.float64), np.array([len(numbers)]))


def spread(count: int, picks: int) -> np.ndarray:
    """floor(i * (count - 1) / (picks - 1) + 0.5) for each i, in integers; the middle for one pick."""
    if picks == 1:
        return np.array([count // 2])
    return (2 * np.arange(picks) * (count - 1) + picks - 1) // (2 * (picks - 1))


def resolve_range(timeline: Timeline, entry: Entry, settings: Settings) -> Range:
    by_frames = settings.range_unit == "frames"
    total = Fraction(len(timeline)) if by_frames else timeline.duration
    start, end = exact(entry.start or 0), exact(entry.end or 0)
    start = min(max(start + total if start < 0 else start, Fraction(0)), total)
    end = min(max(end + total if end <= 0 else end, start), total)
    if by_frames:
        first, stop = int(start), int(end)
        return Range(first, stop, timeline.time_of(first), timeline.time_of(stop))
    start, end = timeline.counts_as(start, True), timeline.counts_as(end, True)
    add_preceding = settings.include_preceding_frame and start < end
    first = timeline.on_display(start) if add_preceding else timeline.count_before(start)
    return Range(first, timeline.count_before(end), start, end)


def _count_moments(timeline: Timeline, span: Range, fps: Fraction) -> int:
    """Those that count as the range's end are not in it."""
    most = ceil((span.end_time - span.start_time) * fps)
    surely = max(most - ceil(fps * _SLACK_MOST), 0)
    return bisect_left(range(most), span.end_time, surely, key=lambda k: timeline.counts_as(span.start_time + k / fps))


def _variable_positions(count: int, frames: int, settings: Settings, room: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_positions`, and each clip's length. With `spread` they are indexes among the range's frames."""
    allowed, left = settings.allowed_lengths, -(-count // settings.stride)

    def longest_within(most: int) -> list[int]:
        return list(range(allowed.start, min(most + 1, allowed.stop), allowed.step)[-1:])

    lengths, repeats = longest_within(left), 0
    if settings.overflow == "spread":
        lengths = (lengths or longest_within(min(frames, allowed.start))) * (frames > 0)
    elif settings.overflow == "split":
        repeats, rest = divmod(left, allowed[-1])
        lengths = longest_within(rest)
    _require_room(repeats * allowed[-1] + sum(lengths), room)
    if not (lengths := [allowed[-1]] * repeats + lengths):
        return np.empty((0, 1), np.int64), np.empty(0, np.int64)
    if settings.overflow == "spread":
        return spread(frames, lengths[0])[None], np.array(lengths)
    return np.arange(len(lengths) * lengths[0]).reshape(len(lengths), -1) * settings.stride, np.array(lengths)


def _require_room(slots: int, room: int) -> None:
    if slots > room:
        raise VideoError(
            f"the settings ask for {slots + MAX_SLOTS - room:,} frames of this video; the limit is {MAX_SLOTS:,}"
        )


def _positions(count: int, settings: Settings, seed: str, room: int) -> np.ndarray:
    """Each slot's index among the candidates. Indices from count up are padding."""
    length, stride = settings.sequence_length, settings.stride
    if settings.frames_per_video:
        return spread(count, length)[None]
    whole_starts = count - (length - 1) * stride
    if whole_starts < 1 and settings.pad == "drop":
        return np.empty((0, length), np.int64)

    step = settings.step or length * stride
    picks = settings.clips_per_video or ceil(Fraction(whole_starts if settings.pad == "drop" else count, step))
    _require_room(picks * length, room)
    if not settings.clips_per_video:
        starts = np.arange(picks) * step
    elif settings.seed is None:
        starts = spread(max(whole_starts, 1), picks)
    else:
        generator = random.Random(seed)
        choices = range(max(whole_starts, 1))
        rounds, rest = divmod(picks, len(choices))  # no start repeats until all have been used
        starts = np.sort([*choices] * rounds + generator.sample(choices, rest))
    return starts[:, None] + np.arange(length) * stride


def padded(numbers: np.ndarray, mode: str) -> np.ndarray:
    if mode in ("zeros", "drop"):
        return numbers
    shown = numbers.copy()
    for clip in np.flatnonzero(numbers[:, -1] < 0):
        real = numbers[clip][numbers[clip] >= 0]
        filled = (0, numbers.shape[1] - len(real))
        shown[clip] = np.pad(real, filled, "wrap" if mode == "loop" else mode)  # type: ignore[call-overload]
    return shown
