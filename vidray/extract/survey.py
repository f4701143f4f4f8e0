"""Look at a video's pictures before its frames are chosen: for its shots, and for its black bars."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from ..plan.bars import find_content
from ..plan.entry import Entry
from ..plan.geometry import Region, plan_canvas
from ..plan.sampling import spread
from ..plan.shots import THUMBNAIL_SIDES, split_into_shots
from ..settings import Geometry, Pixels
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
        """The first frame and the end of each shot among these frames."""
        shape = video.stream.look.shape
        width, height = shape.cropped[::-1] if shape.orientation.transpose else shape.cropped
        across, down = THUMBNAIL_SIDES if width >= height else THUMBNAIL_SIDES[::-1]
        geometry = Geometry(size=(across * _OVERSAMPLING, down * _OVERSAMPLING))
        thumbnails = self._frames(video, geometry, Pixels(), np.arange(first, stop), _thumbnails)
        return [(first + start, first + end) for start, end in split_into_shots(thumbnails)]

    def content(self, video: Video) -> Region:
        """What lies within the black bars. It is of the whole video, so that all its ranges get the same."""
        if video.content is None:
            count = len(video.timeline)
            wanted = spread(count, min(count, _FRAMES_FOR_BARS))
            chunks = self._frames(video, Geometry(size="source"), Pixels(color="gray"), wanted, np.copy)
            video.content = find_content(frame[..., 0] for chunk in chunks for frame in chunk)
        return video.content

    def _frames(
        self,
        video: Video,
        geometry: Geometry,
        form: Pixels,
        wanted: np.ndarray,
        keep: Callable[[np.ndarray], np.ndarray],
    ) -> Iterator[np.ndarray]:
        """What `keep` makes of each chunk of the wanted frames, in order, while all lanes decode them."""
        wakeup = threading.Event()
        window = deque[tuple[Decoding, deque[np.ndarray]]]()  # each task, with its unread chunks
        is_over = False

        def receive(chunks: deque[np.ndarray], numbers: np.ndarray, pixels: list[Any]) -> None:
            if is_over or self.is_stopped():
                raise Stopped
            chunks.append(keep(pixels[0] if isinstance(pixels[0], np.ndarray) else pixels[0].get()))
            wakeup.set()

        def has_room() -> bool:
            running = sum(not future.done() for future, _ in window)
            return len(window) < _UNREAD_TASKS_MOST and self.decoders.has_room(running, self.priority)

        canvas = plan_canvas(video.stream.look.shape, Entry(""), geometry)
        tasks = plan_tasks(video, [canvas], [form], wanted)
        with self.decoders.waking(wakeup):
            try:
                while True:
                    wakeup.clear()
                    while has_room() and (task := next(tasks, None)):
                        chunks = deque[np.ndarray]()
                        window.append((self.decoders.submit(task, partial(receive, chunks), self.priority), chunks))
                    if not window:
                        return
                    oldest, chunks = window[0]
                    is_done = oldest.done()
                    while chunks:
                        yield chunks.popleft()
                    if is_done:
                        window.popleft()
                        oldest.result()
                    else:
                        self.decoders.wait(wakeup)
            finally:
                is_over = True
                self.decoders.cancel(future for future, _ in window)


def _thumbnails(frames: np.ndarray) -> np.ndarray:
    """The frames without their oversampling, and in landscape, whatever the video is."""
    scale = _OVERSAMPLING
    rows = reduce(np.add, (frames[:, offset::scale].astype(np.uint16) for offset in range(scale)))
    total = reduce(np.add, (rows[:, :, offset::scale] for offset in range(scale)))
    small = ((total + scale**2 // 2) // scale**2).astype(np.uint8)
    return small if small.shape[2] >= small.shape[1] else small.swapaxes(1, 2)
