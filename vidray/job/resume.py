"""Whether an output holds this very job, and where to take it up."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..errors import UsageError
from ..format import upgrade
from ..format.manifest import format_in
from ..format.reader import Reader
from ..format.tables import with_columns
from ..inputs.table import Inputs, describe_difference
from ..ledger.ledger import Ledger, Plan
from ..settings import OPTIONS, Corrections, Running, Settings, StoredSettings, flag
from ..storage.location import Location

START_OVER = "use --overwrite to start again, or another --output"
_UNKNOWN_DIFFERENCE = "their paths, sizes or columns differ"
Record = Mapping[str, Any]  # a manifest, or the plan of an unfinished job
_SEPARATORS = {"size": "x", "crop": "x", "frame_multiple": "+"}


def stored_classes(ledger: Ledger, running: Running) -> list[Any]:
    """Those of the dataset in the output, unless it is to be replaced."""
    manifest = ledger.manifest() if not running.overwrite and ledger.has_our_manifest() else None
    return manifest["classes"] if manifest else []


def with_stored_corrections(ledger: Ledger, settings: Settings) -> Settings:
    """A correction that is not named takes the value of the job in the output, so one dataset never mixes two."""
    if settings.running.overwrite:
        return settings
    saved = _plan_record(ledger) if not ledger.has_our_manifest() else ledger.manifest()
    stored = saved["settings"] if saved else {}
    left_out = vars(Corrections()).keys() - settings.given
    return settings.with_stored(**{name: stored[name] for name in left_out if name in stored})


def is_finished(ledger: Ledger, inputs: Inputs, settings: Settings) -> bool:
    """Whether the output holds a whole dataset. Refuses one that holds another job."""
    running = settings.running
    if running.overwrite:
        return False
    manifest = ledger.manifest()
    saved = manifest or _plan_record(ledger)
    if not saved:
        return False
    if not manifest:
        upgrade.require_resumable(ledger.output, saved["vidray_version"], START_OVER)
    require_same_settings(ledger.output, saved, settings.stored, bool(inputs.picks))
    if manifest and running.revises:
        return True
    difference = None if has_these_inputs(ledger, saved, inputs) else _difference(ledger, saved, inputs, running)
    if difference:
        advice = "use --update to add and correct entries" if manifest else "finish it first, with its own inputs"
        raise UsageError(f"{ledger.output} was written from other inputs: {difference}; {advice}, or {START_OVER}")
    return bool(manifest)


def has_these_inputs(ledger: Ledger, saved: Record, inputs: Inputs) -> bool:
    if saved["inputs_checksum"] == inputs.checksum:
        return True
    return upgrade.was_made_from(saved, inputs, lambda: Reader(ledger.output).videos(), ledger.earlier_inputs)


def require_same_settings(output: Location, saved: Record, settings: StoredSettings, picks_frames: bool) -> None:
    shard_format = format_in(saved)
    if picks_frames and shard_format.stores_batches:
        version = shard_format.version
        raise UsageError(f"{output} has format version {version}, and a list that picks frames needs 2; {START_OVER}")
    wanted = settings.recorded()
    defaults = StoredSettings().values() | StoredSettings().recorded()
    # An option that is new in one of the two comes first, since it may have set the others' defaults.
    for name in dict.fromkeys([*sorted(wanted.keys() ^ saved["settings"].keys()), *wanted]):
        before = saved["settings"].get(name, defaults.get(name))
        now = wanted.get(name, defaults.get(name))
        may_change = name == "batch_size" and not shard_format.stores_batches
        if before != now and not may_change:
            was = _as_flag(name, before)
            wants = _as_flag(name, now)
            raise UsageError(f"{output} was written with {was}, not {wants}; {START_OVER}")


def require_same_device(output: Location, before: str, now: str) -> None:
    if before != now:
        advice = f"the two round pixels differently, so go on with --device {before}, or {START_OVER}"
        raise UsageError(f"{output} was begun on the {before}, not the {now}; {advice}")


def take_up(ledger: Ledger, wanted: Plan, inputs: Inputs, running: Running) -> Plan:
    """The plan to follow: the saved one, or the wanted one in a cleared output. Needs the lease."""
    plan = None if running.overwrite else ledger.plan()
    if not plan:
        if not running.overwrite and ledger.has_revised_files():
            raise UsageError(
                f"{ledger.output} holds an updated dataset's files, and no dataset.json; restore it, or {START_OVER}"
            )
        ledger.erase()
        ledger.begin(wanted, inputs.entries)
        return wanted
    require_same_device(ledger.output, plan.device, wanted.device)
    ledger.clear_job_folders("staging")
    if running.retry_failed:
        plan = replace(plan, inputs_checksum=wanted.inputs_checksum)
        ledger.begin(plan, inputs.entries)
    return plan


def _plan_record(ledger: Ledger) -> Record | None:
    plan = ledger.plan()
    return asdict(plan) if plan else None


def _difference(ledger: Ledger, saved: Record, inputs: Inputs, running: Running) -> str | None:
    """How the inputs differ from those of the saved job, if they do in a way that matters."""
    plan = None if saved.get("revision") else ledger.plan()
    if not plan or not upgrade.can_compare_inputs(plan.vidray_version):
        return _UNKNOWN_DIFFERENCE
    if plan.bounds[-1] != len(inputs.entries):
        return f"there were {plan.bounds[-1]:,} videos and now there are {len(inputs.entries):,}"
    # A failed file that was fetched again has another size, which is the point of retrying.
    is_kept = np.ones(len(inputs.entries), bool)
    if running.retry_failed:
        kept = [unit for unit, marker in ledger.markers().items() if not marker.totals.get("failed")]
        is_kept = np.repeat(np.isin(np.arange(len(plan.bounds) - 1), kept), np.diff(plan.bounds))
    advice_on_sizes = "" if running.retry_failed else " (if that video failed, use --retry-failed)"
    for number, (first, now) in enumerate(inputs.entries.placed_parts()):
        before = ledger.saved_inputs(number)
        if before is None:
            return _UNKNOWN_DIFFERENCE
        sizes = np.where(is_kept[first : first + len(now)], before["size"].to_numpy(), now["size"].to_numpy())
        difference = describe_difference(with_columns(before, size=sizes), now.drop_columns("uri"), advice_on_sizes)
        if difference:
            return difference
    return "the classes differ" if saved["classes"] != inputs.classes else None


def _as_flag(name: str, value: Any) -> str:
    """A recorded setting as a user would type it."""
    if name not in OPTIONS:
        return f"{name.replace('_', ' ')} {value}"
    if value is None or (isinstance(value, bool) and value == OPTIONS[name].default):
        return f"no {flag(name)}"
    if isinstance(value, bool):
        return flag(name)
    if name == "buckets":
        value = ["x".join(map(str, size)) for size in value]
    if isinstance(value, list):
        value = _SEPARATORS.get(name, ",").join(map(str, value))
    return f"{flag(name)} {value}"
