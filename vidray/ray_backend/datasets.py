"""Clips as Ray datasets: decoded on the fly, or read from shards."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from math import ceil, prod

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

from ..clip import Clip, stacked
from ..errors import JobError
from ..extract.assembly import Assembler
from ..extract.audio import with_audio
from ..extract.live import live_clips
from ..extract.path import Extraction
from ..extract.steps import forms_for, through_steps
from ..format.loading import Loader
from ..format.schema import PLACE_COLUMNS, array_names, clip_schema
from ..format.tables import beside, rows_of, shared_columns
from ..inputs.table import entries_of
from ..plan.resources import Pool
from ..plan.units import MAX_UNITS
from ..settings import Settings
from ..storage.location import Storage
from ..worker.supervision import Supervisor
from ..worker.unit import actor_tools
from .pool import Bundle, bundle_of, map_units, prepare_actor
from .private import Board, execution_name

BLOCK_BYTES = 32 << 20
_CRASHES_MOST = 2
# Earlier releases cannot join blocks whose tensors are of two types, if a column is a struct.
_RAY_JOINS_ANY_TENSORS = tuple(map(int, ray.__version__.split(".")[:2])) >= (2, 55)
_log = logging.getLogger("vidray")


def decoded_clips(bundles: Iterable[Bundle], settings: Settings, storage: Storage, pool: Pool) -> ray.data.Dataset:
    bundles = list(bundles)
    has_own_sizes = any(inputs["resize"].null_count < len(inputs) for bundle in bundles for _, inputs in bundle)
    one_shape = bool(settings.size) and not (settings.max_frames or settings.picks or has_own_sizes)
    return _bounded(map_units(bundles, ClipActor, (settings, storage, pool, Board(), one_shape), pool))


def stored_clips(loader: Loader, clips: pa.Table, one_shape: bool) -> ray.data.Dataset:
    reader = loader.reader
    itemsize = np.dtype(reader.settings.dtype).itemsize

    def load(table: pa.Table) -> Iterator[pa.Table]:
        reader.location.storage.export_variables()
        start = 0
        for shape, group in groupby(rows_of(table), reader.clip_shape):
            rows, step = list(group), max(BLOCK_BYTES // (prod(shape) * itemsize), 1)
            for first in range(0, len(rows), step):
                loaded = list(map(loader.whole_clip, rows[first : first + step]))
                columns = table.slice(start + first, len(loaded))
                columns = columns.select([name for name in table.column_names if name not in PLACE_COLUMNS])
                yield _with_arrays(columns, loaded, filter(loader.wants, array_names(reader.fields)), one_shape)
            start += len(rows)

    largest = max(map(prod, (shard["shape"][1:] for shard in reader.shards.values() if "shape" in shard)), default=0)
    total_bytes = itemsize * (len(clips) * largest or sum(map(prod, clips["shape"].to_pylist() if len(clips) else ())))
    blocks = min(max(ceil(total_bytes / (4 * BLOCK_BYTES)), 1), max(len(clips), 1), MAX_UNITS)
    dataset = ray.data.from_arrow(clips, override_num_blocks=blocks)
    return _bounded(dataset.map_batches(load, batch_size=None, batch_format="pyarrow"))


class ClipActor:
    def __init__(self, settings: Settings, storage: Storage, pool: Pool, board: Board, one_shape: bool) -> None:
        storage.export_variables()
        self._settings, self._storage, self._board, self._one_shape = settings, storage, board, one_shape
        self._tools = actor_tools(prepare_actor(pool, settings), settings.corrections)
        self._supervisor = Supervisor(settings.video_timeout)

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for unit, inputs in bundle_of(batch):
            yield from self._blocks(unit, inputs)

    def _blocks(self, unit: int, inputs: pa.Table) -> Iterator[pa.Table]:
        """Where a block ends never depends on timing, since Ray's retries count on the same blocks."""
        shared, entries = shared_columns(inputs), list(entries_of(inputs, self._storage))
        # Ray would retry for ever a unit that kills its actor. Go on one video at a time, to name the culprit.
        starts = f"{execution_name(ray.data.DataContext.get_current())}/{unit}"
        is_careful, position, clips = self._count_up(starts) > 1, 0, list[Clip]()

        def open_alone(position: int) -> None:
            if self._count_up(f"{starts}/{position}") > _CRASHES_MOST:
                raise JobError(
                    f"{entries[position][0].source} crashes or hangs its actor; leave it out, or use materialize"
                )

        extraction = Extraction(entries, self._settings, self._tools, Assembler(forms_for(self._settings)))
        with closing(extraction.events(open_alone if is_careful else None)) as events:
            finished = through_steps(
                with_audio(events, [place for _, place in entries], self._settings), self._settings
            )
            for event in live_clips(finished, [entry for entry, _ in entries], self._settings, _log.warning):
                if clips and not (isinstance(event, Clip) and _fits_after(clips, event)):
                    yield _block(shared.take([position] * len(clips)), clips, self._settings, self._one_shape)
                    clips = []
                if isinstance(event, Clip):
                    clips.append(event)
                    continue
                if event.error:
                    self._report_failure(shared["video_id"][position].as_py(), f"{event.entry.source}: {event.error}")
                if is_careful:
                    self._board.remove(f"{starts}/{position}")
                position += 1
        self._board.remove(starts)

    def _report_failure(self, video_id: int, error: str) -> None:
        _log.warning("video %d failed: %s", video_id, error)
        if (most := self._settings.max_failures) is not None:
            self._board.put(f"failed/{video_id}", "failed")
            if len(self._board.keys("failed/")) > most:
                raise JobError(f"more than {most} videos failed (max_failures); the last was {error}")

    def _count_up(self, key: str) -> int:
        count = int(self._board.get(key) or 0) + 1
        self._board.put(key, str(count))
        return count


def _fits_after(clips: list[Clip], clip: Clip) -> bool:
    size = sum(array.nbytes for array in (clip.frames, *clip.fields.values()) if array is not None)
    return np.shape(clip.frames) == np.shape(clips[0].frames) and (len(clips) + 1) * size <= BLOCK_BYTES


def _block(shared: pa.Table, clips: list[Clip], settings: Settings, one_shape: bool) -> pa.Table:
    schema = pa.schema(field for field in clip_schema(settings, None) if field.name not in PLACE_COLUMNS)
    columns = pa.table({name: [getattr(clip, name) for clip in clips] for name in schema.names}, schema)
    return _with_arrays(beside(shared, columns), clips, clips[0].fields, one_shape)


def _with_arrays(table: pa.Table, clips: list[Clip], names: Iterable[str], one_shape: bool) -> pa.Table:
    """A column for the frames, and one for each of these fields. `one_shape` is about the whole stream's frames."""
    can_join = _RAY_JOINS_ANY_TENSORS or not any(map(pa.types.is_struct, table.schema.types))
    of_any_shape = ArrowTensorArray if can_join else ArrowVariableShapedTensorArray
    if clips[0].frames is not None:
        tensors = ArrowTensorArray if one_shape else of_any_shape
        table = table.append_column("frames", tensors.from_numpy(np.stack([clip.frames for clip in clips])))
    for name in names:
        arrays = stacked([clip.fields[name] for clip in clips])
        column = f"fields.{name}" if name in table.column_names else name
        table = table.append_column(column, of_any_shape.from_numpy(arrays))
    return table


def _bounded(dataset: ray.data.Dataset) -> ray.data.Dataset:
    dataset.context.target_max_block_size = BLOCK_BYTES
    return dataset
