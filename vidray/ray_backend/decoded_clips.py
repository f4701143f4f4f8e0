"""`read_clips`: clips that are decoded as a Ray dataset asks for them."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import ray.data

from ..clip import Clip
from ..errors import JobError
from ..extract.assembly import Assembler
from ..extract.decoding import StreamHooks
from ..extract.events import Request, Settled
from ..extract.live import live_clips
from ..extract.resources import threaded_resources
from ..extract.steps import forms_for
from ..extract.stream import clip_stream
from ..format.schema import PLACE_COLUMNS, clip_schema
from ..format.tables import beside, shared_columns
from ..inputs.disk_table import DiskTable
from ..inputs.table import entries_of
from ..plan.resources import Pool
from ..plan.units import Bundle
from ..settings import ActorOptions, ClipSettings
from ..storage.location import Storage
from ..worker.supervision import Attempt, Supervisor
from .blocks import BLOCK_BYTES, with_arrays, with_small_blocks
from .entries import SharedEntries
from .placement import Placement, has_all_gpus
from .pool import actor_options, bundle_of, dataset_of, prepare_actor
from .store import KeyValueStore

_log = logging.getLogger("vidray")


@dataclass(frozen=True)
class Reading:
    """What every actor of `read_clips` is told."""

    clips: ClipSettings
    actors: ActorOptions
    storage: Storage
    max_failures: int | None
    has_one_shape: bool


def decoded_clips(entries: DiskTable, bundles: list[Bundle], reading: Reading, pool: Pool) -> ray.data.Dataset:
    arguments = (reading, SharedEntries(entries), pool, Placement(has_all_gpus()), KeyValueStore())
    return with_small_blocks(
        dataset_of(bundles).map_batches(ClipActor, fn_constructor_args=arguments, **actor_options(pool))
    )


class ClipActor:
    """Turns work units into blocks of clips."""

    def __init__(
        self, reading: Reading, entries: SharedEntries, pool: Pool, placement: Placement, store: KeyValueStore
    ) -> None:
        reading.storage.export_variables()
        placement.take_card(pool, store)
        self._entries = entries
        self._reading = reading
        self._store = store
        self._resources = threaded_resources(prepare_actor(pool, reading.actors), reading.actors.scan)
        self._supervisor = Supervisor(reading.actors.video_timeout)
        self._actor_id = ray.get_runtime_context().get_actor_id()  # a restart keeps it, and a new execution does not

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for unit, first, stop in bundle_of(batch):
            inputs = self._entries.rows(first, stop)
            key = f"attempts/{self._actor_id}/{unit}/"
            attempt = Attempt(self._store.get(key), partial(self._store.put, key))
            with self._supervisor.admit(attempt):
                yield from self._blocks(inputs, attempt)
            self._store.below(key, removes=True)

    def _blocks(self, inputs: pa.Table, attempt: Attempt) -> Iterator[pa.Table]:
        """Where a block ends never depends on timing, since Ray's retries count on the same blocks."""
        settings = self._reading.clips
        shared = shared_columns(inputs)
        requests = attempt.with_verdicts(Request(*entry) for entry in entries_of(inputs, self._reading.storage))
        for request in requests:
            if request.verdict:  # Ray would count the retry's blocks off against those that the video has given
                raise JobError(f"{request.entry.source}: {request.verdict}; leave it out, or use materialize")
        hooks = StreamHooks(one_by_one=attempt.one_by_one)
        position = 0
        clips: list[Clip] = []
        with closing(
            clip_stream(requests, settings, self._resources, Assembler(forms_for(settings)), hooks=hooks)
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
                    position += 1

    def _block(self, shared: pa.Table, clips: list[Clip]) -> pa.Table:
        schema = pa.schema(field for field in clip_schema(self._reading.clips) if field.name not in PLACE_COLUMNS)
        cells = {name: [getattr(clip, name) for clip in clips] for name in schema.names}
        columns = pa.table(cells | {"affine": [clip.affine.tolist() for clip in clips]}, schema)
        return with_arrays(beside(shared, columns), clips, clips[0].fields, self._reading.has_one_shape)

    def _report_failure(self, video_id: int, settled: Settled) -> None:
        error = f"{settled.entry.source}: {settled.error}"
        _log.warning("video %d failed: %s", video_id, error)
        most = self._reading.max_failures
        if most is not None:
            self._store.put(f"failed/{video_id}", "failed")
            if len(self._store.below("failed/")) > most:
                raise JobError(f"more than {most} videos failed (max_failures); the last was {error}")


def _fits_after(clips: list[Clip], clip: Clip) -> bool:
    """Whether the clip can join a block of these."""
    if not clips:
        return True
    size = sum(array.nbytes for array in (clip.frames, *clip.fields.values()) if array is not None)
    return np.shape(clip.frames) == np.shape(clips[0].frames) and (len(clips) + 1) * size <= BLOCK_BYTES
