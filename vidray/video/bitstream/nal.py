"""NAL units, the framing of H.264 and HEVC."""

from abc import abstractmethod
from collections.abc import Sequence

from .base import DROPPABLE, Bits, Irregular, Peek, Syntax

START_CODE = b"\0\0\0\1"
SLICE_HEADER_BYTES = 24
_ZERO_RUN = bytes(32)
_FILM_GRAIN = 19
_UNITS_BEFORE_A_SLICE_MOST = 16


class NalSyntax(Syntax):
    """Cuts packets into units, and keeps the parameter sets among them."""

    bit_exact = True
    header_bytes: int  # of each unit
    parameter_set_kinds: frozenset[int]

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata)
        self._length_bytes = 0  # 0 where start codes divide the units
        self._kept: dict[tuple[int, int], bytes] = {}
        self._epoch = 0  # picture order counts start again in each
        self._previous_order = 0

    @abstractmethod
    def _kind(self, unit: bytes) -> int: ...

    @abstractmethod
    def _matters(self, unit: bytes) -> bool:
        """Whether the unit has a bearing on the pictures."""

    @abstractmethod
    def _is_slice(self, unit: bytes) -> bool: ...

    @abstractmethod
    def _read_slice(self, unit: bytes) -> tuple[int, int | None]:
        """As `read`, from a picture's first slice."""

    @abstractmethod
    def _read_other(self, unit: bytes) -> bool:
        """True for a unit that later pictures may need."""

    def read(self, data: bytes) -> tuple[int, int | None]:
        picture = None
        only_slices = True
        for unit in self._split(data):
            if not self._is_slice(unit):
                only_slices &= not self._read_other(unit)
                self.has_sets_in_packets |= not only_slices
                continue
            _refuse_zero_run(unit)
            starts_picture = unit[self.header_bytes] >= 128
            if starts_picture != (picture is None):
                raise Irregular("a packet does not hold exactly one picture")
            picture = picture or self._read_slice(unit)
        if picture is None:
            raise Irregular("a packet holds no picture")
        return picture if only_slices else (picture[0] & ~DROPPABLE, picture[1])

    def payload(self, data: bytes, headers: bytes) -> bytes:
        return START_CODE.join([headers, *filter(self._matters, self._split(data))])

    def lacks_parameter_sets(self, data: bytes) -> bool:
        kinds = [self._kind(unit) for unit in self._split(data)]
        kept = [kind for kind, _ in self._kept]
        return any(kinds.count(kind) < max(kept.count(kind), 1) for kind in self.parameter_set_kinds)

    def holds_parameter_sets(self, places: Sequence[int], peek: Peek) -> bool:
        length_bytes = self._length_bytes
        if not length_bytes:
            return bool(places)
        # Step over one unit of each packet at a time, up to its first slice.
        for _ in range(_UNITS_BEFORE_A_SLICE_MOST):
            heads = peek(places, length_bytes + self.header_bytes) if places else []
            units = [head[length_bytes:] for head in heads]
            if any(len(unit) < self.header_bytes or self._kind(unit) in self.parameter_set_kinds for unit in units):
                return True
            places = [
                place + length_bytes + int.from_bytes(head[:length_bytes])
                for place, head, unit in zip(places, heads, units, strict=True)
                if not self._is_slice(unit)
            ]
        return bool(places)

    def _split(self, data: bytes) -> list[bytes]:
        if not self._length_bytes:
            return split_at_start_codes(data)
        units = []
        position = 0
        while position < len(data):
            start = position + self._length_bytes
            position = start + int.from_bytes(data[position:start])
            if not start < position <= len(data):
                raise Irregular("a packet's length fields do not add up")
            units.append(data[start:position])
        return units

    def _keep(self, kind: int, identifier: int, unit: bytes) -> None:
        if self._kept.get((kind, identifier)) != unit:
            self._kept[kind, identifier] = unit
            self.headers = b"".join(START_CODE + kept for _, kept in sorted(self._kept.items()))

    def _key(self, order: int) -> int:
        return (self._epoch << 33) + order


def split_at_start_codes(data: bytes) -> list[bytes]:
    return [unit for part in data.split(b"\0\0\1")[1:] if (unit := part.rstrip(b"\0"))]


def nearest_order(previous: int, low_bits: int, width: int) -> int:
    """The order count that ends in these bits and is nearest to the previous one."""
    half = 1 << width - 1
    return previous + half - (previous + half - low_bits) % (2 * half)


def without_escapes(data: bytes) -> bytes:
    return data.replace(b"\0\0\3", b"\0\0")


def unescaped(data: bytes) -> Bits:
    return Bits(without_escapes(data))


def prefixed_units(record: bytes, position: int, count: int) -> tuple[list[bytes], int]:
    """Units with 16-bit lengths, as MP4's decoder records hold them, and where they end."""
    units = []
    for _ in range(count):
        end = position + 2 + int.from_bytes(record[position : position + 2])
        units.append(record[position + 2 : end])
        position = end
    return units, position


def _refuse_zero_run(unit: bytes) -> None:
    # Valid data cannot hold three zeros in a row. Holes left by a broken download do, and NVDEC hides them.
    if _ZERO_RUN in unit and _ZERO_RUN in unit.rstrip(b"\0"):
        raise Irregular("a packet holds a run of zeros", is_damage=True)


def refuse_film_grain(messages: bytes) -> None:
    data = without_escapes(messages)
    position = 0
    while position + 2 < len(data):
        kind_and_size = [0, 0]
        for field in (0, 1):
            while position < len(data):
                kind_and_size[field] += data[position]
                position += 1
                if data[position - 1] != 255:
                    break
        if kind_and_size[0] == _FILM_GRAIN:
            raise Irregular("FFmpeg adds the stream's film grain, and NVDEC does not")
        position += kind_and_size[1]
