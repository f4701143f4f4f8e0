"""The job as Ray Data runs it: work units in, a pool of actors, markers out."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing

import ray.data

from ..errors import JobError
from ..ledger.ledger import Marker
from ..plan.resources import Pool
from ..worker.model import ModelCode
from ..worker.unit import Job
from .model import model_registry
from .pool import Bundle, actor_options, as_item, quiet_ray, with_pool_settings
from .store import KeyValueStore
from .unit_actor import UnitActor, stopping_actors


def run_units(
    job: Job, bundles: Iterable[Bundle], pool: Pool, store: KeyValueStore, model: ModelCode | None
) -> Iterator[Marker]:
    """The units' markers, as they finish. The actors write the clips themselves, so only counts come back."""
    with quiet_ray(), model_registry(model, job.format.settings, job.model_fields) as registry:
        items = list(map(as_item, bundles))
        units = with_pool_settings(ray.data.from_items(items, override_num_blocks=len(items)))
        done = units.map_batches(UnitActor, fn_constructor_args=(job, pool, store, registry), **actor_options(pool))
        done.context.enable_progress_bars = done.context.print_on_execution_start = False
        batches = iter(done.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
        try:
            with closing(batches), stopping_actors(store):
                for reply in (json.loads(row) for batch in batches for row in batch["reply"].to_pylist()):
                    if "error" in reply:
                        raise JobError(reply["error"], resumable=reply["resumable"])
                    yield Marker(**reply)
        except ray.exceptions.RayError as error:
            last_line = str(error.__cause__ or error).strip().splitlines()[-1]
            raise JobError(job.claim.output.storage.scrub(f"Ray could not run the actors: {last_line}")) from None
