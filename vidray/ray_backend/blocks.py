"""Clips as the blocks of a Ray dataset."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

from ..clip import Clip, stacked

RayDataset = ray.data.Dataset  # for the layers that may not import Ray
BLOCK_BYTES = 32 << 20
# Earlier releases cannot join blocks whose tensors are of two types, if a column is a struct.
_RAY_JOINS_ANY_TENSORS = tuple(map(int, ray.__version__.split(".")[:2])) >= (2, 55)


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
