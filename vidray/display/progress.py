"""One bar on a terminal or in a notebook, and an occasional plain line elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from tqdm import tqdm

from ..extract.path import Progress
from ..ledger.ledger import Marker
from ..storage.location import Location
from .report import Console, disk_warning

_BAR_SECONDS, _LINE_SECONDS = 0.5, 10


class ProgressDisplay:
    def __init__(
        self,
        console: Console,
        output: Location,
        counts: dict[int, int],
        done: Iterable[Marker],
        read_live: Callable[[], dict[int, Progress]],
    ) -> None:
        self._console, self._output, self._counts = console, output, counts  # of each unit's videos
        self._read_live = read_live
        self._finished: dict[int, Progress] = {}
        self._failed = 0
        for marker in done:
            self.add(marker)
        self._before = _total(self._finished.values())
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(2)

    def add(self, marker: Marker) -> None:
        self._finished[marker.unit] = Progress(*(marker.totals[name] for name in ("videos", "frames", "bytes")))
        self._failed += marker.totals.get("failed", 0)

    def _show(self) -> None:
        has_bar = not self._console.quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        count, before, warned = sum(self._counts.values()), self._before, False
        began = last_line = time.monotonic()
        with tqdm(
            total=count, bar_format="{percentage:3.0f}%|{bar:24}| {desc}", disable=not has_bar, leave=False
        ) as bar:
            while not self._stop.wait(_BAR_SECONDS):
                now, clock = self._current(), time.monotonic()
                text = f"{int(now.videos + 1e-6):,} of {count:,} videos" + f" ({self._failed:,} failed)" * bool(
                    self._failed
                )
                if now.videos > before.videos:
                    seconds_left = (count - now.videos) * (clock - began) / (now.videos - before.videos)
                    text += f", {(now.frames - before.frames) / (clock - began):,.0f} frames/s"
                    text += f", {tqdm.format_interval(seconds_left)} left"
                    if not warned and (warning := disk_warning(self._output, now.bytes * (count / now.videos - 1))):
                        self._console.warn(warning)
                        warned = True
                else:
                    began = clock - _BAR_SECONDS  # the actors' start-up says nothing about the rate
                bar.n = now.videos
                bar.set_description_str(text)
                if not has_bar and clock - last_line >= _LINE_SECONDS:
                    self._console.tell(text)
                    last_line = clock

    def _current(self) -> Progress:
        live: dict[int, Progress] = {}
        with suppress(Exception):  # Ray may be going down, which the job itself reports
            live = self._read_live()
        for unit, progress in live.items():  # redone videos count twice
            progress.videos = min(progress.videos, self._counts[unit])
        return _total((live | self._finished).values())


def _total(parts: Iterable[Progress]) -> Progress:
    parts = list(parts)
    return Progress(sum(p.videos for p in parts), sum(p.frames for p in parts), sum(p.bytes for p in parts))
