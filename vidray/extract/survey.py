"""Look at a video's pictures before its frames are chosen: for its shots, and for its black bars."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..plan.bars import find_content
from ..plan.entry import Entry
from ..plan.geometry import Canvas, Region, plan_canvas
from ..plan.sampling import spread
from ..plan.shots import THUMBNAIL_SIDES, split_into_shots
from ..settings import Geometry, Pixels
from ..video.facts import ProbedVideo
from ..video.scheduler import Decoders, Decoding
from ..video.tasks import Chunk, Done, Rendering, Task, plan_tasks

_FRAMES_FOR_BARS = 32
_UNREAD_TASKS_MOST = 64
_KEPT_BYTES_MOST = 64 << 20  # of one video's finished frames: 445 of 224x224
_OVERSAMPLING = 2  # a thumbnail's pixel is the mean of so many, squared


class Stopped(Exception):
    """Nobody waits for these frames any more."""


@dataclass
class _Received:
    """What one task has given."""

    unread: deque[np.ndarray] = field(default_factory=deque)  # of its first output
    kept: list[Chunk] = field(default_factory=list)  # of its others


@dataclass(frozen=True)
class Survey:
    """Decodes frames to look at them, on the decoders of a stream."""

    decoders: Decoders
    forms: Sequence[Pixels] = ()  # in which the chosen frames will be wanted
    priority: float = 0
    is_stopped: Callable[[], bool] = bool

    def shots(
        self, video: ProbedVideo, first: int, stop: int, canvas: Canvas | None
    ) -> tuple[list[tuple[int, int]], list[Task]]:
        """The first frame and the end of each shot among these frames.

        With a canvas, the frames are finished on it too if they fit in memory, which spares a second decode. They come
        as tasks that are done.
        """
        shape = video.stream.look.shape
        width, height = shape.cropped[::-1] if shape.orientation.transpose else shape.cropped
        across, down = THUMBNAIL_SIDES if width >= height else THUMBNAIL_SIDES[::-1]
        geometry = Geometry(size=(across * _OVERSAMPLING, down * _OVERSAMPLING))
        outputs = [Rendering(plan_canvas(shape, Entry(""), geometry), Pixels())]
        if canvas and (stop - first) * sum(form.frame_bytes(*canvas.size) for form in self.forms) <= _KEPT_BYTES_MOST:
            outputs += [Rendering(canvas, form) for form in self.forms]
        done_tasks: list[Task] = []
        thumbnails = self._frames(plan_tasks(video, outputs, np.arange(first, stop)), _thumbnails, done_tasks)
        shots = [(first + start, first + end) for start, end in split_into_shots(thumbnails)]
        return shots, done_tasks

    def content(self, video: ProbedVideo) -> Region:
        """What lies within the black bars. It is of the whole video, so that all its ranges get the same."""
        if video.content is None:
            count = len(video.timeline)
            canvas = plan_canvas(video.stream.look.shape, Entry(""), Geometry(size="source"))
            wanted = spread(count, min(count, _FRAMES_FOR_BARS))
            chunks = self._frames(plan_tasks(video, [Rendering(canvas, Pixels(color="gray"))], wanted), np.copy, [])
            video.content = find_content(frame[..., 0] for chunk in chunks for frame in chunk)
        return video.content

    def _frames(
        self, tasks: Iterator[Task], digest: Callable[[np.ndarray], np.ndarray], done_tasks: list[Task]
    ) -> Iterator[np.ndarray]:
        """What `digest` makes of each chunk of the tasks' first output, in order, while all lanes decode them.

        A task with further outputs joins `done_tasks`, with the frames of those.
        """
        wakeup = threading.Event()
        window = deque[tuple[Task, Decoding, _Received]]()
        is_over = False

        def receive(received: _Received, numbers: np.ndarray, pixels: list[Any]) -> None:
            if is_over or self.is_stopped():
                raise Stopped
            surveyed, *others = pixels
            if others:
                received.kept.append((numbers, [frames.copy() for frames in others]))
            received.unread.append(digest(surveyed if isinstance(surveyed, np.ndarray) else surveyed.get()))
            wakeup.set()

        def has_room() -> bool:
            running = sum(not future.done() for _, future, _ in window)
            return len(window) < _UNREAD_TASKS_MOST and self.decoders.has_room(running, self.priority)

        with self.decoders.waking(wakeup):
            try:
                while True:
                    wakeup.clear()
                    while has_room() and (task := next(tasks, None)):
                        received = _Received()
                        future = self.decoders.submit(task, partial(receive, received), self.priority)
                        window.append((replace(task, payloads=None), future, received))
                    if not window:
                        return
                    task, future, received = window[0]
                    is_done = future.done()
                    while received.unread:
                        yield received.unread.popleft()
                    if not is_done:
                        self.decoders.wait(wakeup)
                        continue
                    window.popleft()
                    done = Done(future.result(), received.kept)
                    if done.chunks:
                        done_tasks.append(replace(task, outputs=task.outputs[1:], done=done))
            finally:
                is_over = True
                self.decoders.cancel(future for _, future, _ in window)


def _thumbnails(frames: np.ndarray) -> np.ndarray:
    """The frames without their oversampling, and in landscape, whatever the video is."""
    scale = _OVERSAMPLING
    rows = reduce(np.add, (frames[:, offset::scale].astype(np.uint16) for offset in range(scale)))
    total = reduce(np.add, (rows[:, :, offset::scale] for offset in range(scale)))
    small = ((total + scale**2 // 2) // scale**2).astype(np.uint8)
    return small if small.shape[2] >= small.shape[1] else small.swapaxes(1, 2)
