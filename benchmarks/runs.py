"""Whole jobs: vidray's real Ray job, and one ffmpeg process for each core."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import vidray
from vidray.settings import flag
from vidray.store.ledger import Ledger, Marker
from vidray.store.location import Storage

from .team import require_same_frames
from .workloads import Workload

CORES = len(os.sched_getaffinity(0))
_WARM_UP_SHARE = 0.25


@dataclass(frozen=True)
class JobResult:
    steady_rate: float
    whole_seconds: float
    bytes_per_frame: float
    actor_bytes: int
    gpu_bytes: int


def run_vidray(inputs: Path, workload: Workload, folder: Path, device: str, expected: np.ndarray) -> JobResult:
    flags = [word for name, value in workload.options.items() for word in (flag(name), str(value))]
    with tempfile.TemporaryDirectory(dir=folder) as output:
        script = Path(__file__).parents[1] / "jobs/materialize.py"
        idle_gpu_bytes, actor_bytes, gpu_bytes, began = _gpu_bytes(), 0, 0, time.monotonic()
        job = psutil.Popen([sys.executable, script, inputs, "--output", output, "--device", device, "--quiet", *flags])
        while job.poll() is None:
            with suppress(psutil.Error):
                actors = [child for child in job.children(recursive=True) if "UnitActor" in " ".join(child.cmdline())]
                actor_bytes = max([actor_bytes, *(actor.memory_info().rss for actor in actors)])
                gpu_bytes = max(gpu_bytes, _gpu_bytes() - idle_gpu_bytes)
                job.wait(1)
        seconds = time.monotonic() - began
        if not Path(output, "dataset.json").exists():
            raise RuntimeError("vidray's job did not finish")

        dataset = vidray.open(output)
        numbers = np.concatenate(dataset.clips["frame_numbers"].to_pylist())
        if numbers[numbers >= 0].tolist() != workload.wanted * workload.files:
            raise RuntimeError("vidray wrote other frames than were asked for")
        require_same_frames("vidray", dataset[len(dataset) - len(workload.clips)].frames, expected)
        markers = list(Ledger(Storage().locate(output)).markers().values())
    bytes_per_frame = sum(marker.totals["bytes"] for marker in markers) / (numbers >= 0).sum()
    return JobResult(steady_rate(markers), seconds, bytes_per_frame, actor_bytes, gpu_bytes)


def steady_rate(markers: list[Marker]) -> float:
    """Frames a second from when a quarter are done until the last unit's marker, so with every shard written.

    A unit's frames are taken as spread evenly over its time. For a single file, that counts its scan and warm-up too.
    """
    starts, ends, frames = np.array([(m.started, m.finished, m.totals["frames"]) for m in markers]).T
    times = np.sort([*starts, *ends])
    done = ((times[:, None] - starts) / (ends - starts)).clip(0, 1) @ frames
    warm = np.interp(_WARM_UP_SHARE * frames.sum(), done, times)
    return float((1 - _WARM_UP_SHARE) * frames.sum() / (times[-1] - warm))


def run_ffmpeg(inputs: Path, workload: Workload, folder: Path, expected: np.ndarray) -> float:
    """Seconds to write the same frames as raw RGB."""
    side = workload.side
    filters = rf"select=not(mod(n\,{workload.stride})),scale={side}:{side}:flags=bilinear,format=rgb24"
    with tempfile.TemporaryDirectory(dir=folder) as output:

        def convert(path: Path) -> Path:
            target = Path(output, path.stem)
            reading = ["ffmpeg", "-v", "error", "-nostdin", "-threads", "1", "-filter_threads", "1", "-i", str(path)]
            subprocess.run([*reading, "-vf", filters, "-fps_mode", "passthrough", "-f", "rawvideo", target], check=True)
            return target

        began = time.monotonic()
        with ThreadPoolExecutor(CORES) as pool:
            targets = list(pool.map(convert, inputs.iterdir()))
        seconds = time.monotonic() - began
        if {target.stat().st_size for target in targets} != {len(workload.wanted) * expected[0].nbytes}:
            raise RuntimeError("ffmpeg wrote another number of frames than was asked for")
        require_same_frames(
            "ffmpeg", np.fromfile(targets[0], np.uint8, expected.size).reshape(expected.shape), expected
        )
    return seconds


def disk_bytes_per_second(folder: Path) -> float:
    block, writers, blocks = os.urandom(16 << 20), 4, 16

    def write(_: int) -> None:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.writelines([block] * blocks)
            os.fsync(file.fileno())

    began = time.monotonic()
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, range(writers)))
    return writers * blocks * len(block) / (time.monotonic() - began)


def gpu_fact(name: str) -> str | None:
    query = ["nvidia-smi", f"--query-gpu={name}", "--format=csv,noheader,nounits", "--id=0"]
    return subprocess.run(query, capture_output=True, text=True).stdout.strip() if shutil.which("nvidia-smi") else None


def _gpu_bytes() -> int:
    return int(gpu_fact("memory.used") or 0) << 20
