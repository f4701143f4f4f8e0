"""Choose the packets that must be decoded, and group them into passages that decoders can take independently."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property

import numpy as np


class Role(IntFlag):
    """What the bitstream proves about a packet."""

    START = 1  # decoding can start here
    RESET = 2  # a start point that no later packet looks past, so a decoder may jump to it without being drained
    LEADING = 4  # follows a start point, but needs packets from before it
    DROPPABLE = 8  # nothing refers to it


@dataclass(frozen=True)
class Packets:
    """A stream's packets in decoding order."""

    roles: np.ndarray
    turns: np.ndarray  # place in the decoder's output; -1 if it gives no picture
    numbers: np.ndarray  # frame number; -1 if it gives no picture, or an edit list hides it

    def have(self, role: Role) -> np.ndarray:
        return self.roles & role.value != 0

    # These are worked out once, since a long video is asked for a few frames again and again.
    @cached_property
    def flags(self) -> dict[Role, np.ndarray]:
        """For each role, which packets have it."""
        return {role: self.have(role) for role in Role}

    @cached_property
    def latest_starts(self) -> np.ndarray:
        """For each packet, which start point came last, counted from 0."""
        return np.cumsum(self.have(Role.START), dtype=np.int32) - 1

    @cached_property
    def homes(self) -> np.ndarray:
        """For each packet, the one at which decoding must start."""
        start_points = np.flatnonzero(self.have(Role.START)).astype(np.int32)
        return start_points[np.maximum(self.latest_starts - self.have(Role.LEADING), 0)]

    @cached_property
    def shown(self) -> tuple[np.ndarray, np.ndarray]:
        """The frames' numbers, rising, and their packets."""
        packets = np.flatnonzero(self.numbers >= 0)
        packets = packets[np.argsort(self.numbers[packets])]
        return self.numbers[packets], packets


@dataclass(frozen=True)
class Passage:
    """Packets to feed to a drained decoder."""

    packets: Sequence[int]
    jumps: frozenset[int]  # the packets that need the parameter sets sent ahead of them
    outputs: Sequence[int]  # the packets whose pictures must come out, in that order
    keep: Sequence[int]  # for each of those, its frame number, or -1 to throw it away
    wanted: np.ndarray  # the frames that it is for; it may keep their neighbours too


def plan_passages(packets: Packets, wanted: np.ndarray, target_packets: int, reach: int = 0) -> list[Passage]:
    """Passages that give each wanted frame once, in rising order. Each ends soon after target_packets.

    With `reach`, a passage also gives so many frames before and after each of its own.
    """
    near = _packets_near(packets, wanted, reach)
    is_start, is_reset, is_leading, is_droppable = packets.flags.values()
    is_needed = ~is_droppable
    is_needed[near] = True
    latest = packets.latest_starts

    # One span for each start point that has wanted frames: from it to the last of them.
    frame_homes = packets.homes[near].min(axis=1)
    by_home = np.argsort(frame_homes, kind="stable")
    sorted_homes = frame_homes[by_home]
    firsts = np.flatnonzero(np.append(True, sorted_homes[1:] != sorted_homes[:-1]))
    ends = np.maximum.reduceat(near.max(axis=1)[by_home], firsts)

    groups: list[list[tuple[int, int]]] = []
    length = 0
    for start, end in zip(sorted_homes[firsts].tolist(), ends.tolist(), strict=True):
        joins = False
        if groups and length < target_packets:
            previous = groups[-1][-1][1]
            # Two IDR pictures in a row need different ids, which a jump cannot promise.
            joins = not is_needed[previous + 1 : start].any() or (is_reset[start] and not is_start[previous])
        if not joins:
            groups.append([])
            length = 0
        groups[-1].append((start, end))
        length += end - start + 1

    passages = []
    for group in groups:
        starts = [start for start, _ in group]
        chosen = np.array(sorted({packet for start, end in group for packet in range(start, end + 1)}))
        # Leading packets of the first start point, and of the stream's first, have nothing to refer to.
        orphaned = is_leading[chosen] & (latest[chosen] == latest[starts[0]])
        chosen = chosen[is_needed[chosen] & ~orphaned]
        outputs = chosen[packets.turns[chosen] >= 0]
        outputs = outputs[np.argsort(packets.turns[outputs])]
        own = slice(*np.searchsorted(sorted_homes, (starts[0], starts[-1] + 1)))
        kept_packets = set(near[by_home[own]].ravel().tolist())
        keep = np.where([packet in kept_packets for packet in outputs.tolist()], packets.numbers[outputs], -1)
        frames = np.sort(wanted[by_home[own]])
        passages.append(Passage(_compact(chosen), frozenset(starts), _compact(outputs), _compact(keep), frames))
    return passages


def _packets_near(packets: Packets, wanted: np.ndarray, reach: int) -> np.ndarray:
    """A row for each wanted frame: the packets of the frames within reach of it."""
    numbers, shown = packets.shown
    return shown.take(numbers.searchsorted(wanted)[:, None] + np.arange(-reach, reach + 1), mode="clip")


def _compact(numbers: np.ndarray) -> Sequence[int]:
    """All of a video's passages are held at once, and lists would take five times the memory."""
    return array("q", numbers.tolist())
