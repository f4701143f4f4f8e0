"""A job's progress: one bar on a terminal or in a notebook, and elsewhere a plain line now and then."""

import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tqdm import tqdm

from ..extract.events import Progress
from ..ledger.ledger import Marker
from ..plan.status import Status, find_limit
from ..plan.units import UnitSpan
from ..stages import CORES
from .console import Console
from .summary import status_line

_BAR_SECONDS = 0.5
_LINE_SECONDS = 10
_RECENT_SECONDS = 60
_BAR_FORMAT = "{percentage:3.0f}%|{bar:24}| {desc}"


@dataclass(frozen=True)
class ProgressHooks:
    """What a display asks of its job, and tells it."""

    read_live: Callable[[], tuple[dict[int, Progress], Counter[str]]]  # the running units, and the stages' seconds
    count_cores: Callable[[], float]
    advise_on_size: Callable[[float, float], str | None]  # from the expected bytes and those written so far
    publish: Callable[[Status], None]


class _Reading(NamedTuple):
    time: float
    progress: Progress
    stage_seconds: Counter[str]


class ProgressDisplay:
    """Shows the finished and the running units, for as long as its block lasts."""

    def __init__(
        self, console: Console, units: dict[int, UnitSpan], done: Iterable[Marker], hooks: ProgressHooks
    ) -> None:
        self._console = console
        self._hooks = hooks
        self._unfinished = dict(units)
        self._all_videos = sum(span.stop - span.first for span in units.values())
        self._finished = Progress()
        self._failed = 0
        self._nvdec_busy = deque[float](maxlen=100)
        self._lock = threading.Lock()
        for marker in done:
            self._count(marker)
        self._before = self._finished  # by earlier runs
        self._has_advised = False
        self._recent = deque[_Reading]()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(2)

    def add(self, marker: Marker) -> None:
        self._count(marker)
        self._project_size(self._finished)

    def _count(self, marker: Marker) -> None:
        with self._lock:
            del self._unfinished[marker.unit]
            self._finished = _total([self._finished, Progress.of(marker.totals)])
            self._failed += marker.totals.get("failed", 0)
            if marker.nvdec_busy is not None:
                self._nvdec_busy.append(marker.nvdec_busy)

    def _show(self) -> None:
        has_bar = not self._console.quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        last_line = time.monotonic()
        last_told = self._before
        with tqdm(total=self._all_videos, bar_format=_BAR_FORMAT, disable=not has_bar, leave=False) as bar:
            while not self._stop.wait(_BAR_SECONDS):
                with suppress(Exception):  # Ray or the store may be going down, which the job itself reports
                    now = self._read()
                    self._project_size(now.progress)
                    status = self._status(now)
                    bar.n = now.progress.videos
                    bar.set_description_str(status_line(vars(status)))
                    if not has_bar and now.time - last_line >= _LINE_SECONDS and now.progress != last_told:
                        self._console.tell(status_line(vars(status)))
                        last_line = now.time
                        last_told = now.progress
                    self._hooks.publish(status)

    def _read(self) -> _Reading:
        live, seconds = self._hooks.read_live()
        with self._lock:
            parts = [self._finished]
            for unit in filter(self._unfinished.__contains__, live):
                _, first, stop = self._unfinished[unit]
                live[unit].videos = min(live[unit].videos, stop - first)  # a video that was done again counted twice
                parts.append(live[unit])
        now = _Reading(time.monotonic(), _total(parts), seconds)
        if now.progress.videos <= self._before.videos:
            self._recent.clear()  # the actors' start-up says nothing about the rate
        self._recent.append(now)
        while now.time - self._recent[0].time > _RECENT_SECONDS:
            self._recent.popleft()
        return now

    def _status(self, now: _Reading) -> Status:
        earlier = self._recent[0]
        seconds = now.time - earlier.time
        videos = now.progress.videos
        rate = seconds_left = limit = None
        if videos > earlier.progress.videos:
            rate = max(now.progress.frames - earlier.progress.frames, 0) / seconds
            seconds_left = (self._all_videos - videos) * seconds / (videos - earlier.progress.videos)
        if seconds:
            stages = now.stage_seconds - earlier.stage_seconds
            readings = list(self._nvdec_busy)
            cores_busy = stages[CORES] / (seconds * max(self._hooks.count_cores(), 1))
            limit = find_limit(stages, cores_busy, sum(readings) / len(readings) if readings else None)
        return Status(
            all_videos=self._all_videos,
            videos=int(videos + 1e-6),
            failed=self._failed,
            frames=now.progress.frames,
            bytes=now.progress.bytes,
            frames_per_second=rate,
            seconds_left=seconds_left,
            limit=limit,
            stage_seconds=now.stage_seconds,
        )

    def _project_size(self, progress: Progress) -> None:
        """Warn once if the videos so far promise a job that is too large."""
        if self._has_advised or progress.videos <= self._before.videos:
            return
        advice = self._hooks.advise_on_size(progress.bytes * self._all_videos / progress.videos, progress.bytes)
        if advice:
            self._has_advised = True
            self._console.warn(advice)


def _total(parts: Iterable[Progress]) -> Progress:
    total = Progress()
    for part in parts:
        total.videos += part.videos
        total.frames += part.frames
        total.bytes += part.bytes
    return total
