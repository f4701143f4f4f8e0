"""NVDEC through PyNvVideoCodec, which NVIDIA keeps working on all its cards."""

import ctypes
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import cupy
import PyNvVideoCodec as nvc

from .... import pulse
from ....errors import Mismatch
from ....plan.passages import Passage
from ....settings.values import Size
from ...frames import Surface
from ..card import CODECS
from ..device import CUDA_OUT_OF_MEMORY
from ..reuse import GpuFull, Picture
from .library_reports import listening, reports
from .surfaces import SurfaceLayout

_CHROMA_OF_SURFACES = {
    "NV12": "420",
    "P016": "420",
    "NV16": "422",
    "P216": "422",
    "YUV444": "444",
    "YUV444_16Bit": "444",
}
_JOINED_PIXELS = 16_000_000
_JOINED_PACKETS_MOST = 32


class LibraryDecoder:
    """One of PyNvVideoCodec's decoders."""

    def __init__(self, gpu: int, picture: Picture, room: Size, cuda_stream: Any) -> None:
        self.cuda_stream = cuda_stream
        self._picture = picture
        with self._named_errors():
            self._handle = nvc.CreateDecoder(
                gpuid=gpu,
                codec=nvc.cudaVideoCodec(CODECS[picture.format[0]]),
                cudacontext=cupy.cuda.driver.ctxGetCurrent(),
                cudastream=cuda_stream.ptr,
                usedevicememory=True,
                maxwidth=room[0],
                maxheight=room[1],
            )

    def decode_passage(
        self, picture: Picture, passage: Passage, payloads: Iterable[bytes], consume: Callable[[], None]
    ) -> Iterator[tuple[int, Surface]]:
        keep = iter(passage.keep)
        layout = None
        try:
            with self._named_errors(), listening():
                if self._picture != picture:
                    self._picture = picture
                    self._handle.setReconfigParams(*picture.size)  # else it scales this video to the last one's size
                for data in chain(_joined(picture, payloads), [b""]):  # an empty packet drains it
                    for frame in self._decode(data):
                        number = next(keep, None)
                        if number is None:
                            raise Mismatch("NVDEC gave more frames than the packets promise")
                        if number >= 0:
                            layout = layout or _layout_of(frame, picture)
                            yield number, layout.surface_at(frame.GetPtrToPlane(0))
                    consume()
        finally:
            self.cuda_stream.synchronize()  # the kernel may still be reading this decoder's buffers
        if next(keep, None) is not None:
            raise Mismatch("NVDEC gave fewer frames than the packets promise")

    def _decode(self, data: bytes) -> Any:
        pulse.beat()
        packet = nvc.PacketData()
        reports.heard = False
        if data:
            packet.bsl_data = ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value
            packet.bsl = len(data)
        frames = self._handle.Decode(packet)
        if reports.heard:
            raise Mismatch("NVDEC reports a damaged picture")
        return frames

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (nvc.PyNvVCException, nvc.PyNvVCExceptionUnsupported, RuntimeError) as error:
            message = " ".join(str(error).split())
            code = re.search(r"Error code : (\d+)", message)  # its exceptions have no attribute for CUDA's code
            if code and int(code[1]) == CUDA_OUT_OF_MEMORY:
                raise GpuFull from None
            self.cuda_stream.synchronize()  # raises if the context is spoilt, which is no fault of the format
            raise Mismatch(f"NVDEC refused the stream: {message}") from None


def _joined(picture: Picture, payloads: Iterable[bytes]) -> Iterator[bytes]:
    """Several packets for each call, where start codes let NVDEC divide them: the calls, not the frames, cost time."""
    remaining = iter(payloads)
    count = min(_JOINED_PIXELS // (picture.size[0] * picture.size[1]) + 1, _JOINED_PACKETS_MOST)
    has_start_codes = picture.format[0] in ("h264", "hevc")
    while data := b"".join(islice(remaining, count if has_start_codes else 1)):
        yield data


def _layout_of(frame: Any, picture: Picture) -> SurfaceLayout:
    layout = SurfaceLayout(picture, _CHROMA_OF_SURFACES[frame.format.name])
    if frame.framesize() != layout.nbytes:
        raise Mismatch("NVDEC's frames have another size than FFmpeg's")
    return layout
