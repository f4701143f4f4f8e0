"""The stream's first stage: probe a file, select an entry's frames, and have them decoded into a sink.

Scanner threads probe and select ahead. The caller's thread takes the entries in order, gives each its buffer in the
sink, and hands its tasks to the decoders, whose lanes fill those buffers in any order. Entries are then settled in
order. If a decoder's output differs from the plan, that entry and all later ones are taken back and done again.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from ..errors import Mismatch, VideoError
from ..settings import ClipSettings
from ..storage.versions import Stamp
from ..video.facts import Depth, depth_for
from ..video.scheduler import Decoding
from ..video.tasks import PIXEL_BYTES_IN_FLIGHT
from .blame import assign_blame
from .events import Began, Event, Progress, Request, Retracted, Settled
from .resources import DecodeResources
from .selection import Selection, select
from .sink import EntryBuffer, Sink
from .survey import Stopped, Survey

_PACKET_BYTES_IN_FLIGHT = 128 << 20
_TASKS_UNSETTLED = 512
_DRAWN_AHEAD = 128  # entries this close together share one probe of their file


@dataclass
class StreamHooks:
    """How a caller follows a stream."""

    progress: Progress = field(default_factory=Progress)
    # With this, no two entries are open at once, and it is told each one's position beforehand.
    one_by_one: Callable[[int], None] | None = None


@dataclass(eq=False)
class _OpenEntry:
    """An entry that is drawn, and not yet settled."""

    position: int
    request: Request
    depth: Depth  # at which its probe is asked for
    error: VideoError | None
    why_deeper: str = ""
    probed_depth: Depth | None = None  # which that probe has reached
    stamp: Stamp | None = None
    selection: "Future[Selection] | None" = None
    buffer: EntryBuffer | None = None
    decoders: set[str] = field(default_factory=set)
    corrections: list[set[str]] = field(default_factory=list)  # of each task


@dataclass(frozen=True)
class _InFlight:
    """A task that was handed to the decoders. With no future, it marks the start or the end of an entry's tasks."""

    entry: _OpenEntry
    future: Decoding | None = None
    packet_bytes: int = 0
    pixel_bytes: int = 0
    is_start: bool = False


