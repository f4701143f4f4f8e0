"""Measure vidray against TorchCodec and PyNvVideoCodec's MultiVideoDecoder, on inputs shaped like public datasets."""

import argparse
import json
import os
import shlex
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from vidray.video.cuda.device import choose_device

from . import card, peers
from .contenders import STEADY, Contest, Measures
from .inputs import Inputs, encode_all, link_inputs
from .runs import CHECKOUT, CORES, watch_job
from .stream import NVDEC_VARIABLE
from .workloads import FURTHER_WORKLOADS, WORKLOADS

Figures = dict[str, dict[str, list[float]]]  # by contender and measure, one for each repeat
Turn = tuple[str, Callable[[], Measures]]  # a contender's name, and how to measure it
_PARTS = ("steady", "jobs", "peers", "ceiling")
_MEMORY_FOLDER = Path("/dev/shm")


def main() -> None:
    options = _parser().parse_args()
    os.environ[NVDEC_VARIABLE] = options.nvdec
    on_gpu = choose_device(options.device)[0] == "gpu"
    workloads = [w.scaled(options.scale) for w in WORKLOADS + FURTHER_WORKLOADS if w.name in options.workloads]
    print(f"{card.name() if on_gpu else 'No GPU'}, {CORES} cores; median (lowest to highest) of {options.repeats}")
    results: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        encodes = options.inputs or Path(scratch)
        encodes.mkdir(exist_ok=True)
        encode_all(workloads, encodes, options.source)
        for workload in workloads:
            print(workload.name, flush=True)
            inputs = link_inputs(workload, encodes)
            contest = Contest(workload, inputs.items, on_gpu, times_whole_jobs="jobs" in options.measure)
            others = list(_others(contest, options))
            own = list(_own(contest, inputs, options, Path(scratch)))
            figures = results[workload.name] = _in_turns(others, own, options.repeats)
            _print(figures)
            if options.json:  # after each workload, so that a stopped run keeps its figures
                options.json.write_text(json.dumps(results, indent=1))
    if options.chart:
        from .chart import draw_chart

        draw_chart(results, options.chart)


def _parser() -> argparse.ArgumentParser:
    names = [workload.name for workload in WORKLOADS + FURTHER_WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="loop this video to make the inputs (default: a generated scene)")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names[: len(WORKLOADS)])
    parser.add_argument("--measure", nargs="+", choices=_PARTS, default=_PARTS, help="only these parts")
    parser.add_argument("--device", choices=("auto", "gpu", "cpu"), default="auto")
    parser.add_argument("--nvdec", choices=("auto", "library"), default="auto", help="for vidray's steady rate")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of files, or the long one's length")
    parser.add_argument("--also", action="append", default=[], metavar="FLAGS", help="also run a job with these flags")
    parser.add_argument("--baseline", type=Path, help="also run the job of this checkout")
    parser.add_argument("--inputs", type=Path, help="keep the generated files here, for the next run")
    parser.add_argument("--folder", type=Path, help="a disk for inputs and compressed datasets; raw ones go to memory")
    parser.add_argument("--json", type=Path, help="save every figure here")
    parser.add_argument("--chart", type=Path, help="draw the steady rates here, as PNG or SVG")
    return parser


def _others(contest: Contest, options: argparse.Namespace) -> Iterator[Turn]:
    if "ceiling" in options.measure:
        yield "decoding alone", contest.ceilings
    if "peers" not in options.measure:
        return
    if not find_spec("torchcodec"):
        raise SystemExit("The peers need the extra [benchmark]. Install it, or leave them out with --measure.")
    yield "TorchCodec", contest.torchcodec
    if contest.on_gpu:
        yield "MultiVideoDecoder", contest.multi_video_decoder
    yield from contest.yardsticks(shlex.split(" ".join(options.also)))


def _own(contest: Contest, inputs: Inputs, options: argparse.Namespace, scratch: Path) -> Iterator[Turn]:
    def job(flags: list[str], checkout: Path) -> Measures:
        folder = scratch if "--compress" in flags else _MEMORY_FOLDER
        return watch_job(inputs, contest.workload.flags + flags, folder, contest.on_gpu, contest.expected, checkout)

    if "steady" in options.measure:
        yield "vidray", contest.vidray
    if "jobs" not in options.measure:
        return
    for more in ("", *options.also):
        yield f"vidray {more}".strip(), partial(job, shlex.split(more), CHECKOUT)
    if options.baseline:
        yield "baseline", partial(job, [], options.baseline)


def _in_turns(others: list[Turn], own: list[Turn], repeats: int) -> Figures:
    """A shared host's speed drifts by a fifth within minutes, so no contender has all its repeats in a row.

    One of the others that fails is left out. A failure of vidray ends the run.
    """
    figures: Figures = {}
    failed: set[str] = set()
    for name, measure in (others + own) * repeats:
        if name in failed:
            continue
        try:
            measures = measure()
        except (RuntimeError, OSError) as error:
            if (name, measure) in own:
                raise
            print(f"  {name} cannot read this workload: {error}", flush=True)
            failed.add(name)
            continue
        for label, value in measures.items():
            figures.setdefault(name, {}).setdefault(label, []).append(value)
    return figures


def _print(figures: Figures) -> None:
    for contender, measures in figures.items():
        line = "; ".join(f"{label} {spread_of(values)}" for label, values in measures.items())
        print(f"  {contender}: {line}", flush=True)
    rates = [median(figures[peer][STEADY]) for peer in peers.NAMES if peer in figures]
    if rates and STEADY in figures.get("vidray", {}):
        print(f"  vidray over the best peer: {median(figures['vidray'][STEADY]) / max(rates):.2f}", flush=True)


def spread_of(values: list[float]) -> str:
    decimals = 1 if max(values) < 100 else 0
    middle, low, high = (f"{pick(values):,.{decimals}f}" for pick in (median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle
