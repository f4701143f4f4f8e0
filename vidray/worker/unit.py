"""One work unit, from entries to marker. A plain class that runs without Ray."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from ..extract.decoding import StreamHooks
from ..extract.events import Assembled, Event, ModelError, Progress, Request, Retracted, Settled
from ..extract.resources import threaded_resources
from ..extract.steps import Steps
from ..extract.stream import clip_stream
from ..format.files import to_json, unit_name
from ..format.schema import Fields, video_schema
from ..format.shards import ShardFormat
from ..format.shards.destination import Destination
from ..format.shards.interface import ShardRecord
from ..format.tables import beside, shared_columns
from ..format.totals import Counts, count_unit
from ..inputs.table import entries_of
from ..ledger.lease import Claim
from ..ledger.ledger import Ledger, Marker
from ..settings import ActorOptions
from ..settings.rules import Rule
from ..stages import Stopwatch, timed
from ..video.cuda.card import nvdec_busy_share
from ..video.scheduler import Scheduler
from .model import CallModel
from .outcome import Outcome, outcome_of
from .shard_sink import ShardSink
from .supervision import Attempt, AttemptRecord

_SEALERS = 4


@dataclass(frozen=True)
class Job:
    """What every actor of a job is told."""

    format: ShardFormat  # with the dataset's settings
    actors: ActorOptions
    claim: Claim
    revision: int = 0  # above 0 in an update
    model_fields: Fields | None = None  # as earlier runs found them
    calls_at_once: int = 1  # to the model, from each unit
    run: str = ""  # a new one each time that actors are started


class Worker:
    """Does a job's work units in one process, with one set of decoders."""

    def __init__(self, job: Job, scheduler: Scheduler, call_model: CallModel | None = None) -> None:
        self.job = job
        self.ledger = Ledger(job.claim.output, job.revision)
        self._settings = job.format.settings
        self._scheduler = scheduler
        self._call_model = call_model
        self._resources = threaded_resources(scheduler, job.actors.scan, stamps_files=True)
        self._sealers = ThreadPoolExecutor(_SEALERS, "sealer")
        self._stopwatch = Stopwatch()
        self._running: dict[int, Callable[[], Progress]] = {}

    def progress(self) -> dict[int, Progress]:
        return {unit: measure() for unit, measure in self._running.copy().items()}

    def attempt_at(self, unit: int, node: str, is_alive: Callable[[str], bool]) -> Attempt:
        """Its record is a file in the output."""
        file = self.ledger.attempts_file(unit)
        saved = file.read_if_present()
        earlier = AttemptRecord(**json.loads(saved)) if saved else None

        def save(record: AttemptRecord) -> None:
            file.write(to_json(asdict(record)), self.ledger.staging)

        return Attempt(earlier, save, self.job.run, node, is_alive)

    def run_unit(self, unit: int, inputs: pa.Table, attempt: Attempt) -> Marker:
        started = time.time()
        self.job.claim.check()
        name = unit_name(unit, self.job.revision)
        destination = Destination(self.ledger.output, self.ledger.staging, name, self.job.claim.check, self._sealers)
        sink = ShardSink(self.job.format, destination, inputs, self._call_model)
        try:
            outcomes = self._decode(unit, inputs, attempt, sink)
            shards, clips = sink.writer.finish(sink.fields)
        except BaseException:
            sink.writer.abandon()
            raise

        videos = self._videos_table(inputs, outcomes)
        self.job.claim.check()
        with timed("writing"):
            tables = [self.ledger.write_table("clips", unit, clips), self.ledger.write_table("videos", unit, videos)]
        counts = self._counts(videos, clips, shards, outcomes)
        report = next((outcome.bug_report for outcome in outcomes if outcome.bug_report), None)
        gpu = self._scheduler.gpu
        marker = Marker(
            unit=unit,
            shards=shards,
            tables=tables,
            started=started,
            finished=time.time(),
            **counts,
            fields=sink.fields,
            note=report,
            seconds=self._stopwatch.lap(),
            nvdec_busy=None if gpu is None else nvdec_busy_share(gpu),
            ends_unanswered=sink.ends_unanswered,
        )
        self.ledger.mark(marker)
        return marker

    def close(self) -> None:
        self._scheduler.close()
        self._sealers.shutdown()

    def _decode(self, unit: int, inputs: pa.Table, attempt: Attempt, sink: ShardSink) -> list[Outcome]:
        requests = attempt.with_verdicts(Request(*entry) for entry in entries_of(inputs, self.ledger.output.storage))
        steps = Steps(sink.run_model if self._call_model else None, self._settings.output, self.job.calls_at_once)
        hooks = StreamHooks(one_by_one=attempt.one_by_one)
        self._running[unit] = lambda: replace(hooks.progress, bytes=sink.writer.written_bytes)
        try:
            with closing(clip_stream(requests, self._settings.clips, self._resources, sink, steps, hooks)) as events:
                outcomes = list(self._store(events, sink))
        finally:
            del self._running[unit]
        attempt.suspect(None)
        return outcomes

    def _store(self, events: Iterable[Event], sink: ShardSink) -> Iterator[Outcome]:
        failed_rules: list[Rule] = []
        model_errors: list[ModelError] = []
        for event in events:
            with timed("writing"):
                sink.store(event)
            match event:
                case Assembled(failed_rule=Rule() as rule):
                    failed_rules.append(rule)
                case Assembled(model_error=ModelError() as error):
                    model_errors.append(error)
                case Settled():
                    yield outcome_of(event, self._scheduler, failed_rules, model_errors)
            if isinstance(event, Retracted | Settled):
                failed_rules = []
                model_errors = []

    def _videos_table(self, inputs: pa.Table, outcomes: list[Outcome]) -> pa.Table:
        listed = inputs.select(["entry_key", "size"]).to_pylist()
        rows = [
            {"entry_key": entry["entry_key"], "file_size": entry["size"] or None, "revision": self.job.revision}
            | outcome.row
            for entry, outcome in zip(listed, outcomes, strict=True)
        ]
        return beside(shared_columns(inputs), pa.Table.from_pylist(rows, video_schema(self._settings.clips)))

    def _counts(self, videos: pa.Table, clips: pa.Table, shards: list[ShardRecord], outcomes: list[Outcome]) -> Counts:
        counts = count_unit(videos, clips, shards, self.job.format, on_gpu=self._scheduler.gpu is not None)
        counts["totals"]["stretched"] = sum(outcome.stretched for outcome in outcomes)
        counts["totals"]["enlarged_clips"] = sum(outcome.enlarged_clips for outcome in outcomes)
        counts["dropped"] = dict(sum((outcome.dropped for outcome in outcomes), Counter[str]()))
        return counts
