"""A pool of actors over work units, as the job and `read_clips` both use it."""

import ctypes
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil
import pyarrow as pa
import ray.data

from ..errors import JobError
from ..plan.resources import Pool
from ..video.gpu import find_lacks, shrink_context, sleep_while_waiting

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for them


def map_units(
    units: Iterable[tuple[int, pa.Table]],
    actor: type,
    arguments: tuple[Any, ...],
    pool: Pool,
    at_once: int,
) -> ray.data.Dataset:
    items = [{"unit": unit, "inputs": _serialize(inputs)} for unit, inputs in units]
    dataset = ray.data.from_items(items, override_num_blocks=len(items))
    context = dataset.context  # this dataset's own copy
    context.execution_no_progress_timeout_s = -1  # one long video is no fault, and actors watch for hangs themselves
    context.autoscaling_config.actor_pool_util_upscaling_threshold = 0.99  # no queue forms in an actor
    context.max_consecutive_actor_init_deaths = 10  # a node may go while its actors start
    strategy = ray.data.ActorPoolStrategy(
        min_size=pool.size if pool.most == pool.size else 1,
        initial_size=pool.size,
        max_size=pool.most,
        max_tasks_in_flight_per_actor=at_once,
        max_concurrent_calls_per_actor=at_once,
        enable_true_multi_threading=True,
    )
    return dataset.map_batches(
        actor,
        fn_constructor_args=arguments,
        batch_size=1,
        batch_format="pyarrow",
        compute=strategy,
        num_cpus=pool.cores,
        num_gpus=pool.gpus,
    )


def unit_of(batch: pa.Table) -> tuple[int, pa.Table]:
    (item,) = batch.to_pylist()
    return item["unit"], pa.ipc.open_stream(item["inputs"]).read_all()


def prepare_actor(pool: Pool) -> int | None:
    """Tune this process, and give its GPU, proved to work. Ray shows an actor only the card that it gave it."""
    _keep_freed_memory()
    _let_threads_finish_their_turns()
    if not pool.gpus:
        return None
    if lacks := find_lacks():
        raise JobError(f"the GPU on node {ray.util.get_node_ip_address()} cannot be used: {lacks[0]}")
    from ..video.selftest import decode_test_video

    sleep_while_waiting()
    try:
        shrink_context()
        decode_test_video(gpu=0, frames=4)
    except JobError:
        raise
    except Exception as error:
        raise JobError(f"the GPU set-up is broken: {error!r}; run `vidray doctor`") from None
    return 0


def _keep_freed_memory() -> None:
    """Each run's decoder frees its frames. Given back to the kernel, they cost the next run a fault for every page."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 16 << 20)
        mallopt(_TRIM_THRESHOLD, 48 << 20)


def _let_threads_finish_their_turns() -> None:
    """Lanes wake for every picture. Each time they could push aside a thread that holds the interpreter's lock."""
    for thread in psutil.Process().threads() if hasattr(os, "SCHED_BATCH") else ():
        with suppress(OSError):  # a sandbox may refuse, or the thread is gone
            if os.sched_getscheduler(thread.id) == os.SCHED_OTHER:
                os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))  # new threads inherit it


def _serialize(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
