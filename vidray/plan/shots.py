"""From a video's thumbnails to its shots. docs/shots.md describes the method."""

from collections.abc import Iterable, Iterator

import numpy as np

from .transitions import REACH, find_transitions

THUMBNAIL_SIDES = (48, 27)
_WINDOW = 1024
_BLANK_CONTRAST = 4
_SHORTEST_BETWEEN_BLENDS = 4


def split_into_shots(thumbnails: Iterable[np.ndarray]) -> list[tuple[int, int]]:
    """Each one's first frame, and the one after its last. The chunks are [N, 27, 48, 3] bytes, cut anywhere."""
    parts = []
    for frames, own in _windows(thumbnails):
        frames = _without_bars(frames)
        is_blank = np.ptp(frames[own, ::3, ::3], axis=(1, 2, 3)) <= 4 * _BLANK_CONTRAST
        parts.append(np.vstack([np.array(find_transitions(frames))[:, own], is_blank]))
    if not parts:
        return []
    is_cut, is_blended, is_blank = np.hstack(parts)
    starts = np.flatnonzero(is_cut | (np.diff(is_blended, prepend=~is_blended[0]) != 0)).tolist()
    shots = []
    for first, stop in zip(starts, [*starts[1:], len(is_cut)], strict=True):
        blends_beside = int(is_blended[max(first - 1, 0)]) + int(is_blended[min(stop, len(is_cut) - 1)])
        # The black in the middle of a fade is part of the fade.
        is_in_fade = blends_beside and (is_blank[first:stop].all() or stop - first < _SHORTEST_BETWEEN_BLENDS)
        if not is_blended[first] and not is_in_fade:
            shots.append((first, stop))
    return shots or [(0, len(is_cut))]


def _windows(chunks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, slice]]:
    """Frames with enough of their neighbours, and which of them are the window's own."""
    held: list[np.ndarray] = []
    count = 0
    before = 0
    for chunk in chunks:
        held.append(chunk)
        count += len(chunk)
        while count >= before + _WINDOW + REACH:
            frames = np.concatenate(held)
            yield frames[: before + _WINDOW + REACH], slice(before, before + _WINDOW)
            held = [frames[before + _WINDOW - REACH :]]
            count = len(held[0])
            before = REACH
    if count > before:
        yield np.concatenate(held), slice(before, None)


def _without_bars(frames: np.ndarray) -> np.ndarray:
    """They would make all frames look alike."""
    is_lit = frames.max(axis=0).max(axis=2) > 20
    rows = np.flatnonzero(is_lit.any(axis=1))
    columns = np.flatnonzero(is_lit.any(axis=0))
    if min(len(rows), len(columns)) < 8:
        return frames
    return frames[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
