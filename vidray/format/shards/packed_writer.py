"""A work unit's shards in format version 2. Clips come whole and in order, and a video's may be taken back."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...plan.sampling import ClipFacts
from ...settings import Output
from ...settings.values import Size
from ..files import shard_path
from ..schema import COLUMN, Fields, array_names
from ..tables import ClipRow, member_facts, shared_columns, with_shared
from .destination import Destination, wait_for_room
from .framing import FRAMINGS
from .interface import FinishedClip, ShardRecord
from .packing import PackedClip, PackedShard, Span

_ROWS_MOST = 50_000  # the official reader refuses a header over 100 MB
Sealed = tuple[ShardRecord, list[dict[str, Span]]]  # a shard's record, and where each row's fields lie


@dataclass(eq=False)
class _OpenShard:
    path: str
    packed: PackedShard
    settled_rows: int = 0
    sealed: Future[Sealed] | None = None


class PackedWriter:
    """Appends finished clips to shards, and starts a new one when the last is full."""

    def __init__(
        self, destination: Destination, output: Output, inputs: pa.Table, schema_for: Callable[[Fields], pa.Schema]
    ) -> None:
        self._to = destination
        self._output = output
        self._shared = shared_columns(inputs)
        self._schema_for = schema_for
        self._shards: list[_OpenShard] = []
        self._rows: list[ClipRow] = []
        self._owners: list[int] = []
        self._settled_rows = 0
        self.written_bytes = 0

    def reserve(self, owner: int, facts: ClipFacts, shown: np.ndarray, size: Size) -> None:
        """A clip's size is known only once it has been through the steps."""

    def rewind(self) -> None:
        """Nothing is reserved."""

    def add(self, clip: FinishedClip, fields: Fields) -> None:
        row = clip.facts | {"is_padding": False, "shape": clip.shape}
        in_table = {name: clip.fields[name] for name, kind in fields.items() if kind["encoding"] == COLUMN}
        if in_table:
            row["fields"] = in_table
        arrays = {name: clip.fields[name] for name in array_names(fields)}
        row["arrays"] = {name: {"shape": array.shape} for name, array in arrays.items()}
        if clip.compressed:
            arrays = {"frames": np.frombuffer(b"".join(clip.compressed), np.uint8), **arrays}
            if self._output.compress == "jpeg":
                row["frame_byte_lengths"] = list(map(len, clip.compressed))
        elif "frames" in fields:
            arrays = {"frames": clip.frames, **arrays}

        if arrays:
            facts = {}
            if self._output.format == "webdataset":
                facts = member_facts(self._shared.slice(clip.owner, 1).to_pylist()[0] | row)
            self._pack(PackedClip(facts, arrays, self._output.compress or "raw"))
        self._rows.append(row)
        self._owners.append(clip.owner)

    def settle(self) -> None:
        self._settled_rows = len(self._rows)
        for shard in self._shards:
            shard.settled_rows = len(shard.packed)
        for shard in self._shards[:-1]:
            self._seal(shard)

    def retract(self) -> None:
        del self._rows[self._settled_rows :]
        del self._owners[self._settled_rows :]
        while self._shards and not self._shards[-1].settled_rows:
            shard = self._shards.pop()
            if shard.sealed:
                shard.sealed.result()
                (self._to.output / shard.path).remove()
            shard.packed.discard()
        if self._shards:
            self._shards[-1].packed.cut_to(self._shards[-1].settled_rows)

    def finish(self, fields: Fields) -> tuple[list[ShardRecord], pa.Table]:
        for shard in self._shards:
            self._seal(shard)
        sealed = [shard.sealed.result() for shard in self._shards if shard.sealed]
        rows = iter(self._rows)
        for record, places in sealed:
            for number, spans in enumerate(places):
                place_row(next(rows), record["path"], number, spans)
        own = pa.Table.from_pylist(self._rows, self._schema_for(fields))
        return [record for record, _ in sealed], with_shared(self._shared, self._owners, own)

    def abandon(self) -> None:
        wait([shard.sealed for shard in self._shards if shard.sealed])
        for shard in self._shards:
            shard.packed.discard()

    def _pack(self, clip: PackedClip) -> None:
        last = self._shards[-1] if self._shards else None
        if not last or last.packed.nbytes + clip.nbytes > self._output.shard_size or len(last.packed) == _ROWS_MOST:
            if last and not last.settled_rows:  # a sealed shard can be dropped, but not reopened
                self._seal(last)
            path = shard_path(self._to.name, len(self._shards), FRAMINGS[self._output.format].suffix)
            self._shards.append(_OpenShard(path, PackedShard(self._to.output / path, self._to.staging)))
        self._shards[-1].packed.add(clip)
        self.written_bytes += clip.nbytes

    def _seal(self, shard: _OpenShard) -> None:
        if not shard.sealed:
            wait_for_room(other.sealed for other in self._shards)
            shard.sealed = self._to.seal(publish, shard.path, shard.packed, self._to.fence)


def publish(path: str, packed: PackedShard, fence: Callable[[], None]) -> Sealed:
    file, record, places = packed.seal()
    with file:
        fence()
        file.publish()
    return {"path": path, **record}, places


def place_row(row: ClipRow, shard: str, number: int, spans: dict[str, Span]) -> None:
    """Fill in the columns that say where a clip's row lies."""
    row.update(shard=shard, row=number)
    for name, (offset, length) in spans.items():
        place = row if name == "frames" else row["arrays"][name]
        place.update(byte_offset=offset, byte_length=length)
