"""Choose each clip's frames from a timeline."""

import random
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, isfinite
from typing import Any

import numpy as np

from ..errors import UsageError, VideoError
from ..settings import Ranges, Sampling
from ..settings.values import Size, exact
from .augment import Uniform
from .entry import Entry
from .ranges import Range, resolve_range
from .timeline import Timeline

MAX_SLOTS = 100_000_000
_IMAGE_CODECS = ("mjpeg", "png", "webp")
_SLACK_MOST = Fraction(5, 1000)


class NoSuchFrame(UsageError, VideoError, IndexError):
    """The caller's mistake in `read_video`, and one failed row in a job."""


@dataclass(frozen=True)
class Sample:
    """The frames of one video's clips. A place in a clip is a slot. The first three arrays are [clips, slots]."""

    frame_numbers: np.ndarray  # -1 in padded slots, and past a clip's end
    shown: np.ndarray  # the frame whose pixels fill the slot, or -1 for zeros
    sample_times: np.ndarray | None
    lengths: np.ndarray
    stretches: np.ndarray  # for each clip, the first frame and the end of the part of the video that it stands for
    why_empty: str | None = None
    shot_indexes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.frame_numbers)

    def only(self, clip: int) -> "Sample":
        rows = slice(clip, clip + 1)
        times = None if self.sample_times is None else self.sample_times[rows]
        shots = None if self.shot_indexes is None else self.shot_indexes[rows]
        return Sample(
            self.frame_numbers[rows], self.shown[rows], times, self.lengths[rows], self.stretches[rows], None, shots
        )

    def wanted(self) -> np.ndarray:
        return np.unique(self.frame_numbers[self.frame_numbers >= 0])

    def sound_seconds(self, timeline: Timeline, fps: Fraction | None) -> np.ndarray:
        """How long each clip's sound is, with the silence of its padded slots."""
        if fps and self.sample_times is not None:
            return self.lengths / float(fps)
        numbers = self.frame_numbers
        ticks = np.append(timeline.ticks, timeline.end_tick)
        first = numbers.min(axis=1, initial=len(timeline), where=numbers >= 0)
        return (ticks[numbers.max(axis=1) + 1] - ticks[first]) * float(timeline.tick_seconds)


@dataclass(frozen=True)
class ClipFacts:
    """What the `clips` table says of one video's clips. Each array has a row for each clip."""

    frame_numbers: np.ndarray
    timestamps: np.ndarray
    sample_times: np.ndarray | None
    lengths: np.ndarray
    shot_indexes: np.ndarray | None
    affines: np.ndarray
    source_sizes: np.ndarray
    stretch_frames: np.ndarray
    stretch_seconds: np.ndarray

    def of(self, clip: int) -> dict[str, Any]:
        slots = clip, slice(self.lengths[clip])
        facts = {
            "clip_index": clip,
            "frame_numbers": self.frame_numbers[slots].copy(),
            "timestamps": self.timestamps[slots].copy(),
            "sample_times": None if self.sample_times is None else self.sample_times[slots].copy(),
            "num_real_frames": int(np.count_nonzero(self.frame_numbers[clip] >= 0)),
            "affine": self.affines[clip].tolist(),
            "source_size": self.source_sizes[clip].tolist(),
            "stretch_frames": self.stretch_frames[clip].tolist(),
            "stretch_seconds": self.stretch_seconds[clip].tolist(),
        }
        if self.shot_indexes is not None:
            facts["shot_index"] = int(self.shot_indexes[clip])
        return facts


def sample_clips(
    timeline: Timeline, entry: Entry, sampling: Sampling, ranges: Ranges, shots: Sequence[tuple[int, int]] | None = None
) -> Sample:
    """An entry's clips: its picked frames, or clips laid over its range, or over each of these shots."""
    if entry.frame_numbers == () or entry.timestamps == ():
        return no_clips("the list picks no frame")
    if entry.frame_numbers:
        return sample_numbers(entry.frame_numbers, timeline)
    if entry.timestamps:
        return sample_timestamps(list(map(float, entry.timestamps)), timeline)
    seed = f"{sampling.seed} {entry.source} {entry.start or 0.0} {entry.end or 0.0}"
    if not shots:
        return _sample_range(timeline, resolve_range(timeline, entry, ranges), sampling, seed, MAX_SLOTS)
    samples = []
    room = MAX_SLOTS
    for first, stop in shots:
        span = Range(first, stop, timeline.time_of(first), timeline.time_of(stop))
        samples.append(_sample_range(timeline, span, sampling, f"{seed} {first}", room))
        room -= samples[-1].shown.size
    return _joined(samples)


