"""Blend a transparent frame over a plain background, before it is resized."""

import av
import numpy as np

from ...plan.color import Encoding
from ..frames import Planes, planar_format, planes_of, planes_with_alpha


def is_transparent(frame: av.VideoFrame, may_be_unused: bool) -> bool:
    """With `may_be_unused`, an alpha plane of nothing but zeros is taken for padding."""
    planar = planar_format(frame.format.name)
    return planar.has_alpha and _shows_through(planes_with_alpha(frame)[1], planar.bits, may_be_unused)


def blended(frame: av.VideoFrame, encoding: Encoding, background: str, may_be_unused: bool) -> tuple[Planes, bool]:
    """The frame's colour planes over "black" or "white", and whether any of it was transparent."""
    if background == "ignore" or not planar_format(frame.format.name).has_alpha:
        return planes_of(frame), False
    planes, alpha = planes_with_alpha(frame)
    if not _shows_through(alpha, encoding.bits, may_be_unused):
        return planes, False

    opacity = alpha.astype(np.float32) / (2**encoding.bits - 1)
    opacities = {shape: _averaged(opacity, shape) for shape in {plane.shape for plane in planes}}
    results = []
    for plane, level in zip(planes, _levels_of(background, encoding), strict=False):
        mixed = (plane - np.float32(level)) * opacities[plane.shape] + np.float32(level + 0.5)
        results.append(mixed.astype(plane.dtype))
    return results, True


def _shows_through(alpha: np.ndarray, bits: int, may_be_unused: bool) -> bool:
    opaque = 255 << bits - 8  # an encoder that widens 8-bit alpha may leave the low bits at zero
    return bool(alpha.min() < opaque and (alpha.any() or not may_be_unused))


def _levels_of(background: str, encoding: Encoding) -> list[int]:
    """The samples that stand for black or white in each plane."""
    step = 2 ** (encoding.bits - 8)
    peak = 2**encoding.bits - 1
    black, white = (0, peak) if encoding.full_range else (16 * step, 235 * step)
    luma = white if background == "white" else black
    return [luma] * 3 if encoding.matrix in ("gbr", "gray") else [luma, 128 * step, 128 * step]


def _averaged(opacity: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For a chroma plane: the mean over the pixels of each sample."""
    for axis, samples in enumerate(shape):
        pixels = opacity.shape[axis]
        if samples != pixels:
            starts = np.arange(samples) * -(-pixels // samples)
            counts = np.diff(starts, append=pixels).astype(np.float32)
            opacity = np.add.reduceat(opacity, starts, axis) / np.expand_dims(counts, 1 - axis)
    return opacity
