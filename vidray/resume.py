"""Whether an output holds this very job, and where to take it up."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import UsageError
from .settings import DEFAULTS, Settings, flag
from .store.inputs import Inputs, describe_difference
from .store.ledger import Ledger, Plan

_START_OVER = "use --overwrite to start again, or another --output"


def is_finished(ledger: Ledger, wanted: Plan, inputs: Inputs, settings: Settings) -> bool:
    """Whether nothing is left to do. Refuses an output that holds another job."""
    if settings.overwrite:
        return False
    index, plan = ledger.index(), ledger.plan()
    if not (saved := index or (plan and asdict(plan))):
        return False
    for name, value in wanted.settings.items():
        if (before := saved["settings"].get(name, DEFAULTS.recorded()[name])) != value:
            was, now = (_as_flag(name, item) for item in (before, value))
            raise UsageError(f"{ledger.output} was written with {was}, not {now}; {_START_OVER}")
    if saved["inputs_checksum"] != wanted.inputs_checksum:
        difference = _changed_inputs(ledger, plan, inputs, settings.retry_failed)
        if difference := difference or ("the classes differ" if saved["classes"] != wanted.classes else None):
            raise UsageError(f"{ledger.output} was written from other inputs: {difference}; {_START_OVER}")
    retries = bool(index and settings.retry_failed and index["totals"]["failed"])
    if retries and not plan:
        raise UsageError(f"--retry-failed needs the folder {ledger.output}/_job, which is gone; {_START_OVER}")
    return bool(index) and not retries


def take_up(ledger: Ledger, wanted: Plan, inputs: Inputs, settings: Settings) -> Plan:
    """The plan to follow: the saved one, or the wanted one in a cleared output. Needs the lease."""
    plan = None if settings.overwrite else ledger.plan()
    if not plan:
        ledger.erase()
        ledger.begin(wanted, inputs.public)
        return wanted
    if plan.device != wanted.device:
        advice = f"the two round pixels differently, so go on with --device {plan.device}, or {_START_OVER}"
        raise UsageError(f"{ledger.output} was begun on the {plan.device}, not the {wanted.device}; {advice}")
    ledger.clear_job_folders("staging")
    if settings.retry_failed:
        ledger.clear_job_folders("attempts")
        plan = replace(plan, round=plan.round + 1, inputs_checksum=wanted.inputs_checksum)
        ledger.begin(plan, inputs.public)
    return plan


def _changed_inputs(ledger: Ledger, plan: Plan | None, inputs: Inputs, retries: bool) -> str | None:
    before = ledger.saved_inputs()
    if before is None or plan is None:
        return "their paths, sizes or columns differ"
    if retries and len(before) == len(inputs.table):
        # A failed file that was fetched again has another size, which is the point of retrying.
        kept = [unit for unit, marker in ledger.markers().items() if not marker.totals.get("failed")]
        is_kept = np.repeat(np.isin(np.arange(len(plan.bounds) - 1), kept), np.diff(plan.bounds))
        sizes = pa.array(np.where(is_kept, before["size"].to_numpy(), inputs.sizes))
        before = before.set_column(before.column_names.index("size"), "size", sizes)
    difference = describe_difference(before, inputs.public)
    if difference and difference.startswith("the size") and not retries:
        return f"{difference} (if that video failed, use --retry-failed)"
    return difference


def _as_flag(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return ("no " if value == getattr(DEFAULTS, name) or value is None else "") + flag(name)
    separator = "x" if name in ("size", "crop") else ","
    return f"{flag(name)} {separator.join(map(str, value)) if isinstance(value, list) else value}"
