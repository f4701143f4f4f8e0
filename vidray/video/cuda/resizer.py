"""Finish frames with the CUDA kernel, on one CUDA stream, and bring them back in chunks through pinned memory."""

from functools import cache, lru_cache
from typing import Any

import av
import cupy
import numpy as np

from ...plan.geometry import Canvas
from ...settings import Settings
from ..frames import Look, Surface, SurfaceLayout, planes_of
from .kernel import FRAMES_PER_LAUNCH, kernel_source, pack_recipe

_CHUNK_BYTES, _UPLOAD_BYTES = 5 << 20, 12 << 20
_QUICK_COPY_BYTES = 1 << 19
_BLOCK = (32, 4, 1)
_ADDRESSES = np.dtype([("frames", np.uint64, FRAMES_PER_LAUNCH)])


@cache
def load_kernel(device: int, sample_bytes: int, dtype: str) -> Any:
    return cupy.RawModule(code=kernel_source(sample_bytes, dtype)).get_function("resize").kernel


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
        runtime, host, device = cupy.cuda.runtime, self._pinned.ptr + start, self.address + start
        if to_device:
            runtime.memcpyAsync(device, host, stop - start, runtime.memcpyHostToDevice, cuda_stream.ptr)
        else:
            runtime.memcpyAsync(host, device, stop - start, runtime.memcpyDeviceToHost, cuda_stream.ptr)


class GpuResizer:
    def __init__(self, settings: Settings, keep_on_gpu: bool) -> None:
        self._settings, self._keep_on_gpu = settings, keep_on_gpu
        self._cuda_stream: Any = None
        self._device = cupy.cuda.runtime.getDevice()
        self._output, self._upload = _Buffer(), _Buffer()
        self._recipe_on_gpu = lru_cache(16)(self._upload_recipe)
        self._planned: tuple[Look, SurfaceLayout] | None = None
        self._waiting: list[int] = []  # addresses of frames for the next launch
        self._finished = self._staged = self._uploaded = 0

    def start(self, canvas: Canvas, cuda_stream: Any) -> int:
        if self._finished or self._staged:  # a task was left half-way
            self._wait()
        self._cuda_stream = cuda_stream
        self._canvas, self._planned, self._waiting, self._finished = canvas, None, [], 0
        self._frame_bytes = self._settings.frame_bytes(*canvas.size)
        self._output.grow_to(max(_CHUNK_BYTES, self._frame_bytes))
        return max(_CHUNK_BYTES // self._frame_bytes, 1)

    def add(self, frame: av.VideoFrame | Surface, look: Look) -> None:
        surface = frame if isinstance(frame, Surface) else self._stage(frame)
        if (look, surface.layout) != self._planned or len(self._waiting) == FRAMES_PER_LAUNCH:
            self.launch()
            self._planned = look, surface.layout
            self._recipe = self._recipe_on_gpu(look, surface.layout, self._canvas)
            self._kernel = load_kernel(self._device, surface.layout.sample_bytes, self._settings.dtype)
        self._waiting.append(surface.address)

    def launch(self) -> None:
        """Queue the work on all frames added so far."""
        if not (count := len(self._waiting)):
            return
        if self._staged > self._uploaded:
            self._upload.copy(self._uploaded, self._staged, True, self._cuda_stream)
            self._uploaded = self._staged
        addresses, (width, height) = np.zeros(1, _ADDRESSES), self._canvas.size
        addresses["frames"][0, :count] = self._waiting
        output = self._output.address + self._finished * self._frame_bytes
        grid = (-(-width // _BLOCK[0]), -(-height // _BLOCK[1]), count)
        self._kernel(grid, _BLOCK, (addresses, output, self._recipe), stream=self._cuda_stream)
        self._waiting, self._finished = [], self._finished + count

    def take(self) -> Any:
        """The frames added since the last call. They stay valid until the next frame is added."""
        self.launch()
        size, self._finished = self._finished * self._frame_bytes, 0
        if not self._keep_on_gpu:
            self._output.copy(0, size, False, self._cuda_stream)
        self._wait()
        flat = (self._output.device if self._keep_on_gpu else self._output.host)[:size]
        return flat.view(self._settings.dtype).reshape(-1, *self._settings.frame_shape(*self._canvas.size))

    def _wait(self) -> None:
        self._cuda_stream.synchronize()
        self._staged = self._uploaded = 0

    def _upload_recipe(self, look: Look, layout: SurfaceLayout, canvas: Canvas) -> Any:
        with self._cuda_stream:
            recipe = cupy.asarray(pack_recipe(look, layout, canvas, self._settings))
        self._cuda_stream.synchronize()  # an older recipe may be freed next
        return recipe

    def _stage(self, frame: av.VideoFrame) -> Surface:
        planes = planes_of(frame)
        size = sum(plane.nbytes for plane in planes)
        if self._staged + size > self._upload.size:
            self.launch()
            self._wait()
            self._upload.grow_to(max(_UPLOAD_BYTES, size))
        start = position = self._staged
        for plane in planes:
            target = self._upload.host[position : position + plane.nbytes]
            if size < _QUICK_COPY_BYTES:  # NumPy would hand over the interpreter's lock, which takes longer
                target.data[:] = plane.data.tobytes()
            else:
                target.view(plane.dtype).reshape(plane.shape)[:] = plane
            position += plane.nbytes
        self._staged = position + position % 2
        layout = _packed_layout(planes[0].itemsize, *(plane.shape for plane in planes))
        return Surface(self._upload.address + start, layout)


@lru_cache(64)
def _packed_layout(sample_bytes: int, luma: tuple[int, int], *chroma: tuple[int, int]) -> SurfaceLayout:
    rows, columns = chroma[0] if chroma else luma
    first = luma[0] * luma[1]
    starts = (0, first, first + rows * columns) if chroma else (0, 0, 0)
    return SurfaceLayout(sample_bytes, 0, starts, (luma[1], columns, columns), 1, (columns, rows))
