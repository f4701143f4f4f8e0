"""FFmpeg's decoders, on one thread each: with frame threading they hide errors and lose frames."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any

import av
import numpy as np

from ...plan.passages import Passage
from .. import pulse
from ..demux.container import MAX_PIXELS, Demuxer, fraction
from ..frames import Look, look_of, orientation_of, planes_of


class Mismatch(Exception):
    """A decoder's output is not what the packets promised. The video must be done again, straight through."""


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
        tag = None
        with suppress(UnicodeError):
            tag = context.codec_tag
        return cls(
            *(context.name, context.extradata or b"", tag, context.width, context.height, context.pix_fmt),
            *(context.bits_per_coded_sample, context.reorder_depth),
        )

    def open(self) -> Any:
        context: Any = av.CodecContext.create(self.name, "r")
        context.thread_count = 1
        context.options = {"max_pixels": str(MAX_PIXELS)}
        context.width, context.height, context.reorder_depth = self.width, self.height, self.reorder_depth
        context.bits_per_coded_sample = self.bits_per_coded_sample
        for name, value in (("extradata", self.extradata), ("codec_tag", self.tag), ("pix_fmt", self.pixel_format)):
            if value:
                setattr(context, name, value)
        return context


def decode_passage(
    setup: CodecSetup, passage: Passage, payloads: Iterable[bytes], picture: tuple[int, int, str]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """The passage's wanted frames. Each picture is checked against the packet that should have given it."""
    context, expected = setup.open(), zip(passage.outputs, passage.keep, strict=True)
    try:
        for packet in chain(map(_packet, payloads, passage.packets), [None]):
            pulse.beat()
            for frame in context.decode(packet):
                index, number = next(expected, (None, -1))
                if frame.is_corrupt:
                    raise Mismatch("the decoder marks a frame as corrupt")
                if frame.pts != index or _samples(frame.width, frame.height, frame.format.name) != _samples(*picture):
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
    frames = context.decode(_packet(data, 0)) + context.decode(None)
    return len(frames) == 1 and all(map(np.array_equal, planes_of(frames[0]), planes_of(frame)))


class StraightDecode:
    """Every frame that FFmpeg shows, which is what frame numbers mean."""

    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer = demuxer
        self.damage: str | None = None

    def __iter__(self) -> Iterator[tuple[av.VideoFrame, Look]]:
        context, first, count = self._demuxer.context, None, 0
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
                if first is None:
                    aspect = fraction(self._demuxer.stream.sample_aspect_ratio) or Fraction(1)
                    first = look_of(frame, aspect, orientation_of(frame), self._demuxer.crop()).shape
                look = look_of(frame, first.pixel_aspect, first.orientation, first.crop)
                if look.shape != first:
                    aspect = fraction(context.sample_aspect_ratio) or Fraction(1)
                    look = replace(look, shape=replace(look.shape, pixel_aspect=aspect))
                count += 1
                yield frame, look

    def _note(self, damage: str) -> None:
        self.damage = self.damage or damage


def _samples(width: int, height: int, pixel_format: str) -> tuple[int, int, str]:
    """A range that only the container states changes the format's name, and not the samples."""
    return width, height, pixel_format.replace("yuvj", "yuv")


def _packet(data: bytes, tag: int) -> av.Packet:
    packet = av.Packet(len(data))  # FFmpeg reads past the end, so the buffer must be its own, padded one
    packet.update(data)
    packet.pts = tag
    return packet
