"""Decode a whole stream from its first packet. That is slow, and decides what frame numbers mean."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import Any

import av

from ... import pulse
from ...plan.geometry import Orientation, Shape
from ...settings import Corrections
from ..bitstream.intra import is_cut_jpeg
from ..colors import Colors
from ..demux.container import Demuxer, fraction
from ..frames import Look, orientation_of
from ..photos import PhotoHeader, header_of, in_srgb
from .decoder import CodecSetup, open_decoder, tag_of

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_PHOTO_DECODERS = {b"\xff\xd8": "mjpeg", b"\x89PNG": "png", b"RIFF": "webp"}  # by how a file begins


def needs_alpha_decoder(demuxer: Demuxer, corrections: Corrections) -> bool:
    """VP8 and VP9 keep alpha in a second stream beside each packet, which only libvpx decodes."""
    if corrections.alpha == "ignore" or demuxer.context.name not in _ALPHA_DECODERS:
        return False
    return any(name.lower() == "alpha_mode" and value == "1" for name, value in demuxer.stream.metadata.items())


class Looks:
    """The looks of one stream's frames. What holds for all of them comes from the first."""

    def __init__(self, demuxer: Demuxer, first: av.VideoFrame, corrections: Corrections) -> None:
        stated = fraction(demuxer.stream.sample_aspect_ratio) or fraction(demuxer.context.sample_aspect_ratio)
        if demuxer.holds_photos:  # their density is for printing
            stated = None
        self._shape = Shape(first.width, first.height, stated or Fraction(1), orientation_of(first), demuxer.crop())
        self._colors = Colors(first, tag_of(demuxer.context), corrections)
        self._context = demuxer.context

    def of(self, frame: av.VideoFrame) -> Look:
        shape = self._shape
        if (frame.width, frame.height) != (shape.width, shape.height):
            aspect = fraction(self._context.sample_aspect_ratio) or Fraction(1)
            shape = replace(shape, width=frame.width, height=frame.height, pixel_aspect=aspect)
        return Look(shape, self._colors.encoding_of(frame))


class StraightDecode:
    """Every frame that FFmpeg shows, with its look. Afterwards `damage` has the first thing that was wrong."""

    def __init__(self, demuxer: Demuxer, corrections: Corrections) -> None:
        self._demuxer = demuxer
        self._corrections = corrections
        self._count = 0
        self.damage: str | None = None

    def __iter__(self) -> Iterator[tuple[av.VideoFrame, Look]]:
        for frame, look in self._photos() if self._demuxer.holds_photos else self._video_frames():
            if frame.is_corrupt:
                self._note(f"the decoder concealed damage in frame {self._count}")
            self._count += 1
            yield frame, look

    def _video_frames(self) -> Iterator[tuple[av.VideoFrame, Look]]:
        own = self._demuxer.context
        context = _alpha_decoder(own) if needs_alpha_decoder(self._demuxer, self._corrections) else own
        strict = CodecSetup.of(own).open() if own.name == "mjpeg" else None
        looks = None
        for packet in chain(self._demuxer.packets(), [None]):
            if strict and packet is not None:
                self._decode(strict, packet)  # only to hear of damage
            for frame in self._decode(context, packet):
                if looks is None:
                    # Only the container's own decoder hears of its display matrix.
                    described = [frame] if context is own else own.decode(packet)
                    looks = Looks(self._demuxer, described[0] if described else frame, self._corrections)
                yield frame, looks.of(frame)

    def _photos(self) -> Iterator[tuple[av.VideoFrame, Look]]:
        """Each stands alone. It has its own format, whatever its name, and its own turn and colours."""
        colors = None
        for packet in self._demuxer.packets():
            data = bytes(packet)
            header = header_of(data)
            name = next((name for mark, name in _PHOTO_DECODERS.items() if data.startswith(mark)), None)
            name = name or self._demuxer.context.name
            if name == "mjpeg" and is_cut_jpeg(data):
                self._note(f"the JPEG of frame {self._count} is cut short")
            frames = self._decode(open_decoder(name, is_strict=name == "mjpeg"), packet)
            for frame in frames or self._decode(open_decoder(name), packet):
                orientation = (
                    Orientation() if header.orientation == PhotoHeader().orientation else orientation_of(frame)
                )
                pixels = in_srgb(data, header.profile) if header.profile and self._corrections.converts_gamut else None
                if pixels is not None:
                    frame = _frame_like(frame, pixels)
                colors = colors or Colors(frame, None, self._corrections)
                shape = Shape(frame.width, frame.height, Fraction(1), orientation)
                yield frame, Look(shape, colors.encoding_of(frame), had_profile=pixels is not None)

    def _decode(self, context: Any, packet: av.Packet | None) -> list[av.VideoFrame]:
        pulse.beat()
        try:
            frames: list[av.VideoFrame] = context.decode(packet)
        except av.FFmpegError as error:
            self._note(f"a packet does not decode near frame {self._count}: {error.strerror}")
            return []
        if packet is not None and packet.is_corrupt:
            self._note(f"the container marks a packet as corrupt near frame {self._count}")
        return frames

    def _note(self, damage: str) -> None:
        self.damage = self.damage or damage


def _alpha_decoder(own: Any) -> Any:
    context = replace(CodecSetup.of(own), name=_ALPHA_DECODERS[own.name]).open()
    for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(context, name, getattr(own, name))
    return context


def _frame_like(decoded: av.VideoFrame, pixels: Any) -> av.VideoFrame:
    frame = av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
    frame.pts = decoded.pts
    frame.duration = decoded.duration
    return frame
