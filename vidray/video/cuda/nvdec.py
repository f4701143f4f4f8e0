"""NVDEC through PyNvVideoCodec. A card makes only about eight decoders a second, so lanes share and reuse them."""

import ctypes
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import cupy
import PyNvVideoCodec as nvc

from ... import pulse
from ...plan.passages import Passage
from ...plan.recipe import PlaneLayout
from ..facts import Video
from ..frames import Surface
from ..mismatch import Mismatch
from .card import CODECS, capabilities
from .device import CUDA_OUT_OF_MEMORY
from .nvdec_reports import listening, reports
from .reuse import DecoderPool, GpuFull, Picture
from .rules import chroma_format

# Chroma samples per pixel as divisors, and whether the two chroma planes are interleaved.
_SURFACES = {
    **dict.fromkeys(("NV12", "P016"), (2, 2, True)),
    **dict.fromkeys(("NV16", "P216"), (2, 1, True)),
    **dict.fromkeys(("YUV444", "YUV444_16Bit"), (1, 1, False)),
}
_JOINED_PIXELS = 16_000_000
_JOINED_PACKETS_MOST = 32
_LARGEST_BLOCK = 64


class Nvdec:
    def __init__(self, device: int, lanes: int, most_bytes: float) -> None:
        self.device = device
        self._pool = DecoderPool(lanes, self._new_decoder, most_bytes)

    def bind_thread(self) -> None:
        cupy.cuda.runtime.setDevice(self.device)

    def new_cuda_stream(self) -> Any:
        self.bind_thread()
        # It must wait for the default one, or on a shared card JPEG surfaces are read before they are filled.
        return cupy.cuda.Stream(non_blocking=False)

    @contextmanager
    def lend(self, video: Video) -> Iterator["Decoder"]:
        with self._pool.lend(_picture_of(video)) as decoder:
            yield decoder

    def _new_decoder(self, picture: Picture, room: tuple[int, int]) -> tuple["Decoder", tuple[int, int]]:
        card = capabilities(self.device, *picture.kind)
        width, height = (side + -side % _LARGEST_BLOCK for side in room)
        if width * height > 256 * card.max_macroblocks and room != picture.size:
            return self._new_decoder(picture, picture.size)
        room = min(width, card.max_width), min(height, card.max_height)
        return Decoder(self.device, picture, room, self.new_cuda_stream()), room


class Decoder:
    def __init__(self, device: int, picture: Picture, room: tuple[int, int], cuda_stream: Any) -> None:
        self.cuda_stream = cuda_stream
        self._picture = picture
        with self._named_errors():
            self._handle = nvc.CreateDecoder(
                gpuid=device,
                codec=nvc.cudaVideoCodec(CODECS[picture.kind[0]]),
                cudacontext=cupy.cuda.driver.ctxGetCurrent(),
                cudastream=cuda_stream.ptr,
                usedevicememory=True,
                maxwidth=room[0],
                maxheight=room[1],
            )

    def decode_passage(
        self, video: Video, passage: Passage, payloads: Iterable[bytes], consume: Callable[[], None]
    ) -> Iterator[tuple[int, Surface]]:
        """The passage's wanted frames. `consume` must queue all use of those given so far on this CUDA stream.

        NVDEC does not say which packet a picture came from, so only the count can be checked.
        """
        keep = iter(passage.keep)
        layout = None
        starts = [0]
        try:
            with self._named_errors(), listening():
                picture = _picture_of(video)
                if self._picture != picture:
                    self._picture = picture
                    self._handle.setReconfigParams(*picture.size)  # else it scales this video to the last one's size
                for data in chain(_joined(video, payloads), [b""]):  # nothing drains it
                    for frame in self._decode(data):
                        number = next(keep, None)
                        if number is None:
                            raise Mismatch("NVDEC gave more frames than the packets promise")
                        if number >= 0:
                            if layout is None:
                                layout, starts = _layout(frame, video)
                            address = frame.GetPtrToPlane(0)
                            yield number, Surface([address + start for start in starts], layout)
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
            if _cuda_code(message) == CUDA_OUT_OF_MEMORY:
                raise GpuFull from None
            self.cuda_stream.synchronize()  # raises if the context is spoilt, which is no fault of the format
            raise Mismatch(f"NVDEC refused the stream: {message}") from None


def _picture_of(video: Video) -> Picture:
    stream = video.stream
    shape = video.stream.look.shape
    kind = stream.codec, chroma_format(stream.pixel_format), stream.look.encoding.bits
    return Picture(kind, (shape.width, shape.height), video.packet_map and video.packet_map.syntax.coded_size)


def _cuda_code(message: str) -> int | None:
    """PyNvVideoCodec's exceptions have no attribute for it."""
    found = re.search(r"Error code : (\d+)", message)
    return int(found[1]) if found else None


def _joined(video: Video, payloads: Iterable[bytes]) -> Iterator[bytes]:
    """Several packets for each call, where start codes let NVDEC divide them: the calls, not the frames, cost time."""
    remaining = iter(payloads)
    count = min(_JOINED_PIXELS // video.stream.look.shape.pixels + 1, _JOINED_PACKETS_MOST)
    has_start_codes = video.stream.codec.startswith(("h264", "hevc", "mpeg"))
    while data := b"".join(islice(remaining, count if has_start_codes else 1)):
        yield data


def _layout(frame: Any, video: Video) -> tuple[PlaneLayout, list[int]]:
    """How NVDEC lays out this video's frames, and at which byte each plane starts."""
    shape = video.stream.look.shape
    bits = video.stream.look.encoding.bits
    across, down, interleaved = _SURFACES[frame.format.name]
    sample_bytes, shift = (1, 0) if bits == 8 else (2, 16 - bits)
    chroma_size = (-(-shape.width // across), -(-shape.height // down))
    pitch = chroma_size[0] * across
    luma = pitch * shape.height
    chroma = pitch * chroma_size[1]
    if frame.framesize() != (luma + chroma * (1 if interleaved else 2)) * sample_bytes:
        raise Mismatch("NVDEC's frames have another size than FFmpeg's")
    starts = (0, luma, luma + (1 if interleaved else chroma))
    layout = PlaneLayout(sample_bytes, (pitch,) * 3, chroma_size, 2 if interleaved else 1, shift)
    return layout, [start * sample_bytes for start in starts]
