"""Finish frames with the CUDA kernel, on one CUDA stream, and bring them back in chunks through pinned memory."""

import struct
from functools import cache, lru_cache
from typing import Any

import cupy
import numpy as np

from ...plan.geometry import Canvas
from ...plan.recipe import FRAME, PlaneLayout, pack_axes, pack_recipe
from ...settings import Pixels
from ...settings.values import Size
from ..frames import Look, Planes, Surface
from .kernel import FRAMES_PER_LAUNCH, kernel_source

_CHUNK_BYTES = 5 << 20
_UPLOAD_BYTES = 12 << 20
_QUICK_COPY_BYTES = 1 << 19
_BLOCK = (32, 4, 1)
_FRAMES = np.dtype([("each", FRAME, FRAMES_PER_LAUNCH)])
_PLANE_ADDRESSES = struct.Struct("3Q")


@cache
def load_kernel(device: int, sample_bytes: int, dtype: str, interpolation: str) -> Any:
    return cupy.RawModule(code=kernel_source(sample_bytes, dtype, interpolation)).get_function("resize").kernel


class _Buffer:
    """Pinned host memory and as much GPU memory, which grow to the largest size asked for."""

    size = 0

    def grow_to(self, size: int) -> None:
        if size > self.size:
            self.size = size
            self._pinned = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(size), 0)
            self.host = np.frombuffer(self._pinned, np.uint8, size)
            self.device = cupy.empty(size, cupy.uint8)
            self.address = self.device.data.ptr

    def copy(self, start: int, stop: int, to_device: bool, cuda_stream: Any) -> None:
        runtime = cupy.cuda.runtime
        host = self._pinned.ptr + start
        device = self.address + start
        if to_device:
            runtime.memcpyAsync(device, host, stop - start, runtime.memcpyHostToDevice, cuda_stream.ptr)
        else:
            runtime.memcpyAsync(host, device, stop - start, runtime.memcpyDeviceToHost, cuda_stream.ptr)


class GpuResizer:
    """Gathers frames, and finishes several with each launch."""

    def __init__(self, pixels: Pixels, keep_on_gpu: bool) -> None:
        self._pixels = pixels
        self._keep_on_gpu = keep_on_gpu
        self._cuda_stream: Any = None
        self._device = cupy.cuda.runtime.getDevice()
        self._output = _Buffer()
        self._upload = _Buffer()
        self._planned: tuple[Look, PlaneLayout] | None = None  # what the recipe is for
        self._placed: tuple[Look, Canvas] | None = None  # what the axes are for
        self._waiting: list[bytes] = []  # a FRAME for each frame of the next launch
        self._finished = self._staged = self._uploaded = 0

    def start(self, size: Size, cuda_stream: Any) -> int:
        if self._finished or self._staged:  # the last task may have left work on its stream
            self._wait()
        self._cuda_stream = cuda_stream
        self._size = size
        self._planned = None
        self._waiting = []
        self._finished = 0
        self._frame_bytes = self._pixels.frame_bytes(*size)
        self._output.grow_to(max(_CHUNK_BYTES, self._frame_bytes))
        return max(_CHUNK_BYTES // self._frame_bytes, 1)

    def add(self, frame: Planes | Surface, look: Look, canvas: Canvas) -> None:
        surface = frame if isinstance(frame, Surface) else self._stage(frame)
        if len(self._waiting) == FRAMES_PER_LAUNCH:
            self.launch()
        if (look, surface.layout) != self._planned:
            self.launch()
            self._plan(look, surface.layout)
        if (look, canvas) != self._placed:
            assert canvas.size == self._size
            across, down = pack_axes(look.shape, canvas)
            self._placed = look, canvas
            self._axes = np.array([*across, *down], np.int32).tobytes()
        self._waiting.append(_PLANE_ADDRESSES.pack(*surface.planes) + self._axes)

    def launch(self) -> None:
        """Queue the work on all frames added so far."""
        count = len(self._waiting)
        if not count:
            return
        if self._staged > self._uploaded:
            self._upload.copy(self._uploaded, self._staged, True, self._cuda_stream)
            self._uploaded = self._staged
        frames = np.frombuffer(b"".join(self._waiting).ljust(_FRAMES.itemsize, b"\0"), _FRAMES)
        output = self._output.address + self._finished * self._frame_bytes
        self._kernel((*self._grid, count), _BLOCK, (frames, self._recipe, output), stream=self._cuda_stream)
        self._waiting = []
        self._finished += count

    def take(self) -> Any:
        """The frames added since the last call. They stay valid until the next frame is added.

        Those that stay on the GPU are for the caller's current CUDA stream, which waits for them.
        """
        self.launch()
        size = self._finished * self._frame_bytes
        self._finished = 0
        if self._keep_on_gpu:
            # Were this thread to wait, the caller's copy would interrupt the card's other work a second time.
            cupy.cuda.get_current_stream().wait_event(self._cuda_stream.record())
            flat = self._output.device[:size]
        else:
            self._output.copy(0, size, False, self._cuda_stream)
            self._wait()
            flat = self._output.host[:size]
        return flat.view(self._pixels.dtype).reshape(-1, *self._pixels.frame_shape(*self._size))

    def _wait(self) -> None:
        self._cuda_stream.synchronize()
        self._staged = self._uploaded = 0

    def _plan(self, look: Look, layout: PlaneLayout) -> None:
        transpose = look.shape.orientation.transpose
        pixels = self._pixels
        across, down = self._size[::-1] if transpose else self._size
        self._planned = look, layout
        self._grid = (-(-across // _BLOCK[0]), -(-down // _BLOCK[1]))
        self._recipe = pack_recipe(layout, look.encoding, transpose, self._size, pixels)
        self._kernel = load_kernel(self._device, layout.sample_bytes, pixels.dtype, pixels.interpolation)

    def _stage(self, planes: Planes) -> Surface:
        """Copy a frame that the CPU decoded into pinned memory, from where the next launch uploads it."""
        size = sum(plane.nbytes for plane in planes)
        if self._staged + size > self._upload.size:
            self.launch()
            self._wait()
            self._upload.grow_to(max(_UPLOAD_BYTES, size))
        position = self._staged
        addresses = [0, 0, 0]
        for index, plane in enumerate(planes):
            addresses[index] = self._upload.address + position
            target = self._upload.host[position : position + plane.nbytes]
            if size < _QUICK_COPY_BYTES:  # NumPy would hand over the interpreter's lock, which takes longer
                target.data[:] = plane.data.tobytes()
            else:
                target.view(plane.dtype).reshape(plane.shape)[:] = plane
            position += plane.nbytes
        self._staged = position + position % 2
        layout = _packed_layout(planes[0].itemsize, *(plane.shape for plane in planes))
        return Surface(addresses, layout)


@lru_cache(64)
def _packed_layout(sample_bytes: int, *shapes: tuple[int, int]) -> PlaneLayout:
    return PlaneLayout(sample_bytes, tuple(width for _, width in shapes), shapes[-1][::-1])
