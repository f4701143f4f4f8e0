"""A work unit's shards in format version 1.

Videos reserve rows in the plan's order and are then filled in any order, so the bytes never depend on timing.
A video that turns out damaged may have another number of clips: `rewind` takes back its rows and all later ones.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ...plan.batches import clips_per_shard
from ...plan.slots import SlotMap
from ...settings import Settings
from ...settings.values import Size
from ..files import shard_path
from .destination import Destination, wait_for_room
from .framing import FRAMINGS, Framing
from .shard_file import ShardFile

DescribeClip = Callable[[int, bool], dict[str, Any]]  # from a clip's index, and whether the row is padding


@dataclass(eq=False)
class _Shard:
    path: str
    framing: Framing
    capacity: int
    spans: list["_Span"] = field(default_factory=list)
    file: ShardFile | None = None
    sealed: "Future[dict[str, Any]] | None" = None

    @property
    def rows(self) -> int:
        return self.spans[-1].first_row + self.spans[-1].count if self.spans else 0


@dataclass(eq=False)
class _Span:
    """One video's clips in one shard."""

    shard: _Shard
    first_row: int
    first_clip: int
    count: int
    unwritten: int  # slots
    placement: "Placement"


class Placement:
    """Where one video's clips go."""

    def __init__(self, owner: int, shown: np.ndarray, describe: DescribeClip) -> None:
        self.owner, self.describe, self.is_final = owner, describe, False
        self.spans: list[_Span] = []
        self.length = shown.shape[1]
        self.slots = SlotMap(shown)
        self.span_of_clip = np.empty(len(shown), np.int64)


@dataclass(frozen=True)
class StoredRows:
    """Rows in one shard that hold one video's clips, or repeat one of them."""

    owner: int
    clip_indexes: np.ndarray
    is_padding: bool
    shard: str
    rows: np.ndarray
    byte_offsets: list[int]
    byte_length: int


