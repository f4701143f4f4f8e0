"""What vidray should give, worked out without it: a straight decode, colour in floating point, and Pillow's resize."""

from contextlib import suppress

import av
import numpy as np
from PIL import Image

FILTERS = {"linear": Image.BILINEAR, "cubic": Image.BICUBIC, "lanczos": Image.LANCZOS, "nearest": Image.NEAREST}


def decode(path):
    frames = []
    with av.open(f"file:{path}") as container:
        stream = container.streams.best("video")
        stream.codec_context.thread_count = 1
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                frames += packet.decode()
    return frames


def resize(pixels, size, interpolation="linear"):
    channels = np.moveaxis(np.atleast_3d(pixels), -1, 0).astype(np.float32)
    return np.stack([Image.fromarray(channel).resize(size, FILTERS[interpolation]) for channel in channels], axis=-1)


def to_rgb(frame):
    """The upright frame at full size."""
    if frame.format.name == "yuyv422":
        frame = frame.reformat(format="yuv422p")
    if frame.format.name.startswith("yuv"):
        bits, size = frame.format.components[0].bits, (frame.width, frame.height)
        planes = [
            np.frombuffer(p, "u2" if bits > 8 else "u1").reshape(p.height, -1)[:, : p.width] for p in frame.planes
        ]
        y, u, v = (resize(plane, size)[..., 0] / 2 ** (bits - 8) for plane in planes)
        u, v = u - 128, v - 128
        if frame.color_range != 2:
            y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
        kr, kb = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}.get(int(frame.colorspace), (0.299, 0.114))
        red, blue = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
        pixels = np.stack([red, (y - kr * red - kb * blue) / (1 - kr - kb), blue], axis=-1).clip(0, 255)
    else:
        pixels = frame.to_ndarray(format="rgb24").astype(np.float32)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    # The matrix sends a stored pixel (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] // 65536
    y, x = np.mgrid[: frame.height, : frame.width]
    columns, rows = a * x + c * y, b * x + d * y
    upright = np.empty((np.ptp(rows) + 1, np.ptp(columns) + 1, 3), np.float32)
    upright[rows - rows.min(), columns - columns.min()] = pixels
    return upright


def mean_error(pixels, expected):
    assert pixels.shape == expected.shape
    return float(np.abs(pixels.astype(np.float64) - expected).mean())
