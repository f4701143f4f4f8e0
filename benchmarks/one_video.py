"""Reads of one video, with vidray.Video, TorchCodec and Decord."""

import gc
import os
import random
import tempfile
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import vidray
from vidray.plan.sampling import spread

from .inputs import path_of
from .rows import Measure, Measures, Row
from .workloads import Encode

Opener = Callable[[str], Any]  # gives a function from frame numbers to frames, as [T, H, W, C] on the host
_FRAMES = 32
_SIDE = 448
_WINDOWS = 20
_WINDOW_FRAMES = 16
_SINGLE_FRAMES = 200
_LEVELS_APART_MOST = 6  # the peers' filters and colour conversions differ
_READS = 3


@dataclass(frozen=True)
class Case:
    """A file, and the calls that one measurement makes on it."""

    name: str
    encode: Encode
    window: int = 0  # frames in each random call on an open file; 0: open it, and take spread frames at _SIDE
    calls: int = 1

    @property
    def picks(self) -> list[list[int]]:
        if not self.window:
            return [spread(self.encode.frames, _FRAMES).tolist()]
        starts = random.Random(0).sample(range(self.encode.frames - self.window), self.calls)
        return [list(range(start, start + self.window)) for start in starts]


CASES = [
    Case("10 s at 360p", Encode((640, 360), take=1)),
    Case("10 s at 1080p", Encode((1920, 1080), take=2)),
    Case("20 minutes at 720p", Encode((1280, 720), 36_000)),
    Case("20 windows of an open MKV", Encode((640, 360), 36_000, "h264-mkv", take=1), _WINDOW_FRAMES, _WINDOWS),
    Case("200 frames of an open AV1 file", Encode((640, 480), 3000, "av1"), 1, _SINGLE_FRAMES),
]


def rows_of(case: Case, folder: Path, has_gpu: bool) -> Iterator[Row]:
    """Each device is set against the peers' best on that device. A file that is open is read with one thread."""
    for device in ("cpu", "gpu") if has_gpu and not case.window else ("cpu",):
        name = f"{case.name}, on the {'GPU' if device == 'gpu' else 'cores'}" if not case.window else case.name
        with tempfile.TemporaryDirectory() as links:
            names = _new_names(path_of(folder, case.encode), Path(links))
            side = None if case.window else _SIDE
            own = partial(_open_vidray, device=device, side=side, threads=1 if case.window else None)
            measure = partial(_measure, case, names, expected=own(next(names))(case.picks[-1]))
            others: dict[str, dict[str, Measure]] = {}
            for peer, mode, opener in _peers(device, side):
                others.setdefault(peer, {})[mode] = partial(measure, opener)
            yield Row("one video", name, partial(measure, own), others, is_time=True, task=name)


def _peers(device: str, side: int | None) -> Iterator[tuple[str, str, Opener]]:
    threads = {"FFmpeg's threads": 0, "a thread for each core": len(os.sched_getaffinity(0))}
    for words, number in (threads if side and device == "cpu" else {"one thread": 1}).items():
        for mode in ("exact", "approximate"):
            opener = partial(_open_torchcodec, device=device, side=side, mode=mode, threads=number)
            yield "TorchCodec", f"{mode}, {words}", opener
        if device == "cpu" and find_spec("decord"):
            yield "Decord", words, partial(_open_decord, side=side, threads=number)


def _new_names(path: Path, folder: Path) -> Iterator[str]:
    """A new link for each opening, so that vidray's cache of probes is of no use."""
    for number in count():
        link = folder / f"{number}-{path.name}"
        link.unlink(missing_ok=True)
        link.symlink_to(path.absolute())
        yield str(link)


def _open_vidray(path: str, device: str, side: int | None, threads: int | None) -> Any:
    return vidray.Video(path, device=device, size=side, threads=threads).__getitem__


def _open_torchcodec(path: str, device: str, side: int | None, mode: str, threads: int) -> Any:
    decoders = import_module("torchcodec.decoders")
    resize = import_module("torchvision.transforms.v2.functional").resize
    place = "cuda" if device == "gpu" else "cpu"
    decoder = decoders.VideoDecoder(path, device=place, seek_mode=mode, num_ffmpeg_threads=threads)

    def frames_at(numbers: list[int]) -> Any:
        frames = decoder.get_frames_at(numbers).data
        return (resize(frames, [side, side]) if side else frames).cpu().permute(0, 2, 3, 1).numpy()

    return frames_at


def _open_decord(path: str, side: int | None, threads: int) -> Any:
    decord = import_module("decord")
    try:
        reader = decord.VideoReader(path, width=side or -1, height=side or -1, num_threads=threads)
    except decord.DECORDError as error:  # it has no decoder for AV1
        raise RuntimeError(str(error).splitlines()[0]) from None
    return lambda numbers: reader.get_batch(numbers).asnumpy()


def _measure(case: Case, names: Iterator[str], opener: Opener, expected: np.ndarray) -> Measures:
    """The first read warms the reader up, and is checked."""

    def read() -> Any:
        frames_at = opened or opener(next(names))
        for numbers in case.picks:
            frames = frames_at(numbers)
        return frames

    opened = opener(next(names)) if case.window else None
    levels = np.abs(read() - expected.astype(np.int16)).mean()
    if levels > _LEVELS_APART_MOST:
        raise RuntimeError(f"it gives other frames, {levels:.1f} levels apart")
    return {"milliseconds": 1000 * median(timeit.repeat(read, gc.enable, repeat=_READS, number=1))}
