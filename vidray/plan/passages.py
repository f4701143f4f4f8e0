"""Choose the packets that must be decoded, and group them into passages that decoders can take independently."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag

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
    first, packets = _part_around(packets, int(wanted[0]) - reach, int(wanted[-1]) + reach)
    near = _packets_near(packets.numbers, wanted, reach)
    is_wanted = np.zeros(len(packets.numbers), bool)
    is_wanted[near] = True
    is_start, is_reset, is_leading = (packets.have(role) for role in (Role.START, Role.RESET, Role.LEADING))
    is_needed = is_wanted | ~packets.have(Role.DROPPABLE)
    start_points = np.flatnonzero(is_start)
    latest = np.cumsum(is_start) - 1
    homes = start_points[np.maximum(latest - is_leading, 0)]  # where decoding must start for each packet

    # One span for each start point that has wanted frames: from it to the last of them.
    frame_homes = homes[near].min(axis=1)
    ends = np.full(len(homes), -1)
    np.maximum.at(ends, frame_homes, near.max(axis=1))
    used_starts = np.flatnonzero(ends >= 0)
    groups: list[list[tuple[int, int]]] = []
    length = 0
    for start, end in zip(used_starts.tolist(), ends[used_starts].tolist(), strict=True):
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

    by_home = np.argsort(frame_homes, kind="stable")
    sorted_homes = frame_homes[by_home]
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
        jumps = frozenset(first + start for start in starts)
        passages.append(Passage(_compact(first + chosen), jumps, _compact(first + outputs), _compact(keep), frames))
    return passages


def _part_around(packets: Packets, lowest: int, highest: int) -> tuple[int, Packets]:
    """The packets that these frames can need, and the first one's place. A long video is often asked for a few."""
    own = np.flatnonzero((packets.numbers >= max(lowest, 0)) & (packets.numbers <= highest))
    starts_before = np.flatnonzero(packets.have(Role.START)[: own[0] + 1])
    part = slice(int(starts_before[-2:][0]), own[-1] + 1)  # a leading packet needs the start point before its own
    return part.start, Packets(packets.roles[part], packets.turns[part], packets.numbers[part])


def _packets_near(numbers: np.ndarray, wanted: np.ndarray, reach: int) -> np.ndarray:
    """A row for each wanted frame: the packets of the frames within reach of it."""
    shown = np.flatnonzero(numbers >= 0)
    shown = shown[np.argsort(numbers[shown])]
    places = np.searchsorted(numbers[shown], wanted)[:, None] + np.arange(-reach, reach + 1)
    return shown[places.clip(0, len(shown) - 1)]


def _compact(numbers: np.ndarray) -> Sequence[int]:
    """All of a video's passages are held at once, and lists would take five times the memory."""
    return array("q", numbers.tolist())
