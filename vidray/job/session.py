"""What the driver holds while it writes: the lease, and Ray. Each is taken only when it is first needed."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from math import inf
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from ..display.console import Console
from ..display.progress import ProgressDisplay
from ..display.size_advice import size_advice
from ..display.summary import timing_lines
from ..errors import DatasetError, JobError
from ..extract.events import Progress
from ..format.schema import Fields, own_fields
from ..format.shards import ShardFormat
from ..inputs.table import Inputs, entries_of
from ..ledger.conclusion import all_fields
from ..ledger.lease import Claim, lease
from ..ledger.ledger import Ledger, Marker
from ..plan.resources import plan_pool
from ..plan.sampling import spread
from ..plan.units import heaviest_first
from ..settings import Settings
from ..storage.location import Location
from ..storage.outages import add_control, add_readable_controls
from ..worker.model import ModelCode
from ..worker.relay import OUTAGE_TOPIC
from ..worker.unit import Job
from . import connection
from .bundling import Units, bundles_of

if TYPE_CHECKING:
    from ..ray_backend.cluster import Cluster


_UNITS_WITH_CONTROLS = 8
_CONTROLS_A_UNIT = 3
_REMINDER_SECONDS = 300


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
        self._claim: Claim | None = None
        self._cluster: Cluster | None = None
        self._device: str | None = None
        self._warned_at: dict[str, float] = {}  # by topic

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
        if done:
            self.console.tell(f"Resuming: {len(done):,} of {len(units):,} work units are done")
        if len(done) < len(units):
            self._prepare_for_outages(units, ledger, done)
        for _ in range(2):  # again for units whose files were removed while the job was stopped
            if len(done) < len(units):
                known = all_fields(done.values(), fields or {})
                model_fields = {name: kind for name, kind in known.items() if name not in own}
                job = Job(shard_format, self.settings.actors, self.take_lease(), revision, model_fields or None)
                self._run_with_progress(job, units, done)
            self.take_lease().check()
            lost = set(ledger.unmark_lost(done.values()))
            if not lost:
                return {unit: done[unit] for unit in units}
            done = {unit: marker for unit, marker in done.items() if unit not in lost}
        raise JobError(f"files keep disappearing from {ledger.output}")

    def run(self, job: Job, units: Units) -> Generator[Marker, None, None]:
        """Run these units on the cluster, and give their markers as they finish."""
        cluster = self.connect()
        order = heaviest_first({unit: table["size"].to_numpy().sum() for unit, table in units.items()})
        bundles = bundles_of({unit: units[unit] for unit in order}, job.actors.scan)
        on_gpu = self.choose_device() == "gpu"
        model = self._model if job.format.settings.model.model else None
        free_bytes = cluster.free_gpu_bytes() if on_gpu else inf
        pool = plan_pool(
            cluster.nodes(),
            on_gpu,
            units=len(bundles),
            actors=self.settings.running.actors,
            may_grow=not cluster.is_ours,
            addable=cluster.addable or (),
            free_gpu_bytes=free_bytes / 2 if model else free_bytes,  # the model is not loaded yet
        )
        yield from cluster.run_units(job, bundles, pool, model)

    def timing_lines(self) -> Iterator[str]:
        return timing_lines(self._new_markers, self._cores, self.settings.running.verbose)

    def _prepare_for_outages(self, units: Units, ledger: Ledger, done: dict[int, Marker]) -> None:
        """From now on, wait for a store that goes away. Every actor starts with the controls that are found here."""
        storage = ledger.output.storage
        self.take_lease().check()
        storage.on_outage = partial(self._warn_once, OUTAGE_TOPIC)
        self.callback(setattr, storage, "on_outage", None)  # before the lease is given back
        if self.settings.running.max_failures is None:  # the way on for a job whose sources are gone for good
            for unit in _some_of(list(done)):
                with suppress(DatasetError):  # a unit that has lost its table is done again
                    was_read = pc.not_equal(ledger.read_table(done[unit].tables[1])["status"], "failed")
                    for _, source in entries_of(units[unit].filter(was_read)[:_CONTROLS_A_UNIT], storage):
                        add_control(source)
        firsts = [units[unit][:_CONTROLS_A_UNIT] for unit in _some_of([unit for unit in units if unit not in done])]
        add_readable_controls(source for some in firsts for _, source in entries_of(some, storage))

    def _warn_once(self, topic: str, text: str) -> None:
        """Every actor reports the same."""
        if time.monotonic() - self._warned_at.get(topic, -inf) > _REMINDER_SECONDS:
            self._warned_at[topic] = time.monotonic()
            self.console.warn(text)

    def _live_progress(self) -> dict[int, Progress]:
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
        markers = self.run(job, {unit: table for unit, table in units.items() if unit not in done})
        display = ProgressDisplay(
            self.console,
            {unit: len(table) for unit, table in units.items()},
            done.values(),
            self._live_progress,
            partial(size_advice, job.claim.output, has_raw_frames=job.format.settings.has_raw_frames),
        )
        with display, closing(markers):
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
        self._cores = sum(node.cores for node in self.connect().nodes())


def _some_of(units: list[int]) -> list[int]:
    return [units[index] for index in spread(len(units), min(len(units), _UNITS_WITH_CONTROLS))]


def require_few_failures(failed: int, most: int | None) -> None:
    if most is not None and failed > most:
        advice = "`vidray info` gives the causes; then use --retry-failed, or a higher limit"
        raise JobError(f"{failed:,} videos failed, more than --max-failures {most}; {advice}", resumable=False)
