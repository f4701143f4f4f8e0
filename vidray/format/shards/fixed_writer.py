"""A work unit's shards in format version 1.

Videos reserve rows in the plan's order and are then filled in any order, so the bytes never depend on timing.
A video that turns out damaged may have another number of clips: `rewind` takes back its rows and all later ones.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...plan.batches import clips_per_shard
from ...plan.sampling import ClipFacts
from ...plan.slots import SlotMap
from ...settings import ClipSettings, Output
from ...settings.values import Size
from ..files import shard_path
from ..schema import Fields, clip_schema
from ..tables import member_facts, shared_columns, with_shared
from .destination import Destination, wait_for_room
from .fixed_table import StoredRows, clip_columns
from .framing import FRAMINGS, Framing
from .interface import FinishedClip, ShardRecord
from .shard_file import ShardFile


def padding_rows(real_rows: int, output: Output) -> int:
    """How many rows fill up a shard's last batch."""
    return -real_rows % output.batch_size if output.pad_last_batch else 0


@dataclass(eq=False)
class _Shard:
    path: str
    framing: Framing
    capacity: int
    spans: list["_Span"] = field(default_factory=list)
    file: ShardFile | None = None
    sealed: "Future[ShardRecord] | None" = None

    @property
    def rows(self) -> int:
        return self.spans[-1].first_row + self.spans[-1].count if self.spans else 0


@dataclass(eq=False)
class _Span:
    """One video's clips in one shard."""

    placement: "_Placement"
    shard: _Shard
    first_row: int
    first_clip: int
    count: int
    unwritten_slots: int


class _Placement:
    """Where one video's clips go."""

    def __init__(self, writer: "FixedWriter", owner: int, facts: ClipFacts, shown: np.ndarray) -> None:
        self._writer = writer
        self.owner = owner
        self.facts = facts
        self.length = shown.shape[1]
        self.slots = SlotMap(shown)
        self.spans: list[_Span] = []
        self.span_of_clip = np.empty(len(shown), np.int64)
        self.is_final = False

    def put(self, numbers: np.ndarray, pixels: np.ndarray) -> None:
        self._writer.put(self, numbers, pixels)

    def commit(self) -> None:
        self._writer.commit(self)


