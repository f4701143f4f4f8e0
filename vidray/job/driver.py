"""The driver: list the inputs, claim the output, run the unfinished work units, and write dataset.json."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..display.report import Console, summary_lines
from ..errors import JobError, UsageError
from ..format.files import MANIFEST
from ..inputs.table import InputNames, Inputs, read_inputs
from ..ledger.conclusion import conclude
from ..ledger.ledger import Ledger, Plan
from ..plan.resources import plan_readers
from ..plan.units import unit_bounds
from ..settings import Settings, doubts
from ..storage.location import Storage
from ..video.cuda.device import choose_device
from ..worker.model import find_model
from . import connection
from .dry_run.report import dry_run
from .dry_run.size_warning import size_warning
from .resume import is_finished, take_up, with_stored_corrections
from .revise.update import dry_update, update
from .session import Session, bundles_of, likely_codec, require_few_failures
from .trial import require_readable_video

if TYPE_CHECKING:
    import ray.data


def run_job(names: InputNames, output: str | os.PathLike[str], settings: Settings) -> None:
    """Whatever can be refused is refused before Ray starts."""
    storage, revises = Storage(settings.storage_option), settings.update or settings.retry_failed
    if not connection.joins_cluster(settings) and not settings.dry_run:
        choose_device(settings.device)
    settings, model = find_model(settings)
    inputs, location = _read_aloud(names, settings, storage), storage.locate(output)
    settings = with_stored_corrections(Ledger(location), settings)
    with Session(location, inputs, settings, model) as session:
        ledger, console = session.ledger, session.console
        if settings.dry_run:
            is_change = revises and (location / MANIFEST).info()
            dry_update(session) if is_change else dry_run(inputs.table, location, settings, settings.format_version)
            return
        if "/runtime_resources/working_dir_files/" in location.uri:
            raise UsageError(
                "the output is inside the job's temporary working directory; give an absolute path or a URI"
            )
        ledger.require_ours_or_empty()
        changes = None
        if not is_finished(ledger, inputs, settings):
            failed_before = _finish(session)
            changes = update(session, failed_before) if settings.retry_failed and failed_before.any() else None
        elif revises:
            changes = update(session)
        else:
            console.tell(f"{location} is already complete, and was left as it is")

    manifest = ledger.manifest() or {}
    for line in filter(None, (*summary_lines(str(location), manifest), changes)):
        console.result(line)
    if manifest["totals"]["failed"] == manifest["totals"]["videos"]:
        raise JobError(f"every video failed, most often with: {next(iter(manifest['failures']))}", resumable=False)
    require_few_failures(manifest["totals"]["failed"], settings)


def decode_to_ray(names: InputNames, settings: Settings) -> "ray.data.Dataset":
    storage = Storage(settings.storage_option)
    if not connection.joins_cluster(settings):
        choose_device(settings.device)
    inputs = _read_aloud(names, settings, storage)
    from .. import ray_backend

    with connection.connect(settings, stay=True) as cluster:
        device, _ = connection.cluster_device(cluster, settings.device)
        bundles = bundles_of(inputs.units(unit_bounds(inputs.sizes, 1)), settings)
        pool = plan_readers(cluster.nodes(), device == "gpu", len(bundles), settings.actors, cluster.addable or ())
        return ray_backend.decoded_clips(bundles, settings, storage, replace(pool, likely_codec=likely_codec(inputs)))


def _read_aloud(names: InputNames, settings: Settings, storage: Storage) -> Inputs:
    inputs, console = read_inputs(names, settings, storage), Console(settings.quiet)
    for reading in inputs.readings:
        console.tell(reading)
    for note in (*inputs.notes, *doubts(settings)):
        console.warn(note)
    return inputs


def _finish(session: Session) -> np.ndarray:
    """Gives, for each video, whether its work unit had failures in an earlier run."""
    ledger, inputs, settings = session.ledger, session.inputs, session.settings
    is_new = settings.overwrite or not ledger.plan()
    with size_warning(inputs.table, ledger.output, settings, session.console.warn if is_new else None):
        device = session.device
    if is_finished(ledger, inputs, settings):  # now under the lease
        return np.zeros(0, bool)
    if settings.overwrite and ledger.has_work_to_lose():
        require_readable_video(session)
    version = settings.format_version
    bounds = unit_bounds(inputs.sizes, settings.batch_size) if version == 1 else unit_bounds(inputs.sizes)
    plan = take_up(
        ledger, Plan(settings.recorded(), device, inputs.checksum, inputs.classes, bounds, version), inputs, settings
    )
    earlier = ledger.markers() if settings.retry_failed else {}
    markers = session.decode(inputs.units(plan.bounds), plan.format_version)
    conclude(ledger, plan, list(markers.values()), inputs.table, settings)
    return np.repeat([unit in earlier and "failed" in earlier[unit].totals for unit in markers], np.diff(plan.bounds))
