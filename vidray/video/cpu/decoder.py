"""FFmpeg's decoders, on one thread each: with frame threading they hide errors and lose frames."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any

import av
import numpy as np

from ... import pulse
from ...plan.geometry import Shape
from ...plan.passages import Passage
from ...settings import Corrections
from ..colors import Colors
from ..demux.container import MAX_PIXELS, Demuxer, fraction
from ..frames import Look, orientation_of, planes_of
from ..mismatch import Mismatch

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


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
            tag=_tag_of(context),
            width=context.width,
            height=context.height,
            pixel_format=context.pix_fmt,
            bits_per_coded_sample=context.bits_per_coded_sample,
            reorder_depth=context.reorder_depth,
        )

    def open(self) -> Any:
        context: Any = av.CodecContext.create(self.name, "r")
        context.thread_count = 1
        context.options = {"max_pixels": str(MAX_PIXELS)}
        context.width = self.width
        context.height = self.height
        context.reorder_depth = self.reorder_depth
        context.bits_per_coded_sample = self.bits_per_coded_sample
        for name, value in (("extradata", self.extradata), ("codec_tag", self.tag), ("pix_fmt", self.pixel_format)):
            if value:
                setattr(context, name, value)
        return context


def decode_passage(
    setup: CodecSetup, passage: Passage, payloads: Iterable[bytes], picture: tuple[int, int, str]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """The passage's wanted frames. Each picture is checked against the packet that should have given it."""
    context = setup.open()
    expected = zip(passage.outputs, passage.keep, strict=True)
    width, height, pixel_format = picture
    # A range that only the container states changes the format's name, and not the samples.
    limited = pixel_format.replace("yuvj", "yuv")
    promised = {(width, height, limited), (width, height, limited.replace("yuv", "yuvj"))}
    try:
        for packet in chain(map(packet_of, payloads, passage.packets), [None]):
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


def needs_alpha_decoder(demuxer: Demuxer, corrections: Corrections) -> bool:
    """VP8 and VP9 keep alpha in a second stream beside each packet, which only libvpx decodes."""
    if corrections.alpha == "ignore" or demuxer.context.name not in _ALPHA_DECODERS:
        return False
    return any(name.lower() == "alpha_mode" and value == "1" for name, value in demuxer.stream.metadata.items())


class Looks:
    """The looks of one stream's frames. What holds for all of them comes from the first."""

    def __init__(self, demuxer: Demuxer, first: av.VideoFrame, corrections: Corrections) -> None:
        stated = fraction(demuxer.stream.sample_aspect_ratio) or fraction(demuxer.context.sample_aspect_ratio)
        self._shape = Shape(first.width, first.height, stated or Fraction(1), orientation_of(first), demuxer.crop())
        self._colors = Colors(first, _tag_of(demuxer.context), corrections)
        self._context = demuxer.context

    def of(self, frame: av.VideoFrame) -> Look:
        shape = self._shape
        if (frame.width, frame.height) != (shape.width, shape.height):
            aspect = fraction(self._context.sample_aspect_ratio) or Fraction(1)
            shape = replace(shape, width=frame.width, height=frame.height, pixel_aspect=aspect)
        return Look(shape, self._colors.encoding_of(frame))


class StraightDecode:
    """Every frame that FFmpeg shows, which is what frame numbers mean."""

    def __init__(self, demuxer: Demuxer, corrections: Corrections) -> None:
        self._demuxer = demuxer
        self._corrections = corrections
        self.damage: str | None = None

    def __iter__(self) -> Iterator[tuple[av.VideoFrame, Look]]:
        own = self._demuxer.context
        context = _alpha_decoder(own) if needs_alpha_decoder(self._demuxer, self._corrections) else own
        looks = None
        count = 0
        for packet in chain(self._demuxer.packets(), [None]):
            pulse.beat()
            try:
                frames = context.decode(packet)
            except av.FFmpegError as error:
                self._note(f"a packet does not decode near frame {count}: {error.strerror}")
                continue
            if packet is not None and packet.is_corrupt:
                self._note(f"the container marks a packet as corrupt near frame {count}")
            for frame in frames:
                if frame.is_corrupt:
                    self._note(f"the decoder concealed damage in frame {count}")
                if looks is None:
                    # Only the container's own decoder hears of its display matrix.
                    described = [frame] if context is own else own.decode(packet)
                    looks = Looks(self._demuxer, described[0] if described else frame, self._corrections)
                count += 1
                yield frame, looks.of(frame)

    def _note(self, damage: str) -> None:
        self.damage = self.damage or damage


def _alpha_decoder(own: Any) -> Any:
    context = replace(CodecSetup.of(own), name=_ALPHA_DECODERS[own.name]).open()
    for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(context, name, getattr(own, name))
    return context


def _tag_of(context: Any) -> str | None:
    with suppress(UnicodeError):
        return str(context.codec_tag)
    return None


def packet_of(data: bytes, tag: int = 0) -> av.Packet:
    packet = av.Packet(len(data))  # FFmpeg reads past the end, so the buffer must be its own, padded one
    packet.update(data)
    packet.pts = tag
    return packet
