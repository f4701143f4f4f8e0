"""Finish frames with the CUDA kernel, on one stream, and bring them back in chunks through pinned memory."""

from functools import cache, lru_cache
from typing import Any

import av
import cupy
import numpy as np

from ..plan.geometry import Canvas
from ..settings import Settings
from .frames import Look, Surface, SurfaceLayout, planes_of
from .kernel import kernel_source, pack_plan

_CHUNK_BYTES, _UPLOAD_BYTES = 4 << 20, 12 << 20
_BLOCK = (32, 4, 1)


@cache
def load_kernel(device: int, sample_bytes: int, dtype: str) -> Any:
    return cupy.RawModule(code=kernel_source(sample_bytes, dtype)).get_function("resize")


class _Buffer:
    """Pinned host memory and as much GPU memory, which grow to the largest size asked for."""

    size = 0

    def reserve(self, size: int) -> None:
        if size > self.size:
            self.size = size
            self._pinned = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(size), 0)
            self.host = np.frombuffer(self._pinned, np.uint8, size)
            self.host_address = self._pinned.ptr
            self.device = cupy.empty(size, cupy.uint8)
            self.address = self.device.data.ptr


class GpuResizer:
    def __init__(self, settings: Settings, stream: Any, keep_on_gpu: bool) -> None:
        self._settings, self._stream, self._keep_on_gpu = settings, stream, keep_on_gpu
        self._device = cupy.cuda.runtime.getDevice()
        self._output, self._upload = _Buffer(), _Buffer()
        self._plan_on_gpu = lru_cache(16)(self._upload_plan)
        self._look: Look | None = None
        self._layout: SurfaceLayout | None = None
        self._count = self._uploaded = 0

    def start(self, canvas: Canvas) -> int:
        self._wait()
        self._canvas, self._look, self._count = canvas, None, 0
        self._frame_bytes = self._settings.clip_bytes(*canvas.size) // self._settings.sequence_length
        self._grid = (-(-canvas.size[0] // _BLOCK[0]), -(-canvas.size[1] // _BLOCK[1]), 1)
        self._output.reserve(max(_CHUNK_BYTES, self._frame_bytes))
        return max(_CHUNK_BYTES // self._frame_bytes, 1)

    def add(self, frame: av.VideoFrame | Surface, look: Look) -> None:
        surface = frame if isinstance(frame, Surface) else self._to_surface(frame)
        if (look, surface.layout) != (self._look, self._layout):
            self._look, self._layout = look, surface.layout
            self._plan = self._plan_on_gpu(look, surface.layout, self._canvas)
            self._kernel = load_kernel(self._device, surface.layout.sample_bytes, self._settings.dtype).kernel
        arguments = (surface.address, self._output.address + self._count * self._frame_bytes, self._plan)
        self._kernel(self._grid, _BLOCK, arguments, stream=self._stream)
        self._count += 1

    def take(self) -> Any:
        """The frames added since the last call. They stay valid until the next frame is added."""
        size, self._count = self._count * self._frame_bytes, 0
        output, runtime = self._output, cupy.cuda.runtime
        if not self._keep_on_gpu:
            runtime.memcpyAsync(output.host_address, output.address, size, runtime.memcpyDeviceToHost, self._stream.ptr)
        self._wait()
        flat = (output.device if self._keep_on_gpu else output.host)[:size]
        return flat.view(self._settings.dtype).reshape(-1, *self._settings.frame_shape(*self._canvas.size))

    def _wait(self) -> None:
        self._stream.synchronize()
        self._uploaded = 0

    def _upload_plan(self, look: Look, layout: SurfaceLayout, canvas: Canvas) -> Any:
        with self._stream:
            plan = cupy.asarray(pack_plan(look, layout, canvas, self._settings))
        self._stream.synchronize()  # an older plan may be freed next
        return plan

    def _to_surface(self, frame: av.VideoFrame) -> Surface:
        planes = planes_of(frame)
        size = sum(plane.nbytes for plane in planes)
        if self._uploaded + size > self._upload.size:
            self._wait()
            self._upload.reserve(max(_UPLOAD_BYTES, size))
        upload, runtime, start = self._upload, cupy.cuda.runtime, self._uploaded
        position = start
        for plane in planes:
            upload.host[position : position + plane.nbytes].view(plane.dtype).reshape(plane.shape)[:] = plane
            position += plane.nbytes
        source = upload.host_address + start
        runtime.memcpyAsync(upload.address + start, source, size, runtime.memcpyHostToDevice, self._stream.ptr)
        self._uploaded = position + -position % 256
        return Surface(upload.address + start, _packed_layout(planes[0].itemsize, *(plane.shape for plane in planes)))


@lru_cache(64)
def _packed_layout(sample_bytes: int, luma: tuple[int, int], *chroma: tuple[int, int]) -> SurfaceLayout:
    rows, columns = chroma[0] if chroma else luma
    first = luma[0] * luma[1]
    starts = (0, first, first + rows * columns) if chroma else (0, 0, 0)
    return SurfaceLayout(sample_bytes, 0, starts, (luma[1], columns, columns), 1, (columns, rows))
