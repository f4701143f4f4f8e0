"""Measure vidray against TorchCodec and PyNvVideoCodec's MultiVideoDecoder, on inputs shaped like public datasets."""

import argparse
import json
import random
import shlex
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import pairwise, product
from pathlib import Path
from statistics import median
from typing import Any

from vidray.settings import Output
from vidray.video.cuda.device import choose_device

from . import card, peers
from .inputs import Inputs, encode_all, link_inputs
from .runs import CHECKOUT, CORES, watch_job
from .team import Contender, Team, require_same_frames
from .workloads import FURTHER_WORKLOADS, WORKLOADS, Item, Workload

Figures = dict[str, dict[str, list[float]]]  # by contender, then by measure: one figure for each repeat
Trial = tuple[Contender, list[Item], tuple[int, int]]
_GPU_SPLITS = [(4, 4), (14, 2)]  # processes and threads
_MULTI_SPLIT = (7, 1)  # each process has four decoders
_SEEK_MODES = ("approximate", "exact")
_SECONDS = 2.5
_MEMORY_FOLDER = Path("/dev/shm")


def main() -> None:
    options = _parser().parse_args()
    on_gpu = choose_device(options.device)[0] == "gpu"
    workloads = [w.scaled(options.scale) for w in WORKLOADS + FURTHER_WORKLOADS if w.name in options.workloads]
    print(f"{card.name() if on_gpu else 'No GPU'}, {CORES} cores; median (lowest to highest) of {options.repeats}")
    results: dict[str, Figures] = {workload.name: defaultdict(lambda: defaultdict(list)) for workload in workloads}
    failures: list[str] = []
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        encodes = options.inputs or Path(scratch)
        encodes.mkdir(exist_ok=True)
        encode_all(workloads, encodes, options.source)
        inputs = {workload: link_inputs(workload, encodes) for workload in workloads}
        if options.peers and not find_spec("torchcodec"):
            print("TorchCodec is left out: install the extra [benchmark]")
            options.peers = False
        for workload, files in inputs.items():
            if options.peers:
                _measure_peers(workload, files, options, on_gpu, results[workload.name], failures)
            expected = peers.reference_clip(files.items[0], workload.side)
            jobs = {f"vidray {more}".strip(): (shlex.split(more), CHECKOUT) for more in ("", *options.also)}
            jobs |= {"baseline": ([], options.baseline)} if options.baseline else {}
            for name, (more, checkout) in [*jobs.items()] * options.repeats:  # in turns, since a host's speed drifts
                folder = Path(scratch) if "--compress" in more else _MEMORY_FOLDER
                with _going_on(f"{workload.name}: {name}", failures):
                    measured = watch_job(files, workload.flags + more, folder, on_gpu, expected, checkout)
                    for measure, value in measured.items():
                        results[workload.name][name][measure].append(value)
                if options.json:  # after each job, so that a stopped run keeps its figures
                    options.json.write_text(json.dumps(results, indent=1))
            _print(workload.name, results[workload.name])
    if options.chart:
        from .chart import draw_chart

        draw_chart(results, options.chart)
    if failures:
        raise SystemExit(f"Not measured: {', '.join(failures)}")


