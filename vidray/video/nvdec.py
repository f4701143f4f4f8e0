"""NVDEC through PyNvVideoCodec: what a card can decode exactly, and decoders that are used again."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import Any

import av
import cupy
import PyNvVideoCodec as nvc

from ..errors import JobError
from ..plan.runs import Run
from . import pulse
from .cpu_decoder import Mismatch
from .frames import Surface, SurfaceLayout
from .nvdec_reports import listening, reports
from .scan import Video

CODECS = {
    "h264": "H264",
    "hevc": "HEVC",
    "av1": "AV1",
    "vp9": "VP9",
    "vp8": "VP8",
    "mpeg4": "MPEG4",
    "mpeg2video": "MPEG2",
    "mpeg1video": "MPEG1",
    "mjpeg": "JPEG",
}
_CHROMA_FORMATS = {(2, 2): "420", (2, 1): "422", (1, 1): "444"}
# Chroma samples per pixel as divisors, and whether the two chroma planes are interleaved.
_SURFACES = {
    **dict.fromkeys(("NV12", "P016"), (2, 2, True)),
    **dict.fromkeys(("NV16", "P216"), (2, 1, True)),
    **dict.fromkeys(("YUV444", "YUV444_16Bit"), (1, 1, False)),
}
_KEPT_DECODERS = 2
_JOINED_PIXELS, _JOINED_PACKETS_MOST = 16_000_000, 32
_LARGEST_BLOCK = 64


@cache
def capabilities(device: int, codec: str, chroma: str, bits: int) -> dict[str, int]:
    kind = getattr(nvc.cudaVideoCodec, CODECS[codec]), getattr(nvc.cudaVideoChromaFormat, chroma)
    return dict(nvc.GetDecoderCaps(device, *kind, bits))


def count_engines(device: int) -> int:
    return max(int(capabilities(device, "h264", "420", 8)["num_decoder_engines"]), 1)


def obstacle(device: int, video: Video) -> str | None:
    """Why NVDEC must not decode this video. It depends on the card and the stream alone, never on load."""
    stream, look = video.stream, video.stream.look
    width, height = look.shape.width, look.shape.height
    if not video.index:
        return video.why_straight
    if stream.interlaced or video.index.syntax.nvdec_obstacle:
        return video.index.syntax.nvdec_obstacle or "interlaced"
    chroma = _chroma_format(stream.pixel_format)
    if stream.codec not in CODECS:
        return f"NVDEC does not decode {stream.codec}"
    if not chroma or not (card := capabilities(device, stream.codec, chroma, look.encoding.bits))["supported"]:
        return f"this card does not decode {stream.codec} in {stream.pixel_format}"
    blocks = -(-width // 16) * -(-height // 16)
    fits = card["width_min"] <= width <= card["width_max"] and card["height_min"] <= height <= card["height_max"]
    if not fits or blocks > card["mb_num_max"]:
        return f"this card does not decode {stream.codec} at {width}x{height}"
    if stream.codec == "mjpeg" and chroma == "444":
        return "NVDEC halves the chroma of 4:4:4 JPEG"
    if (width % 2 or height % 2) and stream.codec in ("vp8", "mpeg1video", "mpeg2video"):
        return f"NVDEC resamples {stream.codec} of an odd size"
    if height % 2 and chroma != "444":
        return "NVDEC cuts the last chroma row of an odd height"
    return None


@cache
def _chroma_format(pixel_format: str) -> str | None:
    if not pixel_format.startswith(("yuv4", "yuvj4")):
        return None
    described = av.VideoFormat(pixel_format, 16, 16)
    return _CHROMA_FORMATS.get((16 // described.chroma_width(), 16 // described.chroma_height()))


@dataclass
class _Decoder:
    handle: Any
    kind: tuple[str, str | None, int]
    size: tuple[int, int]
    largest: tuple[int, int]

    def adapts_to(self, size: tuple[int, int]) -> bool:
        # Where only the crop changes, and not the coded size, a decoder keeps the old crop without a word.
        recoded = any(
            -new // _LARGEST_BLOCK != -old // _LARGEST_BLOCK for new, old in zip(size, self.size, strict=True)
        )
        fits = size[0] <= self.largest[0] and size[1] <= self.largest[1]
        return recoded and fits and self.kind[0] in ("h264", "hevc")


class Nvdec:
    """One thread's decoders. A new one costs a tenth of a second, so drained ones are kept."""

    def __init__(self, stream: Any) -> None:
        self._device, self._stream = cupy.cuda.runtime.getDevice(), stream
        self._idle: list[_Decoder] = []

    def decode_run(
        self, video: Video, run: Run, payloads: Iterable[bytes], consume: Callable[[], None]
    ) -> Iterator[tuple[int, Surface]]:
        """The run's wanted frames. `consume` must queue all use of those given so far on this stream.

        NVDEC does not say which packet a picture came from, so only the count can be checked.
        """
        keep, layout = iter(run.keep), None
        try:
            decoder = self._take(video)  # one that raises, or is left half-way, is never put back
            with listening():
                for data in chain(_joined(video, payloads), [b""]):  # nothing drains it
                    pulse.beat()
                    packet, reports.heard = nvc.PacketData(), False
                    if data:
                        packet.bsl_data, packet.bsl = (
                            ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value,
                            len(data),
                        )
                    frames = decoder.handle.Decode(packet)
                    if reports.heard:
                        raise Mismatch("NVDEC reports a damaged picture")
                    for frame in frames:
                        if (number := next(keep, None)) is None:
                            raise Mismatch("NVDEC gave more frames than the packets promise")
                        if number >= 0:
                            layout = layout or _layout(frame, video)
                            yield number, Surface(frame.GetPtrToPlane(0), layout)
                    consume()
        except (nvc.PyNvVCException, nvc.PyNvVCExceptionUnsupported, RuntimeError) as error:
            message = " ".join(str(error).split())
            if "OUT_OF_MEMORY" in message or "Error code : 2 " in message:
                raise JobError("the GPU is out of memory; free some, or use fewer --actors") from None
            self._stream.synchronize()  # raises if the context is spoilt, which is no fault of the format
            raise Mismatch(f"NVDEC refused the stream: {message}") from None
        finally:
            self._stream.synchronize()  # the kernel may still be reading this decoder's buffers
        if next(keep, None) is not None:
            raise Mismatch("NVDEC gave fewer frames than the packets promise")
        self._idle = [decoder, *self._idle][:_KEPT_DECODERS]

    def close_idle(self) -> None:
        self._idle.clear()

    def _take(self, video: Video) -> _Decoder:
        stream, shape = video.stream, video.stream.look.shape
        kind = stream.codec, _chroma_format(stream.pixel_format), stream.look.encoding.bits
        size = shape.width, shape.height
        alike = [decoder for decoder in self._idle if decoder.kind == kind]
        for decoder in sorted(alike, key=lambda decoder: decoder.size != size):
            if decoder.size == size or decoder.adapts_to(size):
                self._idle.remove(decoder)
                if decoder.size != size:
                    decoder.handle.setReconfigParams(*size)  # else it scales this video to the last one's size
                    decoder.size = size
                return decoder

        # Room for every size seen so far, so that mixed sizes soon stop costing new decoders.
        card = capabilities(self._device, *kind)
        width, height = (max(sides) for sides in zip(size, *(decoder.largest for decoder in alike), strict=True))
        if -(-width // 16) * -(-height // 16) > card["mb_num_max"]:
            width, height = size
        handle = nvc.CreateDecoder(
            gpuid=self._device,
            codec=getattr(nvc.cudaVideoCodec, CODECS[stream.codec]),
            cudacontext=cupy.cuda.driver.ctxGetCurrent(),
            cudastream=self._stream.ptr,
            usedevicememory=True,
            maxwidth=min(width + -width % _LARGEST_BLOCK, card["width_max"]),
            maxheight=min(height + -height % _LARGEST_BLOCK, card["height_max"]),
        )
        return _Decoder(handle, kind, size, (width, height))


def _joined(video: Video, payloads: Iterable[bytes]) -> Iterator[bytes]:
    """Several packets for each call, where start codes let NVDEC divide them: the calls, not the frames, cost time."""
    remaining = iter(payloads)
    count = min(_JOINED_PIXELS // video.stream.look.shape.pixels + 1, _JOINED_PACKETS_MOST)
    has_start_codes = video.stream.codec.startswith(("h264", "hevc", "mpeg"))
    while data := b"".join(islice(remaining, count if has_start_codes else 1)):
        yield data


def _layout(frame: Any, video: Video) -> SurfaceLayout:
    shape, bits = video.stream.look.shape, video.stream.look.encoding.bits
    across, down, interleaved = _SURFACES[frame.format.name]
    sample_bytes, shift = (1, 0) if bits == 8 else (2, 16 - bits)
    chroma_size = (-(-shape.width // across), -(-shape.height // down))
    pitch = chroma_size[0] * across
    luma, chroma = pitch * shape.height, pitch * chroma_size[1]
    if frame.framesize() != (luma + chroma * (1 if interleaved else 2)) * sample_bytes:
        raise Mismatch("NVDEC's frames have another size than FFmpeg's")
    starts = (0, luma, luma + (1 if interleaved else chroma))
    return SurfaceLayout(sample_bytes, shift, starts, (pitch,) * 3, 2 if interleaved else 1, chroma_size)
