"""A clip's scores. docs/shots.md defines them."""

from typing import Any

from ..settings.rules import SCORES

_PIXELS_AT_ONCE = 1 << 18  # stays in a core's cache


def score(gray: Any) -> dict[str, float]:
    """`gray` is [T, H, W] bytes, in NumPy or CuPy."""
    count = len(gray)
    pixels = gray[0].size
    brightness = sharpness = motion = 0.0
    step = max(_PIXELS_AT_ONCE // pixels, 1)
    for first in range(0, count, step):
        with_next = gray[first : first + step + 1].astype("int16")
        frames = with_next[:step]
        brightness += int(frames.sum(axis=2, dtype="int32").sum())
        motion += int(abs(with_next[1:] - with_next[:-1]).sum(axis=2, dtype="int32").sum())
        if min(frames.shape[1:]) > 2:
            laplacian = frames[:, 1:-1, 1:-1] * -4
            for neighbours in (frames[:, :-2, 1:-1], frames[:, 2:, 1:-1], frames[:, 1:-1, :-2], frames[:, 1:-1, 2:]):
                laplacian += neighbours
            values = laplacian.reshape(len(frames), -1).astype("float32")
            means = values.mean(axis=1)
            values *= values
            sharpness += float((values.mean(axis=1) - means * means).clip(0).sum())
    results = brightness / (count * pixels), sharpness / count, motion / (max(count - 1, 1) * pixels)
    return dict(zip(SCORES, results, strict=True))
