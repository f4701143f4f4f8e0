"""The one path from entries to clips: probe a file, select an entry's frames, decode and resize them into a sink.

Scanner threads probe and select ahead. The caller's thread takes the entries in order, gives each its place in the
sink, and hands its tasks to the decoders, whose lanes fill those places in any order. Entries are then settled in
order. If a decoder's output differs from the plan, that entry and all later ones are taken back and done again.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ..errors import VideoError
from ..plan.units import Entry
from ..settings import Pixels, Settings
from ..storage.location import Location
from ..storage.versions import Stamp
from ..video.cpu.decoder import Mismatch
from ..video.facts import Depth
from ..video.scheduler import Decoders, Decoding
from ..video.tasks import plan_tasks
from .blame import assign_blame
from .probes import Probes
from .selection import Selection, select
from .survey import Stopped, Survey

Ready = TypeVar("Ready", covariant=True)
_PACKET_BYTES_IN_FLIGHT, _PIXEL_BYTES_IN_FLIGHT, _TASKS_UNSETTLED = 128 << 20, 384 << 20, 512


class Place(Protocol[Ready]):
    """Where one entry's frames go."""

    @property
    def forms(self) -> Sequence[Pixels]: ...

    def held_bytes(self, numbers: np.ndarray) -> int:
        """The memory that these frames will take until `ready` gives them."""

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        """Called by lanes, in any order."""

    def ready(self) -> Iterable[Ready]:
        """What has become whole since the last call, in order."""

    def commit(self) -> None:
        """All frames are there, and checked."""

    def halt(self) -> None:
        """No more is wanted, so no lane may wait in `put`."""


class Sink(Protocol[Ready]):
    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> Place[Ready]: ...

    def rewind(self) -> None:
        """Take back every place that is not committed."""


@dataclass(frozen=True)
class Tools:
    """What outlives one list of entries."""

    decoders: Decoders
    probes: Probes
    scanners: Executor | None = None  # without them, the caller's thread probes
    entries_ahead: int = 0
    stamps_files: bool = False


@dataclass
class Progress:
    videos: float = 0  # a long video counts bit by bit
    frames: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class Settled:
    """An entry's last event."""

    position: int
    entry: Entry
    selection: Selection | None
    decoders: set[str]
    corrections: set[str]  # that its frames needed
    error: VideoError | None
    stamp: Stamp | None  # of the file, if the tools ask for it
    sound_damage: str | None = None

    @property
    def damage(self) -> str | None:
        sound = self.sound_damage and f"the sound is damaged, and silent there: {self.sound_damage}"
        return "; ".join(filter(None, (self.selection.video.damage if self.selection else None, sound))) or None


@dataclass(frozen=True)
class Retracted:
    """What this entry has given so far is void. It starts again, or fails."""

    position: int
    why: str


@dataclass(eq=False)
class _Item:
    position: int
    entry: Entry
    location: Location
    depth: Depth
    why_deeper: str = ""
    stamp: Stamp | None = None
    error: VideoError | None = None
    selection: "Future[Selection] | None" = None
    place: Place[Any] | None = None
    decoders: set[str] = field(default_factory=set)
    corrections: list[set[str]] = field(default_factory=list)  # of each task


@dataclass(frozen=True)
class _Step:
    """A task in flight, or, with no future, the end of an entry's tasks."""

    item: _Item
    future: Decoding | None = None
    packet_bytes: int = 0
    pixel_bytes: int = 0


