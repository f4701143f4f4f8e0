"""vidray.Loader against TorchCodec, DALI and SPDL."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import repeat
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
import torch

from . import card
from . import loader_peers as peers
from .inputs import link_inputs
from .loader_peers import BATCH_SIZE, RECIPES, SIDE, Job
from .rows import STEP_SLOWDOWN, Measure, Measures, Row
from .team import after_imports
from .workloads import Workload

Loader = Callable[[Job], Iterator[torch.Tensor]]
_FILES = 24_000  # so many that no contender sees one twice
_WARM_SECONDS = 3
_STEP_WARM_SECONDS = 2
_SECONDS = 6  # what a loader holds ready is up to a second's worth, so a shorter run would say little
_PATIENCE_SECONDS = 120
_MATRIX_SIDE = 4096
_unfinished: list[object] = []  # some loaders take long to stop, so they are kept until their process is killed


def loader_rows(workload: Workload, folder: Path, has_gpu: bool) -> Iterator[Row]:
    paths = [path for path, _ in link_inputs(workload.scaled(_FILES / workload.files), folder).items]
    own = partial(peers.vidray_loader, device="gpu" if has_gpu else "cpu")
    for recipe in RECIPES if workload.name == "avi" else ["window"]:
        job = Job(paths, RECIPES[recipe], "cuda" if has_gpu else "cpu")
        others: dict[str, dict[str, Measure]] = {}
        for peer, mode, loader in _peers(len(os.sched_getaffinity(0)), has_gpu):
            others.setdefault(peer, {})[mode] = partial(_in_new_process, loader, job)
        name = f"{workload.name}, {recipe}"
        trains = has_gpu and workload.name != "avi"
        task = f"loader on {name}, {'with' if has_gpu else 'without'} a GPU"
        yield Row("loader", name, partial(_in_new_process, own, job, trains), others, task=task)


def _peers(cores: int, has_gpu: bool) -> Iterator[tuple[str, str, Loader]]:
    """Each in each of its modes."""
    torchcodec = peers.torchcodec_loader
    for share in (1, 1.5):
        workers = int(share * cores)
        mode = f"cores, {share} workers a core"
        yield "TorchCodec", mode, partial(torchcodec, device="cpu", processes=workers, threads=1)
        if find_spec("spdl"):
            yield "SPDL", mode, partial(peers.spdl_loader, threads=workers)
    for processes, threads in ((0, 16), (4, 4), (8, 2)) if has_gpu else ():
        mode = f"CUDA, {processes} workers of {threads} threads"
        yield "TorchCodec", mode, partial(torchcodec, device="cuda", processes=min(processes, cores), threads=threads)
    if find_spec("nvidia") and find_spec("nvidia.dali"):
        for device, pipelines in (("gpu", 1), ("gpu", 7)) if has_gpu else (("cpu", cores),):
            yield (
                "DALI",
                f"{device}, {pipelines} pipelines",
                partial(peers.dali_loader, device=device, pipelines=pipelines),
            )


def _in_new_process(loader: Loader, job: Job, trains: bool = False) -> Measures:
    context = after_imports()
    ours, theirs = context.Pipe()
    process = context.Process(target=_report, args=(partial(_measure, loader, job, trains), theirs))
    process.start()
    theirs.close()
    try:
        reply = ours.recv() if ours.poll(_PATIENCE_SECONDS) else "it hung"
    except EOFError:
        reply = "it crashed"
    finally:
        with suppress(psutil.Error):
            for one in (*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)):
                with suppress(psutil.Error):
                    one.kill()
        process.join()
    if isinstance(reply, str):
        raise RuntimeError(reply)
    return dict(reply)


def _report(measure: Measure, pipe: Connection) -> None:
    try:
        pipe.send(measure())
    except Exception as error:
        pipe.send((str(error).strip() or repr(error)).splitlines()[-1])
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
    figures = {"clips/s": BATCH_SIZE * steps, "cores": psutil.cpu_percent() / 100 * (os.cpu_count() or 1)} | figures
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
    _steps_a_second(the_same, partial(step, 100), _STEP_WARM_SECONDS)  # the loader fills its queue, and then rests
    products = round(100 * step_seconds * _steps_a_second(the_same, partial(step, 100), 1))
    alone = _steps_a_second(the_same, partial(step, products), _STEP_WARM_SECONDS)
    _steps_a_second(batches, partial(step, products), _STEP_WARM_SECONDS)
    waits: list[float] = []
    fed = _steps_a_second(_with_waits_noted(batches, waits), partial(step, products), _SECONDS)
    return {STEP_SLOWDOWN: alone / fed, "of which waiting for batches": fmean(waits) * alone}


def _with_waits_noted(batches: Iterator[torch.Tensor], waits: list[float]) -> Iterator[torch.Tensor]:
    while True:
        began = time.monotonic()
        batch = next(batches)
        waits.append(time.monotonic() - began)
        yield batch