def sample_jittered(timeline: Timeline, entry: Entry, sampling: Sampling, ranges: Ranges, draw: Uniform) -> Sample:
    """One clip that starts anywhere that it fits, or with `frames_per_video` has a frame from each equal part."""
    span = resolve_range(timeline, entry, ranges)
    if sampling.max_frames:
        length = variable_length(_count_candidates(timeline, span, sampling), span.stop - span.first, sampling)
        if not length:
            return sample_clips(timeline, entry, sampling, ranges)  # which says why
        sampling = held_to(length, sampling)
    count = _count_candidates(timeline, span, sampling)
    length = sampling.sequence_length
    if count <= 0:
        return _empty_range(timeline)
    if sampling.frames_per_video:
        positions = np.array([int((part + draw()) * count / length) for part in range(length)]).clip(max=count - 1)
    else:
        starts = max(count - (length - 1) * sampling.stride, 1)
        positions = int(draw() * starts) + np.arange(length) * sampling.stride
    return _frames_at(timeline, span, sampling, count, positions[None], positions[None] < count, np.array([length]))


def sample_for_processor(timeline: Timeline, entry: Entry, sampling: Sampling, ranges: Ranges, size: Size) -> Sample:
    """One clip, of the frames that the processor would take from a file that holds only the entry's range."""
    assert sampling.processor
    span = resolve_range(timeline, entry, ranges)
    if span.stop <= span.first:
        return _empty_range(timeline)
    seconds = float(timeline.time_of(span.stop) - timeline.time_of(span.first))
    fps = float(sampling.fps or 0)
    indexes = sampling.processor.frames(span.stop - span.first, seconds, size, fps, sampling.frames_per_video)
    if not len(indexes):
        return no_clips(f"the processor picks no frame from {seconds:.3f} s")
    clip = span.first + indexes[None]
    return Sample(clip, clip, None, np.array([len(indexes)]), np.array([[span.first, span.stop]]))


def no_clips(why: str) -> Sample:
    nothing = np.empty((0, 1), np.int64)
    return Sample(nothing, nothing, None, nothing.ravel(), np.empty((0, 2), np.int64), why)


