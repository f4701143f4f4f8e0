"""Whole jobs: vidray's real Ray job, and one ffmpeg process for each core."""

import os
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
from vidray.store.ledger import Ledger
from vidray.store.location import Storage

from . import card
from .team import require_same_frames
from .workloads import Workload

CORES = len(os.sched_getaffinity(0))
_WARM_UP_SHARE, _SAMPLES_PER_SECOND = 0.25, 10


@dataclass(frozen=True)
class JobResult:
    steady_rate: float
    overall_rate: float  # from the first unit's start, so with the decoders' set-up and a long file's scan
    whole_seconds: float
    bytes_per_frame: float
    actor_bytes: int
    gpu_bytes: int
    user_cores: float  # in use on the whole machine while units ran
    kernel_cores: float  # with the time that a hypervisor took


def watch_gpu_job(inputs: Path, workload: Workload, folder: Path, expected: np.ndarray) -> JobResult:
    with tempfile.TemporaryDirectory(dir=folder) as output:
        ledger, written = Ledger(Storage().locate(output)), list[tuple[float, int]]()
        idle_gpu_bytes, actor_bytes, gpu_bytes, began = card.used_bytes(), 0, 0, time.monotonic()
        job = _start_job(inputs, workload, output, "gpu")
        core_seconds = []
        while job.poll() is None:
            core_seconds.append(_core_seconds())
            written.append((time.time(), _stored_bytes(ledger.staging.uri, f"{output}/tensors")))
            if len(written) % _SAMPLES_PER_SECOND == 0:
                actor_bytes = max(actor_bytes, _largest_actor_bytes(job))
                gpu_bytes = max(gpu_bytes, card.used_bytes() - idle_gpu_bytes)
            time.sleep(1 / _SAMPLES_PER_SECOND)
        seconds = time.monotonic() - began
        _require_wanted_frames(output, workload, expected)
        markers = ledger.markers().values()
    frames = len(workload.wanted) * workload.files
    start, end = min(m.started for m in markers), max(m.finished for m in markers)
    rates = steady_rate(written, end, frames), frames / (end - start)
    times = [sample[0] for sample in written]
    user, kernel = (np.ptp(np.interp((start, end), times, used)) / (end - start) for used in np.array(core_seconds).T)
    return JobResult(*rates, seconds, written[-1][1] / frames, actor_bytes, gpu_bytes, user, kernel)


def time_cpu_job(inputs: Path, workload: Workload, folder: Path, expected: np.ndarray) -> float:
    """Seconds, unwatched as ffmpeg is: sampling would take time from the job's own cores."""
    with tempfile.TemporaryDirectory(dir=folder) as output:
        began = time.monotonic()
        _start_job(inputs, workload, output, "cpu").wait()
        seconds = time.monotonic() - began
        _require_wanted_frames(output, workload, expected)
    return seconds


def _start_job(inputs: Path, workload: Workload, output: str, device: str) -> psutil.Popen:
    flags = [word for name, value in workload.options.items() for word in (flag(name), str(value))]
    script = Path(__file__).parents[1] / "jobs/materialize.py"
    return psutil.Popen([sys.executable, script, inputs, "--output", output, "--device", device, "--quiet", *flags])


def _require_wanted_frames(output: str, workload: Workload, expected: np.ndarray) -> None:
    if not Path(output, "dataset.json").exists():
        raise RuntimeError("vidray's job did not finish")
    dataset = vidray.open(output)
    numbers = np.concatenate(dataset.clips["frame_numbers"].to_pylist())
    if numbers[numbers >= 0].tolist() != workload.wanted * workload.files:
        raise RuntimeError("vidray wrote other frames than were asked for")
    require_same_frames("vidray", dataset[len(dataset) - len(workload.clips)].frames, expected)


def steady_rate(written: list[tuple[float, int]], end: float, frames: int) -> float:
    """Frames a second from when a quarter of the bytes are stored until `end`, when every shard is published."""
    times, sizes = np.array(written).T
    warm = np.flatnonzero(sizes <= _WARM_UP_SHARE * sizes[-1])[-1]
    return float(frames * (1 - sizes[warm] / sizes[-1]) / (end - times[warm]))


def _stored_bytes(*folders: str) -> int:
    """Shards are filled out of order, so count blocks. A file that moves on to a later folder counts once."""
    blocks = {}
    for folder in folders:
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    blocks[entry.inode()] = entry.stat().st_blocks
    return 512 * sum(blocks.values())


def _core_seconds() -> tuple[float, float]:
    used = psutil.cpu_times()
    return used.user + used.nice, used.system + used.irq + used.softirq + used.steal


def _largest_actor_bytes(job: psutil.Process) -> int:
    with suppress(psutil.Error):
        actors = [child for child in job.children(recursive=True) if "UnitActor" in " ".join(child.cmdline())]
        return max((actor.memory_info().rss for actor in actors), default=0)
    return 0


def time_ffmpeg(inputs: Path, workload: Workload, folder: Path, expected: np.ndarray) -> float:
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
