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


def plan_passages(packets: Packets, wanted: np.ndarray, target_packets: int) -> list[Passage]:
    """Passages that give each wanted frame once, in rising order. Each ends soon after target_packets."""
    is_wanted = np.isin(packets.numbers, wanted)
    is_start, is_reset, is_leading = (packets.have(role) for role in (Role.START, Role.RESET, Role.LEADING))
    is_needed = is_wanted | ~packets.have(Role.DROPPABLE)
    start_points = np.flatnonzero(is_start)
    latest = np.cumsum(is_start) - 1
    homes = start_points[np.maximum(latest - is_leading, 0)]  # where decoding must start for each packet

    # One span for each start point that has wanted frames: from it to the last of them.
    ends = {int(homes[index]): int(index) for index in np.flatnonzero(is_wanted)}
    groups: list[list[tuple[int, int]]] = []
    length = 0
    for start, end in sorted(ends.items()):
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
        chosen = np.unique(np.concatenate([np.arange(start, end + 1) for start, end in group]))
        # Leading packets of the first start point, and of the stream's first, have nothing to refer to.
        orphaned = is_leading[chosen] & (latest[chosen] == latest[starts[0]])
        chosen = chosen[is_needed[chosen] & ~orphaned]
        outputs = chosen[packets.turns[chosen] >= 0]
        outputs = outputs[np.argsort(packets.turns[outputs])]
        keep = np.where(is_wanted[outputs] & np.isin(homes[outputs], starts), packets.numbers[outputs], -1)
        passages.append(Passage(_compact(chosen), frozenset(starts), _compact(outputs), _compact(keep)))
    return passages


def _compact(numbers: np.ndarray) -> Sequence[int]:
    """All of a video's passages are held at once, and lists would take five times the memory."""
    return array("q", numbers.tolist())
