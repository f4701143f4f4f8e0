"""HDR, interlaced and transparent videos, and what they should look like, from the standards' formulas."""

import av
import numpy as np
from PIL import Image

from .videos import encode

M1, M2, C1, C2, C3 = 0.1593017578125, 78.84375, 0.8359375, 18.8515625, 18.6875
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593])


def pq_signal(nits):
    power = (np.asarray(nits) / 10_000) ** M1
    return ((C1 + C2 * power) / (1 + C3 * power)) ** M2


def pq_nits(signal):
    root = signal ** (1 / M2)
    return 10_000 * (np.maximum(root - C1, 0) / (C2 - C3 * root)) ** (1 / M1)


def hlg_signal(nits):
    """For a display of 1,000 nits, whose gamma acts on each channel."""
    scene = (nits / 1000) ** (1 / 1.2)
    return np.where(
        scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    )


def tone_mapped_grey(nits, peak):
    """BT.2390's curve, in levels of 255."""
    top = pq_signal(peak)
    signal, target = np.minimum(pq_signal(nits) / top, 1), pq_signal(203) / top
    knee = 1.5 * target - 0.5
    t = (signal - knee) / (1 - knee)
    spline = (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (-2 * t**3 + 3 * t**2) * target
    return 255 * (pq_nits(np.where(signal < knee, signal, spline) * top) / 203) ** (1 / 2.4)


def frame_of(planes, pixel_format):
    frame = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], pixel_format)
    for plane, samples in zip(frame.planes, planes, strict=True):
        np.frombuffer(plane, samples.dtype).reshape(plane.height, -1)[:, : plane.width] = samples
    return frame


def write_hdr(path, signal, transfer, params=""):
    """`signal` is coded R, G and B in BT.2020, from 0 to 1, and is flat over each 2x2 pixels. Lossless HEVC."""
    luma = signal @ BT2020_LUMA
    blue, red = ((signal[..., 2] - luma) / 1.8814)[::2, ::2], ((signal[..., 0] - luma) / 1.4746)[::2, ::2]
    planes = [plane.round().astype(np.uint16) for plane in (64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red)]
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": {"pq": 16, "hlg": 18}[transfer]}
    size, pixel_format = luma.shape[::-1], "yuv420p10le"
    return encode(
        path,
        "libx265",
        3,
        size,
        pixel_format,
        f"lossless=1:{params}",
        draw=lambda _: frame_of(planes, pixel_format),
        **tags,
    )


def scene(moment, speed, size=(256, 192)):
    """A grey texture with detail at several scales, which moves by `speed` pixels a field."""
    noise = np.random.default_rng(0)
    layers = [Image.fromarray(noise.integers(0, 256, (rows, 4 * rows), np.uint8)) for rows in (6, 24, 64)]
    texture = np.average([layer.resize((4 * size[1], size[1]), Image.BICUBIC) for layer in layers], 0, (3, 2, 1))
    return np.repeat(texture[:, moment * speed :][:, : size[0], None], 3, 2).round().astype(np.uint8)


def write_interlaced(path, speed, top_first, codec="libx264", frames=30, **more):
    """Frame n has the scene's moments 2n and 2n + 1."""

    def woven(number):
        picture, later_rows = scene(2 * number, speed), slice(int(top_first), None, 2)
        picture[later_rows] = scene(2 * number + 1, speed)[later_rows]
        return picture

    plain = encode(path.with_name("plain.nut"), "ffv1", frames, (256, 192), draw=woven)
    with av.open(str(plain)) as source, av.open(str(path), "w") as output:
        options = {"flags": "+ilme+ildct", "g": "6", "bf": "2", "threads": "1", **more.pop("options", {"crf": "4"})}
        stream = output.add_stream(codec, 25, options, width=256, height=192, **more)
        graph = av.filter.Graph()
        order = graph.add("setfield", "tff" if top_first else "bff")
        graph.link_nodes(graph.add_buffer(source.streams.video[0]), order, graph.add("buffersink")).configure()
        for frame in source.decode(video=0):
            graph.vpush(frame)
            flagged = graph.vpull()
            flagged.pict_type = av.video.frame.PictureType.NONE
            output.mux(stream.encode(flagged))
        output.mux(stream.encode())
    return path


def psnr(pixels, expected):
    return 10 * np.log10(255**2 / np.mean((pixels.astype(float) - expected) ** 2))
