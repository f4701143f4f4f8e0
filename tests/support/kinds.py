"""One generated video for each kind that breaks readers."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import av
import numpy as np

from .videos import SIZE, encode, picture, rewrite, set_matrix


@dataclass(frozen=True)
class Kind:
    make: Callable
    nvdec: bool | None = True  # on any recent card; None where cards differ
    status: str = "ok"


def plain(nvdec=True, **encoding):
    return Kind(partial(encode, **encoding), nvdec)


def changed(change, nvdec=True, status="ok", **encoding):
    return Kind(partial(rewrite, change=change, **encoding), nvdec, status)


def turned(*matrix):
    return Kind(lambda path: set_matrix(encode(path), *matrix))


def joined(*parts):
    def make(path):
        path.write_bytes(b"".join([encode(path, **part).read_bytes() for part in parts]))

    return make


def cut_short(**encoding):
    def make(path):
        data = encode(path, **encoding).read_bytes()
        path.write_bytes(data[: len(data) * 2 // 3])

    return Kind(make, False, "partial")


def spoil(how):
    return lambda packets: [(how(data) if index == 13 else data, *rest) for index, (data, *rest) in enumerate(packets)]


def pack_b_frames(packets):
    """As DivX does: each B-frame rides with the frame before it, and a placeholder takes its place."""
    data = [packet[0] for packet in packets]
    data[0] = b"\0\0\1\xb2DivX503b1393p" + data[0]
    for index in range(1, len(data)):
        if packets[index][1] < packets[index - 1][1]:
            data[index - 1], data[index] = data[index - 1] + data[index], UNCODED_FRAME
    return [(item, index, index, packets[index][3]) for index, item in enumerate(data)]


UNCODED_FRAME = b"\0\0\1\xb6\x50\x4f"


def write_fields(path):
    """Raw H.264 with one uncompressed field in each packet. x264 cannot code fields apart."""

    def golomb(*values):
        return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)

    def packed(bits):
        return int(bits + "0" * (-len(bits) % 8), 2).to_bytes((len(bits) + 7) // 8)

    columns, rows = SIZE[0] // 16, SIZE[1] // 32
    units = [b"\x67\x4d\x00\x1e" + packed(golomb(0, 4, 2, 1) + "0" + golomb(columns - 1, rows - 1) + "001001")]
    units.append(b"\x68" + packed(golomb(0, 0) + "00" + golomb(0, 0, 0) + "000" + golomb(0, 0, 0) + "0001"))
    for number, bottom in np.ndindex(6, 2):
        is_idr, field = not number and not bottom, picture(number).mean(axis=-1).astype(np.uint8)[bottom::2]
        bits = golomb(0, 7, 0) + f"{number:08b}1{bottom}" + (golomb(0) + "00" if is_idr else "0") + golomb(0)
        unit = b"\x65" if is_idr else b"\x61"
        for block in field.reshape(rows, 16, columns, 16).swapaxes(1, 2).reshape(-1, 256):
            unit, bits = unit + packed(bits + golomb(25)) + block.tobytes() + b"\x80" * 128, ""
        units.append(unit + b"\x80")
    path.write_bytes(b"".join(b"\0\0\0\1" + unit for unit in units))


def write_aspect_in_stream_only(path):
    """Neither the MP4's `pasp` box nor its track's width says that the pixels are wide."""
    data = bytearray(encode(path, sample_aspect_ratio=Fraction(2)).read_bytes().replace(b"pasp", b"free"))
    start = data.index(b"tkhd") + 80
    data[start : start + 4] = (SIZE[0] << 16).to_bytes(4)
    path.write_bytes(data)


def write_streams(path, sizes=(), cover=False, audio=False):
    with av.open(str(path), "w") as output:
        streams = [output.add_stream("libx264", 25, width=width, height=height) for width, height in sizes]
        for stream in streams:
            stream.disposition = av.stream.Disposition.default if stream is streams[-1] else av.stream.Disposition(0)
        if cover:
            still = output.add_stream("mjpeg", 25, width=640, height=480, pix_fmt="yuvj420p")
            still.disposition = av.stream.Disposition.attached_pic
        if audio:
            sound = output.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            output.mux(sound.encode(silence) + sound.encode())
        for stream, size, count in [
            *zip(streams, sizes, [20] * 9, strict=False),
            *([(still, SIZE, 1)] if cover else []),
        ]:
            for number in range(count):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number, size), "rgb24")))
            output.mux(stream.encode())


FAST_VPX = {"deadline": "realtime", "cpu-used": "8"}
H265 = {"codec": "libx265"}
KINDS = {
    **{f"h264.{extension}": plain() for extension in ("mp4", "mov", "mkv", "avi", "ts", "mts", "flv", "h264")},
    "h264.mpg": plain(muxer="vob"),
    "fragmented.mp4": plain(muxer_options={"movflags": "frag_keyframe+empty_moov"}),
    "baseline.mp4": plain(params="bframes=0:cabac=0"),
    "slices.mp4": plain(params="slices=3:cqm=jvt"),
    "open_gop.mp4": plain(params="open-gop=1"),
    "intra_refresh.mp4": plain(params="intra-refresh=1:bframes=0"),
    "one_frame.mp4": plain(frames=1),
    "hevc.mp4": plain(**H265),
    "hevc.hevc": plain(**H265),
    "hevc_open_gop.mp4": plain(**H265, params="open-gop=1"),
    "hevc_open_gop.ts": plain(**H265, params="open-gop=1"),
    "hevc_decodable_leading.mp4": plain(**H265, params="radl=2:min-keyint=12"),
    "hevc_temporal_layers.mp4": plain(**H265, params="temporal-layers=3"),
    "vp8.webm": plain(None, codec="libvpx", options=FAST_VPX),
    "vp9.webm": plain(codec="libvpx-vp9", options=FAST_VPX),
    "vp9_hidden.webm": plain(
        codec="libvpx-vp9", options={"lag-in-frames": "16", "auto-alt-ref": "1", "g": "30", **FAST_VPX}
    ),
    "av1.mkv": plain(None, codec="libsvtav1", options={"preset": "12", "crf": "20"}),
    "mpeg1.mpg": plain(False, codec="mpeg1video", options={"bf": "2"}),
    "mpeg2.mpg": plain(False, codec="mpeg2video", options={"bf": "2"}),
    "mpeg4.avi": plain(False, codec="mpeg4", options={"bf": "2"}),
    "mpeg4.mp4": plain(False, codec="mpeg4", size=(640, 320)),
    "mjpeg.avi": plain(codec="mjpeg", pix_fmt="yuvj422p"),
    "mjpeg_420.avi": plain(codec="mjpeg", pix_fmt="yuvj420p", frames=10),
    "mjpeg_444.avi": plain(False, codec="mjpeg", pix_fmt="yuvj444p"),
    "wmv2.wmv": plain(False, codec="wmv2"),
    "sorenson.flv": plain(False, codec="flv"),
    "prores.mov": plain(False, codec="prores", pix_fmt="yuv422p10le", frames=10),
    # Timelines
    "variable_rate.mp4": plain(pts=lambda number: number + number**2 // 20),
    "late_start.mkv": plain(pts=lambda number: number + 200),
    "edit_list.mp4": changed(lambda packets: [(data, pts - 17, dts - 17, key) for data, pts, dts, key in packets]),
    "repeated_pts.mkv": changed(lambda ps: [(d, p // 2 * 2, p // 2 * 2, k) for d, p, _, k in ps], params="bframes=0"),
    "disordered_pts.mp4": changed(lambda packets: [(d, i, i, key) for i, (d, _, _, key) in enumerate(packets)]),
    "restarting_pts.ts": Kind(joined({"frames": 24}, {"frames": 24, "first": 24, "pts": lambda n: n - 24}), None, None),
    "false_keyframes.mp4": changed(lambda packets: [(*packet[:3], True) for packet in packets]),
    "mid_gop.ts": changed(lambda packets: packets[5:], False, None),
    "packed_b.avi": changed(pack_b_frames, False, codec="mpeg4", options={"bf": "1"}),
    "uncoded_frames.avi": changed(spoil(lambda _: UNCODED_FRAME), False, codec="mpeg4"),
    "fields.h264": Kind(write_fields, False),
    # Streams
    "two_streams.mkv": Kind(partial(write_streams, sizes=[(64, 48), SIZE])),
    "two_streams.mp4": Kind(partial(write_streams, sizes=[(64, 48), SIZE])),
    "cover.mp4": Kind(partial(write_streams, sizes=[SIZE], cover=True, audio=True)),
    "more_references.h264": Kind(
        joined({"frames": 12, "params": "ref=1:bframes=0"}, {"frames": 28, "first": 12, "params": "ref=9:bframes=0"})
    ),
    # Pixels
    "bt709.mp4": plain(colorspace=1),
    "bt709_full.mp4": plain(colorspace=1, color_range=2),
    "bt601_full.mp4": plain(colorspace=6, color_range=2),
    "bt2020_10bit.mp4": plain(**H265, pix_fmt="yuv420p10le", colorspace=9, color_trc=16),
    "hevc_12bit.mp4": plain(**H265, pix_fmt="yuv420p12le", frames=10),
    "hevc_444_odd.mp4": plain(**H265, pix_fmt="yuv444p", size=(193, 161), frames=10),
    "h264_422_10bit.mp4": plain(None, pix_fmt="yuv422p10le"),
    "h264_444.mp4": plain(None, pix_fmt="yuv444p"),
    "h264_rgb.mkv": plain(False, codec="libx264rgb", pix_fmt="rgb24"),
    "gray.mkv": plain(False, codec="ffv1", pix_fmt="gray", frames=10),
    "gray_16bit.mov": plain(False, codec="png", pix_fmt="gray16be", frames=4),
    "rgb.mov": plain(False, codec="png", pix_fmt="rgb24", frames=10),
    "raw_bgr.avi": plain(False, codec="rawvideo", pix_fmt="bgr24", frames=10),
    "rgb_15bit.avi": plain(False, codec="rawvideo", pix_fmt="rgb555le", frames=4),
    "raw_yuyv.avi": plain(False, codec="rawvideo", pix_fmt="yuyv422", frames=10),
    "palette.gif": plain(False, codec="gif", pix_fmt="rgb8", frames=10),
    "hevc_444_10bit.mp4": plain(**H265, pix_fmt="yuv444p10le", frames=10),
    "vp9_odd_width.webm": plain(codec="libvpx-vp9", size=(193, 160), options=FAST_VPX),
    "vp9_odd.webm": plain(False, codec="libvpx-vp9", size=(193, 161), options=FAST_VPX),
    "mpeg2_odd.mkv": plain(False, codec="mpeg2video", size=(193, 161)),
    "crop_226.mp4": plain(size=(226, 162)),
    "crop_238.mp4": plain(size=(238, 174)),
    "larger.mp4": plain(size=(400, 300)),
    "wide_pixels.mp4": plain(sample_aspect_ratio=Fraction(2)),
    "wide_pixels_in_stream.mp4": Kind(write_aspect_in_stream_only),
    "turned_90.mp4": turned(0, 1, -1, 0),
    "turned_180.mp4": turned(-1, 0, 0, -1),
    "turned_270.mp4": turned(0, -1, 1, 0),
    "mirrored.mp4": turned(-1, 0, 0, 1),
    "turned_and_mirrored.mp4": turned(0, 1, 1, 0),
    "interlaced_h264.ts": plain(False, params="interlaced=1"),
    "interlaced_mpeg2.ts": plain(False, codec="mpeg2video", options={"flags": "+ilme+ildct"}),
    "size_change.h264": Kind(joined({"frames": 13}, {"frames": 14, "first": 13, "size": (320, 176)}), False),
    # Damage
    "truncated.mp4": cut_short(muxer_options={"movflags": "faststart"}),
    "truncated.mkv": cut_short(),
    "truncated.avi": cut_short(codec="mpeg4"),
    "bad_lengths.mp4": changed(spoil(lambda data: b"\x7f" + data[1:]), False, "partial"),
    "zeroed.mp4": changed(spoil(lambda data: data[:20] + bytes(40) + data[60:]), False, "partial"),
    "lost_frame.mkv": changed(lambda packets: packets[:17] + packets[18:], False, "partial"),
    "cut_slice.mp4": changed(spoil(lambda data: (26).to_bytes(4) + data[4:30]), False, "partial"),
}
