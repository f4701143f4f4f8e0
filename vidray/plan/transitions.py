"""Find cuts, dissolves and fades among successive thumbnails. Differences are in levels of 255."""

from functools import cache
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_HALF_SPANS = (2, 3, 4, 6, 8, 12, 16, 24, 32)  # of a blend, in frames
REACH = 3 * _HALF_SPANS[-1]  # frames further away have no say

_CUT_LEAST = 5.0
_CUT_SHARE_OF_CONTRAST = 0.22
_CUT_OVER_NEIGHBOURS = 2.2
_NEIGHBOURS = 4
_FLASH_FRAMES_MOST = 4
_LASTING_SHARE = 0.5
_RELIT_CORRELATION = 0.92
# Down and across.
_SEARCH = (3, 5)
_BLOCKS = (3, 4)
_BLEND_LEAST = 12.0
_DETOUR_MOST = 0.8
_LIKENESS_MOST = 0.6
_DETAIL_DIP = 0.78


def find_transitions(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each frame: whether it is the first after a cut, and whether it is a blend of two shots."""
    frames = frames.astype(np.int16)
    is_cut = _cuts(frames)
    return is_cut, _blends(frames, is_cut)


def _cuts(frames: np.ndarray) -> np.ndarray:
    """A cut is a change that motion does not explain, that stands out from its neighbours, and that lasts."""
    count = len(frames)
    steps = np.append(0, np.abs(np.diff(frames, axis=0)).sum(axis=(1, 2, 3), dtype=np.int32) / frames[0].size)

    @cache
    def change(earlier: int, later: int) -> float:
        return _after_motion(frames[earlier], frames[later])

    def is_cut(at: int) -> bool:
        least = max(_CUT_LEAST, _CUT_SHARE_OF_CONTRAST * min(frames[at - 1].std(), frames[at].std()))
        if steps[at] < least or _is_relit(frames[at - 1], frames[at]):
            return False
        own = change(at - 1, at)
        if own < least:
            return False
        bar = own / _CUT_OVER_NEIGHBOURS
        near = (n for n in range(max(at - _NEIGHBOURS, 1), min(at + _NEIGHBOURS + 1, count)) if n != at)
        rivals = (n for n in near if steps[n] > bar and change(n - 1, n) > bar)
        if len(list(islice(rivals, 2))) == 2:  # one may be another cut
            return False
        across = [(at - 1, at + n) for n in range(1, _FLASH_FRAMES_MOST + 1)]
        across += [(at - 1 - n, at) for n in range(1, _FLASH_FRAMES_MOST + 1)]
        return all(change(a, b) > _LASTING_SHARE * own for a, b in across if a >= 0 and b < count)

    usual = np.median(sliding_window_view(np.pad(steps, _NEIGHBOURS), 2 * _NEIGHBOURS + 1), axis=1)
    found = (steps > _CUT_LEAST) & (steps > 1.3 * usual)
    found[found] = list(map(is_cut, np.flatnonzero(found).tolist()))
    return found


def _after_motion(earlier: np.ndarray, later: np.ndarray) -> float:
    """The mean difference that is left when each block has found its best match nearby."""
    height, width = later.shape[:2]
    padded = np.pad(earlier, ((_SEARCH[0],) * 2, (_SEARCH[1],) * 2, (0, 0)), "edge").reshape(
        height + 2 * _SEARCH[0], -1
    )
    shifted = sliding_window_view(padded, (height, 3 * width))[:, ::3]
    errors = np.abs(shifted - later.reshape(height, -1))
    errors = np.add.reduceat(errors, np.arange(_BLOCKS[1]) * width // _BLOCKS[1] * 3, axis=3, dtype=np.int16)
    errors = np.add.reduceat(errors, np.arange(_BLOCKS[0]) * height // _BLOCKS[0], axis=2, dtype=np.int32)
    return float(errors.min(axis=(0, 1)).sum() / later.size)


def _is_relit(earlier: np.ndarray, later: np.ndarray) -> bool:
    """Whether one is the other with more light."""
    first = earlier - earlier.mean()
    second = later - later.mean()
    return bool((first * second).mean() > _RELIT_CORRELATION * (first.std() * second.std() + 10))


def _blends(frames: np.ndarray, is_cut: np.ndarray) -> np.ndarray:
    """In a blend the frames lie on a straight line between two unlike pictures, and have less detail than those."""
    count = len(frames)
    is_blended = np.zeros(len(frames), bool)
    rows = frames[:, :-1:2] + frames[:, 1::2]
    # Whole numbers, so that sums are exact in any order.
    coarse = (rows[:, :, :-1:2] + rows[:, :, 1::2]).reshape(count, -1).astype(np.float64)
    size = coarse.shape[1]
    sums = coarse.sum(axis=1)
    squares = np.einsum("ij,ij->i", coarse, coarse)
    variances = squares / size - (sums / size) ** 2
    cuts_so_far = np.cumsum(is_cut)
    gray = frames[..., 0] + frames[..., 1] + frames[..., 2]
    detail = sum(np.square(np.diff(gray, axis=axis), dtype=np.int32).mean(axis=(1, 2)) for axis in (1, 2))

    @cache
    def distances(gap: int) -> np.ndarray:
        """Mean squares, from each frame to the one so much later."""
        return (
            np.asarray(squares[:-gap] + squares[gap:] - 2 * np.einsum("ij,ij->i", coarse[:-gap], coarse[gap:])) / size
        )

    candidates = []
    for half in (half for half in _HALF_SPANS if 2 * half < count):
        early = slice(-2 * half)
        middle = slice(half, -half)
        late = slice(2 * half, None)
        whole = distances(2 * half)
        first = distances(half)[:-half]
        second = distances(half)[half:]
        spread = variances[early] + variances[late]
        likeness = (spread - whole + ((sums[early] - sums[late]) / size) ** 2) / (spread + 100)
        detour = (first + second) / (whole + 1)  # a half on a straight line, and about 2 in fast motion
        is_blend = (
            (whole > (4 * _BLEND_LEAST) ** 2)
            & (detour < _DETOUR_MOST)
            & (np.minimum(first, second) > whole / 8)
            & (likeness < _LIKENESS_MOST)
            & (detail[middle] < _DETAIL_DIP * (detail[early] + detail[late]) / 2 + 3)  # type: ignore[index]
            & (cuts_so_far[early] == cuts_so_far[late])
        )
        candidates += [(-whole[at] * (1 - detour[at]), at + half, half) for at in np.flatnonzero(is_blend).tolist()]
    for _, middle_frame, half in sorted(candidates):
        if not is_blended[middle_frame]:
            is_blended[_extent(coarse, is_cut, middle_frame, half)] = True
    return is_blended


def _extent(coarse: np.ndarray, is_cut: np.ndarray, middle: int, half: int) -> slice:
    """As far to each side as the frames keep moving from the one picture to the other."""
    low = max(middle - 2 * half - 4, 0)
    high = min(middle + 2 * half + 4, len(coarse) - 1)
    speeds = np.diff(np.einsum("ij,j->i", coarse[low : high + 1], coarse[middle + half] - coarse[middle - half]))
    central = speeds[middle - low - max(half // 2, 1) : middle - low + max(half // 2, 1)].mean()
    gains = np.where(is_cut[low + 1 : high + 1], -np.inf, speeds - 0.35 * central)
    before, after = (int(np.cumsum(side).argmax()) for side in (gains[: middle - low][::-1], gains[middle - low :]))
    return slice(middle - before, middle + after + 1)
