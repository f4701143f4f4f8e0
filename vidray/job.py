"""The driver: list the inputs, claim the output, run the unfinished work units, and write dataset.json."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .dry_run import dry_run
from .errors import JobError, UsageError
from .plan.resources import plan_pool
from .plan.units import heaviest_first, unit_bounds
from .progress import ProgressDisplay
from .report import Console, summary_lines
from .settings import Settings, flag
from .store.inputs import InputNames, Inputs, describe_difference, read_inputs
from .store.lease import Claim, lease
from .store.ledger import Ledger, Marker, Plan, tally
from .store.location import Storage, protocol_of
from .video.gpu import choose_device
from .worker import Job

if TYPE_CHECKING:
    import ray.data

    from .pipeline import Cluster

_START_OVER = "use --overwrite to start again, or another --output"


def run_job(names: InputNames, output: str | os.PathLike[str], settings: Settings) -> None:
    """Whatever can be refused is refused before Ray starts."""
    console, storage = Console(settings.quiet), Storage(settings.storage_option)
    local_device = None if _joins_cluster(settings) or settings.dry_run else choose_device(settings.device)
    inputs = read_inputs(names, settings, storage)
    for note in inputs.notes:
        console.warn(note)
    ledger = Ledger(storage.locate(output))
    if settings.dry_run:
        dry_run(inputs, ledger.output, settings)
        return
    if "/runtime_resources/working_dir_files/" in ledger.output.uri:
        raise UsageError("the output is inside the job's temporary working directory; give an absolute path or a URI")
    ledger.require_ours_or_empty()
    wanted = Plan(
        settings.recorded(), "", inputs.checksum(), inputs.classes, unit_bounds(inputs.sizes, settings.batch_size)
    )

    if not settings.overwrite and _is_finished(ledger, wanted, inputs, settings):
        console.tell(f"{ledger.output} is already complete, and was left as it is")
    else:
        with lease(ledger.output, console.tell) as claim:
            from . import pipeline

            with pipeline.connect(settings.address) as cluster:
                device, why = local_device or _cluster_device(cluster, settings.device)
                console.tell(f"Device: {device} ({why})")
                _require_shared_paths(cluster, claim, inputs, device)
                if settings.overwrite or not _is_finished(ledger, wanted, inputs, settings):  # now under the lease
                    plan = _start(ledger, replace(wanted, device=device), inputs, settings)
                    _finish(cluster, Job(settings, claim, plan.round), plan, inputs, console)

    index = ledger.index() or {}
    for line in summary_lines(str(ledger.output), index):
        console.result(line)
    if index["totals"]["failed"] == index["totals"]["videos"]:
        raise JobError(f"every video failed, most often with: {next(iter(index['failures']))}")
    _require_few_failures(index["totals"]["failed"], settings)


def stream_job(names: InputNames, settings: Settings) -> "ray.data.Dataset":
    storage = Storage(settings.storage_option)
    local_device = None if _joins_cluster(settings) else choose_device(settings.device)
    inputs = read_inputs(names, settings, storage)
    for note in inputs.notes:
        Console(quiet=False).warn(note)
    from . import pipeline

    with pipeline.connect(settings.address, stay=True) as cluster:
        device, _ = local_device or _cluster_device(cluster, settings.device)
        bounds = unit_bounds(inputs.sizes, 1)
        units = list(range(len(bounds) - 1))
        pool = plan_pool(cluster.nodes(), device == "gpu", len(units), settings.actors, may_grow=False)
        # Claim half, so that the stages after this one can be scheduled.
        pool = replace(pool, cores=pool.cores // 2, gpus=pool.gpus / 2)
        return pipeline.decoded_clips(_unit_inputs(units, bounds, inputs), settings, storage, pool)


def _joins_cluster(settings: Settings) -> bool:
    address = settings.address or os.environ.get("RAY_ADDRESS") or "local"
    return address != "local" or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def _cluster_device(cluster: "Cluster", asked: str) -> tuple[str, str]:
    gpus = int(sum(node.gpus for node in cluster.nodes()))
    if asked == "cpu":
        return "cpu", "as asked"
    if gpus or cluster.can_add_gpus():
        return "gpu", f"the cluster has {gpus} GPU{'s' * (gpus != 1)}" + " and can add some" * (not gpus)
    if asked == "gpu":
        raise UsageError("--device gpu cannot be used: the cluster has no GPU, and its autoscaler can add none")
    return "cpu", "the cluster has no GPU"


def _require_shared_paths(cluster: "Cluster", claim: Claim, inputs: Inputs, device: str) -> None:
    if claim.output.is_local and (node := cluster.node_without(claim.file.uri, device == "gpu")):
        raise UsageError(f"node {node} does not see the output {claim.output}; use a shared file system or a store")
    sources = inputs.table["source"][:100].to_pylist()
    source = next((path for path in sources if protocol_of(path) == "file" and os.path.exists(path)), None)
    if source and (node := cluster.node_without(source, device == "gpu")):
        raise UsageError(f"node {node} does not see the input {source}; use a shared file system or a store")


def _is_finished(ledger: Ledger, wanted: Plan, inputs: Inputs, settings: Settings) -> bool:
    """Whether nothing is left to do. Refuses an output that holds another job."""
    index, plan = ledger.index(), ledger.plan()
    if not (saved := index or (plan and asdict(plan))):
        return False
    for name, value in wanted.settings.items():
        if (before := saved["settings"].get(name, getattr(Settings, name))) != value:
            was, now = (_as_flag(name, item) for item in (before, value))
            raise UsageError(f"{ledger.output} was written with {was}, not {now}; {_START_OVER}")
    if saved["inputs_checksum"] != wanted.inputs_checksum:
        before = ledger.saved_inputs()
        difference = before and describe_difference(before, inputs.public)
        difference = difference or ("the classes differ" if saved["classes"] != wanted.classes else "they differ")
        raise UsageError(f"{ledger.output} was written from other inputs: {difference}; {_START_OVER}")
    retries = bool(index and settings.retry_failed and index["totals"]["failed"])
    if retries and not plan:
        raise UsageError(f"--retry-failed needs the folder {ledger.output}/_job, which is gone; {_START_OVER}")
    return bool(index) and not retries


def _as_flag(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return ("no " if value == getattr(Settings, name) or value is None else "") + flag(name)
    separator = "x" if name in ("size", "crop") else ","
    return f"{flag(name)} {separator.join(map(str, value)) if isinstance(value, list) else value}"


def _start(ledger: Ledger, wanted: Plan, inputs: Inputs, settings: Settings) -> Plan:
    plan = None if settings.overwrite else ledger.plan()
    if not plan:
        ledger.erase()
        ledger.begin(wanted, inputs.public)
        return wanted
    if plan.device != wanted.device:
        advice = f"the two round pixels differently, so go on with --device {plan.device}, or {_START_OVER}"
        raise UsageError(f"{ledger.output} was begun on the {plan.device}, not the {wanted.device}; {advice}")
    ledger.clear_job_folders("staging", *["attempts"] * settings.retry_failed)
    if settings.retry_failed:
        plan = replace(plan, round=plan.round + 1)
        ledger.begin(plan)
    return plan


def _finish(cluster: "Cluster", job: Job, plan: Plan, inputs: Inputs, console: Console) -> None:
    from . import pipeline

    ledger, settings, count = Ledger(job.claim.output), job.settings, len(plan.bounds) - 1
    done = {unit: m for unit, m in ledger.markers().items() if m.round == plan.round or not m.totals.get("failed")}
    if done:
        console.tell(f"Resuming: {len(done):,} of {count:,} work units are done")
    for _ in range(2):  # again for units whose files were removed while the job was stopped
        if units := heaviest_first([unit for unit in range(count) if unit not in done], plan.bounds, inputs.sizes):
            pool = plan_pool(cluster.nodes(), plan.device == "gpu", len(units), settings.actors, not cluster.is_ours)
            channel = f"vidray/{uuid.uuid4().hex}"
            markers = pipeline.run_units(job, _unit_inputs(units, plan.bounds, inputs), pool, channel)
            display = ProgressDisplay(
                console, ledger.output, plan.bounds, done.values(), channel, pipeline.live_progress
            )
            with display, closing(markers):  # type: ignore[type-var]
                _collect(markers, done, display, settings, console)
        job.claim.check()
        if not (lost := ledger.conclude(plan, [done[unit] for unit in range(count)])):
            return
        done = {unit: marker for unit, marker in done.items() if unit not in lost}
    raise JobError(f"files keep disappearing from {ledger.output}")


def _collect(
    markers: Iterator[Marker], done: dict[int, Marker], display: ProgressDisplay, settings: Settings, console: Console
) -> None:
    failed = tally(done.values())["totals"]["failed"]
    _require_few_failures(failed, settings)
    for marker in markers:
        done[marker.unit] = marker
        display.add(marker)
        if marker.note:
            console.warn(marker.note)
        _require_few_failures(failed := failed + marker.totals.get("failed", 0), settings)


def _require_few_failures(failed: int, settings: Settings) -> None:
    if settings.max_failures is not None and failed > settings.max_failures:
        advice = "`vidray info` gives the causes; then use --retry-failed, or a higher limit"
        raise JobError(f"{failed:,} videos failed, more than --max-failures {settings.max_failures}; {advice}")


def _unit_inputs(units: list[int], bounds: list[int], inputs: Inputs) -> Iterator[tuple[int, pa.Table]]:
    return ((unit, inputs.table[bounds[unit] : bounds[unit + 1]]) for unit in units)
