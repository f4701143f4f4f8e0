"""A pool of actors over work units, as the job and `read_clips` both use it."""

import inspect
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray.data

from ..plan.resources import Pool
from ..plan.units import Bundle, UnitSpan
from ..settings import ActorOptions
from ..video.scheduler import Scheduler
from ..worker.preparation import prepare_to_decode
from ..worker.supervision import end_with_parent
from .nodes import this_node

# Ray Data's settings. An older release lacks some.
_CONTEXT = {
    "execution_no_progress_timeout_s": -1,  # one long video is no fault, and actors watch for hangs themselves
    "max_consecutive_actor_init_deaths": 10,  # a node may go while its actors start
    "actor_pool_util_upscaling_threshold": 0.99,  # no queue forms in an actor
}


def dataset_of(bundles: list[Bundle]) -> ray.data.Dataset:
    """A block for each bundle, which `bundle_of` gives back. It has the units' bounds, and none of their entries."""
    items = [{"units": list(map(list, bundle))} for bundle in bundles]
    dataset = ray.data.from_items(items, override_num_blocks=len(items))
    context = dataset.context  # this dataset's own copy
    for owner in (context, getattr(context, "autoscaling_config", None)):
        for name, value in _CONTEXT.items():
            if hasattr(owner, name):
                setattr(owner, name, value)
    return dataset


def actor_options(pool: Pool, avoided_nodes: Sequence[str] = ()) -> dict[str, Any]:
    """The keywords with which `map_batches` gives each call one bundle, in this pool."""
    limits = {"min_size": pool.size, "max_size": pool.most, "max_tasks_in_flight_per_actor": 1}
    known = inspect.signature(ray.data.ActorPoolStrategy).parameters  # older releases lack the rest
    if "initial_size" in known and pool.most > pool.size:
        limits |= {"min_size": 1, "initial_size": pool.size}
    concurrent = {"max_concurrent_calls_per_actor": pool.units_at_once, "enable_true_multi_threading": True}
    if concurrent.keys() <= known.keys():
        limits |= {**concurrent, "max_tasks_in_flight_per_actor": pool.units_at_once}
    cores = pool.cores * pool.share
    return {
        "batch_size": 1,
        "batch_format": "pyarrow",
        "compute": ray.data.ActorPoolStrategy(**limits),
        "num_cpus": cores if cores < 1 else int(cores),  # Ray takes no other fractions
        "num_gpus": pool.gpus * pool.share,
        **({"label_selector": {"ray.io/node-id": f"!in({','.join(avoided_nodes)})"}} if avoided_nodes else {}),
    }


@contextmanager
def quiet_ray() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.data")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def bundle_of(batch: pa.Table) -> Bundle:
    (item,) = batch.to_pylist()
    return [UnitSpan(*map(int, span)) for span in item["units"]]


def prepare_actor(pool: Pool, options: ActorOptions) -> Scheduler:
    end_with_parent()
    node = this_node()[1]
    return prepare_to_decode(node, pool.fitted_to(node), options)
