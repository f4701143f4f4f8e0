"""What each packet shows and needs, as its own headers say, and the passages that follow from it."""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Protocol

import av
import numpy as np

from ..plan.passages import Packets, Passage, Role, plan_passages
from .bitstream import Irregular, Syntax
from .bitstream.base import START
from .cpu.decoder import CodecSetup
from .demux.container import Source
from .demux.packet_log import PacketLog

Passages = Iterator[tuple[Passage, Iterable[bytes]]]
NONE = -1 << 63  # in an array of integers; FFmpeg marks a missing pts with it too


class PacketMap(Protocol):
    """What it takes to decode only some packets."""

    syntax: Syntax
    setup: CodecSetup

    @property
    def start_frames(self) -> np.ndarray:
        """The numbers of the frames at which decoding can start, rising."""

    def passages(self, wanted: np.ndarray, target_packets: int, reach: int) -> Passages:
        """Each with its payloads, which must be used up before the next is asked for."""


class HeaderReader:
    """Reads packets' headers, and remembers how to get the packets again."""

    def __init__(self, source: Source, syntax: Syntax) -> None:
        self.syntax = syntax
        self.log = PacketLog(source)
        self._rows = array("q")  # tuples would take seven times the memory
        self._headers: dict[int, bytes] = {}  # for each start point

    def __len__(self) -> int:
        return len(self._rows) // 2

    def add(self, data: bytes, place: int | None) -> bool:
        """Whether the packet shows a picture."""
        roles, order = self.syntax.read(data)
        if roles & START:
            self._headers[len(self)] = self.syntax.headers
        self._rows.fromlist([roles, NONE if order is None else order])
        self.log.add(data, place)
        return order is not None

    def add_gap(self) -> None:
        """Stands for packets that were not read, which any later one but a start point may need."""
        self._rows.fromlist([0, NONE])
        self.log.add(b"", None)

    def columns(self, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The roles, and keys that sort pictures as they are shown."""
        roles, orders = np.array(self._rows[2 * first :]).reshape(-1, 2).T
        return roles.astype(np.uint8), orders

    def passages(self, packets: Packets, wanted: np.ndarray, target_packets: int, reach: int = 0) -> Passages:
        passages = plan_passages(packets, wanted, target_packets, reach)
        data = self.log.read(array("i", chain.from_iterable(passage.packets for passage in passages)))
        for passage in passages:
            headers = [self._headers[number] if number in passage.jumps else b"" for number in passage.packets]
            yield passage, map(self.syntax.payload, islice(data, len(headers)), headers)


@dataclass
class ScannedMap:
    """From the headers of all packets."""

    syntax: Syntax
    setup: CodecSetup
    packets: Packets
    reader: HeaderReader

    @cached_property
    def start_frames(self) -> np.ndarray:
        return np.unique(self.packets.numbers[self.packets.have(Role.START)].clip(0))

    def passages(self, wanted: np.ndarray, target_packets: int, reach: int) -> Passages:
        return self.reader.passages(self.packets, wanted, target_packets, reach)


@contextmanager
def reading_headers() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise Irregular(f"the first picture does not decode: {error.strerror}") from None
    except (ValueError, LookupError):
        raise Irregular("a packet's headers cannot be read") from None


def number_pictures(
    orders: np.ndarray, hidden: np.ndarray, reorder_depth: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each packet's turn in the decoder's output, and its frame number; and each frame's packet."""
    pictures = np.flatnonzero(orders != NONE)
    keys = orders[pictures]
    by_display = np.argsort(keys, kind="stable")
    # A picture that waits longer than the decoder allows is dropped by FFmpeg, or shown out of turn.
    if (by_display - np.arange(len(keys))).max() > reorder_depth or not np.diff(keys[by_display]).all():
        raise Irregular("the pictures are reordered more than the stream declares")
    turns = np.full(len(orders), -1)
    numbers = np.full(len(orders), -1)
    turns[pictures[by_display]] = np.arange(len(pictures))
    shown = pictures[by_display][~hidden[pictures[by_display]]]
    numbers[shown] = np.arange(len(shown))
    return turns, numbers, shown
