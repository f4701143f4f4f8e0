"""Finish frames with the CPU's kernel."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from ...plan.color import Encoding
from ...plan.geometry import Canvas, Shape
from ...plan.recipe import FRAME, NARROWEST_PLANE, PlaneLayout, pack_axes, pack_recipe
from ...settings import Pixels
from ...settings.values import Size
from ..frames import Look, Planes, Surface
from ..native.machine_code import load_functions

_CHUNK_BYTES = 2 << 20
_Kernel = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 6)


def load_kernel() -> Callable[..., int]:
    return _Kernel(load_functions(f"{__package__}.kernel", "finish_frame")["finish_frame"])


class CpuResizer:
    """Finishes each frame as it is added, into a chunk that it uses again and again."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        self._kernel = load_kernel()
        self._frame = np.zeros(1, FRAME)
        self._frame_address = self._frame.ctypes.data
        self._plane_addresses = self._frame["planes"][0]
        self._grow_scratch(0)
        self._planned: tuple[Any, ...] | None = None  # what the recipe, the axes and the taps in the scratch are for

    def start(self, size: Size, cuda_stream: Any = None) -> int:
        self._frame_bytes = self._pixels.frame_bytes(*size)
        capacity = max(_CHUNK_BYTES // self._frame_bytes, 1)
        self._chunk = np.empty((capacity, *self._pixels.frame_shape(*size)), self._pixels.dtype)
        self._chunk_address = self._chunk.ctypes.data
        self._count = 0
        return capacity

    def add(self, planes: Planes | Surface, look: Look, canvas: Canvas) -> None:
        assert isinstance(planes, list) and self._count < len(self._chunk)
        chroma_size = planes[-1].shape[::-1]
        if chroma_size[0] < NARROWEST_PLANE:
            planes = [np.pad(plane, ((0, 0), (0, NARROWEST_PLANE))) for plane in planes]
        wanted = (look, canvas, chroma_size, [plane.strides for plane in planes])
        has_taps = wanted == self._planned
        if not has_taps:
            self._plan(planes, chroma_size, look, canvas)
            self._planned = wanted

        for index, plane in enumerate(planes):
            self._plane_addresses[index] = plane.ctypes.data
        output = self._chunk_address + self._count * self._frame_bytes
        while needed := self._kernel(self._recipe_address, self._frame_address, output, *self._room, has_taps):
            self._grow_scratch(needed)
        self._count += 1

    def launch(self) -> None:
        """Nothing waits: `add` does the work."""

    def take(self) -> np.ndarray:
        frames = self._chunk[: self._count]
        self._count = 0
        return frames

    def _plan(self, planes: Planes, chroma_size: Size, look: Look, canvas: Canvas) -> None:
        # The kernel trusts these numbers with raw memory.
        assert planes[0].shape[0] == look.shape.height and planes[0].shape[1] >= look.shape.width
        assert self._pixels.frame_shape(*canvas.size) == self._chunk.shape[1:]
        sample_bytes = planes[0].itemsize
        layout = PlaneLayout(sample_bytes, tuple(plane.strides[0] // sample_bytes for plane in planes), chroma_size)
        self._recipe = pack_recipe(layout, look.encoding, look.shape.orientation.transpose, canvas.size, self._pixels)
        self._recipe_address = self._recipe.ctypes.data
        self._frame["across"], self._frame["down"] = pack_axes(look.shape, canvas)

    def _grow_scratch(self, size: int) -> None:
        self._scratch = np.zeros(2 * size, np.uint8)  # with room to spare for the next crop
        self._room = (self._scratch.ctypes.data, self._scratch.size)


def resize_again(frames: np.ndarray, canvas: Canvas, pixels: Pixels) -> np.ndarray:
    """Finished frames, as [T, H, W, C], on another canvas. Of `pixels`, only the filter counts."""
    _, height, width, channels = frames.shape
    is_float = frames.dtype != np.uint8
    if is_float:  # the kernel reads whole numbers, so the values' range is spread over 16 bits
        least = float(frames.min())
        extent = float(frames.max()) - least or 1.0
        samples = np.rint((frames.astype(np.float32) - least) * (0xFFFF / extent)).astype(np.uint16)
    else:
        samples = frames
    color = "rgb" if channels == 3 else "gray"
    look = Look(Shape(width, height), Encoding(color, full_range=True, bits=8 * samples.itemsize))
    dtype = "float32" if is_float else "uint8"
    resizer = CpuResizer(Pixels(pixels.interpolation, pixels.antialias, color, dtype, normalize=is_float))
    resizer.start(canvas.size)
    resized = np.empty((len(frames), *canvas.size[::-1], channels), frames.dtype)
    for index, frame in enumerate(samples):
        resizer.add(list(np.ascontiguousarray(frame.transpose(2, 0, 1))), look, canvas)
        (finished,) = resizer.take()
        resized[index] = finished * extent + least if is_float else finished
    return resized
