"""Finish frames without a GPU: swscale resizes each plane, and NumPy converts colour.

Asking swscale for RGB in one step is slower, and its 8-bit chroma path is off by a level or more.
"""

from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ...plan.color import Conversion, plan_conversion
from ...plan.filters import Taps, plan_taps
from ...plan.geometry import Axis, Canvas, plan_axes
from ...settings import Settings
from ..frames import Look, Surface, planes_of

_SWSCALE_FILTERS = {"linear": "BILINEAR", "cubic": "BICUBIC", "lanczos": "LANCZOS"}
_GRAY_FORMATS = {8: "gray", 10: "gray10le", 12: "gray12le", 16: "gray16le"}
_CHUNK_BYTES = 2 << 20


class CpuResizer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scalers = [VideoReformatter(), VideoReformatter()]  # luma and chroma, so each keeps its tables
        self._planned: tuple[Look, Canvas] | None = None

    def start(self, canvas: Canvas, cuda_stream: Any = None) -> int:
        settings = self._settings
        capacity = max(_CHUNK_BYTES // settings.frame_bytes(*canvas.size), 1)
        self._canvas, self._count = canvas, 0
        self._chunk = np.empty((capacity, *settings.frame_shape(*canvas.size)), settings.dtype)
        return capacity

    def add(self, frame: av.VideoFrame | Surface, look: Look) -> None:
        assert isinstance(frame, av.VideoFrame)
        settings = self._settings
        if self._planned != (look, self._canvas):
            self._planned = look, self._canvas
            self._axes = plan_axes(look.shape, self._canvas, settings)
            self._conversion = plan_conversion(look.encoding, settings)
        conversion, (x, y) = self._conversion, self._axes

        planes = [self._resize(plane, min(index, 1), look) for index, plane in enumerate(planes_of(frame))]
        output = self._chunk[self._count]
        channels = output.transpose(2, 0, 1) if settings.layout == "THWC" else output
        if planes[0].shape != channels.shape[1:]:
            black = conversion.black * conversion.gain + conversion.bias
            channels[:] = black[: settings.channels, None, None]
        _convert(planes, conversion, channels[:, _covered(y), _covered(x)])
        self._count += 1

    def launch(self) -> None:
        """Nothing waits: `add` does the work."""

    def take(self) -> np.ndarray:
        count, self._count = self._count, 0
        return self._chunk[:count]

    def _resize(self, plane: np.ndarray, scaler: int, look: Look) -> np.ndarray:
        """The part of the upright output that the picture covers, as float32 samples."""
        transpose = look.shape.orientation.transpose
        across, down = self._axes[::-1] if transpose else self._axes
        if self._suits_swscale(plane, across, down, look.encoding.bits):
            bits = look.encoding.bits
            source = av.VideoFrame.from_numpy_buffer(plane, _GRAY_FORMATS[bits])
            method = _SWSCALE_FILTERS[self._settings.interpolation]
            scaled = self._scalers[scaler].reformat(
                source, across.resized, down.resized, "gray16le", interpolation=method, threads=1
            )
            whole = planes_of(scaled)[0][:: -1 if down.mirror else 1, :: -1 if across.mirror else 1]
            result = whole[_shown(down), _shown(across)] * np.float32(2.0 ** (bits - 16))
        else:
            result = self._filter(self._filter(plane, down).T, across).T
        return result.T if transpose else result

    def _suits_swscale(self, plane: np.ndarray, across: Axis, down: Axis, bits: int) -> bool:
        """It knows no regions, always antialiases, rescales a plain copy, and strays on tiny or extreme sizes."""
        sides = ((down, plane.shape[0]), (across, plane.shape[1]))
        return (
            self._settings.antialias
            and self._settings.interpolation in _SWSCALE_FILTERS
            and bits in _GRAY_FORMATS
            and plane.strides[0] > 0
            and plane.shape != (down.resized, across.resized)
            and all(axis.stop - axis.start == axis.length for axis, _ in sides)
            and all(min(axis.resized, samples) >= 32 and samples <= 20 * axis.resized for axis, samples in sides)
        )

    def _filter(self, rows: np.ndarray, axis: Axis) -> np.ndarray:
        taps: Taps = plan_taps(axis, len(rows), self._settings.interpolation, self._settings.antialias)
        first, weights = taps.first[_covered(axis)], taps.weights[_covered(axis)]
        rows = rows if rows.strides[1] == rows.itemsize else np.ascontiguousarray(rows)
        total: Any = rows[first] * weights[:, :1]
        for tap in range(1, weights.shape[1]):
            total += rows[first + tap] * weights[:, tap : tap + 1]
        return total


def _convert(planes: list[np.ndarray], conversion: Conversion, channels: np.ndarray) -> None:
    """In place, so that the work stays in the core's cache."""
    value, term = np.empty_like(planes[0]), np.empty_like(planes[0])
    for channel, row, gain, bias in zip(channels, conversion.matrix, conversion.gain, conversion.bias, strict=False):
        np.multiply(planes[0], row[0], out=value)
        value += row[3]
        for plane, weight in zip(planes[1:], row[1:3], strict=False):
            if abs(weight) > 1e-9:
                value += np.multiply(plane, weight, out=term)
        value.clip(0, 255, out=value)
        if gain != 1:
            value *= gain
        value += bias
        channel[:] = value


def _covered(axis: Axis) -> slice:
    return slice(max(-axis.offset, 0), min(axis.resized - axis.offset, axis.output))


def _shown(axis: Axis) -> slice:
    return slice(max(axis.offset, 0), min(axis.offset + axis.output, axis.resized))
