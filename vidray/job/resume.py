"""Whether an output holds this very job, and where to take it up."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from ..errors import UsageError
from ..format import upgrade
from ..format.reader import Reader
from ..format.tables import with_columns
from ..inputs.table import Inputs, describe_difference
from ..ledger.ledger import Ledger, Plan
from ..settings import DEFAULTS, OPTIONS, Corrections, Settings, flag
from ..storage.location import Location

START_OVER = "use --overwrite to start again, or another --output"


def with_stored_corrections(ledger: Ledger, settings: Settings) -> Settings:
    """A correction that is not named takes the value of the job in the output, so one dataset never mixes two."""
    if settings.overwrite:
        return settings
    manifest = ledger.manifest() if ledger.has_our_manifest() else None
    plan = None if manifest else ledger.plan()
    stored = manifest["settings"] if manifest else plan.settings if plan else {}
    left_out = [item.name for item in fields(Corrections) if item.name not in settings.given]
    return replace(settings, **{name: stored[name] for name in left_out if name in stored})


def is_finished(ledger: Ledger, inputs: Inputs, settings: Settings) -> bool:
    """Whether the output holds a whole dataset. Refuses one that holds another job."""
    if settings.overwrite:
        return False
    manifest, plan = ledger.manifest(), ledger.plan()
    if not (saved := manifest or (plan and asdict(plan))):
        return False
    if not manifest and not upgrade.is_this_release(saved["vidray_version"]):
        version = saved["vidray_version"]
        raise UsageError(
            f"{ledger.output} is an unfinished job of vidray {version}; finish it with that release, or {START_OVER}"
        )
    require_same_settings(ledger.output, saved, settings)
    if (manifest and (settings.update or settings.retry_failed)) or has_these_inputs(ledger, saved, inputs):
        return bool(manifest)
    difference = _changed_inputs(ledger, None if saved.get("revision") else plan, inputs, settings.retry_failed)
    if difference := difference or ("the classes differ" if saved["classes"] != inputs.classes else None):
        advice = "use --update to add and correct entries" if manifest else "finish it first, with its own inputs"
        raise UsageError(f"{ledger.output} was written from other inputs: {difference}; {advice}, or {START_OVER}")
    return bool(manifest)


def has_these_inputs(ledger: Ledger, saved: Mapping[str, Any], inputs: Inputs) -> bool:
    """`saved` is the manifest, or the plan of an unfinished job."""
    if saved["inputs_checksum"] == inputs.checksum:
        return True
    if upgrade.is_this_release(saved["vidray_version"]):
        return False
    videos = upgrade.with_planned_sizes(Reader(ledger.output).videos(), ledger.saved_inputs())
    return set(inputs.classes) <= set(saved["classes"]) and upgrade.were_made_from(videos, inputs.table)


def require_same_settings(output: Location, saved: Mapping[str, Any], settings: Settings) -> None:
    wanted, defaults = settings.recorded(), DEFAULTS.recorded()
    if saved["format_version"] < settings.format_version and settings.picks:
        raise UsageError(f"{output} has format version 1, and a list that picks frames needs 2; {START_OVER}")
    # An option that is new in one of the two comes first, since it may have set the others' defaults.
    for name in dict.fromkeys([*sorted(wanted.keys() ^ saved["settings"].keys()), *wanted]):
        default = defaults.get(name, getattr(DEFAULTS, name, None))
        before, now = saved["settings"].get(name, default), wanted.get(name, default)
        if before != now and not (name == "batch_size" and saved["format_version"] > 1):
            was, wants = _as_flag(name, before), _as_flag(name, now)
            raise UsageError(f"{output} was written with {was}, not {wants}; {START_OVER}")


def require_same_device(output: Location, before: str, now: str) -> None:
    if before != now:
        advice = f"the two round pixels differently, so go on with --device {before}, or {START_OVER}"
        raise UsageError(f"{output} was begun on the {before}, not the {now}; {advice}")


def take_up(ledger: Ledger, wanted: Plan, inputs: Inputs, settings: Settings) -> Plan:
    """The plan to follow: the saved one, or the wanted one in a cleared output. Needs the lease."""
    plan = None if settings.overwrite else ledger.plan()
    if not plan:
        if not settings.overwrite and ledger.has_revised_files():
            raise UsageError(
                f"{ledger.output} holds an updated dataset's files, and no dataset.json; restore it, or {START_OVER}"
            )
        ledger.erase()
        ledger.begin(wanted, inputs.public)
        return wanted
    require_same_device(ledger.output, plan.device, wanted.device)
    ledger.clear_job_folders("staging")
    if settings.retry_failed:
        ledger.begin(plan := replace(plan, inputs_checksum=wanted.inputs_checksum), inputs.public)
    return plan


def _changed_inputs(ledger: Ledger, plan: Plan | None, inputs: Inputs, retries: bool) -> str | None:
    before = ledger.saved_inputs() if plan and upgrade.is_this_release(plan.vidray_version) else None
    if plan is None or before is None:
        return "their paths, sizes or columns differ"
    if retries and len(before) == len(inputs.table):
        # A failed file that was fetched again has another size, which is the point of retrying.
        kept = [unit for unit, marker in ledger.markers().items() if not marker.totals.get("failed")]
        is_kept = np.repeat(np.isin(np.arange(len(plan.bounds) - 1), kept), np.diff(plan.bounds))
        before = with_columns(before, size=np.where(is_kept, before["size"].to_numpy(), inputs.sizes))
    difference = describe_difference(before, inputs.public)
    if difference and difference.startswith("the size") and not retries:
        return f"{difference} (if that video failed, use --retry-failed)"
    return difference


def _as_flag(name: str, value: Any) -> str:
    if name not in OPTIONS:
        return f"{name.replace('_', ' ')} {value}"
    if value is None or isinstance(value, bool):
        return ("no " if value == getattr(DEFAULTS, name) or value is None else "") + flag(name)
    separator = {"size": "x", "crop": "x", "frame_multiple": "+"}.get(name, ",")
    items = ["x".join(map(str, item)) for item in value] if name == "buckets" else value
    return f"{flag(name)} {separator.join(map(str, items)) if isinstance(items, list) else items}"
