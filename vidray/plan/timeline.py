"""When each shown frame starts, as exact fractions of a second."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby, pairwise
from math import ceil, floor
from statistics import median_low

import numpy as np

MAX_REORDER = 16  # no codec holds a frame back for longer
_SUBTICKS = 1000  # repaired times fall between the container's ticks


@dataclass(frozen=True)
class Timeline:
    ticks: np.ndarray  # int64, rising strictly from 0
    end_tick: int  # where the last frame stops being shown
    tick_seconds: Fraction
    first_pts_seconds: float | None

    def __len__(self) -> int:
        return len(self.ticks)

    @property
    def duration(self) -> Fraction:
        return self.end_tick * self.tick_seconds

    def time_of(self, number: int) -> Fraction:
        return int(self.ticks[number]) * self.tick_seconds if number < len(self) else self.duration

    def timestamps(self, numbers: np.ndarray) -> np.ndarray:
        """Seconds for each frame number, and -1 for -1."""
        seconds = self.ticks[numbers].astype(np.float64) * self.tick_seconds.numerator / self.tick_seconds.denominator
        return np.where(numbers < 0, -1.0, seconds)

    def count_before(self, time: Fraction) -> int:
        return int(np.searchsorted(self.ticks, min(ceil(time / self.tick_seconds), self.end_tick)))

    def on_display(self, time: Fraction) -> int:
        return int(self.on_display_every(time, Fraction(0), np.zeros(1, np.int64))[0])

    def on_display_every(self, start: Fraction, interval: Fraction, counts: np.ndarray) -> np.ndarray:
        """The frame on display at start + k * interval, for each k in counts."""
        first, gap = start / self.tick_seconds, interval / self.tick_seconds
        # Python's integers, since the products can pass 64 bits.
        numerators = counts.astype(object) * (gap.numerator * first.denominator) + first.numerator * gap.denominator
        ticks = (numerators // (first.denominator * gap.denominator)).astype(np.int64)
        return np.searchsorted(self.ticks, ticks, side="right") - 1


def build_timeline(
    pts: Sequence[int | None], last_duration: int | None, time_base: Fraction, frame_rate: Fraction | None
) -> Timeline:
    """Make a timeline from the pts of the shown frames, in the order shown. docs/videos.md gives the repair rule."""
    first = None if pts[0] is None else float(pts[0] * time_base)
    nominal = 1 / (frame_rate or 25) / time_base
    if None not in pts and (np.diff(ticks := np.array(pts, np.int64)) > 0).all():
        last = last_duration or (int(ticks[-1] - ticks[-2]) if len(ticks) > 1 else ceil(nominal))
        return Timeline(ticks - ticks[0], int(ticks[-1] - ticks[0]) + max(last, 1), time_base, first)

    stretches = [_anchors(stretch) for stretch in _split_at_restarts(pts)]
    gaps = [Fraction(b - a, j - i) for anchors in stretches for (i, a), (j, b) in pairwise(anchors)]
    gap = median_low(gaps) if gaps else Fraction(nominal)
    times = _fill(stretches, len(pts), gap)
    subticks = np.array([floor((time - times[0]) * _SUBTICKS) for time in times], np.int64)
    steps = np.arange(len(pts))
    subticks = np.maximum.accumulate(subticks - steps) + steps  # strictly rising, however crowded
    return Timeline(subticks, int(subticks[-1]) + ceil(gap * _SUBTICKS), time_base / _SUBTICKS, first)


def _split_at_restarts(pts: Sequence[int | None]) -> list[list[tuple[int, int]]]:
    """(number, pts) pairs, cut wherever pts falls further back than reordering explains."""
    stretches: list[list[tuple[int, int]]] = []
    for number, value in enumerate(pts):
        if value is None:
            continue
        last = stretches[-1] if stretches else []
        if not last or (value < last[-1][1] and value <= last[max(len(last) - MAX_REORDER - 1, 0)][1]):
            stretches.append([])
        stretches[-1].append((number, value))
    return stretches


def _anchors(stretch: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Hand the stretch's pts out in rising order, and keep the first frame of each value."""
    pairs = zip((number for number, _ in stretch), sorted(value for _, value in stretch), strict=True)
    return [next(same) for _, same in groupby(pairs, key=lambda pair: pair[1])]


def _fill(stretches: list[list[tuple[int, int]]], count: int, gap: Fraction) -> list[Fraction]:
    times = [Fraction(0)]
    for anchors in stretches:
        while len(times) <= anchors[0][0]:
            times.append(times[-1] + gap)
        for (i, a), (j, b) in pairwise(anchors):
            origin = times[-1]
            times.extend(origin + Fraction((b - a) * k, j - i) for k in range(1, j - i + 1))
    while len(times) < count:
        times.append(times[-1] + gap)
    return times
