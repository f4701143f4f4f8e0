"""One work unit, from entries to marker. A plain class that runs without Ray."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa

from ..extract.assembly import Assembled
from ..extract.audio import with_audio
from ..extract.path import Extraction, Progress, Settled, Tools
from ..extract.probes import Probes
from ..extract.steps import Event, through_steps
from ..format.files import unit_name
from ..format.schema import Fields, video_schema
from ..format.shards.destination import Destination
from ..format.shards.fixed_writer import ShardWriter
from ..format.shards.packed_writer import PackedWriter
from ..format.tables import beside, shared_columns
from ..format.totals import count_unit
from ..inputs.table import entries_of
from ..ledger.lease import Claim
from ..ledger.ledger import Ledger, Marker
from ..settings import Corrections, Settings
from ..settings.rules import Rule
from ..video.scheduler import Scheduler
from .in_place import InPlace
from .model import CallModel
from .outcome import Outcome
from .packed import Packed
from .supervision import Attempt


@dataclass(frozen=True)
class Job:
    settings: Settings
    claim: Claim
    format_version: int
    revision: int = 0  # above 0 in an update
    model_fields: Fields | None = None  # as earlier runs found them


def actor_tools(scheduler: Scheduler, corrections: Corrections) -> Tools:
    scanners = max(scheduler.counts.cpu, 4)
    return Tools(scheduler, Probes(corrections), ThreadPoolExecutor(scanners, "scanner"), scanners)


class Worker:
    def __init__(self, job: Job, scheduler: Scheduler, call_model: CallModel | None = None) -> None:
        self.job, self.ledger = job, Ledger(job.claim.output, job.revision)
        self._scheduler, self._call_model = scheduler, call_model
        self._tools = replace(actor_tools(scheduler, job.settings.corrections), stamps_files=True)
        self._sealers = ThreadPoolExecutor(4, "sealer")
        self._step_threads = ThreadPoolExecutor(scheduler.counts.cpu + 1, "step")
        self._running: dict[int, Callable[[], Progress]] = {}

    def progress(self) -> dict[int, Progress]:
        return {unit: measure() for unit, measure in self._running.copy().items()}

    def run_unit(self, unit: int, inputs: pa.Table, attempt: Attempt) -> Marker:
        settings, started = self.job.settings, time.time()
        self.job.claim.check()
        if earlier := self.ledger.marker(unit):  # it was finished, and only the reply was lost
            return earlier

        sink, entries = self._sink(unit, inputs), list(entries_of(inputs, self.ledger.output.storage))
        extraction: Extraction[Assembled] = Extraction(entries, settings, self._tools, sink)
        for position, why in attempt.verdicts().items():
            extraction.give_up_on(position, why)
        model = sink.run_model if isinstance(sink, Packed) and self._call_model else None
        self._running[unit] = lambda: replace(extraction.progress, bytes=sink.writer.written_bytes)
        try:
            with closing(extraction.events(attempt.suspect if attempt.is_careful else None)) as events:
                heard = with_audio(events, [location for _, location in entries], settings)
                outcomes = list(self._store(through_steps(heard, settings, self._step_threads, model), sink))
            attempt.suspect(None)
            shards, clips = sink.finish()
        except BaseException:
            sink.writer.abandon()
            raise
        finally:
            del self._running[unit]

        videos = self._videos_table(inputs, outcomes)
        self.job.claim.check()
        tables = [self.ledger.write_table(name, unit, table) for name, table in (("clips", clips), ("videos", videos))]
        counts = count_unit(videos, clips, shards, self._scheduler.gpu is not None)
        counts["totals"]["stretched"] = sum(outcome.stretched for outcome in outcomes)
        counts["totals"]["enlarged_clips"] = sum(outcome.enlarged_clips for outcome in outcomes)
        counts["dropped"] = dict(sum((outcome.dropped for outcome in outcomes), Counter[str]()))
        report = next((outcome.bug_report for outcome in outcomes if outcome.bug_report), None)
        marker = Marker(unit, shards, tables, started, time.time(), **counts, fields=sink.fields, note=report)
        self.ledger.mark(marker)
        return marker

    def close(self) -> None:
        self._scheduler.close()
        self._sealers.shutdown()
        self._step_threads.shutdown()

    def _sink(self, unit: int, inputs: pa.Table) -> InPlace | Packed:
        job, name = self.job, unit_name(unit, self.job.revision)
        destination = Destination(self.ledger.output, self.ledger.staging, name, self._sealers, job.claim.check)
        if job.format_version == 1:
            return InPlace(ShardWriter(destination, job.settings), inputs, job.settings)
        return Packed(PackedWriter(destination, job.settings), inputs, job.settings, self._call_model)

    def _store(self, events: Iterable[Event], sink: InPlace | Packed) -> Iterator[Outcome]:
        failed_rules: list[Rule] = []
        for event in events:
            sink.store(event)
            if isinstance(event, Assembled):
                failed_rules += filter(None, [event.failed_rule])
                continue
            if isinstance(event, Settled):
                yield Outcome.of(event, self._scheduler.gpu, failed_rules)
            failed_rules = []

    def _videos_table(self, inputs: pa.Table, outcomes: list[Outcome]) -> pa.Table:
        rows = [
            {"entry_key": key, "file_size": size or None, "revision": self.job.revision} | outcome.row
            for key, size, outcome in zip(
                inputs["entry_key"].to_pylist(), inputs["size"].to_pylist(), outcomes, strict=True
            )
        ]
        return beside(shared_columns(inputs), pa.Table.from_pylist(rows, video_schema(self.job.settings)))
