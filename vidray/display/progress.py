"""A job's progress: one bar on a terminal or in a notebook, and elsewhere a plain line now and then."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from tqdm import tqdm

from ..extract.events import Progress
from ..ledger.ledger import Marker
from .console import Console

_BAR_SECONDS = 0.5
_LINE_SECONDS = 10
_BAR_FORMAT = "{percentage:3.0f}%|{bar:24}| {desc}"
AdviseOnSize = Callable[[float, float], str | None]  # from the expected bytes and those written so far


class ProgressDisplay:
    """Shows the finished and the running units, for as long as its block lasts."""

    def __init__(
        self,
        console: Console,
        unit_videos: dict[int, int],
        done: Iterable[Marker],
        read_live: Callable[[], dict[int, Progress]],
        advise_on_size: AdviseOnSize,
    ) -> None:
        """`unit_videos` counts the videos of each work unit, and `read_live` tells how far the running units are."""
        self._console = console
        self._unit_videos = unit_videos
        self._all_videos = sum(unit_videos.values())
        self._read_live = read_live
        self._advise_on_size = advise_on_size
        self._has_advised = False
        self._finished: dict[int, Progress] = {}
        self._failed = 0
        for marker in done:
            self._count(marker)
        self._before = _total(self._finished.values())  # by earlier runs
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(2)

    def add(self, marker: Marker) -> None:
        self._count(marker)
        self._project_size(_total(self._finished.values()))

    def _count(self, marker: Marker) -> None:
        self._finished[marker.unit] = Progress(*(marker.totals[name] for name in ("videos", "frames", "bytes")))
        self._failed += marker.totals.get("failed", 0)

    def _show(self) -> None:
        has_bar = not self._console.quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        began = last_line = time.monotonic()
        last_told = self._before
        with tqdm(total=self._all_videos, bar_format=_BAR_FORMAT, disable=not has_bar, leave=False) as bar:
            while not self._stop.wait(_BAR_SECONDS):
                progress = self._current()
                now = time.monotonic()
                if progress.videos <= self._before.videos:
                    began = now - _BAR_SECONDS  # the actors' start-up says nothing about the rate
                self._project_size(progress)
                text = self._describe(progress, now - began)
                bar.n = progress.videos
                bar.set_description_str(text)
                if not has_bar and now - last_line >= _LINE_SECONDS and progress != last_told:
                    self._console.tell(text)
                    last_line = now
                    last_told = progress

    def _describe(self, progress: Progress, seconds: float) -> str:
        text = f"{int(progress.videos + 1e-6):,} of {self._all_videos:,} videos"
        if self._failed:
            text += f" ({self._failed:,} failed)"
        new_videos = progress.videos - self._before.videos
        if new_videos > 0:
            rate = (progress.frames - self._before.frames) / seconds
            seconds_left = (self._all_videos - progress.videos) * seconds / new_videos
            text += f", {rate:,.0f} frames/s, {tqdm.format_interval(seconds_left)} left"
        return text

    def _project_size(self, progress: Progress) -> None:
        """Warn once if the videos so far promise a job that is too large."""
        if self._has_advised or progress.videos <= self._before.videos:
            return
        advice = self._advise_on_size(progress.bytes * self._all_videos / progress.videos, progress.bytes)
        if advice:
            self._has_advised = True
            self._console.warn(advice)

    def _current(self) -> Progress:
        live: dict[int, Progress] = {}
        with suppress(Exception):  # Ray may be going down, which the job itself reports
            live = self._read_live()
        for unit, progress in live.items():  # a video that was done again has counted twice
            progress.videos = min(progress.videos, self._unit_videos[unit])
        return _total((live | self._finished).values())


def _total(parts: Iterable[Progress]) -> Progress:
    total = Progress()
    for part in list(parts):  # a copy, since another thread adds to them
        total.videos += part.videos
        total.frames += part.frames
        total.bytes += part.bytes
    return total
