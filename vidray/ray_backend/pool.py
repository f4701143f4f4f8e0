"""A pool of actors over work units, as the job and `read_clips` both use it."""

import inspect
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import ray.data

from ..plan.resources import Pool
from ..settings import ActorOptions
from ..video.scheduler import Scheduler
from ..worker.preparation import prepare_to_decode
from ..worker.supervision import end_with_parent
from . import private
from .nodes import this_node

Bundle = list[tuple[int, pa.Table]]  # work units for one actor, each with its inputs


def map_units(
    bundles: Iterable[Bundle],
    actor: type,
    arguments: tuple[Any, ...],
    pool: Pool,
) -> ray.data.Dataset:
    items = [
        {"units": [unit for unit, _ in bundle], "inputs": [_serialize(inputs) for _, inputs in bundle]}
        for bundle in bundles
    ]
    dataset = ray.data.from_items(items, override_num_blocks=len(items))
    private.tune(dataset.context)  # this dataset's own copy
    limits = {"min_size": pool.size, "max_size": pool.most, "max_tasks_in_flight_per_actor": 1}
    known = inspect.signature(ray.data.ActorPoolStrategy).parameters  # older releases lack the rest
    if "initial_size" in known and pool.most > pool.size:
        limits |= {"min_size": 1, "initial_size": pool.size}
    concurrent = {"max_concurrent_calls_per_actor": pool.units_at_once, "enable_true_multi_threading": True}
    if concurrent.keys() <= known.keys():
        limits |= {**concurrent, "max_tasks_in_flight_per_actor": pool.units_at_once}
    cores = pool.cores * pool.share
    return dataset.map_batches(
        actor,
        fn_constructor_args=arguments,
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(**limits),
        num_cpus=cores if cores < 1 else int(cores),  # Ray takes no other fractions
        num_gpus=pool.gpus * pool.share,
    )


def bundle_of(batch: pa.Table) -> Bundle:
    (item,) = batch.to_pylist()
    return [
        (unit, pa.ipc.open_stream(data).read_all()) for unit, data in zip(item["units"], item["inputs"], strict=True)
    ]


def prepare_actor(pool: Pool, options: ActorOptions) -> Scheduler:
    end_with_parent()
    return prepare_to_decode(this_node()[1], pool, options)


def _serialize(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