class FixedWriter:
    """Gives each clip its place in a shard beforehand, so that lanes write frames straight there."""

    def __init__(self, destination: Destination, clips: ClipSettings, output: Output, inputs: pa.Table) -> None:
        self._to = destination
        self._clips = clips
        self._output = output
        self._shared = shared_columns(inputs)
        self._shards: list[_Shard] = []
        self._placements: list[_Placement] = []
        self._scores: dict[tuple[int, int], Any] = {}  # by owner and clip index
        self._lock = threading.Lock()
        self.written_bytes = 0

    def reserve(self, owner: int, facts: ClipFacts, shown: np.ndarray, size: Size) -> _Placement:
        """Rows for a video's clips. `shown` has the frame that fills each slot, or -1 for zeros."""
        placement = _Placement(self, owner, facts, shown)
        shape = self._clips.pixels.clip_shape(size, self._clips.sampling.sequence_length)
        clip = 0
        with self._lock:
            while clip < len(shown):
                shard = self._shard_with_room(shape)
                count = min(shard.capacity - shard.rows, len(shown) - clip)
                filled_slots = int((shown[clip : clip + count] >= 0).sum())
                span = _Span(placement, shard, shard.rows, clip, count, filled_slots)
                for index in range(count):
                    shard.framing.describe(span.first_row + index, partial(self._facts, placement, clip + index, False))
                placement.span_of_clip[clip : clip + count] = len(placement.spans)
                placement.spans.append(span)
                shard.spans.append(span)
                clip += count
            self._placements.append(placement)
        return placement

    def put(self, placement: _Placement, numbers: np.ndarray, pixels: np.ndarray) -> None:
        """Write a stretch of the wanted frames into every slot that shows them."""
        for clip, slot, frames in placement.slots.blocks(numbers):
            span = placement.spans[placement.span_of_clip[clip]]
            file = span.shard.file or self._open(span.shard)
            offset = span.shard.framing.offset(span.first_row + clip - span.first_clip)
            block = pixels[frames]
            # With the channel as the first axis, a run of frames lies in three pieces.
            pieces = block.swapaxes(0, 1) if self._clips.pixels.layout == "CTHW" else block[None]
            for index, piece in enumerate(pieces):
                file.write(offset + (index * placement.length + slot) * piece[0].nbytes, np.ascontiguousarray(piece))
            with self._lock:
                span.unwritten_slots -= len(block)
                self.written_bytes += block.nbytes
                self._seal_if_done(span.shard)

    def commit(self, placement: _Placement) -> None:
        with self._lock:
            placement.is_final = True
            del placement.slots
            for span in placement.spans:
                assert not span.unwritten_slots
                self._seal_if_done(span.shard)

    def rewind(self) -> None:
        """Take back every placement that is not final. No lane may be writing to them."""
        while self._placements and not self._placements[-1].is_final:
            for span in reversed(self._placements.pop().spans):
                shard = span.shard
                shard.spans.pop()
                if not shard.spans:
                    self._drop(shard)
                elif shard.file:
                    shard.file.cut_to(shard.rows)

    def add(self, clip: FinishedClip, fields: Fields) -> None:
        """Only its scores are new: its frames are in place already."""
        self._scores[clip.owner, clip.facts["clip_index"]] = clip.facts.get("scores")

    def settle(self) -> None:
        """`commit` has done it."""

    def retract(self) -> None:
        """`rewind` has done it."""

    def finish(self, fields: Fields) -> tuple[list[ShardRecord], pa.Table]:
        stored = [self._real_rows(span) for placement in self._placements for span in placement.spans]
        for shard in self._shards:
            if not shard.sealed:
                padding = padding_rows(shard.rows, self._output)
                stored.extend(self._padding_rows(shard, padding))
                shard.sealed = self._to.seal(self._seal, shard, shard.rows, padding)
        records = [shard.sealed.result() for shard in self._shards if shard.sealed]
        return records, self._table(stored)

    def abandon(self) -> None:
        wait([shard.sealed for shard in self._shards if shard.sealed])
        for shard in self._shards:
            if shard.file:
                shard.file.discard()

    def _facts(self, placement: _Placement, clip: int, is_padding: bool) -> dict[str, Any]:
        """What a tar's JSON says of a row."""
        shared = self._shared.slice(placement.owner, 1).to_pylist()[0]
        return member_facts({**shared, **placement.facts.of(clip), "is_padding": is_padding})

    def _shard_with_room(self, shape: tuple[int, ...]) -> _Shard:
        last = next((shard for shard in reversed(self._shards) if shard.framing.clip_shape == shape), None)
        if last and last.rows < last.capacity:
            return last
        framing = FRAMINGS[self._output.format](shape, self._clips.pixels.dtype)
        capacity = clips_per_shard(framing.clip_bytes, self._output.batch_size, self._output.shard_size)
        self._shards.append(_Shard(shard_path(self._to.name, len(self._shards), framing.suffix), framing, capacity))
        return self._shards[-1]

    def _open(self, shard: _Shard) -> ShardFile:
        with self._lock:
            seals = [other.sealed for other in self._shards]
        wait_for_room(seals)
        with self._lock:
            shard.file = shard.file or ShardFile(self._to.output / shard.path, self._to.staging, shard.framing)
            return shard.file

    def _drop(self, shard: _Shard) -> None:
        self._shards.remove(shard)
        if shard.sealed:
            shard.sealed.result()
            (self._to.output / shard.path).remove()
        elif shard.file:
            shard.file.discard()

    def _seal_if_done(self, shard: _Shard) -> None:
        if shard.sealed or shard.rows < shard.capacity or any(span.unwritten_slots for span in shard.spans):
            return
        # A rewind may drop a sealed shard, but cannot reopen it. So only a shard's first video may still be open.
        if all(span.placement.is_final for span in shard.spans[1:]):
            shard.sealed = self._to.seal(self._seal, shard, shard.rows, 0)

    def _seal(self, shard: _Shard, rows: int, padding: int) -> ShardRecord:
        assert shard.file
        record = shard.file.seal(rows, rows + padding)
        self._to.fence()
        shard.file.publish()
        return {"path": shard.path, **record}

    def _real_rows(self, span: _Span) -> StoredRows:
        steps = np.arange(span.count)
        return _stored(span, span.first_clip + steps, span.first_row + steps, is_padding=False)

    def _padding_rows(self, shard: _Shard, count: int) -> Iterator[StoredRows]:
        """The rows that repeat a shard's last clip, if it needs any."""
        span = shard.spans[-1]
        last_clip = span.first_clip + span.count - 1
        rows = shard.rows + np.arange(count)
        for row in rows.tolist():
            shard.framing.describe(row, partial(self._facts, span.placement, last_clip, True))
        if count:
            yield _stored(span, np.full(count, last_clip), rows, is_padding=True)

    def _table(self, stored: list[StoredRows]) -> pa.Table:
        schema = clip_schema(self._clips)
        if not stored:
            return with_shared(self._shared, [], schema.empty_table())
        owners, columns = clip_columns(stored, self._output.batch_size)
        if self._clips.contents.scores:
            columns["scores"] = [self._scores[key] for key in zip(owners, columns["clip_index"], strict=True)]
        return with_shared(self._shared, owners, pa.table({name: columns[name] for name in schema.names}, schema))


def _stored(span: _Span, clip_indexes: np.ndarray, rows: np.ndarray, is_padding: bool) -> StoredRows:
    framing = span.shard.framing
    return StoredRows(
        owner=span.placement.owner,
        facts=span.placement.facts,
        clip_indexes=clip_indexes,
        is_padding=is_padding,
        shard=span.shard.path,
        rows=rows,
        byte_offsets=list(map(framing.offset, rows.tolist())),
        byte_length=framing.clip_bytes,
    )