@contextmanager
def _going_on(what: str, failures: list[str]) -> Iterator[None]:
    """One contender's failure leaves it without a figure, and spoils no other."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        print(f"{what} FAILED: {error}", flush=True)
        failures.append(what)


def _parser() -> argparse.ArgumentParser:
    names = [workload.name for workload in WORKLOADS + FURTHER_WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="loop this video to make the inputs (default: a generated scene)")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names[: len(WORKLOADS)])
    parser.add_argument("--device", choices=("auto", "gpu", "cpu"), default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of files, or the long one's length")
    parser.add_argument("--also", action="append", default=[], metavar="FLAGS", help="also run vidray with these flags")
    parser.add_argument("--baseline", type=Path, help="also run the vidray of this checkout")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="measure only vidray")
    parser.add_argument("--inputs", type=Path, help="keep the generated files here, for the next run")
    parser.add_argument("--folder", type=Path, help="a disk for inputs and compressed datasets; raw ones go to memory")
    parser.add_argument("--json", type=Path, help="save every figure here")
    parser.add_argument("--chart", type=Path, help="draw the results here, as PNG or SVG")
    return parser


def _measure_peers(
    workload: Workload, inputs: Inputs, options: argparse.Namespace, on_gpu: bool, figures: Figures, failures: list[str]
) -> None:
    """Each in new processes: the decoders that TorchCodec keeps would leave the card none for the next contender."""
    trials: dict[str, Callable[[Team], list[float]]] = {
        "TorchCodec": partial(
            _measure_torchcodec, workload=workload, inputs=inputs, on_gpu=on_gpu, repeats=options.repeats
        )
    }
    for name, trial in _yardsticks(workload, inputs, shlex.split(" ".join(options.also)), on_gpu):
        trials[name] = partial(_measure, name=name, trial=trial, side=workload.side, repeats=options.repeats)
    for name, measure in trials.items():
        with (
            closing(Team(max(CORES, _GPU_SPLITS[-1][0] * on_gpu))) as team,
            _going_on(f"{workload.name}: {name}", failures),
        ):
            rates = measure(team)
            figures[name]["frames/s"] = rates


def _measure(team: Team, name: str, trial: Trial, side: int, repeats: int) -> list[float]:
    rates, clips = zip(*(team.measure(*trial, _SECONDS) for _ in range(repeats)), strict=True)
    if name in peers.NAMES:
        require_same_frames(name, clips[0], peers.reference_clip(trial[1][0], side))
    return list(rates)


def _measure_torchcodec(team: Team, workload: Workload, inputs: Inputs, on_gpu: bool, repeats: int) -> list[float]:
    """In its best device, split and mode. A single file gets a single decoder."""
    tried: dict[tuple[str, tuple[int, int], str, bool], float] = {}
    expected = peers.reference_clip(inputs.items[0], workload.side)

    def measure(device: str, split: tuple[int, int], seek_mode: str, resizes: bool = False) -> float:
        mode = {"device": device, "seek_mode": seek_mode, "resizes": resizes}
        contender: Contender = partial(peers.torchcodec, side=workload.side, **mode)  # type: ignore[arg-type]
        rate, clip = team.measure(contender, inputs.items, split if workload.files > 1 else (1, 1), _SECONDS)
        require_same_frames("TorchCodec", clip, expected)
        tried[device, split, seek_mode, resizes] = rate
        return rate

    # Exact seeking can double the rate on CUDA and change nothing on the cores, so each gets both modes.
    on_cuda = product(_GPU_SPLITS[: workload.files] * on_gpu, _SEEK_MODES)
    gpu_rate = max((measure("cuda", split, seek_mode) for split, seek_mode in on_cuda), default=0)
    for seek_mode in _SEEK_MODES:
        if measure("cpu", (CORES, 1), seek_mode) > gpu_rate / 2:
            measure("cpu", (CORES, 1), seek_mode, resizes=True)
    best = max(tried, key=tried.__getitem__)
    modes = (f"{d} {p}x{t} {seek}{', own resize' * own} {rate:,.0f}" for (d, (p, t), seek, own), rate in tried.items())
    print(f"{workload.name}: TorchCodec: {'; '.join(modes)}", flush=True)
    return [tried[best], *(measure(*best) for _ in range(repeats - 1))]


def _yardsticks(workload: Workload, inputs: Inputs, flags: list[str], on_gpu: bool) -> Iterator[tuple[str, Trial]]:
    """The second peer, and what the options of --also are measured against."""
    if on_gpu:
        contender = partial(peers.multi_video_decoder, side=workload.side)
        yield "MultiVideoDecoder", (contender, inputs.items, _MULTI_SPLIT if workload.files > 1 else (1, 1))
    if "--compress" in flags:
        clips = [(path, [clip]) for path, some in inputs.items for clip in some if len(clip) == workload.length]
        random.Random(0).shuffle(clips)
        mode: Any = {"side": workload.side, "device": "cpu", "seek_mode": "approximate", "resizes": True}
        yield "TorchCodec, shuffled clips on the cores", (partial(peers.torchcodec, **mode), clips, (CORES, 1))
    if "--split-shots" in flags and find_spec("scenedetect"):
        yield "PySceneDetect", (peers.scene_detect, inputs.items, (CORES, 1))
    shape = (Output().batch_size, workload.length, workload.side, workload.side, 3)
    for name in (name for flag, name in pairwise(flags) if flag == "--model"):
        yield f"{name} alone", (partial(peers.model_alone, name=name, shape=shape, on_gpu=on_gpu), inputs.items, (1, 1))


def _print(workload: str, figures: Figures) -> None:
    print(workload)
    for contender, measures in figures.items():
        print(f"  {contender}: " + "; ".join(f"{name} {_spread_of(values)}" for name, values in measures.items()))
    rates = [median(figures[peer]["frames/s"]) for peer in peers.NAMES if peer in figures]
    if rates and "vidray" in figures:
        print(f"  vidray over the best peer: {median(figures['vidray']['frames/s']) / max(rates):.2f}")
    sys.stdout.flush()


def _spread_of(values: list[float]) -> str:
    middle, low, high = (f"{pick(values):,.{int(max(values) < 100)}f}" for pick in (median, min, max))
    return middle + f" ({low} to {high})" * (len(values) > 1)