class ShardWriter:
    def __init__(self, destination: Destination, settings: Settings) -> None:
        self._to, self._settings = destination, settings
        self._shards: list[_Shard] = []
        self._placements: list[Placement] = []
        self._lock = threading.Lock()
        self.written_bytes = 0

    def reserve(self, owner: int, shown: np.ndarray, size: Size, describe: DescribeClip) -> Placement:
        """Rows for a video's clips. `shown` has the frame that fills each slot, or -1 for zeros."""
        placement, shape, clip = (
            Placement(owner, shown, describe),
            self._settings.clip_shape(*size, self._settings.sequence_length),
            0,
        )
        with self._lock:
            while clip < len(shown):
                shard = self._shard_with_room(shape)
                first_row, count = shard.rows, min(shard.capacity - shard.rows, len(shown) - clip)
                span = _Span(shard, first_row, clip, count, int((shown[clip : clip + count] >= 0).sum()), placement)
                for index in range(count):
                    shard.framing.describe(first_row + index, partial(describe, clip + index, False))
                placement.span_of_clip[clip : clip + count] = len(placement.spans)
                placement.spans.append(span)
                shard.spans.append(span)
                clip += count
            self._placements.append(placement)
        return placement

    def put(self, placement: Placement, numbers: np.ndarray, pixels: np.ndarray) -> None:
        """Write a stretch of the wanted frames into every slot that shows them."""
        for clip, time, frames in placement.slots.blocks(numbers):
            span = placement.spans[placement.span_of_clip[clip]]
            framing, file = span.shard.framing, span.shard.file or self._open(span.shard)
            offset = framing.offset(span.first_row + clip - span.first_clip)
            block = pixels[frames]
            planes = block.swapaxes(0, 1) if self._settings.layout == "CTHW" else block[None]
            for index, plane in enumerate(planes):
                file.write(offset + (index * placement.length + time) * plane[0].nbytes, np.ascontiguousarray(plane))
            with self._lock:
                span.unwritten -= len(block)
                self.written_bytes += block.nbytes
                self._seal_if_done(span.shard)

    def commit(self, placement: Placement) -> None:
        """The video's frames are all written and checked."""
        with self._lock:
            placement.is_final = True
            del placement.slots
            for span in placement.spans:
                assert not span.unwritten
                self._seal_if_done(span.shard)

    def rewind(self) -> None:
        """Take back every placement that is not final. No lane may be writing to them."""
        while self._placements and not self._placements[-1].is_final:
            for span in reversed(self._placements.pop().spans):
                shard = span.shard
                shard.spans.pop()
                if shard.spans and shard.file:
                    shard.file.cut_to(shard.rows)
                elif not shard.spans:
                    self._shards.remove(shard)
                    if shard.sealed:
                        shard.sealed.result()
                        (self._to.output / shard.path).remove()
                    elif shard.file:
                        shard.file.discard()

    def finish(self) -> tuple[list[dict[str, Any]], list[StoredRows]]:
        """Pad and seal the last shards. Gives each shard's record, and the rows in the dataset's order."""
        stored = [self._stored(span) for placement in self._placements for span in placement.spans]
        for shard in self._shards:
            if not shard.sealed:
                padding = -shard.rows % self._settings.batch_size if self._settings.pad_last_batch else 0
                stored.extend(self._pad(shard, padding))
                shard.sealed = self._to.sealer.submit(self._seal, shard, shard.rows, padding)
        return [shard.sealed.result() for shard in self._shards if shard.sealed], stored

    def abandon(self) -> None:
        wait([shard.sealed for shard in self._shards if shard.sealed])
        for shard in self._shards:
            if shard.file:
                shard.file.discard()

    def _shard_with_room(self, shape: tuple[int, ...]) -> _Shard:
        last = next((shard for shard in reversed(self._shards) if shard.framing.clip_shape == shape), None)
        if last and last.rows < last.capacity:
            return last
        settings = self._settings
        framing = FRAMINGS[settings.format](shape, settings.dtype)
        capacity = clips_per_shard(framing.clip_bytes, settings.batch_size, settings.shard_size)
        self._shards.append(_Shard(shard_path(self._to.name, len(self._shards), framing.suffix), framing, capacity))
        return self._shards[-1]

    def _open(self, shard: _Shard) -> ShardFile:
        with self._lock:
            seals = [other.sealed for other in self._shards]
        wait_for_room(seals)
        with self._lock:
            shard.file = shard.file or ShardFile(self._to.output / shard.path, self._to.staging, shard.framing)
            return shard.file

    def _seal_if_done(self, shard: _Shard) -> None:
        # A rewind may drop a sealed shard, but cannot reopen it.
        if (
            not shard.sealed
            and shard.rows == shard.capacity
            and all(not span.unwritten and (span.placement.is_final or not span.first_row) for span in shard.spans)
        ):
            shard.sealed = self._to.sealer.submit(self._seal, shard, shard.rows, 0)

    def _seal(self, shard: _Shard, rows: int, padding: int) -> dict[str, Any]:
        assert shard.file
        record = shard.file.seal(rows, rows + padding)
        self._to.fence()
        shard.file.publish()
        return {"path": shard.path, **record}

    def _stored(self, span: _Span) -> StoredRows:
        framing, rows = span.shard.framing, span.first_row + np.arange(span.count)
        clips, offsets = span.first_clip + np.arange(span.count), list(map(framing.offset, rows.tolist()))
        return StoredRows(span.placement.owner, clips, False, span.shard.path, rows, offsets, framing.clip_bytes)

    def _pad(self, shard: _Shard, count: int) -> Iterator[StoredRows]:
        span, framing, rows = shard.spans[-1], shard.framing, range(shard.rows, shard.rows + count)
        clip = span.first_clip + span.count - 1
        for row in rows:
            framing.describe(row, partial(span.placement.describe, clip, True))
        if count:
            clips, offsets = np.full(count, clip), list(map(framing.offset, rows))
            yield StoredRows(span.placement.owner, clips, True, shard.path, np.array(rows), offsets, framing.clip_bytes)
