"""Resize filters as tables of weights, one axis at a time. The CUDA kernel and the CPU both read these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import numpy as np

from .geometry import Axis


@dataclass(frozen=True)
class Taps:
    """Output pixel i is the sum over k of weights[i, k] * stored sample first[i] + k."""

    first: np.ndarray  # int32 [output]; -1 where the output is black padding
    weights: np.ndarray  # float32 [output, taps]


def _linear(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    inner = (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    outer = a * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    return np.select([distance < 1, distance < 2], [inner, outer])


def _lanczos(distance: np.ndarray) -> np.ndarray:
    return np.sinc(distance) * np.sinc(distance / 3) * (distance < 3)


CUBIC_SHARPNESS = -0.5  # Pillow's
_FILTERS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "linear": (1, _linear),
    "cubic": (2, lambda distance: _cubic(distance, CUBIC_SHARPNESS)),
    "lanczos": (3, _lanczos),
}


@lru_cache(256)
def plan_taps(axis: Axis, samples: int, interpolation: str, antialias: bool) -> Taps:
    """Taps into a plane that has `samples` along this axis: fewer than the frame has pixels, for chroma."""
    resized = np.arange(axis.output) + axis.offset
    inside = (resized >= 0) & (resized < axis.resized)
    # Centres in samples, as integers over `unit`, so that a tie between two samples always falls the same way.
    unit = 2 * axis.resized * axis.length
    halves = 2 * resized.clip(0, axis.resized - 1) + 1
    centres = (2 * axis.start * axis.resized + halves * (axis.stop - axis.start)) * samples

    if interpolation == "nearest":
        first, weights = centres // unit, np.ones((axis.output, 1))
    else:
        radius, curve = _FILTERS[interpolation]
        scale = (axis.stop - axis.start) * samples / (axis.length * axis.resized)
        widening = max(scale, 1) if antialias else 1
        low, high = axis.start * samples // axis.length, -(-axis.stop * samples // axis.length)
        count = min(ceil(2 * radius * widening), high - low)
        first = np.floor(centres / unit - radius * widening + 0.5).astype(np.int64).clip(low, high - count)
        weights = curve(np.abs(first[:, None] + np.arange(count) + 0.5 - centres[:, None] / unit) / widening)
        weights /= weights.sum(axis=1, keepdims=True)

    if axis.mirror:
        first, weights = samples - first - weights.shape[1], weights[:, ::-1]
    return Taps(np.where(inside, first, -1).astype(np.int32), np.ascontiguousarray(weights, np.float32))
