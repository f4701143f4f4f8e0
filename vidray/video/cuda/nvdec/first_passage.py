"""Where the project has never run a card or a format, a process compares its first passage with FFmpeg's."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np

from .... import pulse
from ...corrected import passage_frames
from ...frames import Planes, planes_of
from ...tasks import Task
from ..reuse import Format

_JPEG_LEVELS_MOST = 5  # its standard leaves the rounding open. All other formats must be bit-exact.

_verdicts: dict[tuple[int, Format], bool] = {}  # whether NVDEC agrees, for each card
_turns = defaultdict[tuple[int, Format], threading.Lock](threading.Lock)


def is_distrusted(gpu: int, stream_format: Format) -> bool:
    return _verdicts.get((gpu, stream_format)) is False


def check_once(
    gpu: int, stream_format: Format, task: Task, on_nvdec: Callable[[], Generator[Planes, None, None]]
) -> bool:
    """Whether NVDEC may have this format. Damage raises Mismatch, and leaves the question to a later passage."""
    key = gpu, stream_format
    with pulse.expected(False), _turns[key], pulse.expected():
        if key not in _verdicts:
            expected = (planes_of(frame) for _, frame, _ in passage_frames(task))
            with closing(on_nvdec()) as found:
                # No early end: a frame that differs may be damage, which a decoder reports only later.
                are_alike = [agree(*pair, stream_format[0]) for pair in zip(found, expected, strict=True)]
            _verdicts[key] = all(are_alike)
            if not _verdicts[key]:
                codec, chroma, bits = stream_format
                warnings.warn(
                    f"this card's NVDEC gives other pictures than FFmpeg for {codec} in {':'.join(chroma)} and {bits} "
                    "bits, so the cores decode that format; please report it, with the output of `vidray doctor`",
                    stacklevel=1,
                )
    return _verdicts[key]


def agree(found: Planes, expected: Planes, codec: str) -> bool:
    if codec != "mjpeg":
        return all(map(np.array_equal, found, expected))
    # A card may halve the height of JPEG's chroma, so only its mean difference tells.
    luma, *chroma = (
        np.abs(ours.astype(int) - theirs[:: round(len(theirs) / len(ours))])
        for ours, theirs in zip(found, expected, strict=True)
    )
    return bool(max(luma.max(), *(plane.mean() for plane in chroma)) <= _JPEG_LEVELS_MOST)
