"""One work unit, from videos to marker. A plain class that runs without Ray.

Scanner threads read ahead. The unit's own thread takes videos in order, reserves their rows and hands their tasks to
the engine, whose lanes write frames straight into the shards. Videos are then settled in the same order.
"""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import VideoError
from .outcome import Outcome, summarize
from .plan.resources import LaneCounts
from .plan.units import Entry
from .selection import Selection, assign_blame, select
from .settings import Settings
from .store.format import table_path
from .store.inputs import entries_of
from .store.lease import Claim
from .store.ledger import Ledger, Marker
from .store.location import Location
from .store.secrets import is_web
from .store.shards import Placement, ShardWriter
from .store.tables import clips_table, from_parquet, shared_columns, videos_table
from .supervision import Attempt
from .video.cpu_decoder import Mismatch
from .video.engine import Engine
from .video.lane import why_not_nvdec
from .video.tasks import plan_tasks

_PACKET_BYTES_IN_FLIGHT = 128 << 20


@dataclass(frozen=True)
class Job:
    settings: Settings
    claim: Claim
    round: int = 0


@dataclass
class Progress:
    videos: float = 0  # a long video counts bit by bit
    frames: int = 0
    bytes: int = 0


class Worker:
    def __init__(self, job: Job, gpu: int | None, lanes: LaneCounts) -> None:
        self.job, self.ledger = job, Ledger(job.claim.output)
        self.engine = Engine(job.settings, gpu, lanes)
        self.scanner_count = max(lanes.cpu, 4)
        self.scanners = ThreadPoolExecutor(self.scanner_count, "scanner")
        self.sealers = ThreadPoolExecutor(4, "sealer")
        self.progress: dict[int, Progress] = {}

    def run_unit(self, unit: int, inputs: pa.Table, attempt: Attempt) -> Marker:
        job, ledger, started = self.job, self.ledger, time.time()
        job.claim.check()
        if earlier := ledger.marker(unit):
            if earlier.round == job.round:  # it was finished, and only the reply was lost
                return earlier
            if gone := self._vanished_source(unit, inputs):
                return replace(
                    earlier, note=f"{gone} is gone, so its work unit was not retried: its clips would be lost"
                )
            ledger.unmark(unit)

        writer = ShardWriter(ledger.output, ledger.staging, unit, job.settings, self.sealers, job.claim.check)
        self.progress[unit] = Progress()
        try:
            outcomes = _Unit(self, inputs, writer, self.progress[unit]).decode(attempt)
            shards, stored = writer.finish()
        except BaseException:
            writer.abandon()
            raise
        finally:
            self.engine.rest_reserve()
        tables = {
            "clips": clips_table(inputs, [outcome.times for outcome in outcomes], stored, job.settings.batch_size),
            "videos": videos_table(inputs, [outcome.row for outcome in outcomes]),
        }
        job.claim.check()
        files = [ledger.write_table(table_path(name, unit), table) for name, table in tables.items()]
        counts = summarize(outcomes, tables["clips"], shards, self.engine.gpu is not None)
        marker = Marker(unit, job.round, shards, files, *counts, started, time.time())
        ledger.mark(marker)
        return marker

    def close(self) -> None:
        self.engine.close()
        self.scanners.shutdown()
        self.sealers.shutdown()

    def _vanished_source(self, unit: int, inputs: pa.Table) -> str | None:
        rows = from_parquet((self.ledger.output / table_path("videos", unit)).read()).to_pylist()
        for row, (entry, location) in zip(rows, entries_of(inputs, self.ledger.output.storage), strict=True):
            if row["num_clips"] and not is_web(location.uri) and not location.info():
                return entry.source
        return None


@dataclass(eq=False)
class _Video:
    position: int
    entry: Entry
    location: Location
    why_straight: str | None = None
    error: str | None = None
    selection: "Future[Selection] | None" = None
    placement: Placement | None = None
    decoders: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Step:
    """A task in flight, or, with no future, the end of a video's tasks."""

    video: _Video
    future: "Future[str] | None" = None
    memory_bytes: int = 0


class _Stopped(Exception):
    pass


