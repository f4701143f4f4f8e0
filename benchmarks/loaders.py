"""Measure vidray.Loader against TorchCodec, DALI and SPDL: python -m benchmarks.loaders"""

import argparse
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import product, repeat
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
import torch

from . import card
from . import loader_peers as peers
from .inputs import encode_all, link_inputs
from .loader_peers import BATCH_SIZE, RECIPES, SIDE, Job
from .workloads import WORKLOADS

Loader = Callable[[Job], Iterator[torch.Tensor]]
RATE = "clips/s"
_FILES = 24_000  # so many that no contender sees one twice
_WARM_SECONDS = 3
_SECONDS = 6  # what a loader holds ready is up to a second's worth, so a shorter run would say little
_PATIENCE_SECONDS = 120
_MATRIX_SIDE = 4096
_unfinished: list[object] = []  # some loaders take long to stop, so they are kept until their process is killed


def main() -> None:
    options = _parser().parse_args()
    if options.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    cores = len(os.sched_getaffinity(0))
    target = "cuda" if torch.cuda.is_available() else "cpu"
    print(f"{card.name() if target == 'cuda' else 'No GPU'}, {cores} cores")
    workloads = [w.scaled(_FILES / w.files) for w in WORKLOADS if w.name in options.workloads]
    with tempfile.TemporaryDirectory() as scratch:
        encodes = options.inputs or Path(scratch)
        encodes.mkdir(exist_ok=True)
        encode_all(workloads, encodes, options.source)
        for workload, recipe in product(workloads, options.recipes):
            print(f"{workload.name}, {recipe}", flush=True)
            job = Job([path for path, _ in link_inputs(workload, encodes).items], RECIPES[recipe], target)
            for name, loader in _contenders(cores, target == "cuda"):
                if any(word in name for word in options.only):
                    trains = options.step and name == "vidray, GPU"
                    print(f"  {name}: {_in_new_process(partial(_measure, loader, job, trains))}", flush=True)


def _parser() -> argparse.ArgumentParser:
    names = ["web", "short", "avi"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="loop this video to make the inputs (default: a generated scene)")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--cores", type=int, help="hold every contender to so many cores")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="the contenders with this in their name"
    )
    parser.add_argument(
        "--step", action="store_true", help="also time a training step that needs half of vidray's rate"
    )
    parser.add_argument("--inputs", type=Path, help="keep the generated files here, for the next run")
    return parser


def _contenders(cores: int, has_gpu: bool) -> Iterator[tuple[str, Loader]]:
    """Each peer comes with several numbers of workers. Its best counts."""
    if has_gpu:
        yield "vidray, GPU", partial(peers.vidray_loader, device="gpu")
    yield "vidray, cores", partial(peers.vidray_loader, device="cpu")
    torchcodec = peers.torchcodec_loader
    for processes in (cores, cores * 3 // 2):
        yield (
            f"TorchCodec, cores, {processes} workers",
            partial(torchcodec, device="cpu", processes=processes, threads=1),
        )
    for processes, threads in ((0, 16), (4, 4), (min(cores, 8), 2)) if has_gpu else ():
        name = f"TorchCodec, CUDA, {processes} workers of {threads} threads"
        yield name, partial(torchcodec, device="cuda", processes=processes, threads=threads)
    for threads in (cores, cores * 3 // 2) if find_spec("spdl") else ():
        yield f"SPDL, cores, {threads} threads", partial(peers.spdl_loader, threads=threads)
    if find_spec("nvidia") and find_spec("nvidia.dali"):
        for device, pipelines in (("gpu", 1), ("gpu", 7)) if has_gpu else (("cpu", cores),):
            yield (
                f"DALI, {device}, {pipelines} pipelines",
                partial(peers.dali_loader, device=device, pipelines=pipelines),
            )


def _in_new_process(measure: Callable[[], dict[str, float]]) -> str:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_report, args=(measure, theirs))
    process.start()
    theirs.close()
    try:
        return str(ours.recv()) if ours.poll(_PATIENCE_SECONDS) else "it hung"
    except EOFError:
        return "it crashed"
    finally:
        with suppress(psutil.Error):
            for one in (*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)):
                with suppress(psutil.Error):
                    one.kill()
        process.join()


def _report(measure: Callable[[], dict[str, float]], pipe: Connection) -> None:
    try:
        pipe.send("; ".join(f"{label} {value:,.2f}" for label, value in measure().items()))
    except Exception as error:
        pipe.send(f"it cannot read this: {str(error).strip().splitlines()[-1]}")
    signal.pause()  # the parent ends it with all its workers


def _measure(loader: Loader, job: Job, trains: bool) -> dict[str, float]:
    on_gpu = job.target == "cuda"
    torch.zeros(1, device=job.target)  # the training process has its CUDA context in any case
    idle_free_bytes = card.free_memory() if on_gpu else 0
    began = time.monotonic()
    batches = loader(job)
    first = next(batches)
    figures = {"first batch, s": time.monotonic() - began}
    if first.shape != (BATCH_SIZE, 3, job.recipe.length, SIDE, SIDE) or first.device.type != job.target:
        raise RuntimeError(f"it gave a batch of {first.shape} on {first.device}")

    _steps_a_second(batches, _look_at, _WARM_SECONDS)
    psutil.cpu_percent()
    steps = _steps_a_second(batches, _look_at, _SECONDS)
    figures = {RATE: BATCH_SIZE * steps, "cores": psutil.cpu_percent() / 100 * (os.cpu_count() or 1)} | figures
    if on_gpu:
        figures["GPU memory, GB"] = (idle_free_bytes - card.free_memory()) / 1e9
    if trains:
        figures |= _slowdown(batches, first, step_seconds=2 / steps)
    _unfinished.append(batches)
    return figures


def _look_at(batch: torch.Tensor) -> None:
    batch[0, 0, 0, 0, 0].item()


def _steps_a_second(batches: Iterator[torch.Tensor], step: Callable[[torch.Tensor], Any], seconds: float) -> float:
    began = time.monotonic()
    steps = 0
    while time.monotonic() < began + seconds:
        step(next(batches))
        steps += 1
    return steps / (time.monotonic() - began)


def _slowdown(batches: Iterator[torch.Tensor], resident: torch.Tensor, step_seconds: float) -> dict[str, float]:
    """How much longer a step of matrix products takes when it is fed by the loader than on one batch for ever."""
    weights = torch.randn(_MATRIX_SIDE, _MATRIX_SIDE, device="cuda", dtype=torch.bfloat16) / _MATRIX_SIDE**0.5

    def step(products: int, batch: torch.Tensor) -> None:
        values = weights + batch.mean()
        for _ in range(products):
            values = values @ weights
        values[0, 0].item()

    the_same = repeat(resident)
    _steps_a_second(the_same, partial(step, 100), _WARM_SECONDS)  # the loader fills its queue, and then rests
    products = round(100 * step_seconds * _steps_a_second(the_same, partial(step, 100), 1))
    alone = _steps_a_second(the_same, partial(step, products), _WARM_SECONDS)
    _steps_a_second(batches, partial(step, products), _WARM_SECONDS)
    waits: list[float] = []
    fed = _steps_a_second(_with_waits_noted(batches, waits), partial(step, products), _SECONDS)
    return {"step's slowdown": alone / fed, "of which waiting for batches": fmean(waits) * alone}


def _with_waits_noted(batches: Iterator[torch.Tensor], waits: list[float]) -> Iterator[torch.Tensor]:
    while True:
        began = time.monotonic()
        batch = next(batches)
        waits.append(time.monotonic() - began)
        yield batch


if __name__ == "__main__":
    main()
