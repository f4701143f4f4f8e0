"""The driver: list the inputs, claim the output, run the unfinished work units, and write dataset.json."""

import os
from dataclasses import replace

import numpy as np

from ..display.console import Console
from ..display.summary import summary_lines
from ..errors import JobError, UsageError
from ..format.files import MANIFEST, REMOVALS
from ..format.shards import format_for, format_of
from ..inputs.entries import Search
from ..inputs.table import InputNames
from ..intake import list_inputs
from ..ledger.conclusion import conclude
from ..ledger.ledger import Ledger, Plan
from ..settings import Settings
from ..storage.location import Storage
from ..worker.model import find_model
from . import connection
from .archive_listing import ArchiveLister
from .bundling import Units, bounds_of
from .dry_run.report import dry_run
from .own_files import own_files_of, refuse_own_shards
from .resume import is_finished, stored_classes, take_up, with_stored_corrections
from .revise.bars import bars_to_keep, without_barred
from .revise.update import dry_update, update
from .session import Session, require_few_failures
from .trial import require_readable_video


def run_job(names: InputNames, output: str | os.PathLike[str], settings: Settings) -> None:
    """Whatever can be refused is refused before Ray starts."""
    running = settings.running
    storage = Storage(running.storage_option)
    if not running.dry_run:
        connection.require_local_device(running)
    model_options, model = find_model(settings.stored.model)
    settings = replace(settings, stored=replace(settings.stored, model=model_options))
    location = storage.locate(output)
    # A dry run needs no cluster to be up.
    with ArchiveLister(running.address, may_join=not running.dry_run) as list_archives:
        ledger = Ledger(location)
        console = Console(running.quiet)
        search = Search(list_archives, own_files_of(location), stored_classes(ledger, running))
        inputs = list_inputs(names, settings.lists, settings.clips, storage, console, search, location)
        refuse_own_shards(inputs, location)
        inputs = without_barred(inputs, bars_to_keep(ledger, inputs, running), ledger, console)
        settings = with_stored_corrections(ledger, settings)
        with Session(location, inputs, settings, model) as session:
            if running.dry_run:
                _dry_run(session)
                return
            changes = _write(session)
    _report(session, changes)


def _dry_run(session: Session) -> None:
    settings = session.settings
    output = session.ledger.output
    if settings.running.revises and (output / MANIFEST).info():
        dry_update(session)
    else:
        dry_run(session.inputs.entries, output, format_for(settings.stored, bool(session.inputs.picks)))


def _write(session: Session) -> str | None:
    """Finish or revise the dataset. After a revision, gives the summary's line about it."""
    ledger = session.ledger
    running = session.settings.running
    if "/runtime_resources/working_dir_files/" in ledger.output.uri:
        raise UsageError("the output is inside the job's temporary working directory; give an absolute path or a URI")
    ledger.require_ours_or_empty()
    if running.restore and not running.overwrite and (ledger.output / REMOVALS).info():
        is_finished(ledger, session.inputs, session.settings)  # a command that is refused must lift no bar
        session.take_lease().check()
        bars_to_keep(ledger, session.inputs, running).keep_in(ledger)
    if not is_finished(ledger, session.inputs, session.settings):
        failed_before = _finish(session)
        return update(session, failed_before) if failed_before.any() else None
    if running.revises:
        return update(session)
    session.console.tell(f"{ledger.output} is already complete, and was left as it is")
    return None


def _finish(session: Session) -> np.ndarray:
    """Run the job to its end. Gives, for each video, whether --retry-failed must look at it once more."""
    ledger = session.ledger
    inputs = session.inputs
    settings = session.settings
    device = session.choose_device()
    if is_finished(ledger, inputs, settings):  # now under the lease
        return np.zeros(0, bool)
    if settings.running.overwrite and ledger.has_work_to_lose():
        require_readable_video(session)
    if settings.running.overwrite:
        bars = bars_to_keep(ledger, inputs, settings.running)  # again, under the lease
        if len(bars.rows) and any(bars.bar_by_name(part).any() for part in inputs.entries.parts):
            raise JobError(f"videos were removed from {ledger.output} while this job started")
        bars.keep_in(ledger)

    wanted_format = format_for(settings.stored, bool(session.inputs.picks))
    wanted = Plan(
        settings=settings.stored.recorded(),
        device=device,
        inputs_checksum=inputs.checksum,
        classes=inputs.classes,
        bounds=bounds_of(inputs.entries, wanted_format),
        format_version=wanted_format.version,
    )
    plan = take_up(ledger, wanted, inputs, settings.running)
    shard_format = format_of(plan.format_version, settings.stored)
    had_failures = np.zeros(len(plan.bounds) - 1, bool)
    for unit, marker in ledger.markers().items() if settings.running.retry_failed else ():
        is_done = not marker.ends_unanswered
        had_failures[unit] = is_done and bool(marker.totals.get("failed") or marker.totals.get("unanswered_clips"))
    manifest = ledger.noted_conclusion()
    if manifest:
        ledger.end_job(manifest)
    else:
        markers = session.decode(Units.between(inputs.entries, plan.bounds, are_saved=True), shard_format)
        conclude(ledger, plan, list(markers.values()), inputs.entries.schema, shard_format)
    return np.repeat(had_failures, np.diff(plan.bounds))


def _report(session: Session, changes: str | None) -> None:
    """Print the summary, and raise if too many videos failed."""
    manifest = session.ledger.manifest() or {}
    for line in (*summary_lines(str(session.ledger.output), manifest), *session.timing_lines()):
        session.console.result(line)
    if changes:
        session.console.result(changes)
    totals = manifest["totals"]
    if totals["failed"] == totals["videos"]:
        raise JobError(f"every video failed, most often with: {next(iter(manifest['failures']))}", resumable=False)
    require_few_failures(totals["failed"], session.settings.running.max_failures)