class _Unit:
    def __init__(self, worker: Worker, inputs: pa.Table, writer: ShardWriter, progress: Progress) -> None:
        self._worker, self._settings, self._writer, self._progress = worker, worker.job.settings, writer, progress
        self._shared = shared_columns(inputs)
        entries = entries_of(inputs, worker.ledger.output.storage)
        self._videos = [_Video(position, *entry) for position, entry in enumerate(entries)]
        self._window: deque[_Step] = deque()
        self._stopping = False
        self._rank = time.monotonic()  # units that shared the lanes evenly would end together, and leave them idle

    def decode(self, attempt: Attempt) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for video in self._videos:
            video.error = attempt.verdict(video.position)
        while videos := self._videos[len(outcomes) :]:
            if attempt.is_careful:
                videos = videos[:1]
                attempt.suspect(videos[0].position)
            try:
                for outcome in self._settle_in_order(videos):
                    outcomes.append(outcome)
            except Exception as error:  # always the oldest unsettled video's
                self._stop_lanes()
                self._set_back(self._videos[len(outcomes)], error)
                self._writer.rewind()
        attempt.suspect(None)
        return outcomes

    def _settle_in_order(self, videos: list[_Video]) -> Iterator[Outcome]:
        window, engine = self._window, self._worker.engine
        most_steps = 8 * engine.counts.tasks_in_flight
        for step in self._submit(videos):
            window.append(step)
            while True:
                while window and (not window[0].future or window[0].future.done() or len(window) > most_steps):
                    yield from self._settle_oldest()
                running = {step.future: step.memory_bytes for step in window if step.future and not step.future.done()}
                ahead = engine.in_the_way(list(running), self._rank)
                if not ahead and sum(running.values()) < _PACKET_BYTES_IN_FLIGHT:
                    break
                wait(ahead or running, return_when=FIRST_COMPLETED)
        while window:
            yield from self._settle_oldest()

    def _submit(self, videos: list[_Video]) -> Iterator[_Step]:
        worker = self._worker
        for index, video in enumerate(videos):
            for later in videos[index : index + worker.scanner_count + 1]:
                if not later.selection and not later.error:
                    arguments = (later.entry, later.location, self._settings, later.why_straight)
                    later.selection = worker.scanners.submit(select, *arguments)
            try:
                yield from self._submit_video(video)
            except Exception as error:  # raised in its turn, when earlier videos are settled
                failure: Future[str] = Future()
                failure.set_exception(error)
                yield _Step(video, failure)
                return
            yield _Step(video)

    def _submit_video(self, video: _Video) -> Iterator[_Step]:
        if video.error or not video.selection:
            return
        if error := video.selection.exception():
            self._set_back(video, error)  # it has no rows yet, so nothing needs rewinding
            return
        selection = video.selection.result()
        times, shared = selection.times, self._shared.slice(video.position, 1)

        def describe(clip: int, is_padding: bool) -> dict[str, Any]:
            return {**shared.to_pylist()[0], **times.facts(clip), "is_padding": is_padding}

        wanted, video.decoders = selection.sample.wanted(), set()
        video.placement = self._writer.reserve(video.position, selection.sample.shown, selection.canvas.size, describe)
        for task in plan_tasks(selection.video, selection.canvas, wanted):
            sink = partial(self._write, video.placement, 1 / len(wanted))
            yield _Step(video, self._worker.engine.submit(task, sink, self._rank), task.memory_bytes)

    def _write(self, placement: Placement, share: float, numbers: np.ndarray, pixels: np.ndarray) -> None:
        if self._stopping:
            raise _Stopped
        slots = self._writer.put(placement, numbers, pixels)
        self._progress.videos += share * len(numbers)
        self._progress.frames += slots
        self._progress.bytes += slots * pixels[0].nbytes

    def _settle_oldest(self) -> Iterator[Outcome]:
        step = self._window.popleft()
        video = step.video
        if step.future:
            video.decoders.add(step.future.result())
        elif video.selection and video.placement and not video.error:
            selection, video.selection = video.selection.result(), None
            self._writer.commit(video.placement)
            reason = why_not_nvdec(selection.video, self._worker.engine.gpu)
            yield Outcome.decoded(video.entry, selection, video.decoders, reason)
        else:
            self._progress.videos += 1
            yield Outcome.failed(video.entry, video.error or "")

    def _stop_lanes(self) -> None:
        self._stopping = True
        wait([step.future for step in self._window if step.future and not step.future.cancel()])
        self._window.clear()
        self._stopping = False

    def _set_back(self, video: _Video, error: BaseException) -> None:
        """Have the video done again the safe way, or record it as failed, or stop the job."""
        video.selection = None
        if isinstance(error, Mismatch) and not video.why_straight:
            video.why_straight = str(error)
            return
        blamed = assign_blame(error, video.location) if isinstance(error, Exception) else error
        if not isinstance(blamed, VideoError):
            raise blamed from error
        video.error = str(blamed)