class Extraction(Generic[Ready]):
    def __init__(
        self, entries: Iterable[tuple[Entry, Location]], settings: Settings, tools: Tools, sink: Sink[Ready]
    ) -> None:
        self.progress, self._settings, self._tools, self._sink = Progress(), settings, tools, sink
        depth = Depth.PACKETS if settings.scan == "full" else Depth.TABLES
        self._items = [_Item(position, *entry, depth) for position, entry in enumerate(entries)]
        self._window: deque[_Step] = deque()
        self._wakeup, self._stopping = threading.Event(), False
        self._priority = time.monotonic()  # units that shared the lanes evenly would end together, and leave them idle
        self._over = threading.Event()
        self._survey = Survey(tools.decoders, self._priority, self._over.is_set)

    def give_up_on(self, position: int, why: str) -> None:
        self._items[position].error = VideoError(why)

    def first_selection(self) -> Selection:
        """Probe the first entry now, and raise its error if it has one."""
        item = self._items[0]
        while not item.error:
            item.selection = selection = self._start_selecting(item)
            if not (error := selection.exception()):
                return selection.result()
            self._set_back(item, error)
        raise item.error

    def events(
        self, one_by_one: Callable[[int], None] | None = None
    ) -> Generator[Ready | Retracted | Settled, None, None]:
        """With `one_by_one`, no two entries are open at once, and it is told of each beforehand."""
        probes, settled = self._tools.probes, 0
        with (
            probes.expecting(item.location for item in self._items) as files,
            self._tools.decoders.waking(self._wakeup),
            ExitStack() as afterwards,
        ):
            afterwards.callback(self._over.set)
            while items := self._items[settled : settled + 1 if one_by_one else None]:
                if one_by_one:
                    one_by_one(settled)
                try:
                    for event in self._settle_in_order(items):
                        if isinstance(event, Settled):
                            settled += 1
                            probes.release(files)
                        yield event
                    continue
                except Exception as error:  # always the oldest unsettled entry's
                    failure = error
                finally:
                    self._stop_lanes(items)
                self._set_back(self._items[settled], failure)
                self._sink.rewind()
                yield Retracted(settled, str(failure))

    def _settle_in_order(self, items: list[_Item]) -> Iterator[Ready | Settled]:
        steps, has_more = self._submit(items), True
        while has_more or self._window:
            self._wakeup.clear()
            yield from self._settle()
            step = None
            if has_more and self._has_room():
                try:
                    step = next(steps)
                except StopIteration:
                    has_more = False
            if step:
                self._window.append(step)
            elif has_more or self._window:
                self._tools.decoders.wait(self._wakeup)

    def _has_room(self) -> bool:
        running = [step.packet_bytes for step in self._window if step.future and not step.future.done()]
        return (
            len(self._window) < _TASKS_UNSETTLED
            and sum(running) < _PACKET_BYTES_IN_FLIGHT
            and sum(step.pixel_bytes for step in self._window) < _PIXEL_BYTES_IN_FLIGHT
            and self._tools.decoders.has_room(len(running), self._priority)
        )

    def _submit(self, items: list[_Item]) -> Iterator[_Step | None]:
        """None while the next entry is still being probed."""
        for index, item in enumerate(items):
            for later in items[index : index + self._tools.entries_ahead + 1]:
                if not later.selection and not later.error:
                    later.selection = self._start_selecting(later)
            while item.selection and not item.selection.done():
                yield None
            try:
                yield from self._submit_item(item)
            except Exception as error:  # raised in its turn, when earlier entries are settled
                failure = Decoding()
                failure.set_exception(error)
                yield _Step(item, failure)
                return
            yield _Step(item)

    def _start_selecting(self, item: _Item) -> "Future[Selection]":
        if self._tools.scanners:
            future = self._tools.scanners.submit(self._select, item)
            future.add_done_callback(lambda _: self._wakeup.set())
            return future
        future = Future()
        try:
            future.set_result(self._select(item))
        except Exception as error:
            future.set_exception(error)
        return future

    def _select(self, item: _Item) -> Selection:
        if self._tools.stamps_files:
            item.stamp = self._tools.probes.stamp(item.entry.source, item.location)
        video = self._tools.probes.get(item.entry.source, item.location, item.depth, item.why_deeper)
        item.depth = video.depth
        return select(video, item.entry, self._settings, self._survey)

    def _submit_item(self, item: _Item) -> Iterator[_Step]:
        if item.error or not item.selection:
            return
        if (error := item.selection.exception()) and not isinstance(error, Mismatch):
            self._set_back(item, error)  # it has no place yet, so nothing needs rewinding
            return
        selection = item.selection.result()
        wanted, item.decoders = selection.sample.wanted(), set()
        item.corrections = []
        item.place = place = self._sink.reserve(item.position, selection, self._wakeup)
        for task in plan_tasks(selection.video, selection.canvas, place.forms, wanted):
            item.corrections.append(task.corrections)
            future = self._tools.decoders.submit(task, partial(self._receive, place, 1 / len(wanted)), self._priority)
            yield _Step(item, future, task.memory_bytes, place.held_bytes(task.wanted))

    def _receive(self, place: Place[Ready], share: float, numbers: np.ndarray, pixels: list[Any]) -> None:
        if self._stopping:
            raise Stopped
        place.put(numbers, pixels)
        self.progress.videos += share * len(numbers)
        self.progress.frames += len(numbers)

    def _settle(self) -> Iterator[Ready | Settled]:
        while self._window:
            item, future = self._window[0].item, self._window[0].future
            is_done = not future or future.done()
            if item.place:  # before any failure is raised, so that what was given does not depend on timing
                yield from item.place.ready()
            if not is_done:
                return
            self._window.popleft()
            if future:
                item.decoders.add(future.result())
                continue
            selection = item.selection.result() if item.selection and not item.error else None
            if item.place:
                item.place.commit()
            self.progress.videos += not item.decoders
            item.selection = item.place = None
            corrections = set[str]().union(*item.corrections)
            yield Settled(item.position, item.entry, selection, item.decoders, corrections, item.error, item.stamp)

    def _stop_lanes(self, items: list[_Item]) -> None:
        self._stopping = True
        for item in items:
            if item.place:
                item.place.halt()
                item.place = None
        self._tools.decoders.cancel(step.future for step in self._window if step.future)
        self._window.clear()
        self._stopping = False

    def _set_back(self, item: _Item, error: BaseException) -> None:
        """Have the entry done again from a deeper probe, or record it as failed, or stop the job."""
        item.selection, item.decoders = None, set()
        if isinstance(error, Mismatch) and item.depth < Depth.FRAMES:
            item.depth, item.why_deeper = Depth(item.depth + 1), str(error)
            return
        blamed = assign_blame(error, item.location) if isinstance(error, Exception) else error
        if not isinstance(blamed, VideoError):
            raise blamed from error
        item.error = blamed
