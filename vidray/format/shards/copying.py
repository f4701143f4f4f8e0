"""Copy some of a shard's clips into a new shard, byte for byte."""

import pyarrow as pa

from ..schema import PLACE_COLUMNS, Fields
from ..tables import rows_of, take_rows, with_columns
from .destination import Destination
from .interface import ReadArray, ShardFormat, ShardRecord


def copy_clips(
    shard_format: ShardFormat,
    clips: pa.Table,
    shard: ShardRecord,
    read: ReadArray,
    fields: Fields,
    to: Destination,
    path: str,
) -> tuple[ShardRecord, pa.Table]:
    """`clips` are real rows of `shard`. Gives the new shard's record, and its rows with their padding."""
    record, rows = shard_format.copy(rows_of(clips), shard, read, fields, to, path)
    schema = pa.schema(field for field in clips.schema if field.name in PLACE_COLUMNS)
    places = pa.Table.from_pylist(rows, schema)
    padded = take_rows(clips, [min(number, len(clips) - 1) for number in range(len(rows))])
    return record, with_columns(padded, **{name: places[name] for name in schema.names})
