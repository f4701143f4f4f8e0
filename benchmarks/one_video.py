"""Time one video's reads, with vidray.Video, TorchCodec and Decord: python -m benchmarks.one_video"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count, product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

import vidray
from vidray.plan.sampling import spread

from . import card
from .inputs import encode_all, path_of
from .workloads import Encode, Workload

Read = Callable[[], Any]  # gives the last frames that it read, as [T, H, W, C] on the host
_FRAMES = 32
_SIDE = 448
_WINDOWS = 20
_WINDOW_FRAMES = 16
_SINGLE_FRAMES = 200
_LEVELS_APART_MOST = 6  # the peers' filters and colour conversions differ
_WORTH_REPEATING = 1.5  # a mode that is so much slower than its reader's best is tried only once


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
    Case("windows of an MKV", Encode((640, 360), 36_000, "h264-mkv", take=1), _WINDOW_FRAMES, _WINDOWS),
    Case("frames of AV1", Encode((640, 480), 3000, "av1"), 1, _SINGLE_FRAMES),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="loop this video to make the inputs (default: a generated scene)")
    parser.add_argument("--inputs", type=Path, help="keep the generated files here, for the next run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", nargs="+", default=[""], metavar="TEXT", help="the cases with this in their name")
    options = parser.parse_args()
    has_gpu = torch.cuda.is_available()
    print(f"{card.name() if has_gpu else 'No GPU'}, {len(os.sched_getaffinity(0))} cores; milliseconds, as medians")
    cases = [case for case in CASES if any(word in case.name for word in options.cases)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.inputs or Path(scratch)
        folder.mkdir(exist_ok=True)
        encode_all([Workload(case.name, (case.encode,), files=1) for case in cases], folder, options.source)
        for case in cases:
            names = _new_names(path_of(folder, case.encode), Path(scratch))
            for device in ("cpu", "gpu") if has_gpu and not case.window else ("cpu",):
                _report(f"{case.name}, {device}", _measure(dict(_contenders(case, names, device)), options.repeats))


def _new_names(path: Path, folder: Path) -> Iterator[str]:
    """A new link for each opening, so that vidray's cache of probes is of no use."""
    for number in count():
        link = folder / f"{number}-{path.name}"
        link.unlink(missing_ok=True)
        link.symlink_to(path.absolute())
        yield str(link)


def _contenders(case: Case, names: Iterator[str], device: str) -> Iterator[tuple[tuple[str, str], Read]]:
    """Each reader, in each of its modes. A file that is already open is read with one thread."""
    side = None if case.window else _SIDE
    threads = [1] if case.window else [0, len(os.sched_getaffinity(0))]
    openers: dict[tuple[str, str], Callable[[str], Any]] = {
        ("vidray", ""): partial(_open_vidray, device=device, side=side, threads=1 if case.window else None)
    }
    for mode, number in product(("exact", "approximate"), threads if device == "cpu" else [1]):
        openers["TorchCodec", f"{mode}, {number} threads"] = partial(
            _open_torchcodec, device=device, side=side, mode=mode, threads=number
        )
    for number in threads if device == "cpu" and find_spec("decord") else ():
        openers["Decord", f"{number} threads"] = partial(_open_decord, side=side, threads=number)

    def read(opener: Callable[[str], Any], opened: Any) -> Any:
        frames_at = opened or opener(next(names))
        for numbers in case.picks:
            frames = frames_at(numbers)
        return frames

    for name, opener in openers.items():
        try:
            yield name, partial(read, opener, opener(next(names)) if case.window else None)
        except Exception as error:  # Decord has no decoder for AV1
            if name[0] == "vidray":
                raise
            print(f"  {name[0]} cannot open it: {str(error).splitlines()[0]}")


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
    reader = import_module("decord").VideoReader(path, width=side or -1, height=side or -1, num_threads=threads)
    return lambda numbers: reader.get_batch(numbers).asnumpy()


def _measure(contenders: dict[tuple[str, str], Read], repeats: int) -> dict[tuple[str, str], list[float]]:
    """After a turn that warms each up and checks its frames, they take turns."""
    expected = contenders["vidray", ""]().astype(np.int16)
    seconds: dict[tuple[str, str], list[float]] = {}
    for name, read in contenders.items():
        levels = np.abs(read() - expected).mean()
        if levels > _LEVELS_APART_MOST:
            print(f"  {' '.join(name)} gives other frames, {levels:.1f} levels apart")
        seconds[name] = []
    for _, (name, read) in product(range(repeats), contenders.items()):
        best = min((min(times) for other, times in seconds.items() if other[0] == name[0] and times), default=0)
        if not seconds[name] or min(seconds[name]) < _WORTH_REPEATING * best:
            began = time.perf_counter()
            read()
            seconds[name].append(time.perf_counter() - began)
    return seconds


def _report(title: str, seconds: dict[tuple[str, str], list[float]]) -> None:
    best: dict[str, tuple[float, str]] = {}
    for (reader, mode), times in seconds.items():
        best[reader] = min(best.get(reader, (np.inf, "")), (1000 * median(times), mode))
    parts = [f"{reader} {time:,.0f}{mode and f' ({mode})'}" for reader, (time, mode) in best.items()]
    own, _ = best.pop("vidray")
    print(f"{title}: {'; '.join(parts)}; the best peer over vidray {min(best.values())[0] / own:.2f}", flush=True)


if __name__ == "__main__":
    main()
