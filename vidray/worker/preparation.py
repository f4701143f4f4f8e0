"""Get a process ready to decode: tune it, open its card, and start its lanes."""

import ctypes
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module

import psutil

from ..errors import JobError
from ..plan.resources import LaneCounts, Node, Pool, plan_lanes
from ..settings import ActorOptions
from ..video.cpu.resizer import load_kernel
from ..video.cuda.card import count_engines
from ..video.cuda.device import find_lacks, limit_work_queues, shrink_context, sleep_while_waiting
from ..video.cuda.nvdec.direct.parser import load_callbacks
from ..video.cuda.nvdec.paths import USUAL_FORMAT, takes_direct_path
from ..video.scheduler import Scheduler
from ..video.selftest import decode_test_video

# Parameters of glibc's mallopt.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3


def prepare_to_decode(node: Node, pool: Pool, options: ActorOptions) -> Scheduler:
    """For one actor of this pool. Ray shows an actor only the card that it gave it."""
    tune_process()
    if not pool.gpus:
        load_kernel()
        decode_test_video(None, frames=2)  # else a broken node would blame every video
        return Scheduler(None, plan_lanes(node, pool, 0, None))
    return lanes_on_card(
        0, pool.gpus, partial(plan_lanes, node, pool, cpu_decoders=options.cpu_decoders), options.nvdec
    )


def lanes_on_card(
    gpu: int, share_of_card: float, plan: Callable[[int], LaneCounts], nvdec: str, keep_on_gpu: bool = False
) -> Scheduler:
    """`plan` takes the card's number of NVDEC engines.

    The kernel is proved here. NVDEC is left to prove itself on the first video: a card makes decoders slowly, and the
    cores can begin meanwhile.
    """
    limit_work_queues(share_of_card)
    lacks = find_lacks()
    if lacks:
        raise JobError(f"the GPU on {socket.gethostname()} cannot be used: {lacks[0]}")
    if takes_direct_path(gpu, nvdec, USUAL_FORMAT):
        threading.Thread(target=load_callbacks).start()  # on a new machine it compiles, while CUDA starts
    sleep_while_waiting(gpu)
    try:
        import_module("cupy").cuda.runtime.setDevice(gpu)
        shrink_context()
        scheduler = Scheduler(gpu, plan(count_engines(gpu)), nvdec, keep_on_gpu)
        decode_test_video(scheduler.nvdec, frames=2, use_nvdec=False)
    except JobError:
        raise
    except Exception as error:
        raise JobError(f"the GPU set-up is broken: {error!r}; run `vidray doctor`") from None
    return scheduler


def tune_process() -> None:
    _keep_freed_memory()
    _let_threads_finish_their_turns()


def _keep_freed_memory() -> None:
    """Each passage's decoder frees its frames. Given back to the kernel, they cost the next a fault for each page."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(_MMAP_THRESHOLD, 16 << 20)
        mallopt(_TRIM_THRESHOLD, 48 << 20)


def _let_threads_finish_their_turns() -> None:
    """Lanes wake for every picture. Each time they could push aside a thread that holds the interpreter's lock."""
    for thread in psutil.Process().threads() if hasattr(os, "SCHED_BATCH") else ():
        with suppress(OSError):  # a sandbox may refuse, or the thread is gone
            if os.sched_getscheduler(thread.id) == os.SCHED_OTHER:
                os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))  # new threads inherit it
