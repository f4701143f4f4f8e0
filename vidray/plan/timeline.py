"""When each shown frame starts, as exact fractions of a second."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby, pairwise
from math import ceil, floor, lcm
from statistics import median_low

import numpy as np

MAX_REORDER = 16  # no codec holds a frame back for longer
_SUBTICKS = 1000  # repaired times fall between the container's ticks
_ROUNDED_TICK_MOST = Fraction(2, 1000)  # a longer tick is a whole frame, and times in it are exact
_WRITTEN_SLACK = Fraction(1, 2000)  # people write times to the millisecond


@dataclass(frozen=True)
class Timeline:
    """Turns frame numbers into times, and times into frame numbers."""

    ticks: np.ndarray  # int64, rising strictly from 0
    end_tick: int  # where the last frame stops being shown
    tick_seconds: Fraction
    first_pts_seconds: float | None
    time_base: Fraction  # the container's tick

    def __len__(self) -> int:
        return len(self.ticks)

    @cached_property
    def duration(self) -> Fraction:
        return self.end_tick * self.tick_seconds

    def time_of(self, number: int) -> Fraction:
        return int(self.ticks[number]) * self.tick_seconds if number < len(self) else self.duration

    def timestamps(self, numbers: np.ndarray) -> np.ndarray:
        """Seconds for each frame number, and -1 for -1."""
        return np.where(numbers < 0, -1.0, self._seconds(self.ticks[numbers]))

    def starts(self, numbers: np.ndarray) -> np.ndarray:
        """Seconds for each frame number, and the video's end for the number after its last."""
        return self._seconds(np.where(numbers < len(self), self.ticks.take(numbers, mode="clip"), self.end_tick))

    def _seconds(self, ticks: np.ndarray) -> np.ndarray:
        return ticks.astype(np.float64) * self.tick_seconds.numerator / self.tick_seconds.denominator

    def count_before(self, time: Fraction) -> int:
        return int(np.searchsorted(self.ticks, min(ceil(time / self.tick_seconds), self.end_tick)))

    def on_display(self, time: Fraction) -> int:
        return int(np.searchsorted(self.ticks, floor(time / self.tick_seconds), side="right")) - 1

    def counts_as(self, time: Fraction, is_written: bool = False) -> Fraction:
        """The nearest frame's timestamp, or the end, if that is within the slack; else the time itself."""
        ticks, denominator = self._snapped(time, Fraction(0), np.zeros(1, np.int64), is_written)
        return Fraction(ticks[0], denominator) * self.tick_seconds

    def on_display_every(self, start: Fraction, interval: Fraction, counts: np.ndarray) -> np.ndarray:
        """The frame on display at what start + k * interval counts as, for each k in counts."""
        ticks, denominator = self._snapped(start, interval, counts, False)
        return np.searchsorted(self.ticks, (ticks // denominator).astype(np.int64), side="right") - 1

    def _snapped(self, start: Fraction, gap: Fraction, counts: np.ndarray, is_written: bool) -> tuple[np.ndarray, int]:
        """The slack rule of docs/clips.md. Gives ticks over one denominator, as Python's integers, which are exact."""
        rounding = self.time_base if self.time_base <= _ROUNDED_TICK_MOST else 0
        in_ticks = [value / self.tick_seconds for value in (start, gap, rounding, _WRITTEN_SLACK * is_written)]
        denominator = lcm(*(value.denominator for value in in_ticks))
        first, step, tick, written = (int(value * denominator) for value in in_ticks)
        times = counts.astype(object) * step + first
        whole = (times // denominator).clip(0, self.end_tick).astype(np.int64)
        before = np.searchsorted(self.ticks, whole, side="right") - 1
        is_last = before == len(self) - 1
        after = np.where(is_last, self.end_tick, self.ticks[before + ~is_last])
        low = self.ticks[before].astype(object) * denominator
        high = after.astype(object) * denominator
        snapped = times
        for mark, ticks in ((low, 1), (high, (1 + is_last).astype(object))):  # the end adds a rounded duration
            distance = abs(times - mark)
            is_near = distance < ticks * tick + written if tick else distance <= written
            snapped = np.where(is_near & (4 * distance <= high - low), mark, snapped)
        return snapped, denominator


def build_timeline(
    pts: Sequence[int | None] | np.ndarray, last_duration: int | None, time_base: Fraction, frame_rate: Fraction | None
) -> Timeline:
    """Make a timeline from the pts of the shown frames, in the order shown. docs/videos.md gives the repair rule."""
    first = None if pts[0] is None else float(int(pts[0]) * time_base)
    nominal = 1 / (frame_rate or 25) / time_base
    are_all_known = isinstance(pts, np.ndarray) or None not in pts
    ticks = np.array(pts if are_all_known else (), np.int64)
    if are_all_known and (np.diff(ticks) > 0).all():
        last = last_duration or (int(ticks[-1] - ticks[-2]) if len(ticks) > 1 else ceil(nominal))
        return Timeline(ticks - ticks[0], int(ticks[-1] - ticks[0]) + max(last, 1), time_base, first, time_base)

    stretches = list(map(_anchors, _split_at_restarts(pts.tolist() if isinstance(pts, np.ndarray) else pts)))
    gaps = [Fraction(b - a, j - i) for anchors in stretches for (i, a), (j, b) in pairwise(anchors)]
    gap = median_low(gaps) if gaps else Fraction(nominal)
    times = _fill(stretches, len(pts), gap)
    subticks = np.array([floor((time - times[0]) * _SUBTICKS) for time in times], np.int64)
    steps = np.arange(len(pts))
    subticks = np.maximum.accumulate(subticks - steps) + steps  # strictly rising, however crowded
    return Timeline(subticks, int(subticks[-1]) + ceil(gap * _SUBTICKS), time_base / _SUBTICKS, first, time_base)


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
