"""vidray on the peers' footing, and the ceiling of decoding alone. Each process is set up as a job's actor is."""

import gc
import os
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np

from vidray.extract.assembly import Assembler
from vidray.extract.events import Assembled, Request, Settled
from vidray.extract.probes import ProbeCache
from vidray.extract.resources import threaded_resources
from vidray.extract.steps import forms_for
from vidray.extract.stream import clip_stream
from vidray.plan.entry import Entry
from vidray.plan.resources import Node, Pool
from vidray.settings import ActorOptions, Corrections, parse_settings
from vidray.storage.location import Storage
from vidray.video.cpu.decoder import decode_passage
from vidray.video.facts import Depth
from vidray.video.lane import open_nvdec
from vidray.video.scheduler import Scheduler
from vidray.video.tasks import Task, plan_tasks
from vidray.worker.preparation import prepare_to_decode, tune_process

from .workloads import Item, Workload

_PLANNED_FRAMES = 2000  # for a ceiling; more of a long file would only take memory
_NVDEC_LANES = 2
NVDEC_VARIABLE = "VIDRAY_BENCHMARK_NVDEC"  # carries --nvdec to the contenders' processes


def vidray_clips(items: list[Item], workload: Workload, node: Node, pool: Pool) -> Iterator[np.ndarray]:
    """The job's own stream, with whole clips in the host's memory in the place of shards."""
    settings = parse_settings({**workload.options, "range_unit": "frames"}).clips
    storage = Storage()
    requests = [
        Request(entry, storage.locate(path)) for path, clips in items for entry in _entries(path, clips, workload)
    ]
    scheduler = _scheduler(node, pool)
    while True:  # with new resources for each pass, so that no probe serves twice
        resources = threaded_resources(scheduler, "auto")
        with closing(clip_stream(requests, settings, resources, Assembler(forms_for(settings)))) as events:
            for event in events:
                if isinstance(event, Assembled):
                    yield event.arrays["frames"][: event.facts["num_real_frames"]]
                elif isinstance(event, Settled) and event.error:
                    raise event.error


def decode_only(items: list[Item], workload: Workload, on_nvdec: bool) -> Iterator[range]:
    """Only the packets that the wanted frames need are decoded, from memory, and the pictures are thrown away."""
    tune_process()
    tasks = [task for path, clips in items[: len(workload.encodes)] for task in _planned(path, clips)]
    for task in cycle(tasks):
        for _ in _on_nvdec(task) if on_nvdec else _on_a_core(task):
            yield range(1)


def _entries(path: str, clips: list[list[int]], workload: Workload) -> list[Entry]:
    if workload.ranges:
        return [Entry(path, start=clip[0], end=clip[-1] + 1) for clip in clips]
    return [Entry(path)]


@cache
def _scheduler(node: Node, pool: Pool) -> Scheduler:
    scheduler = prepare_to_decode(node, pool, ActorOptions(nvdec=os.environ.get(NVDEC_VARIABLE, "auto")))
    gc.freeze()
    return scheduler


def _planned(path: str, clips: list[list[int]]) -> Iterator[Task]:
    probes, location = ProbeCache(), Storage().locate(path)
    with probes.holding(location):
        video = probes.get(Entry(path), location, Corrections(), Depth.TABLES)
    no_output: Any = [None]
    return plan_tasks(video, no_output, np.concatenate(clips)[:_PLANNED_FRAMES])


def _on_a_core(task: Task) -> Iterator[Any]:
    video = task.video
    assert video.packet_map and task.passage and task.payloads
    picture = video.stream.look.shape.width, video.stream.look.shape.height, video.stream.pixel_format
    return decode_passage(video.packet_map.setup, task.passage, task.payloads, picture)


def _on_nvdec(task: Task) -> Iterator[Any]:
    nvdec = _nvdec()
    nvdec.bind_thread()
    picture = nvdec.picture_of(task.video)
    with nvdec.lend(picture) as decoder:
        yield from decoder.decode_passage(picture, task.passage, task.payloads, consume=lambda: None)


@cache
def _nvdec() -> Any:
    from vidray.video.cuda.device import sleep_while_waiting

    sleep_while_waiting()
    return open_nvdec(0, "auto", _NVDEC_LANES)
