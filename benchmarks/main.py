"""Measure vidray against TorchCodec, PyAV and bare NVDEC in one run; without a GPU, against ffmpeg."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from vidray.video.gpu import choose_device

from . import card, peers
from .runs import CORES, disk_bytes_per_second, time_cpu_job, time_ffmpeg, watch_gpu_job
from .team import Contender, Team, require_same_frames
from .workloads import CPU_WORKLOAD, GPU_WORKLOADS, Workload, make_inputs

Results = dict[str, dict[str, list[float]]]  # by workload, then by measure: one figure for each repeat
_SHAPES = [(1, 14), (2, 7), (4, 3), (7, 2), (7, 4)]  # processes and threads
_SECONDS = 2.5
_MEMORY_FOLDER = Path("/dev/shm")


def main() -> None:
    options = _parser().parse_args()
    on_gpu = choose_device(options.device)[0] == "gpu"
    workloads = [w for w in GPU_WORKLOADS if w.name in options.workloads] if on_gpu else [CPU_WORKLOAD]
    workloads = [_scaled(workload, options.scale) for workload in workloads]
    print(f"{card.name() if on_gpu else 'No GPU'}, {CORES} cores; median (lowest to highest) of {options.repeats}")
    results: Results = {workload.name: {} for workload in workloads}
    failures: list[str] = []
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        inputs = {workload: make_inputs(workload, Path(scratch), options.source) for workload in workloads}
        if on_gpu:
            _measure_peers(inputs, options.repeats, results, failures)
        for workload, folder in inputs.items():
            measure = _measure_gpu_job if on_gpu else _measure_cpu_job
            with _going_on(f"{workload.name}: vidray", failures):
                results[workload.name] |= measure(folder, workload, Path(scratch), options.repeats)
            _print(workload.name, results[workload.name])
            if options.json:
                options.json.write_text(json.dumps(results, indent=1))
    if options.chart and on_gpu:
        from .chart import draw_chart

        draw_chart(results, options.chart)
    if failures:
        raise SystemExit(f"Not measured: {', '.join(failures)}")


@contextmanager
def _going_on(what: str, failures: list[str]) -> Iterator[None]:
    """One contender's failure leaves it without a figure, and spoils no other."""
    try:
        yield
    except RuntimeError as error:
        print(f"{what} FAILED: {error}", flush=True)
        failures.append(what)


