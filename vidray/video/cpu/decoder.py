"""FFmpeg's decoders. With frame threads they hide errors and lose frames, so any doubt is settled on one thread."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import av
import numpy as np

from ... import pulse
from ...errors import Mismatch
from ...plan.passages import Passage
from ...plan.timeline import MAX_REORDER
from ..demux.container import MAX_PIXELS
from ..frames import planes_of

_END_OF_SEQUENCE = b"\0\0\0\1\x0a"  # in H.264
# On threads, these report all the damage that they report without. VP8's and MPEG-4's do not.
_THREADED_DECODERS = ("h264", "hevc", "vp9", "libdav1d")


@dataclass(frozen=True)
class CodecSetup:
    """What the container tells a decoder."""

    name: str
    extradata: bytes
    tag: str | None
    width: int
    height: int
    pixel_format: str | None
    bits_per_coded_sample: int
    reorder_depth: int

    @classmethod
    def of(cls, context: Any) -> "CodecSetup":
        return cls(
            name=context.name,
            extradata=context.extradata or b"",
            tag=tag_of(context),
            width=context.width,
            height=context.height,
            pixel_format=context.pix_fmt,
            bits_per_coded_sample=context.bits_per_coded_sample,
            reorder_depth=context.reorder_depth,
        )

    def open(self, threads: int = 1) -> Any:
        context = open_decoder(self.name, is_strict=self.name == "mjpeg" or threads > 1)
        context.width = self.width
        context.height = self.height
        context.reorder_depth = self.reorder_depth
        if threads > 1 and self.name == "h264":
            # A picture is marked as damaged only when its thread ends, and by then another may have handed it out.
            # Held back for one more turn of all threads, it always has its mark.
            threads = max(min(threads, MAX_REORDER - self.reorder_depth), 1)
            context.reorder_depth += threads
        if threads > 1:
            context.thread_count = threads
            context.thread_type = "FRAME"
        context.bits_per_coded_sample = self.bits_per_coded_sample
        for name, value in (("extradata", self.extradata), ("codec_tag", self.tag), ("pix_fmt", self.pixel_format)):
            if value:
                setattr(context, name, value)
        return context


def open_decoder(name: str, is_strict: bool = False) -> Any:
    """A strict one raises on a broken picture. JPEG's decoder would otherwise fill it up without a word."""
    context: Any = av.CodecContext.create(name, "r")
    context.thread_count = 1
    context.options = {"max_pixels": str(MAX_PIXELS)} | ({"err_detect": "explode"} if is_strict else {})
    return context


def decode_passage(
    setup: CodecSetup, passage: Passage, payloads: Iterable[bytes], picture: tuple[int, int, str], threads: int = 1
) -> Iterator[tuple[int, av.VideoFrame]]:
    """The passage's wanted frames. The payloads may be read twice."""
    given = 0
    if threads > 1 and setup.name in _THREADED_DECODERS:
        with suppress(Mismatch):
            for numbered in _checked_frames(setup.open(threads), passage, payloads, picture):
                yield numbered
                given += 1
            return
    yield from islice(_checked_frames(setup.open(), passage, payloads, picture), given, None)


def _checked_frames(
    context: Any, passage: Passage, payloads: Iterable[bytes], picture: tuple[int, int, str]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each picture is checked against the packet that should have given it."""
    expected = zip(passage.outputs, passage.keep, strict=True)
    width, height, pixel_format = picture
    # A range that only the container states changes the format's name, and not the samples.
    limited = pixel_format.replace("yuvj", "yuv")
    promised = {(width, height, limited), (width, height, limited.replace("yuv", "yuvj"))}
    # Draining gives all held pictures at once. These give one each, so the last also have their marks: see `open`.
    is_held_back = context.name == "h264" and context.thread_count > 1
    endings = [_END_OF_SEQUENCE] * context.thread_count if is_held_back else []
    try:
        for packet in chain(map(packet_of, payloads, passage.packets), map(packet_of, endings), [None]):
            pulse.beat()
            for frame in context.decode(packet):
                index, number = next(expected, (None, -1))
                if frame.is_corrupt:
                    raise Mismatch("the decoder marks a frame as corrupt")
                if frame.pts != index or (frame.width, frame.height, frame.format.name) not in promised:
                    raise Mismatch("the decoder's frames are not those that the packets promise")
                if number >= 0:
                    yield number, frame
    except av.FFmpegError as error:
        raise Mismatch(f"a packet does not decode: {error.strerror}") from None
    if next(expected, None):
        raise Mismatch("the decoder gave fewer frames than the packets promise")


def decodes_alike(setup: CodecSetup, data: bytes, frame: av.VideoFrame) -> bool:
    """Whether a decoder made from the setup alone gives this frame, as the container's own decoder did."""
    context = setup.open()
    frames = context.decode(packet_of(data)) + context.decode(None)
    if len(frames) != 1 or frames[0].interlaced_frame != frame.interlaced_frame:
        return False
    return all(map(np.array_equal, planes_of(frames[0]), planes_of(frame)))


def tag_of(context: Any) -> str | None:
    with suppress(UnicodeError):
        return str(context.codec_tag)
    return None


def packet_of(data: bytes, tag: int = 0) -> av.Packet:
    packet = av.Packet(len(data))  # FFmpeg reads past the end, so the buffer must be its own, padded one
    packet.update(data)
    packet.pts = tag
    return packet
