"""`read_clips`: clips that are decoded as a Ray dataset asks for them."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import ray.data

from ..clip import Clip
from ..errors import JobError
from ..extract.assembly import Assembler
from ..extract.decoding import Watch
from ..extract.events import Request, Settled
from ..extract.live import live_clips
from ..extract.probes import Probes
from ..extract.steps import forms_for
from ..extract.stream import clip_stream
from ..extract.tools import threaded_tools
from ..format.schema import PLACE_COLUMNS, clip_schema
from ..format.tables import beside, shared_columns
from ..inputs.table import entries_of
from ..plan.resources import Pool
from ..settings import ActorOptions, ClipSettings
from ..storage.location import Storage
from ..worker.supervision import Supervisor
from . import cards
from .blocks import BLOCK_BYTES, with_arrays, with_small_blocks
from .pool import Bundle, bundle_of, map_units, prepare_actor
from .private import Board, execution_name

_CRASHES_MOST = 2
_log = logging.getLogger("vidray")


@dataclass(frozen=True)
class Reading:
    """What every actor of `read_clips` is told."""

    clips: ClipSettings
    actors: ActorOptions
    storage: Storage
    max_failures: int | None
    has_one_shape: bool


def decoded_clips(bundles: list[Bundle], reading: Reading, pool: Pool) -> ray.data.Dataset:
    spreads = bool(pool.gpus) and cards.are_all_unclaimed()
    return with_small_blocks(map_units(bundles, ClipActor, (reading, pool, Board(), spreads), pool))


class ClipActor:
    def __init__(self, reading: Reading, pool: Pool, board: Board, spreads: bool) -> None:
        reading.storage.export_variables()
        if spreads:
            cards.take_next_card(board)
        self._reading = reading
        self._board = board
        scheduler = prepare_actor(pool, reading.actors)
        self._tools = threaded_tools(scheduler, Probes(reading.clips.corrections, reading.actors.scan))
        self._supervisor = Supervisor(reading.actors.video_timeout)

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for unit, inputs in bundle_of(batch):
            yield from self._blocks(unit, inputs)

    def _blocks(self, unit: int, inputs: pa.Table) -> Iterator[pa.Table]:
        """Where a block ends never depends on timing, since Ray's retries count on the same blocks."""
        settings = self._reading.clips
        shared = shared_columns(inputs)
        requests = [Request(*entry) for entry in entries_of(inputs, self._reading.storage)]
        # Ray would retry for ever a unit that kills its actor. Go on one video at a time, to name the culprit.
        starts = f"{execution_name(ray.data.DataContext.get_current())}/{unit}"
        is_careful = self._count_up(starts) > 1

        def open_alone(position: int) -> None:
            if self._count_up(f"{starts}/{position}") > _CRASHES_MOST:
                source = requests[position].entry.source
                raise JobError(f"{source} crashes or hangs its actor; leave it out, or use materialize")

        watch = Watch(one_by_one=open_alone if is_careful else None)
        position = 0
        clips: list[Clip] = []
        with closing(
            clip_stream(requests, settings, self._tools, Assembler(forms_for(settings)), watch=watch)
        ) as stream:
            for event in live_clips(stream, settings.pixels, _log.warning):
                ends_block = isinstance(event, Settled) or (isinstance(event, Clip) and not _fits_after(clips, event))
                if clips and ends_block:
                    yield self._block(shared.take([position] * len(clips)), clips)
                    clips = []
                if isinstance(event, Clip):
                    clips.append(event)
                elif isinstance(event, Settled):
                    if event.error:
                        self._report_failure(shared["video_id"][position].as_py(), event)
                    if is_careful:
                        self._board.remove(f"{starts}/{position}")
                    position += 1
        self._board.remove(starts)

    def _block(self, shared: pa.Table, clips: list[Clip]) -> pa.Table:
        schema = pa.schema(field for field in clip_schema(self._reading.clips) if field.name not in PLACE_COLUMNS)
        columns = pa.table({name: [getattr(clip, name) for clip in clips] for name in schema.names}, schema)
        return with_arrays(beside(shared, columns), clips, clips[0].fields, self._reading.has_one_shape)

    def _report_failure(self, video_id: int, settled: Settled) -> None:
        error = f"{settled.entry.source}: {settled.error}"
        _log.warning("video %d failed: %s", video_id, error)
        most = self._reading.max_failures
        if most is not None:
            self._board.put(f"failed/{video_id}", "failed")
            if len(self._board.keys("failed/")) > most:
                raise JobError(f"more than {most} videos failed (max_failures); the last was {error}")

    def _count_up(self, key: str) -> int:
        count = int(self._board.get(key) or 0) + 1
        self._board.put(key, str(count))
        return count


def _fits_after(clips: list[Clip], clip: Clip) -> bool:
    """Whether the clip can join a block of these."""
    if not clips:
        return True
    size = sum(array.nbytes for array in (clip.frames, *clip.fields.values()) if array is not None)
    return np.shape(clip.frames) == np.shape(clips[0].frames) and (len(clips) + 1) * size <= BLOCK_BYTES
