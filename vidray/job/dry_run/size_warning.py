"""Warn of a very large raw job before it starts.

The sample is probed while Ray starts, and in a process of its own, since a bad video may crash or hang it.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...display.report import size_advice
from ...format.tables import take_rows
from ...plan.sampling import spread
from ...settings import Settings
from ...storage.location import Location
from ...storage.uris import protocol_of
from .estimate import estimate

_PROBED_VIDEOS, _PATIENCE_SECONDS = 8, 10
_FRAME_BYTES_LEAST, _FRAME_RATE_MOST, _PIXELS_MOST = 12, 240, 3840 * 2160
_REMOTE_FILES_LEAST, _REMOTE_BYTES_LEAST = 200, 1e9  # for fewer, fetching some of them twice is too dear


@contextmanager
def size_warning(
    entries: pa.Table, output: Location, settings: Settings, warn: Callable[[str], None] | None
) -> Iterator[None]:
    sample = take_rows(entries, spread(len(entries), min(len(entries), _PROBED_VIDEOS)))
    scale, is_raw = len(entries) / len(sample), settings.frames and not settings.compress
    if not (
        warn and is_raw and _is_cheap(entries) and size_advice(output, scale * _most_bytes(sample, settings), settings)
    ):
        yield
        return
    plain = replace(settings, split_shots=False, trim_bars=False, scores=False, pad_last_batch=False)
    with tempfile.TemporaryFile() as question:
        pickle.dump((pa.Table.from_pylist(sample.select(_needed(sample)).to_pylist()), output.storage, plain), question)
        question.seek(0)
        code = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import answer; answer()"
        command = [sys.executable, "-c", code, str(Path(__file__).parents[2])]
        process = subprocess.Popen(command, stdin=question, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        yield
        with suppress(subprocess.TimeoutExpired, ValueError):  # the job itself will deal with such videos
            if advice := size_advice(
                output, scale * float(process.communicate(timeout=_PATIENCE_SECONDS)[0]), settings
            ):
                warn(advice)
    finally:
        process.kill()
        process.communicate()


def answer() -> None:
    sample, storage, settings = pickle.load(sys.stdin.buffer)
    storage.export_variables()
    print(estimate(sample, storage, settings, 1, len(sample)).frame_bytes)


def _needed(entries: pa.Table) -> list[str]:
    return [name for name in entries.column_names if name not in ("label", "extra")]


def _is_cheap(entries: pa.Table) -> bool:
    if protocol_of(entries["source"][0].as_py()) == "file":
        return True
    return (
        len(entries["source"].unique()) >= _REMOTE_FILES_LEAST
        or entries["size"].to_numpy().sum() >= _REMOTE_BYTES_LEAST
    )


def _most_bytes(sample: pa.Table, settings: Settings) -> float:
    """More than these entries can give, as far as that is known without opening them."""
    size, length = settings.crop or settings.size, settings.sequence_length
    pixels = size[0] * size[1] if isinstance(size, tuple) else settings.max_pixels or _PIXELS_MOST
    frames = 0.0
    for row in sample.select(["source", "size", "start", "end"]).to_pylist():
        file_bytes = row["size"] or (1e12 if protocol_of(row["source"]) != "file" else 0)
        with suppress(OSError, ValueError):
            file_bytes = file_bytes or os.path.getsize(row["source"])
        span = (row["end"] - (row["start"] or 0)) * _FRAME_RATE_MOST if (row["end"] or 0) > 0 else np.inf
        count = min(file_bytes / _FRAME_BYTES_LEAST, abs(span)) * max(float(settings.fps or 0) / 25, 1)
        picked = 1 if settings.frames_per_video else settings.clips_per_video
        frames += length * (
            picked if picked and not settings.split_shots else 1 + count / (settings.step or length * settings.stride)
        )
    return frames * settings.frame_bytes(pixels, 1)
