"""The job as Ray Data runs it: work units in, a pool of actors, markers out."""

import json
from collections.abc import Iterator
from contextlib import closing

import ray.data

from ..errors import BadNode, JobError
from ..ledger.ledger import Marker
from ..plan.resources import Pool
from ..plan.units import Bundle
from ..worker.model import ModelCode
from ..worker.unit import Job
from .entries import SharedEntries
from .model import model_registry
from .placement import Placement
from .pool import actor_options, dataset_of, quiet_ray
from .reports import Reports
from .unit_actor import UnitActor


def run_units(
    job: Job,
    entries: SharedEntries,
    bundles: list[Bundle],
    pool: Pool,
    placement: Placement,
    reports: Reports,
    model: ModelCode | None,
) -> Iterator[Marker]:
    """The units' markers, as they finish. The actors write the clips themselves, so only counts come back."""
    with quiet_ray(), model_registry(model, job.format.settings, job.model_fields) as registry:
        done = dataset_of(bundles).map_batches(
            UnitActor,
            fn_constructor_args=(job, entries, pool, placement, reports, registry),
            **actor_options(pool, placement.bad_nodes),
        )
        done.context.enable_progress_bars = done.context.print_on_execution_start = False
        batches = iter(done.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
        try:
            with closing(batches), closing(reports):
                for reply in (json.loads(row) for batch in batches for row in batch["reply"].to_pylist()):
                    if "node" in reply:
                        raise BadNode(reply["error"], reply["node"], reply["card"])
                    if "error" in reply:
                        raise JobError(reply["error"], resumable=reply["resumable"])
                    yield Marker(**reply)
        except ray.exceptions.RayError as error:
            placement.require_vidray_on_nodes(bool(pool.gpus))
            last_line = str(error.__cause__ or error).strip().splitlines()[-1]
            raise JobError(job.claim.output.storage.scrub(f"Ray could not run the actors: {last_line}")) from None
