"""From a frame's samples to output values, as one affine map, a clamp, and a scale."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..settings import Settings

# Shares of red and blue in luma.
_LUMA = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
    "smpte240m": (0.212, 0.087),
    "fcc": (0.30, 0.11),
}


@dataclass(frozen=True)
class Encoding:
    """What a frame's three planes mean."""

    matrix: str  # a key of _LUMA, "ycgco", "gbr" or "gray"
    full_range: bool
    bits: int


@dataclass(frozen=True)
class Conversion:
    """output = clamp(matrix @ (samples, 1), 0, 255) * gain + bias; uint8 then drops the fraction."""

    matrix: np.ndarray  # float32 [3, 4]
    black: np.ndarray  # what stands for the clamped value in padding
    gain: np.ndarray
    bias: np.ndarray


def plan_conversion(encoding: Encoding, settings: Settings) -> Conversion:
    matrix, black = _matrix(encoding, settings.color)
    mean, std = np.broadcast_to(settings.mean or 0.0, 3), np.broadcast_to(settings.std or 1.0, 3)
    gain = 1 / (std * (255 if settings.normalize else 1))
    bias = np.full(3, 0.5) if settings.dtype == "uint8" else -mean / std
    return Conversion(matrix, black, gain.astype(np.float32), bias.astype(np.float32))


@lru_cache(64)
def _matrix(encoding: Encoding, color: str) -> tuple[np.ndarray, np.ndarray]:
    step, peak = 2 ** (encoding.bits - 8), 2**encoding.bits - 1
    if encoding.matrix in ("gbr", "gray"):
        to_rgb = np.eye(3)[[2, 0, 1] if encoding.matrix == "gbr" else [0, 0, 0]]
        zero, extent = np.zeros(3), np.full(3, peak)
    else:
        to_rgb = np.linalg.inv(_from_rgb(encoding.matrix))
        zero = np.array([0 if encoding.full_range else 16, 128, 128]) * step
        extent = np.full(3, peak) if encoding.full_range else np.array([219, 224, 224]) * step
    # ycbcr and gray are JPEG's and Pillow's (BT.601, full range), so that all sources give the same values.
    linear = (np.eye(3) if color == "rgb" else _from_rgb("bt601")) @ to_rgb * (255 / extent)
    black = np.array([0, 128, 128]) * (color == "ycbcr")
    return np.column_stack([linear, black - linear @ zero]).astype(np.float32), black.astype(np.float32)


def _from_rgb(matrix: str) -> np.ndarray:
    if matrix == "ycgco":
        return np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4
    red, blue = _LUMA[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
