"""What the header readers of all codecs share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from ...plan.passages import Role

# Plain integers, since flag arithmetic is slow and this runs for every packet.
START = Role.START.value
LEADING = Role.LEADING.value
DROPPABLE = Role.DROPPABLE.value
RESET = START | Role.RESET.value
Peek = Callable[[Sequence[int], int], list[bytes]]  # so many bytes at each of these places in a file


class Irregular(Exception):
    """The packets do not prove which frames will come out, so the stream must be decoded straight through."""

    def __init__(self, reason: str, is_damage: bool = False) -> None:
        super().__init__(reason)
        self.is_damage = is_damage


class Syntax(ABC):
    """Reads one stream's packets in order. A header that ends early raises ValueError or LookupError."""

    bit_exact = False  # NVDEC and FFmpeg give the same samples
    flags_vary = False  # any frame may be flagged as interlaced, and no header says so beforehand
    uses_extradata = False  # the payloads alone are not enough for FFmpeg

    def __init__(self, extradata: bytes) -> None:
        self.headers = b""  # what a decoder needs ahead of the packet last read, to start there
        self.nvdec_obstacle: str | None = None
        self.coded_size: object = None  # equal for streams that differ only in their crop
        self.allows_interlacing = False
        self.count = 0
        self.has_sets_in_packets = False  # so far, and not only in the container's header
        self._format: object = None

    @abstractmethod
    def read(self, data: bytes) -> tuple[int, int | None]:
        """The packet's roles, and a key that sorts pictures as they are shown; None if it shows none."""

    def payload(self, data: bytes, headers: bytes) -> bytes:
        """The packet as both decoders take it."""
        return headers + data

    def blank(self, data: bytes) -> bytes | None:
        """For the first packet: one with the same size and colours and an empty picture, which is quick to decode."""
        return None

    def lacks_parameter_sets(self, data: bytes) -> bool:
        """Whether this packet leans on headers that an earlier packet may have replaced."""
        return False

    def holds_parameter_sets(self, places: Sequence[int], peek: Peek) -> bool:
        """Whether any of the packets at these places in the file starts with such headers."""
        return False

    def fork(self) -> Self:
        """A reader that knows this one's headers, to go on at a later start point."""
        other = copy.copy(self)
        vars(other).update({name: dict(value) for name, value in vars(self).items() if isinstance(value, dict)})
        return other

    def _require_constant(self, picture_format: object) -> None:
        if self._format is None:
            self._format = picture_format
        elif picture_format != self._format:
            raise Irregular("the picture's size or format changes in mid-stream")

    def _next_in_order(self) -> int:
        self.count += 1
        return self.count


class Bits:
    """Reads bytes bit by bit, the highest first."""

    __slots__ = ("_value", "left")

    def __init__(self, data: bytes) -> None:
        self._value = int.from_bytes(data)
        self.left = 8 * len(data)

    def take(self, count: int) -> int:
        self.left -= count
        return self._value >> self.left & (1 << count) - 1

    def golomb(self) -> int:
        zeros = self.left - (self._value & (1 << self.left) - 1).bit_length()
        self.left -= 2 * zeros + 1
        return (self._value >> self.left & (2 << zeros) - 1) - 1

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code & 1 else -code // 2
