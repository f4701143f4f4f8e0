"""Make an interlaced frame show one moment, that of its first field, with FFmpeg's `bwdif`.

The filter takes the field order from each frame's own flag, which PyAV does not show. It fills in the other field's
rows from the frames before and after. A frame is always given exactly those two, so its pixels do not depend on which
other frames are wanted.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import av

from ..frames import Look, filter_graph, planar_format

_LEAST_SIDE = 16  # the filter refuses a plane of under four rows


class Decoded(NamedTuple):
    """A frame from FFmpeg, with its number."""

    number: int
    frame: av.VideoFrame
    look: Look


def with_neighbours(frames: Iterable[Decoded]) -> Iterator[tuple[Decoded, list[av.VideoFrame]]]:
    """Each frame, with those just before and after it that are among these and have its format."""
    before = current = None
    for after in chain(frames, [None]):
        if current:
            yield current, [other.frame for other in (before, after) if other and _is_beside(other, current)]
        before = current
        current = after


def _is_beside(other: Decoded, own: Decoded) -> bool:
    return abs(other.number - own.number) == 1 and _format_of(other.frame) == _format_of(own.frame)


def _format_of(frame: av.VideoFrame) -> tuple[Any, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range


class Deinterlacer:
    """For one task's frames, in rising order."""

    def __init__(self) -> None:
        self._graph: Any = None
        self._held = deque[av.VideoFrame](maxlen=2)  # the last frames that the filter took

    def first_field(self, frame: av.VideoFrame, neighbours: list[av.VideoFrame]) -> av.VideoFrame:
        if min(frame.width, frame.height) < _LEAST_SIDE:
            return frame
        if not neighbours or not self._held or _format_of(self._held[-1]) != _format_of(frame):
            planar = ("format", planar_format(frame.format.name).name)
            self._graph = filter_graph(frame, planar, ("bwdif", "mode=send_frame:parity=auto:deint=all"), planar)
            self._held.clear()
        if not neighbours:  # the filter makes its first frame from one field alone
            return self._push(frame, frame)

        # At a video's two ends, the one neighbour stands for both.
        before = neighbours[0]
        after = neighbours[-1]
        goes_on = len(self._held) == 2 and self._held[0] is before and self._held[1] is frame
        return self._push(after) if goes_on else self._push(before, frame, after)

    def _push(self, *frames: av.VideoFrame) -> Any:
        """Gives the result for the last frame but one."""
        result = None
        for frame in frames:
            self._graph.vpush(frame)
            self._held.append(frame)
            with suppress(av.BlockingIOError):  # the very first frame gives nothing yet
                result = self._graph.vpull()
        return result
