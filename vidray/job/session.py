"""What one command holds while it writes: the lease, and Ray. Each is taken only when it is first needed."""

import os
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from ..display.progress import ProgressDisplay
from ..display.report import Console
from ..errors import JobError
from ..format.schema import Fields, own_fields
from ..inputs.table import Inputs
from ..ledger.conclusion import all_fields
from ..ledger.lease import Claim, lease
from ..ledger.ledger import Ledger, Marker
from ..plan.resources import plan_pool
from ..plan.units import bundle, heaviest_first
from ..settings import Settings
from ..storage.location import Location
from ..storage.uris import is_web
from ..worker.model import ModelCode
from ..worker.unit import Job
from . import connection

if TYPE_CHECKING:
    from ..ray_backend import Cluster

Units = Mapping[int, pa.Table]  # each work unit's inputs
_HAVE_TABLES = (".mp4", ".mov", ".m4v")
_USUAL_CODECS = {".webm": "vp9", ".avi": None}


class Session(ExitStack):
    def __init__(self, output: Location, inputs: Inputs, settings: Settings, model: ModelCode | None) -> None:
        super().__init__()
        self.ledger, self.inputs, self.settings, self._model = Ledger(output), inputs, settings, model
        self.console, self._has_shown_a_bug = Console(settings.quiet), False

    @cached_property
    def claim(self) -> Claim:
        return self.enter_context(lease(self.ledger.output, self.console.tell))

    @cached_property
    def device(self) -> str:
        claim = self.claim
        device, why = connection.cluster_device(self._cluster, self.settings.device)
        self.console.tell(f"Device: {device} ({why})")
        connection.require_shared_paths(self._cluster, claim, self.inputs, device)
        return device

    @cached_property
    def _cluster(self) -> "Cluster":
        return self.enter_context(connection.connect(self.settings))

    def decode(
        self, units: Units, format_version: int, revision: int = 0, fields: Fields | None = None
    ) -> dict[int, Marker]:
        """Run the units that have no marker yet, and give all markers. `fields` are those of the dataset so far."""
        ledger, own = Ledger(self.ledger.output, revision), own_fields(self.settings)
        done = ledger.markers()
        if done:
            self.console.tell(f"Resuming: {len(done):,} of {len(units):,} work units are done")
        for _ in range(2):  # again for units whose files were removed while the job was stopped
            if len(done) < len(units):
                known = {
                    name: kind for name, kind in all_fields(done.values(), fields or {}).items() if name not in own
                }
                job = Job(self.settings, self.claim, format_version, revision, known or None)
                self._run_with_progress(job, units, done)
            self.claim.check()
            if not (lost := set(ledger.unmark_lost(done.values()))):
                return {unit: done[unit] for unit in units}
            done = {unit: marker for unit, marker in done.items() if unit not in lost}
        raise JobError(f"files keep disappearing from {ledger.output}")

    def run(self, job: Job, units: Units) -> Generator[Marker, None, None]:
        """Run these units on the cluster, and give their markers as they finish."""
        cluster, settings = self._cluster, job.settings
        order = heaviest_first({unit: table["size"].to_numpy().sum() for unit, table in units.items()})
        bundles = bundles_of({unit: units[unit] for unit in order}, settings)
        wishes = (self.device == "gpu", len(bundles), settings.actors, not cluster.is_ours, cluster.addable or ())
        pool = replace(plan_pool(cluster.nodes(), *wishes), likely_codec=likely_codec(self.inputs))
        yield from cluster.run_units(job, bundles, pool, self._model if settings.model else None)

    def _run_with_progress(self, job: Job, units: Units, done: dict[int, Marker]) -> None:
        settings, cluster = self.settings, self._cluster
        # Those that failed in an earlier run do not count where they are about to be retried.
        failed = 0 if settings.retry_failed else sum(marker.totals.get("failed", 0) for marker in done.values())
        require_few_failures(failed, settings)
        markers = self.run(job, {unit: table for unit, table in units.items() if unit not in done})
        counts = {unit: len(table) for unit, table in units.items()}
        display = ProgressDisplay(self.console, job.claim.output, counts, done.values(), cluster.live_progress)
        with display, closing(markers):
            for marker in markers:
                done[marker.unit] = marker
                display.add(marker)
                if marker.note and not self._has_shown_a_bug:
                    self.console.warn(marker.note)
                    self._has_shown_a_bug = True
                require_few_failures(failed := failed + marker.totals.get("failed", 0), settings)


def require_few_failures(failed: int, settings: Settings) -> None:
    if settings.max_failures is not None and failed > settings.max_failures:
        advice = "`vidray info` gives the causes; then use --retry-failed, or a higher limit"
        raise JobError(
            f"{failed:,} videos failed, more than --max-failures {settings.max_failures}; {advice}", resumable=False
        )


def bundles_of(units: Units, settings: Settings) -> list[list[tuple[int, pa.Table]]]:
    def file_to_scan(unit: int) -> str | None:
        """The file of the unit's first entry, if that takes a range of it and must scan or download all of it."""
        source, start, end = (units[unit][name][0].as_py() for name in ("source", "start", "end"))
        has_tables = source.lower().endswith(_HAVE_TABLES) and settings.scan == "auto" and not is_web(source)
        return source if (start or end) and not has_tables else None

    return [[(unit, units[unit]) for unit in some] for some in bundle(list(units), file_to_scan)]


def likely_codec(inputs: Inputs) -> str | None:
    extensions = Counter(os.path.splitext(source)[1].lower() for source in inputs.table["source"][:100].to_pylist())
    return _USUAL_CODECS.get(extensions.most_common(1)[0][0], "h264")