def _parser() -> argparse.ArgumentParser:
    names = [workload.name for workload in GPU_WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="loop this video to make the inputs (default: a generated scene)")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names)
    parser.add_argument("--device", choices=("auto", "gpu", "cpu"), default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of files, or the long one's length")
    parser.add_argument("--folder", type=Path, help="where to write; needs 25 GB (default: the temporary folder)")
    parser.add_argument("--json", type=Path, help="save every figure here")
    parser.add_argument("--chart", type=Path, help="draw the results here, as PNG or SVG")
    return parser


def _scaled(workload: Workload, scale: float) -> Workload:
    if workload.files == 1:
        return replace(workload, frames=max(round(workload.frames * scale / 300), 1) * 300)
    return replace(workload, files=max(round(workload.files * scale), 2))


def _first_clip(folder: Path, workload: Workload) -> np.ndarray:
    return next(peers.pyav(str(min(folder.iterdir())), workload))


def _measure_peers(inputs: dict[Workload, Path], repeats: int, results: Results, failures: list[str]) -> None:
    with closing(Team(max(CORES, *(processes for processes, _ in _SHAPES)))) as team:
        for workload, folder in inputs.items():
            alone = workload.files == 1
            contenders: dict[str, tuple[Contender, list[tuple[int, int]]]] = {
                "TorchCodec": (peers.torchcodec, [(1, 1)] if alone else _SHAPES),
                "PyAV": (peers.pyav, [(1 if alone else CORES, 1)]),
                "bare NVDEC, decoded": (peers.bare_nvdec, [(1, 1) if alone else (4, 4)]),
            }
            if not find_spec("torchcodec"):
                print("TorchCodec is left out: install the extra [benchmark]")
                del contenders["TorchCodec"]
            for name, (contender, shapes) in contenders.items():
                with _going_on(f"{workload.name}: {name}", failures):
                    rates = _measure_peer(team, name, contender, shapes, folder, workload, repeats)
                    results[workload.name][f"{name}, frames/s"] = rates


def _measure_peer(
    team: Team,
    name: str,
    contender: Contender,
    shapes: list[tuple[int, int]],
    folder: Path,
    workload: Workload,
    repeats: int,
) -> list[float]:
    path = str(min(folder.iterdir()))
    seconds = _SECONDS * (2 if workload.one_spread_clip else 1)  # each such clip takes about a second
    tried = {shape: team.measure(contender, path, workload, shape, seconds) for shape in shapes}
    sweep = ", ".join(f"{p}x{t} {rate:,.0f}" for (p, t), (rate, _) in tried.items())
    print(f"{workload.name}: {name} by processes x threads: {sweep}", flush=True)
    best = max(tried, key=lambda shape: tried[shape][0])
    if contender is not peers.bare_nvdec:
        require_same_frames(name, tried[best][1], _first_clip(folder, workload))
    return [tried[best][0], *(team.measure(contender, path, workload, best, seconds)[0] for _ in range(repeats - 1))]


def _measure_gpu_job(inputs: Path, workload: Workload, folder: Path, repeats: int) -> dict[str, list[float]]:
    expected, figures = _first_clip(inputs, workload), {}
    runs = [watch_gpu_job(inputs, workload, folder, expected)]
    if not folder.is_relative_to(_MEMORY_FOLDER):
        disk_rate = disk_bytes_per_second(folder)
        if runs[0].steady_rate * runs[0].bytes_per_frame > disk_rate / 2:
            print(f"{workload.name}: the disk ({disk_rate / 1e9:.2f} GB/s) is the limit; measuring in {_MEMORY_FOLDER}")
            figures["vidray to the disk, frames/s"] = [runs.pop().steady_rate]
            folder = _MEMORY_FOLDER
    runs += [watch_gpu_job(inputs, workload, folder, expected) for _ in range(repeats - len(runs))]
    return figures | {
        "vidray, frames/s": [run.steady_rate for run in runs],
        "vidray with warm-up, frames/s": [run.overall_rate for run in runs],
        "vidray, whole job, s": [run.whole_seconds for run in runs],
        "user code, cores": [run.user_cores for run in runs],
        "kernel and hypervisor, cores": [run.kernel_cores for run in runs],
        "largest actor, MB": [run.actor_bytes / 1e6 for run in runs],
        "GPU memory, MB": [run.gpu_bytes / 1e6 for run in runs],
    }


def _measure_cpu_job(inputs: Path, workload: Workload, folder: Path, repeats: int) -> dict[str, list[float]]:
    expected = _first_clip(inputs, workload)
    theirs, ours = [], []
    for _ in range(repeats):  # in turns, since a shared machine's speed drifts
        theirs.append(time_ffmpeg(inputs, workload, folder, expected))
        ours.append(time_cpu_job(inputs, workload, folder, expected))
    return {"ffmpeg on each core, s": theirs, "vidray, whole job, s": ours}


def _print(name: str, figures: dict[str, Any]) -> None:
    print(name)
    for measure, values in figures.items():
        places = int(measure.endswith((", s", ", cores")))
        middle, low, high = (f"{pick(values):,.{places}f}" for pick in (median, min, max))
        print(f"  {measure:<32}{middle:>8} ({low} to {high})")
    for top, bottom in (
        ("vidray, frames/s", "TorchCodec, frames/s"),
        ("ffmpeg on each core, s", "vidray, whole job, s"),
    ):
        if top in figures and bottom in figures:
            print(f"  {'vidray is faster by':<32}{median(figures[top]) / median(figures[bottom]):>8.2f}", flush=True)
