"""A stored dataset's clips as a Ray dataset."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from math import ceil, prod

import pyarrow as pa
import ray.data

from ..format.loading import ClipLoader
from ..format.schema import PLACE_COLUMNS, array_names
from ..format.tables import rows_of
from ..plan.units import MAX_UNITS
from .blocks import BLOCK_BYTES, with_arrays, with_small_blocks

_TASK_BYTES = 4 * BLOCK_BYTES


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
    tasks = max(min(ceil(total_bytes / _TASK_BYTES), len(clips), MAX_UNITS), 1)
    dataset = ray.data.from_arrow(clips, override_num_blocks=tasks)
    return with_small_blocks(dataset.map_batches(load, batch_size=None, batch_format="pyarrow"))
