"""Find black bars. A bar is flat and black in every frame, faces another, and ends in a straight, sharp edge."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from .geometry import WHOLE, Region

_BLACK_MOST = 24  # a file with the wrong range tag has its black at 16
_FLAT = 5
_RINGING_PIXELS = 8
_LIT_SHARE_OF_EDGE = 0.6
_LEAST_AREA = 0.2


def find_content(frames: Iterable[np.ndarray]) -> Region:
    """What lies inside the bars of these gray frames, all [H, W]."""
    remaining = iter(frames)
    peak = next(remaining).copy()
    rows = peak.mean(axis=1)
    columns = peak.mean(axis=0)
    for frame in remaining:
        np.maximum(peak, frame, out=peak)
        rows = np.maximum(rows, frame.mean(axis=1))
        columns = np.maximum(columns, frame.mean(axis=0))
    height, width = peak.shape
    down = _between_bars(rows)
    across = _between_bars(columns)
    top, bottom = down if _are_edges(peak[:, slice(*across)], rows, down) else (0, height)
    left, right = across if _are_edges(peak[slice(*down)].T, columns, across) else (0, width)
    if not _LEAST_AREA * peak.size <= (bottom - top) * (right - left) < peak.size:
        return WHOLE
    return Fraction(left, width), Fraction(top, height), Fraction(right - left, width), Fraction(bottom - top, height)


def _between_bars(levels: np.ndarray) -> tuple[int, int]:
    first = _bar_length(levels)
    stop = len(levels) - _bar_length(levels[::-1])
    return (first, stop) if 0 < first < stop - 4 < len(levels) - 4 else (0, len(levels))


def _bar_length(levels: np.ndarray) -> int:
    lit = np.flatnonzero(levels > levels[0] + _FLAT)
    if levels[0] > _BLACK_MOST or not len(lit):
        return 0
    near = levels[lit[0] : lit[0] + _RINGING_PIXELS] - levels[0]
    return int(lit[0] + np.argmax(near >= near.max() / 4))


def _are_edges(peak: np.ndarray, levels: np.ndarray, span: tuple[int, int]) -> bool:
    def is_edge(peak: np.ndarray, levels: np.ndarray, at: int) -> bool:
        inside = levels[at + 2] - levels[0]
        outside = levels[max(at - 3, 0)] - levels[0]
        return bool(inside > 3 * outside and (peak[at + 2] > levels[0] + _FLAT).mean() >= _LIT_SHARE_OF_EDGE)

    return span[0] > 0 and is_edge(peak, levels, span[0]) and is_edge(peak[::-1], levels[::-1], len(levels) - span[1])
