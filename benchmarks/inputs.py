"""Generate a workload's files, with the encoders' default presets."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from .workloads import LOOP_FRAMES, Encode, Item, Workload

_SOUND_RATE = 44_100
_X265 = "log-level=none:keyint=30:open-gop=0"
_HLG_TAGS = {"color_trc": "arib-std-b67", "color_primaries": "bt2020", "colorspace": "bt2020nc"}
# The extension, encoder, frame rate, pixel format and options.
_CODECS = {
    "h264": ("mp4", "libx264", 30, "yuv420p", {"crf": "23", "g": "150"}),
    "h264-mkv": ("mkv", "libx264", 30, "yuv420p", {"crf": "23", "g": "150"}),
    "av1": ("mp4", "libsvtav1", 30, "yuv420p", {"crf": "30", "g": "2"}),  # as LeRobot stores it
    "hevc": ("mp4", "libx265", 30, "yuv420p10le", {"x265-params": _X265}),
    "hevc-hlg": ("mov", "libx265", 30, "yuv420p10le", {"x265-params": _X265, **_HLG_TAGS}),
    "vp9": ("webm", "libvpx-vp9", 12, "yuv420p", {"crf": "32", "b": "0"}),
    "mpeg4": ("avi", "mpeg4", 25, "yuv420p", {"b": "800k"}),
}


@dataclass(frozen=True)
class Inputs:
    name: Path  # a folder, or a list
    items: list[Item]


def encode_all(workloads: Iterable[Workload], folder: Path, source: Path | None) -> None:
    encodes = {encode for workload in workloads for encode in workload.encodes}
    loops = sorted(set(map(_loop_of, encodes)), key=lambda encode: -encode.size[0])
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_encode, folder, source), loops))
        list(pool.map(partial(_repeat, folder), encodes))


def link_inputs(workload: Workload, folder: Path) -> Inputs:
    """The files are links to a few encodes, which no contender can profit from."""
    links = folder / f"{workload.name}-{workload.files}"
    items = []
    rows = ["path,start,end"]
    links.mkdir(exist_ok=True)
    clips = {encode: workload.clips(encode) for encode in workload.encodes}
    for index in range(workload.files):
        video = path_of(folder, encode := workload.encodes[index % len(workload.encodes)])
        link = links / f"{index:05d}{video.suffix}"
        link.unlink(missing_ok=True)
        link.symlink_to(video)
        items.append((str(link), clips[encode]))
        rate = _CODECS[encode.codec][2]
        rows += [f"{link},{span.start / rate:.3f},{span.stop / rate:.3f}" for span in workload.spans(encode)]
    if workload.ranges:
        links = links.with_suffix(".csv")
        links.write_text("\n".join(rows))
    return Inputs(links, items)


def _loop_of(encode: Encode) -> Encode:
    """An MKV is muxed from an MP4's packets."""
    return replace(encode, frames=min(encode.frames, LOOP_FRAMES), codec=encode.codec.removesuffix("-mkv"))


def path_of(folder: Path, encode: Encode) -> Path:
    width, height = encode.size
    return folder / f"{encode.codec}-{width}x{height}-{encode.frames}-{encode.take}.{_CODECS[encode.codec][0]}"


def _footage(source: Path | None, take: int) -> Iterator[av.VideoFrame]:
    while source:
        with av.open(str(source)) as container:
            yield from islice(container.decode(video=0), take * 7, None)
        take = 0
    # A pan over texture of several scales, with a patch that moves against it and a sensor's noise.
    random = np.random.default_rng(take)
    layers = [random.integers(0, 256, (rows, 2 * rows, 3), np.uint8) for rows in (8, 40, 300)]
    smooth = [np.asarray(Image.fromarray(layer).resize((2560, 1280), Image.Resampling.BICUBIC)) for layer in layers]
    scene = np.average(smooth, 0, (5, 3, 1)).astype(np.uint8)
    noise = random.integers(0, 9, (1500, 3840), np.uint8)
    for number in count():
        left = 3 * number % 1280
        top = number % 560
        pixels = scene[top : top + 720, left : left + 1280] + noise[random.integers(780) :][:720].reshape(720, -1, 3)
        pixels[200:500, (across := 7 * number % 980) : across + 300] = scene[:300, :300]
        yield av.VideoFrame.from_ndarray(pixels, "rgb24")


def _encode(folder: Path, source: Path | None, encode: Encode) -> None:
    path = path_of(folder, encode)
    if path.exists():
        return
    _, encoder, rate, pixel_format, options = _CODECS[encode.codec]
    with av.open(str(unfinished := path.with_stem(f"{path.stem}-part")), "w") as container:
        stream: Any = container.add_stream(encoder, rate, dict(options))
        context = stream.codec_context
        scaler = av.video.reformatter.VideoReformatter()
        (context.width, context.height) = encode.size
        context.pix_fmt = pixel_format
        sound: Any = container.add_stream("aac", _SOUND_RATE) if encode.codec == "h264" else None
        context.thread_type = "FRAME"  # as the ffmpeg program does; slices would make the stream easier to split
        for number, frame in enumerate(islice(_footage(source, encode.take), encode.frames)):
            frame = scaler.reformat(frame, *encode.size, pixel_format)
            frame.pts = number
            frame.time_base = Fraction(1, rate)
            frame.pict_type = av.video.frame.PictureType.NONE
            container.mux(stream.encode(frame))
            container.mux(sound.encode(_noise(number, rate)) if sound else [])
        container.mux([*stream.encode(), *(sound.encode() if sound else ())])
    os.replace(unfinished, path)


def _noise(number: int, frame_rate: int) -> av.AudioFrame:
    """One frame's sound."""
    samples = np.random.default_rng(number).uniform(-0.2, 0.2, (2, _SOUND_RATE // frame_rate)).astype(np.float32)
    sound = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
    sound.sample_rate = _SOUND_RATE
    sound.pts = number * samples.shape[1]
    sound.time_base = Fraction(1, _SOUND_RATE)
    return sound


def _repeat(folder: Path, encode: Encode) -> None:
    path = path_of(folder, encode)
    if path.exists():
        return
    with av.open(str(unfinished := path.with_stem(f"{path.stem}-part")), "w") as container:
        stream = None
        for turn in range(encode.frames // LOOP_FRAMES):
            with av.open(str(path_of(folder, _loop_of(encode)))) as part:
                original: Any = part.streams.video[0]
                stream = stream or container.add_stream_from_template(original, opaque=True)
                shift = turn * LOOP_FRAMES * original.time_base.denominator // _CODECS[encode.codec][2]
                for packet in part.demux(original):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts = packet.pts + shift
                        packet.dts = packet.dts + shift
                        packet.stream = stream
                        container.mux(packet)
    os.replace(unfinished, path)
