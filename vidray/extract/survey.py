"""Look at a video's pictures before its frames are chosen: for its shots, and for its black bars."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..plan.bars import find_content
from ..plan.geometry import Box, plan_canvas
from ..plan.sampling import spread
from ..plan.shots import THUMBNAIL_SIDES, split_into_shots
from ..plan.units import Entry
from ..settings import DEFAULTS, Settings
from ..video.facts import Video
from ..video.scheduler import Decoders, Decoding
from ..video.tasks import plan_tasks

_FRAMES_FOR_BARS = 32
_UNREAD_TASKS_MOST = 64
_OVERSAMPLING = 2  # a thumbnail's pixel is the mean of so many, squared


class Stopped(Exception):
    """Nobody waits for these frames any more."""


@dataclass(frozen=True)
class Survey:
    decoders: Decoders
    priority: float = 0
    is_stopped: Callable[[], bool] = bool

    def shots(self, video: Video, first: int, stop: int) -> list[tuple[int, int]]:
        shape = video.stream.look.shape
        width, height = shape.cropped[:: -1 if shape.orientation.transpose else 1]
        sides = THUMBNAIL_SIDES[:: 1 if width >= height else -1]
        scale = _OVERSAMPLING
        settings = replace(DEFAULTS, size=(sides[0] * scale, sides[1] * scale))
        thumbnails = self._frames(video, settings, np.arange(first, stop), partial(_shrunk, scale))
        return [(first + start, first + end) for start, end in split_into_shots(thumbnails)]

    def content(self, video: Video) -> Box:
        """Of the whole video, so that all its ranges get the same box."""
        if video.content is None:
            wanted = spread(count := len(video.timeline), min(count, _FRAMES_FOR_BARS))
            chunks = self._frames(video, replace(DEFAULTS, size="source", color="gray"), wanted, np.copy)
            video.content = find_content(frame[..., 0] for chunk in chunks for frame in chunk)
        return video.content

    def _frames(
        self, video: Video, settings: Settings, wanted: np.ndarray, keep: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Chunks of the wanted frames in order, while all lanes decode them."""
        wakeup, window, is_over = threading.Event(), deque[tuple[Decoding, deque[np.ndarray]]](), False

        def receive(chunks: deque[np.ndarray], numbers: np.ndarray, pixels: list[Any]) -> None:
            if is_over or self.is_stopped():
                raise Stopped
            chunks.append(keep(pixels[0] if isinstance(pixels[0], np.ndarray) else pixels[0].get()))
            wakeup.set()

        def has_room() -> bool:
            running = sum(not future.done() for future, _ in window)
            return len(window) < _UNREAD_TASKS_MOST and self.decoders.has_room(running, self.priority)

        canvas = plan_canvas(video.stream.look.shape, Entry(""), settings)
        tasks = plan_tasks(video, canvas, [settings.pixels], wanted)
        with self.decoders.waking(wakeup):
            try:
                while True:
                    wakeup.clear()
                    while has_room() and (task := next(tasks, None)):
                        chunks = deque[np.ndarray]()
                        window.append((self.decoders.submit(task, partial(receive, chunks), self.priority), chunks))
                    if not window:
                        return
                    is_done = window[0][0].done()
                    while window[0][1]:
                        yield window[0][1].popleft()
                    if is_done:
                        window.popleft()[0].result()
                    else:
                        self.decoders.wait(wakeup)
            finally:
                is_over = True
                self.decoders.cancel(future for future, _ in window)


def _shrunk(scale: int, frames: np.ndarray) -> np.ndarray:
    """Landscape, whatever the video is."""
    rows = reduce(np.add, (frames[:, offset::scale].astype(np.uint16) for offset in range(scale)))
    total = reduce(np.add, (rows[:, :, offset::scale] for offset in range(scale)))
    small = ((total + scale**2 // 2) // scale**2).astype(np.uint8)
    return small if small.shape[2] >= small.shape[1] else small.swapaxes(1, 2)
