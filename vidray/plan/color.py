"""From a frame's samples to output values: an affine map, a clamp and a scale, with tone mapping ahead for HDR."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..settings import Pixels
from .tone import ColorSpace

# Shares of red and blue in luma.
_LUMA = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
    "smpte240m": (0.212, 0.087),
    "fcc": (0.30, 0.11),
}
_PLANES_OF_RGB = {"rgb": [0, 1, 2], "gbr": [2, 0, 1], "gray": [0, 0, 0]}


@dataclass(frozen=True)
class Encoding:
    """What a frame's three planes mean."""

    matrix: str  # a key of _LUMA or _PLANES_OF_RGB, or "ycgco"
    full_range: bool
    bits: int
    space: ColorSpace | None = None  # None: the values are used as they are coded


@dataclass(frozen=True)
class Conversion:
    """output = clamp(matrix @ (samples, 1), 0, 255) * gain + bias; uint8 then drops the fraction."""

    matrix: np.ndarray  # float32 [3, 4]
    black: np.ndarray  # what stands for the clamped value in padding
    gain: np.ndarray
    bias: np.ndarray


RGB_FROM_0_TO_1 = Encoding("rgb", full_range=True, bits=1)  # what tone mapping gives


def plan_conversion(encoding: Encoding, pixels: Pixels) -> Conversion:
    matrix, black = _matrix(encoding.matrix, encoding.full_range, encoding.bits, pixels.color)
    mean = np.broadcast_to(pixels.mean or 0.0, 3)
    std = np.broadcast_to(pixels.std or 1.0, 3)
    gain = 1 / (std * (255 if pixels.normalize else 1))
    bias = np.full(3, 0.5) if pixels.dtype == "uint8" else -mean / std
    return Conversion(matrix, black, gain.astype(np.float32), bias.astype(np.float32))


def is_hd(width: int, height: int) -> bool:
    """As players guess it, to choose the matrix of an untagged video."""
    return width >= 1280 or height > 576


def signal_matrix(encoding: Encoding) -> np.ndarray:
    """From (samples, 1) to R, G and B as they are coded, from 0 to 1."""
    return _matrix(encoding.matrix, encoding.full_range, encoding.bits, "rgb")[0] / np.float32(255)


@lru_cache(64)
def _matrix(name: str, full_range: bool, bits: int, color: str) -> tuple[np.ndarray, np.ndarray]:
    step = 2 ** (bits - 8)
    peak = 2**bits - 1
    if name in _PLANES_OF_RGB:
        to_rgb = np.eye(3)[_PLANES_OF_RGB[name]]
        zero = np.zeros(3)
        extent = np.full(3, peak)
    else:
        to_rgb = np.linalg.inv(_from_rgb(name))
        zero = np.array([0 if full_range else 16, 128, 128]) * step
        extent = np.full(3, peak) if full_range else np.array([219, 224, 224]) * step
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
