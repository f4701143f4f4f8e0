"""Clips as JPEGs or as an MP4, and back. Pictures are [T, H, W, 3] RGB bytes."""

import io
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any

import av
import numpy as np
import simplejpeg
from av.video.reformatter import Interpolation, VideoReformatter

_EXACT = Interpolation.ACCURATE_RND | Interpolation.BITEXACT  # the same bytes on every processor
_TO_YUV = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INP | _EXACT
_TO_RGB = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | _EXACT
_BT601 = 6
_LIMITED_RANGE = 1
_USUAL_RATE = Fraction(25)


class Undecodable(Exception):
    """A stored clip is damaged."""


def encode_jpeg(pictures: np.ndarray, quality: int) -> list[bytes]:
    return [simplejpeg.encode_jpeg(picture, quality, "RGB", "420", fastdct=False) for picture in pictures]


def decode_jpeg(data: np.ndarray, lengths: Sequence[int], pictures: np.ndarray) -> None:
    start = 0
    for length, picture in zip(lengths, pictures, strict=True):
        try:
            decoded = simplejpeg.decode_jpeg(data[start : start + length], buffer=picture)
        except ValueError as error:
            raise Undecodable(str(error)) from None
        if decoded.shape != picture.shape:
            raise Undecodable("a frame has another size")
        start += length


def clip_rate(facts: Mapping[str, Any], fps: Fraction | None) -> Fraction:
    """The rate at which a clip plays: --fps where its frames were taken at that, and else their mean rate."""
    if fps and facts["sample_times"] is not None:
        asked = np.diff(facts["sample_times"][: facts["num_real_frames"]])
        if np.allclose(asked, float(1 / fps)):  # not so where a list picked the times
            return _storable(fps)
    times = facts["timestamps"][: facts["num_real_frames"]]
    if len(times) < 2 or (np.diff(times) < 0).any() or times[-1] == times[0]:
        return _USUAL_RATE
    return _storable(Fraction((len(times) - 1) / (times[-1] - times[0])))


def _storable(rate: Fraction) -> Fraction:
    return min(max(rate.limit_denominator(1001), Fraction(1, 1001)), Fraction(10_000))


def encode_h264(pictures: np.ndarray, crf: int, rate: Fraction) -> bytes:
    file = io.BytesIO()
    height, width = pictures.shape[1:3]
    scaler = VideoReformatter()
    pixel_format = "yuv444p" if width % 2 or height % 2 else "yuv420p"
    options = {"preset": "veryfast", "crf": str(crf), "x264-params": "cpu-independent=1"}
    with av.open(file, "w", "mp4", container_options={"fflags": "+bitexact"}) as container:
        stream: Any = container.add_stream("libx264", rate, options)
        context = stream.codec_context
        context.width = width
        context.height = height
        context.pix_fmt = pixel_format
        context.thread_count = 1
        context.colorspace = _BT601
        context.color_range = _LIMITED_RANGE
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame = scaler.reformat(frame, format=pixel_format, interpolation=_TO_YUV, threads=1)
            frame.pts = number
            frame.time_base = 1 / rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def decode_h264(data: np.ndarray, first: int, pictures: np.ndarray) -> None:
    count = 0
    scaler = VideoReformatter()
    try:
        with av.open(io.BytesIO(data.data), "r", "mp4", container_options={"protocol_whitelist": "none"}) as container:
            context = container.streams.video[0].codec_context
            context.thread_count = 1
            context.options = {"err_detect": "explode"}
            for frame in islice(container.decode(video=0), first, first + len(pictures)):
                if frame.is_corrupt or (frame.height, frame.width) != pictures.shape[1:3]:
                    break
                pictures[count] = scaler.reformat(frame, format="rgb24", interpolation=_TO_RGB, threads=1).to_ndarray()
                count += 1
    except (av.FFmpegError, IndexError) as error:
        raise Undecodable(str(getattr(error, "strerror", error))) from None
    if count < len(pictures):
        raise Undecodable(f"frame {first + count} is damaged or missing")