def _sample_range(timeline: Timeline, span: Range, sampling: Sampling, seed: str, room: int) -> Sample:
    count = _count_candidates(timeline, span, sampling)
    if count <= 0:
        return _empty_range(timeline)
    if sampling.max_frames:
        positions, lengths = _variable_positions(count, span.stop - span.first, sampling, room)
    else:
        positions = _positions(count, sampling, seed, room)
        lengths = np.full(len(positions), sampling.sequence_length)
    if not len(positions):
        if sampling.max_frames:
            wanted = f"a clip of {sampling.allowed_lengths[0]} frames"
            count = -(-count // sampling.stride)
        else:
            wanted = "a whole clip with --pad drop"
        return no_clips(f"too short for {wanted}: {count} frames to choose from")
    real = np.arange(positions.shape[1]) < lengths[:, None] if sampling.max_frames else positions < count
    return _frames_at(timeline, span, sampling, count, positions, real, lengths)


def _count_candidates(timeline: Timeline, span: Range, sampling: Sampling) -> int:
    """Clips are laid over a row of candidates: the range's frames, or its moments at --fps."""
    if span.clip_frames:
        return (span.clip_frames - 1) * sampling.stride + 1
    return _count_moments(timeline, span, sampling.fps) if sampling.fps else span.stop - span.first


def _empty_range(timeline: Timeline) -> Sample:
    return no_clips(f"the range holds no frame: the video has {len(timeline)} frames, {float(timeline.duration):.3f} s")


def _frames_at(
    timeline: Timeline,
    span: Range,
    sampling: Sampling,
    count: int,
    positions: np.ndarray,
    real: np.ndarray,
    lengths: np.ndarray,
) -> Sample:
    """The clips whose real slots hold the candidates at these positions, of `count` in all."""
    positions = np.where(real, positions, 0)
    if sampling.fps and sampling.overflow != "spread":
        numbers = timeline.on_display_every(span.start_time, 1 / sampling.fps, positions)
        times = np.where(real, float(span.start_time) + positions / float(sampling.fps), -1.0)
    else:
        numbers = span.first + positions
        times = None
    numbers = np.where(real, numbers, -1)
    stretches = _stretches(timeline, span, sampling, count, positions, numbers)
    return Sample(numbers, padded(numbers, sampling.pad), times, lengths, stretches)


def _stretches(
    timeline: Timeline, span: Range, sampling: Sampling, count: int, positions: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """A spread clip stands for its whole range. Any other ends where its next frame would have been taken."""
    if sampling.is_spread:
        return np.tile((span.first, span.stop), (len(numbers), 1))
    following = positions.max(axis=1) + sampling.stride
    if sampling.fps:
        next_frames = timeline.on_display_every(span.start_time, 1 / sampling.fps, following)
    else:
        next_frames = span.first + following
    ends = np.where(following < count, next_frames, span.stop)
    return np.column_stack([numbers[:, 0], np.maximum(ends, numbers.max(axis=1) + 1)])


def _joined(shots: list[Sample]) -> Sample:
    full = [sample for sample in shots if len(sample)]
    if not full:
        return no_clips(f"no shot gives a clip; the first is {shots[0].why_empty}")
    width = max(sample.shown.shape[1] for sample in full)

    def rows(name: str) -> np.ndarray:
        parts = [getattr(sample, name) for sample in full]
        return np.concatenate([np.pad(p, ((0, 0), (0, width - p.shape[1])), constant_values=-1) for p in parts])

    times = None if full[0].sample_times is None else rows("sample_times")
    lengths = np.concatenate([sample.lengths for sample in full])
    stretches = np.concatenate([sample.stretches for sample in full])
    indexes = np.repeat(np.arange(len(shots)), list(map(len, shots)))
    return Sample(rows("frame_numbers"), rows("shown"), times, lengths, stretches, None, indexes)


def sample_numbers(numbers: Sequence[int], timeline: Timeline) -> Sample:
    for number in numbers:
        if not 0 <= number < len(timeline):
            hint = "; -1 marks a clip's padding, so pass numbers[numbers >= 0]" if number == -1 else ""
            raise NoSuchFrame(f"there is no frame {number}: the video has frames 0 to {len(timeline) - 1}{hint}")
    clip = np.array([numbers], np.int64)
    return Sample(clip, clip, None, np.array([len(numbers)]), np.array([[0, len(timeline)]]))


def sample_timestamps(seconds: Sequence[float], timeline: Timeline) -> Sample:
    numbers = []
    for time in seconds:
        is_near = isfinite(time) and -1 < exact(time) < timeline.duration
        number = timeline.on_display(timeline.counts_as(exact(time), is_written=True)) if is_near else -1
        if number < 0:
            raise NoSuchFrame(f"no frame is on display at {time} s: the video lasts {float(timeline.duration):.6g} s")
        numbers.append(number)
    return replace(sample_numbers(numbers, timeline), sample_times=np.array([seconds], np.float64))


def spread(count: int, picks: int) -> np.ndarray:
    """So many indexes below `count`, evenly spread from the first to the last. A single pick is the middle."""
    if picks == 1:
        return np.array([count // 2])
    return (2 * np.arange(picks) * (count - 1) + picks - 1) // (2 * (picks - 1))


def _count_moments(timeline: Timeline, span: Range, fps: Fraction) -> int:
    """How many times at `fps` lie in the range. One that counts as the range's end does not."""
    most = ceil((span.end_time - span.start_time) * fps)
    surely = max(most - ceil(fps * _SLACK_MOST), 0)
    return bisect_left(range(most), span.end_time, surely, key=lambda k: timeline.counts_as(span.start_time + k / fps))


def _variable_positions(count: int, frames: int, sampling: Sampling, room: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_positions`, and each clip's length. With `spread` they are indexes among the range's frames."""
    allowed = sampling.allowed_lengths
    repeats = 0
    if sampling.overflow == "split":
        repeats, rest = divmod(-(-count // sampling.stride), allowed[-1])
        last = _longest_within(rest, allowed)
    else:
        last = variable_length(count, frames, sampling)
    lengths = [last] if last else []
    _require_room(repeats * allowed[-1] + sum(lengths), room)
    lengths = [allowed[-1]] * repeats + lengths
    if not lengths:
        return np.empty((0, 1), np.int64), np.empty(0, np.int64)
    if sampling.overflow == "spread":
        return spread(frames, lengths[0])[None], np.array(lengths)
    return np.arange(len(lengths) * lengths[0]).reshape(len(lengths), -1) * sampling.stride, np.array(lengths)


def variable_length(count: int, frames: int, sampling: Sampling) -> int:
    """Of the one clip that --max-frames takes from so many candidates and frames, or 0 if there is none."""
    allowed = sampling.allowed_lengths
    length = _longest_within(-(-count // sampling.stride), allowed)
    if sampling.overflow == "spread":  # a short video's frames are taken more closely than asked
        return (length or _longest_within(min(frames, allowed.start), allowed)) if frames > 0 else 0
    return length


def _longest_within(most: int, allowed: range) -> int:
    return max(range(allowed.start, min(most + 1, allowed.stop), allowed.step)[-1:], default=0)


def held_to(length: int, sampling: Sampling) -> Sampling:
    """The options that give --max-frames' one clip with this length, and pad it if the video is shorter."""
    fixed = replace(sampling, sequence_length=length, max_frames=None, overflow=None, pad="edge")
    if sampling.overflow == "spread":
        return replace(fixed, frames_per_video=length, fps=None, stride=1)
    return replace(fixed, clips_per_video=None, step=MAX_SLOTS)


def is_image(codec: str, frames: int) -> bool:
    return frames == 1 and codec in _IMAGE_CODECS


def _require_room(slots: int, room: int) -> None:
    if slots > room:
        raise VideoError(
            f"the settings ask for {slots + MAX_SLOTS - room:,} frames of this video; the limit is {MAX_SLOTS:,}"
        )


def _positions(count: int, sampling: Sampling, seed: str, room: int) -> np.ndarray:
    """Each slot's index among the candidates. Indices from count up are padding."""
    length = sampling.sequence_length
    stride = sampling.stride
    if sampling.frames_per_video:
        return spread(count, length)[None]
    whole_starts = count - (length - 1) * stride
    if whole_starts < 1 and sampling.pad == "drop":
        return np.empty((0, length), np.int64)

    step = sampling.step or length * stride
    picks = sampling.clips_per_video or ceil(Fraction(whole_starts if sampling.pad == "drop" else count, step))
    _require_room(picks * length, room)
    if not sampling.clips_per_video:
        starts = np.arange(picks) * step
    elif sampling.seed is None:
        starts = spread(max(whole_starts, 1), picks)
    else:
        generator = random.Random(seed)
        choices = range(max(whole_starts, 1))
        rounds, rest = divmod(picks, len(choices))  # no start repeats until all have been used
        starts = np.sort([*choices] * rounds + generator.sample(choices, rest))
    return starts[:, None] + np.arange(length) * stride


def padded(numbers: np.ndarray, mode: str) -> np.ndarray:
    """The frame whose pixels fill each slot under this --pad mode, or -1 for zeros."""
    if mode in ("zeros", "drop"):
        return numbers
    shown = numbers.copy()
    for clip in np.flatnonzero(numbers[:, -1] < 0):
        real = numbers[clip][numbers[clip] >= 0]
        filled = (0, numbers.shape[1] - len(real))
        shown[clip] = np.pad(real, filled, "wrap" if mode == "loop" else mode)  # type: ignore[call-overload]
    return shown
