"""Close the breaks in a broadcast stream's clock, where recordings were joined or a source was switched.

The rule is the `ffmpeg` command's. It applies only to containers that allow such breaks, such as MPEG-TS, so a pause
in an MP4 or MKV stays a pause. The picture decides where each part lies, and the sound follows the picture.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import av

_STEP_BACK_SECONDS = 0.1
_JUMP_SECONDS = 10
_SEAM_SECONDS = 0.5  # the demuxer marks what it was holding at a join as corrupt, since its packet counter jumps too
_SKEW_SECONDS = 1.5  # by how much a part's sound may begin before its picture, or end after it


@dataclass
class Part:
    """A stretch of the picture in which the clock runs on. Times are seconds, on the clock without breaks."""

    position: int  # of its first packet in the file
    shift: float  # to add to the file's own times
    start: float
    end: float

    def covers(self, own_time: float) -> bool:
        return self.start - _SKEW_SECONDS <= own_time + self.shift <= self.end + _SKEW_SECONDS


def allows_breaks(container: Any) -> bool:
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def find_breaks(packets: Iterable[av.Packet], tick: float) -> Iterator[tuple[av.Packet, int]]:
    """Each packet of one stream, with the ticks by which the clock jumps ahead of it: 0 where it runs on."""
    held = deque[tuple[av.Packet, int]]()  # from a corrupt packet on, until it is known whether a break follows
    held_since = 0
    last_dts = None
    next_dts = 0
    for packet in packets:
        jump = 0
        if packet.dts is not None and last_dts is not None:
            steps_back = (last_dts - packet.dts) * tick > _STEP_BACK_SECONDS
            if steps_back or abs(packet.dts - next_dts) * tick > _JUMP_SECONDS:
                jump = packet.dts - next_dts
        if packet.dts is None:
            next_dts += packet.duration or 0
        else:
            step = 1 if jump or last_dts is None else max(packet.dts - last_dts, 1)
            last_dts = packet.dts
            next_dts = packet.dts + (packet.duration or step)

        if not held:
            held_since = next_dts
        held.append((packet, jump))
        if jump:
            for near_the_join, _ in held:
                near_the_join.is_corrupt = False
        if not held[0][0].is_corrupt or (len(held) > 3 and (next_dts - held_since) * tick > _SEAM_SECONDS):
            yield from held
            held.clear()
    yield from held


def close_breaks(packets: Iterable[av.Packet], tick: float, parts: list[Part]) -> Iterator[av.Packet]:
    """The picture's packets, with times that run on. Adds each part to `parts` as it begins."""
    shift = 0
    end = None
    for packet, jump in find_breaks(packets, tick):
        shift -= jump
        if packet.pts is not None:
            if jump and end is not None:  # a part with less reordering must not start before the last one's end
                shift = max(shift, end - packet.pts)
            packet.pts += shift
            end = max(packet.pts + (packet.duration or 1), packet.pts if end is None else end)
        if packet.dts is not None:
            packet.dts += shift
            start = (packet.dts if packet.pts is None else packet.pts) * tick
            if jump or not parts:
                parts.append(Part(packet.pos or (parts[-1].position if parts else 0), shift * tick, start, start))
            parts[-1].end = max(parts[-1].end, start + (packet.duration or 0) * tick)
        yield packet


@dataclass(frozen=True)
class Placing:
    """Where a packet of sound goes: what to add to its time, and the stretch outside which it is cut off."""

    shift: float = 0
    start: float = -inf
    end: float = inf


def place_sound(
    packets: Iterable[av.Packet], tick: float, parts: Sequence[Part]
) -> Iterator[tuple[av.Packet, Placing]]:
    """Each packet of sound, in the part of the picture that it was recorded with."""
    index = 0
    position = 0
    expected = None
    placing = _placing_in(parts, 0)
    for packet, jump in find_breaks(packets, tick):
        position = packet.pos or position
        if packet.pts is not None:
            time = packet.pts * tick
            follows_a_gap = expected is None or abs(time - expected) > _STEP_BACK_SECONDS
            expected = time + (packet.duration or 0) * tick
            if follows_a_gap and (later := _later_part(parts, index, position, time, bool(jump))):
                index = later
                placing = _placing_in(parts, later)
            elif jump and not (parts and parts[index].covers(time) and jump > 0):  # only the sound's clock broke
                placing = Placing(placing.shift - jump * tick, placing.start, placing.end)
        yield packet, placing


def _later_part(parts: Sequence[Part], current: int, position: int, time: float, is_break: bool) -> int | None:
    """The muxer puts sound near its picture, so at a break the nearest start of a part tells which one begins."""
    reached = max((index for index, part in enumerate(parts) if part.position <= position), default=0)
    candidates = [reached]
    if is_break and reached + 1 < len(parts):
        candidates = sorted([reached, reached + 1], key=lambda index: abs(parts[index].position - position))
    return next((index for index in candidates if index > current and parts[index].covers(time)), None)


def _placing_in(parts: Sequence[Part], index: int) -> Placing:
    if not parts:
        return Placing()
    end = parts[index + 1].start if index + 1 < len(parts) else inf
    return Placing(parts[index].shift, parts[index].start if index else -inf, end)
