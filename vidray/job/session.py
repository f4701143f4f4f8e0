"""What the driver holds while it writes: the lease, and Ray. Each is taken only when it is first needed."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from ..display.console import Console
from ..display.progress import ProgressDisplay, ProgressHooks
from ..display.size_advice import size_advice
from ..display.summary import timing_lines
from ..errors import BadNode, DatasetError, JobError
from ..extract.events import Progress
from ..format.schema import Fields, own_fields
from ..format.shards import ShardFormat
from ..inputs.table import Inputs, entries_of
from ..ledger.conclusion import all_fields
from ..ledger.lease import Claim, lease
from ..ledger.ledger import Ledger, Marker
from ..plan.resources import Node, Pool, plan_pool
from ..plan.sampling import spread
from ..plan.status import Status
from ..settings import Settings
from ..storage.location import Location
from ..storage.outages import add_control, add_readable_controls
from ..words import counted
from ..worker.model import ModelCode
from ..worker.relay import OUTAGE_TOPIC
from ..worker.unit import Job
from . import connection
from .bundling import Units

if TYPE_CHECKING:
    from ..ray_backend.cluster import Cluster


_UNITS_WITH_CONTROLS = 8
_CONTROLS_A_UNIT = 3
_REMINDER_SECONDS = 300
_NOTE_SECONDS = 5


class Session(ExitStack):
    """One command's work on an output. Leaving it gives back the lease and Ray, if they were taken."""

    def __init__(self, output: Location, inputs: Inputs, settings: Settings, model: ModelCode | None) -> None:
        super().__init__()
        self.ledger = Ledger(output)
        self.inputs = inputs
        self.settings = settings
        self.console = Console(settings.running.quiet)
        self._model = model
        self._has_shown_a_bug = False
        self._new_markers: list[Marker] = []
        self._cores = 0.0
        self._has_usable_node = False
        self._claim: Claim | None = None
        self._cluster: Cluster | None = None
        self._device: str | None = None
        self._warned_at: dict[str, float] = {}  # by topic
        self._noted: tuple[float, float | None] = (-inf, None)  # when progress was last noted, and its time left

    def take_lease(self) -> Claim:
        """Or give the claim that is already held."""
        self._claim = self._claim or self.enter_context(lease(self.ledger.output, self.console.tell))
        return self._claim

    def connect(self) -> "Cluster":
        """Start or join Ray, unless that is done."""
        address = self.settings.running.address
        self._cluster = self._cluster or self.enter_context(connection.connect(address, moves_clips=bool(self._model)))
        return self._cluster

    def choose_device(self) -> str:
        """The first call takes the lease, connects, and tells the user."""
        if not self._device:
            claim = self.take_lease()
            device, why = connection.cluster_device(self.connect(), self.settings.running.device)
            self.console.tell(f"Device: {device} ({why})")
            idle = [node for node in self.connect().nodes() if device == "gpu" and node.cores and not node.gpus]
            if idle:
                cores = counted(int(sum(node.cores for node in idle)), "core")
                self.console.warn(f"this job cannot use {counted(len(idle), 'node')} without a GPU, with {cores}")
            connection.require_shared_paths(self.connect(), claim, self.inputs, device)
            self._device = device
        return self._device

    def decode(
        self, units: Units, shard_format: ShardFormat, revision: int = 0, fields: Fields | None = None
    ) -> dict[int, Marker]:
        """Run the units that have no marker yet, and give all markers. `fields` are those of the dataset so far."""
        ledger = Ledger(self.ledger.output, revision)
        own = own_fields(shard_format.settings)
        done = ledger.markers()
        for unit in [unit for unit, marker in done.items() if marker.ends_unanswered]:
            ledger.unmark(unit)
            del done[unit]

        def model_fields() -> Fields:
            return {name: kind for name, kind in all_fields(done.values(), fields or {}).items() if name not in own}

        if done:
            self.console.tell(f"Resuming: {len(done):,} of {len(units):,} work units are done")
        if len(done) < len(units):
            self._prepare_for_outages(units, ledger, done)
        for _ in range(2):  # again for units whose files were removed while the job was stopped
            if len(done) < len(units):
                job = Job(shard_format, self.settings.actors, self.take_lease(), revision, model_fields() or None)
                self._run_with_progress(job, units, done)
            self.take_lease().check()
            if not model_fields() and any(marker.ends_unanswered for marker in done.values()):
                raise JobError(f"the model {shard_format.settings.model.model} raised on every clip, as shown above")
            lost = set(ledger.unmark_lost(done.values()))
            if not lost:
                return {unit: done[unit] for unit in units.spans}
            done = {unit: marker for unit, marker in done.items() if unit not in lost}
        raise JobError(f"files keep disappearing from {ledger.output}")

    def run(self, job: Job, units: Units) -> Generator[Marker, None, None]:
        """Run these units on the cluster, and give their markers as they finish.

        Ray Data cannot take work away from an actor. So once a node or a card proves bad, the pool starts afresh.
        """
        cluster = self.connect()
        on_gpu = self.choose_device() == "gpu"
        model = self._model if job.format.settings.model.model else None
        job = replace(job, calls_at_once=model.concurrency if model else 1)
        finished: set[int] = set()
        with closing(cluster.share(units.entries, self.ledger if units.are_saved else None)) as entries:
            while len(finished) < len(units):
                bundles = units.without(finished).bundles(job.actors.scan)
                pool = self._plan_pool(len(bundles), on_gpu, model)
                markers = cluster.run_units(replace(job, run=uuid.uuid4().hex), entries, bundles, pool, model)
                try:
                    with closing(markers):  # type: ignore[type-var]
                        for marker in markers:
                            finished.add(marker.unit)
                            yield marker
                    return
                except BadNode as fault:
                    what = cluster.set_aside(fault)
                    if not any(map(self._can_use, cluster.nodes())):
                        raise
                    self.console.warn(f"{fault}; {what} is set aside, and its work goes elsewhere")

    def timing_lines(self) -> Iterator[str]:
        return timing_lines(self._new_markers, self._cores, self.settings.running.verbose)

    def _plan_pool(self, bundles: int, on_gpu: bool, model: ModelCode | None) -> Pool:
        cluster = self.connect()
        free_bytes = cluster.free_gpu_bytes() if on_gpu else inf
        self._look_at_nodes()
        return plan_pool(
            cluster.nodes(),
            on_gpu,
            units=bundles,
            actors=self.settings.running.actors,
            may_grow=not cluster.is_ours,
            addable=cluster.addable or (),
            free_gpu_bytes=free_bytes / 2 if model and model.on_gpu else free_bytes,  # the model is not loaded yet
            model_calls=model.concurrency if model else 1,
        )

    def _can_use(self, node: Node) -> bool:
        return bool(node.gpus if self._device == "gpu" else node.cores)

    def _look_at_nodes(self) -> None:
        nodes = self.connect().nodes()
        self._cores = sum(node.cores for node in nodes)
        had_usable_node, self._has_usable_node = self._has_usable_node, any(map(self._can_use, nodes))
        if had_usable_node and not self._has_usable_node:
            needed = "a GPU" if self._device == "gpu" else "cores"
            self.console.warn(f"the cluster has lost its last node with {needed}; the job waits for another")

    def _prepare_for_outages(self, units: Units, ledger: Ledger, done: dict[int, Marker]) -> None:
        """From now on, wait for a store that goes away. Every actor starts with the controls that are found here."""

        def entries_in(unit: int) -> pa.Table:
            return units.entries.slice(units.spans[unit].first, units.spans[unit].stop)

        storage = ledger.output.storage
        self.take_lease().check()
        storage.on_outage = partial(self._warn_once, OUTAGE_TOPIC)
        self.callback(setattr, storage, "on_outage", None)  # before the lease is given back
        if self.settings.running.max_failures is None:  # the way on for a job whose sources are gone for good
            for unit in _some_of(list(done)):
                with suppress(DatasetError):  # a unit that has lost its table is done again
                    was_read = pc.not_equal(ledger.read_table(done[unit].tables[1])["status"], "failed")
                    for _, source in entries_of(entries_in(unit).filter(was_read)[:_CONTROLS_A_UNIT], storage):
                        add_control(source)
        firsts = [entries_in(unit)[:_CONTROLS_A_UNIT] for unit in _some_of(list(units.without(done).spans))]
        add_readable_controls(source for some in firsts for _, source in entries_of(some, storage))

    def _warn_once(self, topic: str, text: str) -> None:
        """Every actor reports the same."""
        if time.monotonic() - self._warned_at.get(topic, -inf) > _REMINDER_SECONDS:
            self._warned_at[topic] = time.monotonic()
            self.console.warn(text)

    def _publish(self, to_metrics: Callable[[Status], None], status: Status) -> None:
        to_metrics(status)
        is_first_rate = status.seconds_left is not None and self._noted[1] is None
        if is_first_rate or time.monotonic() - self._noted[0] > _NOTE_SECONDS:
            self._noted = time.monotonic(), status.seconds_left
            self._look_at_nodes()
            self.take_lease().note_progress(vars(status))

    def _live_progress(self) -> tuple[dict[int, Progress], Counter[str]]:
        self._show_actors_warnings()
        return self.connect().live_progress()

    def _show_actors_warnings(self) -> None:
        for topic, text in self.connect().take_warnings().items():
            self._warn_once(topic, text)

    def _run_with_progress(self, job: Job, units: Units, done: dict[int, Marker]) -> None:
        running = self.settings.running
        # Those that failed in an earlier run do not count where they are about to be retried.
        failed = 0 if running.retry_failed else sum(marker.totals.get("failed", 0) for marker in done.values())
        require_few_failures(failed, running.max_failures)
        hooks = ProgressHooks(
            read_live=self._live_progress,
            count_cores=lambda: self._cores,
            advise_on_size=partial(size_advice, job.claim.output, has_raw_frames=job.format.settings.has_raw_frames),
            publish=partial(self._publish, self.connect().metrics(str(job.claim.output))),
        )
        display = ProgressDisplay(self.console, units.spans, done.values(), hooks)
        with display, closing(self.run(job, units.without(done))) as markers:
            for marker in markers:
                done[marker.unit] = marker
                self._new_markers.append(marker)
                display.add(marker)
                if marker.note and not self._has_shown_a_bug:
                    self.console.warn(marker.note)
                    self._has_shown_a_bug = True
                failed += marker.totals.get("failed", 0)
                require_few_failures(failed, running.max_failures)
        self._show_actors_warnings()
        self._look_at_nodes()


def _some_of(units: list[int]) -> list[int]:
    return [units[index] for index in spread(len(units), min(len(units), _UNITS_WITH_CONTROLS))]


def require_few_failures(failed: int, most: int | None) -> None:
    if most is not None and failed > most:
        advice = "`vidray info` gives the causes; then use --retry-failed, or a higher limit"
        raise JobError(f"{failed:,} videos failed, more than --max-failures {most}; {advice}", resumable=False)
