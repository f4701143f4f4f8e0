"""Clips as the blocks of a Ray dataset, be they stored or just decoded."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from math import ceil, prod
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

from ..clip import Clip, stacked
from ..format.loading import ClipLoader
from ..format.schema import PLACE_COLUMNS, array_names
from ..format.tables import rows_of
from ..plan.units import MAX_BLOCKS

RayDataset: TypeAlias = ray.data.Dataset  # for the layers that may not import Ray
BLOCK_BYTES = 32 << 20
# Earlier releases cannot join blocks whose tensors are of two types, if a column is a struct.
_RAY_JOINS_ANY_TENSORS = tuple(map(int, ray.__version__.split(".")[:2])) >= (2, 55)
_TASK_BYTES = 4 * BLOCK_BYTES


def with_arrays(table: pa.Table, clips: list[Clip], names: Iterable[str], one_shape: bool) -> pa.Table:
    """Add a column for the frames and for each of these fields. `one_shape` is about the whole dataset's frames."""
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


def with_small_blocks(dataset: ray.data.Dataset) -> ray.data.Dataset:
    dataset.context.target_max_block_size = BLOCK_BYTES
    return dataset


def stored_clips(loader: ClipLoader, clips: pa.Table, shapes: Mapping[tuple[int, ...], int]) -> ray.data.Dataset:
    """`shapes` counts the clips of each shape."""
    reader = loader.reader
    item_bytes = reader.settings.clips.pixels.item_bytes
    has_one_shape = len(shapes) <= 1

    def load(table: pa.Table) -> Iterator[pa.Table]:
        reader.location.storage.export_variables()
        facts = table.select([name for name in table.column_names if name not in PLACE_COLUMNS])
        names = list(filter(loader.wants, array_names(reader.fields)))
        done = 0
        for shape, group in groupby(rows_of(table), reader.clip_shape):
            rows = list(group)
            step = max(BLOCK_BYTES // (prod(shape) * item_bytes), 1)
            for first in range(0, len(rows), step):
                loaded = list(map(loader.whole_clip, rows[first : first + step]))
                yield with_arrays(facts.slice(done, len(loaded)), loaded, names, has_one_shape)
                done += len(loaded)

    total_bytes = item_bytes * sum(prod(shape) * count for shape, count in shapes.items())
    tasks = max(min(ceil(total_bytes / _TASK_BYTES), len(clips), MAX_BLOCKS), 1)
    dataset = ray.data.from_arrow(clips, override_num_blocks=tasks)
    return with_small_blocks(dataset.map_batches(load, batch_size=None, batch_format="pyarrow"))
