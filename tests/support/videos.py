"""Make videos whose frames carry their own number, as a grid of 16 light and dark squares."""

import os
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

SIZE = (192, 160)
X264 = "keyint=12:scenecut=0:bframes=3:b-adapt=0:b-pyramid=normal"
X265 = "keyint=12:scenecut=0:bframes=3:b-adapt=0:log-level=none:pools=none:frame-threads=1:open-gop=0"


def picture(number, size=SIZE):
    """Colour ramps under the grid show a wrong matrix, range, turn or mirror."""
    y, x = np.ogrid[: size[1], : size[0]]
    bit = number >> (y * 4 // size[1] * 4 + x * 4 // size[0]) & 1
    grid = (10 + 140 * bit).astype(np.uint8)
    ramps = x * 90 // size[0], y * 90 // size[1], 45 + 40 * np.sin((x + 3 * number) / 9)
    return np.dstack([grid + ramp.astype(np.uint8) for ramp in ramps])


def number_in(frame):
    height, width = frame.shape[:2]
    centres = frame[height // 8 :: height // 4, width // 8 :: width // 4][:4, :4].mean(axis=-1)
    return int(((centres > 125).ravel() << np.arange(16)).sum())


def numbers_in(frames):
    return [number_in(frame) for frame in frames]


@contextmanager
def scheduling_restored():
    """As root, SVT-AV1 makes its caller a real-time thread, and every Ray started later would inherit that."""
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    yield
    if os.sched_getscheduler(0) != policy:
        os.sched_setscheduler(0, policy, priority)


@scheduling_restored()
def encode(path, codec="libx264", frames=40, size=SIZE, pix_fmt="yuv420p", params="", first=0, **more):
    """`more`: rate, draw and pts (functions of the number), options, muxer, muxer_options, the codec's attributes."""
    assert codec != "libx265" or frames > 2, "x265 takes the dts of so short a stream from uninitialised memory"
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rate, draw = more.pop("rate", 25), more.pop("draw", lambda number: picture(number, size))
    pts, options = more.pop("pts", lambda number: number), {"g": "12", "threads": "1", **more.pop("options", {})}
    if codec in ("libx264", "libx264rgb", "libx265"):
        options |= {
            "preset": "veryfast",
            "crf": "16",
            f"{codec[3:7]}-params": f"{X265 if '5' in codec else X264}:{params}",
        }
    with av.open(
        f"file:{path}", "w", more.pop("muxer", None), container_options=more.pop("muxer_options", {})
    ) as output:
        stream = output.add_stream(codec, rate, options)
        context = stream.codec_context
        (context.width, context.height), context.pix_fmt = size, pix_fmt
        if "crf" not in options:
            context.bit_rate = 2_000_000
        for name, value in more.items():
            setattr(context, name, value)
        for number in range(first, first + frames):
            frame = draw(number)
            if isinstance(frame, np.ndarray):
                frame = av.VideoFrame.from_ndarray(frame, "rgba" if frame.shape[2] == 4 else "rgb24")
            frame.pts, frame.time_base = pts(number), Fraction(1, rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return Path(path)


def rewrite(path, change, **encoding):
    """Encode, then mux change(packets), a list of (data, pts, dts, is_keyframe) with times in 1/25 s."""
    plain = encode(path.with_name("plain-" + path.name + ".mp4"), **encoding)
    with av.open(str(plain)) as source, av.open(str(path), "w") as output:
        stream, scale = output.add_stream_from_template(source.streams.video[0]), source.streams.video[0].time_base
        tick = scale.denominator // 25
        packets = [(bytes(p), p.pts // tick, p.dts // tick, p.is_keyframe) for p in source.demux(video=0) if p.size]
        for data, pts, dts, is_keyframe in change(packets):
            packet = av.Packet(data)
            packet.pts, packet.dts, packet.is_keyframe = pts, dts, is_keyframe
            packet.time_base, packet.duration, packet.stream = Fraction(1, 25), 1, stream
            output.mux(packet)
    plain.unlink()
    return path


def set_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    start = data.index(b"tkhd") + 44
    data[start : start + 20] = (np.array([a, b, 0, c, d]) * 65536).astype(">i4").tobytes()
    path.write_bytes(data)
    return path


def cut_before(path, frame):
    """The bytes of a TS without B-frames, up to this frame. Such a cut shows no damage."""
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.size]
    return path.read_bytes()[: places[frame]]
