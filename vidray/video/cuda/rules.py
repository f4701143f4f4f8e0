"""Which streams NVDEC takes: those that the card decodes exactly, and without hiding damage."""

from functools import cache

import av

from ..facts import ProbedVideo
from .card import CODECS, capabilities
from .reuse import Format

_CHROMA_FORMATS = {(2, 2): "420", (2, 1): "422", (1, 1): "444"}
# NVDEC conceals damage in these, and has no status that would tell of it. The cores decode them cheaply.
HIDES_DAMAGE_IN = ("mpeg1video", "mpeg2video", "mpeg4")


def obstacle(device: int, video: ProbedVideo) -> str | None:
    """Why NVDEC must not decode this video. It depends on the card and the stream alone, never on load."""
    stream = video.stream
    look = video.stream.look
    width = look.shape.width
    height = look.shape.height
    if not video.packet_map:
        return video.why_straight
    if video.may_be_interlaced:
        return "interlaced"
    if video.packet_map.syntax.nvdec_obstacle:
        return video.packet_map.syntax.nvdec_obstacle
    if video.is_deinterlaced:
        return "it is deinterlaced, as asked"
    chroma = _chroma_format(stream.pixel_format)
    if stream.codec in HIDES_DAMAGE_IN:
        return f"NVDEC does not report damage in {stream.codec}"
    if stream.codec not in CODECS:
        return f"NVDEC does not decode {stream.codec}"
    card = capabilities(device, stream.codec, chroma, look.encoding.bits) if chroma else None
    if not card or not card.is_supported:
        return f"this card does not decode {stream.codec} in {stream.pixel_format}"
    blocks = -(-width // 16) * -(-height // 16)
    fits = card.min_width <= width <= card.max_width and card.min_height <= height <= card.max_height
    if not fits or blocks > card.max_macroblocks:
        return f"this card does not decode {stream.codec} at {width}x{height}"
    if stream.codec == "mjpeg" and chroma == "444":
        return "NVDEC halves the chroma of 4:4:4 JPEG"
    if (width % 2 or height % 2) and stream.codec == "vp8":
        return "NVDEC resamples vp8 of an odd size"
    if height % 2 and chroma != "444":
        return "NVDEC cuts the last chroma row of an odd height"
    return None


def format_of(video: ProbedVideo) -> Format:
    """Of a video without an obstacle."""
    chroma = _chroma_format(video.stream.pixel_format)
    assert chroma
    return video.stream.codec, chroma, video.stream.look.encoding.bits


@cache
def _chroma_format(pixel_format: str) -> str | None:
    if not pixel_format.startswith(("yuv4", "yuvj4")):
        return None
    described = av.VideoFormat(pixel_format, 16, 16)
    return _CHROMA_FORMATS.get((16 // described.chroma_width(), 16 // described.chroma_height()))
