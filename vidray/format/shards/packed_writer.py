"""A work unit's shards in format version 2. Rows come in the dataset's order, and a video's may be taken back."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from ...settings import Settings
from ..files import shard_path
from .destination import Destination, wait_for_room
from .framing import FRAMINGS
from .packing import PackedShard, Row, Span

_ROWS_MOST = 50_000  # the official reader refuses a header over 100 MB
Sealed = tuple[dict[str, Any], list[dict[str, Span]]]


@dataclass(eq=False)
class _Shard:
    path: str
    packed: PackedShard
    settled_rows: int = 0
    sealed: Future[Sealed] | None = None


class PackedWriter:
    def __init__(self, destination: Destination, settings: Settings) -> None:
        self._to, self._settings = destination, settings
        self._shards: list[_Shard] = []
        self.written_bytes = 0

    def add(self, row: Row) -> None:
        last = self._shards[-1] if self._shards else None
        if not last or last.packed.nbytes + row.nbytes > self._settings.shard_size or len(last.packed) == _ROWS_MOST:
            if last and not last.settled_rows:  # a sealed shard can be dropped, but not reopened
                self._seal(last)
            path = shard_path(self._to.name, len(self._shards), FRAMINGS[self._settings.format].suffix)
            self._shards.append(_Shard(path, PackedShard(self._to.output / path, self._to.staging)))
        self._shards[-1].packed.add(row)
        self.written_bytes += row.nbytes

    def settle(self) -> None:
        """The rows so far are final."""
        for shard in self._shards:
            shard.settled_rows = len(shard.packed)
        for shard in self._shards[:-1]:
            self._seal(shard)

    def retract(self) -> None:
        while self._shards and not self._shards[-1].settled_rows:
            if (shard := self._shards.pop()).sealed:
                shard.sealed.result()
                (self._to.output / shard.path).remove()
            shard.packed.discard()
        if self._shards:
            self._shards[-1].packed.cut_to(self._shards[-1].settled_rows)

    def finish(self) -> list[Sealed]:
        for shard in self._shards:
            self._seal(shard)
        return [shard.sealed.result() for shard in self._shards if shard.sealed]

    def abandon(self) -> None:
        wait([shard.sealed for shard in self._shards if shard.sealed])
        for shard in self._shards:
            shard.packed.discard()

    def _seal(self, shard: _Shard) -> None:
        if not shard.sealed:
            wait_for_room(other.sealed for other in self._shards)
            shard.sealed = self._to.sealer.submit(publish, shard.path, shard.packed, self._to.fence)


def publish(path: str, packed: PackedShard, fence: Callable[[], None]) -> Sealed:
    file, record, places = packed.seal()
    with file:
        fence()
        file.publish()
    return {"path": path, **record}, places


def place_row(row: dict[str, Any], shard: str, number: int, spans: dict[str, Span]) -> None:
    """Fill in the columns that say where a clip's row lies."""
    row.update(shard=shard, row=number)
    for name, (offset, length) in spans.items():
        (row if name == "frames" else row["arrays"][name]).update(byte_offset=offset, byte_length=length)