class DecodeStage:
    """Takes requests to their events. Only the caller's thread changes its state, but for what `_select` notes.

    An entry passes through three stations, each in order:

    1. Open: it is drawn from the requests, its file is held, and a scanner may be selecting its frames.
    2. In the window: `_submit` has handed its tasks to the decoders, between markers for its start and its end.
    3. Settled: `_settle` has taken all of those off the window's front, and has given its events.

    A failure is raised only when it reaches the window's front. So it is always the oldest open entry's, and the events
    before it do not depend on timing.
    """

    def __init__(
        self,
        requests: Iterable[Request],
        settings: ClipSettings,
        resources: DecodeResources,
        sink: Sink,
        hooks: StreamHooks,
    ) -> None:
        self._undrawn = enumerate(requests)
        self._settings = settings
        self._resources = resources
        self._sink = sink
        self._hooks = hooks
        self._open: dict[int, _OpenEntry] = {}  # by position
        self._settled_count = 0
        self._window: deque[_InFlight] = deque()
        self._wakeup = threading.Event()
        self._is_stopping = False
        self._over = threading.Event()
        self._priority = time.monotonic()  # units that shared the lanes evenly would end together, and leave them idle
        self._survey = Survey(resources.decoders, sink.forms, self._priority, self._over.is_set)

    def events(self) -> Generator[Event, None, None]:
        try:
            with self._resources.decoders.waking(self._wakeup):
                while self._entry_at(self._settled_count):
                    yield from self._until_failure()
        finally:
            self._over.set()
            for entry in self._open.values():
                self._resources.probes.release(entry.request.location)

    def _until_failure(self) -> Iterator[Event]:
        """Settle entries until one must be done again, or only one if they go one by one."""
        positions: Iterable[int] = count(self._settled_count)
        if self._hooks.one_by_one:
            self._hooks.one_by_one(self._settled_count)
            positions = [self._settled_count]
        try:
            yield from self._submit_and_settle(self._submit(positions))
            return
        except Exception as error:  # always the oldest unsettled entry's
            failure = error
        finally:
            self._stop_lanes()
        self._retry_or_fail(self._open[self._settled_count], failure)
        self._sink.rewind()
        yield Retracted(self._settled_count, str(failure))

    def _entry_at(self, position: int) -> _OpenEntry | None:
        """None past the last request."""
        drawn = self._settled_count + len(self._open)
        for new, request in islice(self._undrawn, max(position + _DRAWN_AHEAD - drawn, 0)):
            self._resources.probes.hold(request.location)
            verdict = VideoError(request.verdict) if request.verdict else None
            depth = max(depth_for(self._resources.scan), request.depth)
            self._open[new] = _OpenEntry(new, request, depth, verdict)
        return self._open.get(position)

    def _submit_and_settle(self, submissions: Iterator[_InFlight | None]) -> Iterator[Event]:
        """Give what is due, submit one more task if there is room, and else wait."""
        has_more = True
        while has_more or self._window:
            self._wakeup.clear()
            yield from self._settle()
            submitted = None
            if has_more and self._has_room():
                try:
                    submitted = next(submissions)
                except StopIteration:
                    has_more = False
            if submitted:
                self._window.append(submitted)
            elif has_more or self._window:
                self._resources.decoders.wait(self._wakeup)

    def _has_room(self) -> bool:
        running = [task.packet_bytes for task in self._window if task.future and not task.future.done()]
        return (
            len(self._window) < _TASKS_UNSETTLED
            and sum(running) < _PACKET_BYTES_IN_FLIGHT
            and sum(task.pixel_bytes for task in self._window) < PIXEL_BYTES_IN_FLIGHT
            and self._resources.decoders.has_room(len(running), self._priority)
        )

    def _submit(self, positions: Iterable[int]) -> Iterator[_InFlight | None]:
        """Hand over one task at each turn. Gives None while the next entry is still being probed."""
        ahead = 0 if self._hooks.one_by_one else self._resources.entries_ahead
        for position in positions:
            entry = self._entry_at(position)
            if not entry:
                return
            for later in map(self._open.get, range(position, position + ahead + 1)):
                if later and not later.selection and not later.error:
                    later.selection = self._start_selecting(later)
            while entry.selection and not entry.selection.done():
                yield None
            try:
                yield from self._submit_tasks(entry)
            except Exception as error:  # raised in its turn, when earlier entries are settled
                failure = Decoding()
                failure.set_exception(error)
                yield _InFlight(entry, failure)
                return
            yield _InFlight(entry)

    def _start_selecting(self, entry: _OpenEntry) -> "Future[Selection]":
        if self._resources.scanners:
            future = self._resources.scanners.submit(self._select, entry)
            future.add_done_callback(lambda _: self._wakeup.set())
            return future
        future = Future()
        try:
            future.set_result(self._select(entry))
        except Exception as error:
            future.set_exception(error)
        return future

    def _select(self, entry: _OpenEntry) -> Selection:
        probes = self._resources.probes
        request = entry.request
        stamps_files = self._resources.stamps_files
        if stamps_files or request.entry.content:
            entry.stamp = probes.stamp(request.location)
        if entry.stamp and request.entry.content not in (None, entry.stamp.content):
            raise VideoError(
                "the file has changed since its catalog or dataset was made; make that again, or update it"
            )
        video = probes.get(request.entry, request.location, self._settings.corrections, entry.depth, entry.why_deeper)
        entry.probed_depth = video.depth
        selection = select(video, request.entry, self._settings, self._survey, request.draw)
        needs_pixels = bool(self._sink.forms) or self._settings.ranges.split_shots
        if selection.reads_whole_file and (needs_pixels or video.depth > Depth.TABLES):
            entry.stamp = probes.check_whole(request.location, takes_hash=stamps_files)
        return selection

    def _submit_tasks(self, entry: _OpenEntry) -> Iterator[_InFlight]:
        """Nothing for an entry that has failed. Raises the Mismatch of a survey, which a deeper probe may cure."""
        if entry.error or not entry.selection:
            return
        error = entry.selection.exception()
        if error and not isinstance(error, Mismatch):
            self._retry_or_fail(entry, error)  # it has no buffer yet, so nothing needs rewinding
            return
        selection = entry.selection.result()
        wanted = selection.sample.wanted()
        entry.decoders = set()
        entry.corrections = []
        entry.buffer = buffer = self._sink.reserve(entry.position, selection, self._wakeup)
        yield _InFlight(entry, is_start=True)
        for task in selection.tasks(self._sink.forms, wanted, self._resources.call):
            entry.corrections.append(task.corrections)
            future = self._resources.decoders.submit(
                task, partial(self._receive, buffer, 1 / len(wanted)), self._priority
            )
            yield _InFlight(entry, future, task.memory_bytes, buffer.held_bytes(task.wanted))

    def _receive(self, buffer: EntryBuffer, share: float, numbers: np.ndarray, pixels: list[Any]) -> None:
        """Called by lanes. `share` is how much of its video one frame is."""
        if self._is_stopping:
            raise Stopped
        buffer.put(numbers, pixels)
        self._hooks.progress.videos += share * len(numbers)
        self._hooks.progress.frames += len(numbers)

    def _settle(self) -> Iterator[Event]:
        """The events that are due, up to the first task that is still running."""
        while self._window:
            entry = self._window[0].entry
            future = self._window[0].future
            is_done = not future or future.done()
            if self._window[0].is_start and entry.selection:
                self._window.popleft()
                yield Began(entry.position, entry.request, entry.selection.result(), entry.depth)
                continue
            if entry.buffer:  # before any failure is raised, so that what was given does not depend on timing
                yield from entry.buffer.ready()
            if not is_done:
                return
            self._window.popleft()
            if future:
                entry.decoders.add(future.result())
            else:
                yield self._close(entry)

    def _close(self, entry: _OpenEntry) -> Settled:
        if entry.buffer:
            entry.buffer.commit()
        if not entry.decoders:
            self._hooks.progress.videos += 1
        del self._open[entry.position]
        self._settled_count += 1
        self._resources.probes.release(entry.request.location)
        return Settled(
            position=entry.position,
            entry=entry.request.entry,
            selection=entry.selection.result() if entry.selection and not entry.error else None,
            decoders=entry.decoders,
            corrections=set[str]().union(*entry.corrections),
            error=entry.error,
            stamp=entry.stamp,
            depth=entry.depth,
            was_probed=entry.probed_depth is not None,
        )

    def _stop_lanes(self) -> None:
        """Empty the window. Afterwards no lane writes to any buffer."""
        self._is_stopping = True
        for entry in self._open.values():
            if entry.buffer:
                entry.buffer.halt()
            entry.buffer = None
        self._resources.decoders.cancel(task.future for task in self._window if task.future)
        self._window.clear()
        self._is_stopping = False

    def _retry_or_fail(self, entry: _OpenEntry, error: BaseException) -> None:
        """Have the entry done again from a deeper probe, or record it as failed, or stop the job."""
        entry.selection = None
        entry.decoders = set()
        reached = max(entry.depth, entry.probed_depth or 0)
        if isinstance(error, Mismatch) and reached < Depth.FRAMES:
            entry.depth = Depth(reached + 1)
            entry.why_deeper = str(error)
            return
        blamed = assign_blame(error, entry.request.location) if isinstance(error, Exception) else error
        if not isinstance(blamed, VideoError):
            raise blamed from error
        entry.error = blamed
