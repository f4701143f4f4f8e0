"""Run vidray's real Ray job, and watch what it uses."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import vidray
from vidray.ledger.ledger import Ledger
from vidray.storage.location import Storage

from . import card
from .inputs import Inputs
from .rows import START_UP
from .team import require_same_frames

CORES = len(os.sched_getaffinity(0))
CHECKOUT = Path(__file__).parents[1]
WHOLE_JOB = "seconds"
_SAMPLE_SECONDS = 0.5
_READING_SECONDS = 3


def watch_job(
    inputs: Inputs, flags: list[str], folder: Path, on_gpu: bool, expected: np.ndarray, checkout: Path = CHECKOUT
) -> dict[str, float]:
    """The job's rate runs from the first unit's start to the last unit's end, so new decoders and writing count."""
    with tempfile.TemporaryDirectory(dir=folder.absolute()) as output:
        flags = [*flags, "--output", output, "--device", "gpu" if on_gpu else "cpu", "--quiet"]
        idle_free_bytes = card.free_memory() if on_gpu else 0
        began = time.time()
        samples = []
        actor_bytes = 0
        # From the checkout's own folder, since Ray's workers import from there first.
        job = psutil.Popen([sys.executable, "jobs/materialize.py", inputs.name.absolute(), *flags], cwd=checkout)
        while job.poll() is None:
            used = psutil.cpu_times()
            gpu = (idle_free_bytes - card.free_memory(), card.decoder_percent()) if on_gpu else (0, 0)
            samples.append((time.time(), sum(used[:8]) - used.idle - used.iowait, *gpu))
            if len(samples) % 4 == 0:
                actor_bytes = max(actor_bytes, _largest_actor_bytes(job))
            with suppress(psutil.TimeoutExpired):
                job.wait(_SAMPLE_SECONDS)
        seconds = time.time() - began
        if job.returncode:
            raise RuntimeError("vidray's job did not finish")
        _require_wanted_frames(vidray.open(output), inputs, expected)
        reading = {"shuffled batches, frames/s": _reading_rate(output)} if "--compress" in flags else {}
        markers = Ledger(Storage().locate(output)).markers().values()
    start = min(m.started for m in markers)
    end = max(m.finished for m in markers)
    times, core_seconds, gpu_bytes, decoder = np.array(samples).T
    return {
        WHOLE_JOB: seconds,
        START_UP: start - began,
        "job, frames/s": sum(marker.totals["frames"] for marker in markers) / (end - start),
        "cores in use": np.ptp(np.interp((start, end), times, core_seconds)) / (end - start),
        "NVDEC busy, %": np.interp(np.linspace(start, end), times, decoder).mean(),
        "largest actor, MB": actor_bytes / 1e6,
        "GPU memory, MB": gpu_bytes.max() / 1e6,
        "shards, MB": sum(marker.totals["bytes"] for marker in markers) / 1e6,
        **reading,
    }


def _reading_rate(output: str) -> float:
    """In one process, from opening the dataset on."""
    began = time.monotonic()
    frames = 0
    for batch in vidray.open(output).batches(8, shuffle=True):
        frames += int((batch.frame_numbers >= 0).sum())
        if time.monotonic() > began + _READING_SECONDS:
            break
    return frames / (time.monotonic() - began)


def _require_wanted_frames(dataset: vidray.Dataset, inputs: Inputs, expected: np.ndarray) -> None:
    if dataset.settings.get("split_shots"):  # the shots decide the frames
        return
    numbers = np.concatenate(dataset.clips["frame_numbers"].to_pylist())
    if numbers[numbers >= 0].tolist() != [number for _, clips in inputs.items for clip in clips for number in clip]:
        raise RuntimeError("vidray wrote other frames than were asked for")
    is_as_coded = not dataset.videos["corrections"][0].as_py()
    frames = dataset[0].frames
    if frames is not None and is_as_coded:  # the reference has no tone mapping
        require_same_frames("vidray", frames[: len(expected)], expected)


def _largest_actor_bytes(job: psutil.Process) -> int:
    with suppress(psutil.Error):
        actors = [child for child in job.children(recursive=True) if "UnitActor" in " ".join(child.cmdline())]
        return max((actor.memory_info().rss for actor in actors), default=0)
    return 0
