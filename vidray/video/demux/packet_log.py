"""Get a scanned video's packets again: from memory, else from their places in the file, else from the demuxer."""

from array import array
from collections.abc import Generator, Iterator, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest as digest

from ...errors import Mismatch
from .container import Source, open_bytes, open_video

KEPT_PACKET_BYTES = 16 << 20
_READ_BYTES = 1 << 18
_FRAMING_BYTES_MOST = 32  # between the place that a container reports and the packet's data


class PacketLog:
    """Where each packet of a scan lies, and its hash."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._kept: list[bytes] = []
        self._total_bytes = 0
        self._places = array("q")
        self._sizes = array("i")
        self._digests = array("Q")

    def add(self, data: bytes, place: int | None) -> None:
        self._places.append(place or 0)
        self._sizes.append(len(data))
        self._digests.append(digest(data))
        self._total_bytes += len(data)
        if self._total_bytes <= KEPT_PACKET_BYTES:
            self._kept.append(data)
        else:
            self._kept.clear()

    def drop_kept(self) -> None:
        self._kept = []

    def read(self, numbers: Sequence[int]) -> Iterator[bytes]:
        """The numbers rise, but for short steps back. What was kept in memory serves once, and is then let go."""
        kept = self._kept
        self.drop_kept()
        if kept:
            yield from map(kept.__getitem__, numbers)
            return
        given = yield from self._read_in_place(numbers)
        if given < len(numbers):
            yield from self._demux(numbers[given:])

    def _read_in_place(self, numbers: Sequence[int]) -> Generator[bytes, None, int]:
        """Stops at the first packet that does not lie whole at its place, as in MPEG-TS, and says how many it gave."""
        block = b""
        block_start = 0
        framing = 0
        end = self._places[numbers[-1]] + self._sizes[numbers[-1]] + _FRAMING_BYTES_MOST if numbers else 0
        with open_bytes(self._source) as read_at:
            for count, number in enumerate(numbers):
                place = self._places[number]
                size = self._sizes[number]
                if not block_start <= place <= block_start + len(block) - size - _FRAMING_BYTES_MOST:
                    block = read_at(place, max(size + _FRAMING_BYTES_MOST, min(end - place, _READ_BYTES)))
                    block_start = place
                start = place - block_start
                for framing in (framing, *range(_FRAMING_BYTES_MOST)):  # noqa: B020
                    data = block[start + framing : start + framing + size]
                    if digest(data) == self._digests[number]:
                        break
                else:
                    return count
                yield data
        return len(numbers)

    def _demux(self, numbers: Sequence[int]) -> Iterator[bytes]:
        uses = np.bincount(numbers).tolist()
        ahead: dict[int, bytes] = {}
        with open_video(self._source) as demuxer:
            packets = enumerate(demuxer.packets())
            for number in numbers:
                while number not in ahead:
                    found, packet = next(packets, (number, b""))
                    if uses[found]:
                        ahead[found] = bytes(packet)
                if digest(ahead[number]) != self._digests[number]:
                    raise Mismatch("the file changed while it was read")
                uses[number] -= 1
                yield ahead[number] if uses[number] else ahead.pop(number)
