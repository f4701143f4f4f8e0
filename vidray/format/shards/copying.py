"""Copy some of a shard's clips into a new shard, byte for byte."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from ...storage.location import Location
from ..reader import Reader
from ..schema import PLACE_COLUMNS, array_names
from ..tables import member_facts, rows_of, take_rows, with_columns
from .framing import FRAMINGS
from .packed_writer import place_row, publish
from .packing import PackedShard, Row
from .shard_file import ShardFile


def copy_clips(
    reader: Reader, clips: pa.Table, path: str, staging: Location, fence: Callable[[], None]
) -> tuple[dict[str, Any], pa.Table]:
    """`clips` are real rows of one shard. Gives the new shard's record, and its rows."""
    copy = _copy_packed if reader.manifest["format_version"] > 1 else _copy_fixed
    record, rows = copy(reader, rows_of(clips), path, staging, fence)
    schema = pa.schema(field for field in clips.schema if field.name in PLACE_COLUMNS)
    places = pa.Table.from_pylist(rows, schema)
    repeated = take_rows(clips, [min(number, len(clips) - 1) for number in range(len(rows))])
    return record, with_columns(repeated, **{name: places[name] for name in schema.names})


def _copy_fixed(
    reader: Reader, rows: list[dict[str, Any]], path: str, staging: Location, fence: Callable[[], None]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    settings, real = reader.settings, len(rows)
    framing = FRAMINGS[settings.format](reader.clip_shape(rows[0]), settings.dtype)
    rows += [rows[-1] | {"is_padding": True} for _ in range(-real % settings.batch_size * settings.pad_last_batch)]
    with ShardFile(reader.location / path, staging, framing) as file:
        for number, row in enumerate(rows):
            framing.describe(number, partial(member_facts, {name: row[name] for name in row if name != "scores"}))
            if number < real:
                file.write(framing.offset(number), reader.read(row["shard"], row["byte_offset"], [row["byte_length"]]))
            row.update(shard=path, row=number, batch=number // settings.batch_size, byte_offset=framing.offset(number))
        record = file.seal(real, len(rows))
        fence()
        file.publish()
    return {"path": path, **record}, rows


def _copy_packed(
    reader: Reader, rows: list[dict[str, Any]], path: str, staging: Location, fence: Callable[[], None]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    packed, compress = PackedShard(reader.location / path, staging), reader.settings.compress
    try:
        for row in rows:
            spans = ({"frames": row} if "frames" in reader.fields else {}) | {
                n: row["arrays"][n] for n in array_names(reader.fields)
            }
            arrays = {}
            for name, span in spans.items():
                form = (
                    ([span["byte_length"]],)
                    if compress and name == "frames"
                    else (span["shape"], reader.fields[name]["dtype"])
                )
                arrays[name] = reader.read(row["shard"], span["byte_offset"], *form)
            packed.add(Row(member_facts(row), arrays, compress or "raw"))
        record, places = publish(path, packed, fence)
    finally:
        packed.discard()
    for number, (row, place) in enumerate(zip(rows, places, strict=True)):
        place_row(row, path, number, place)
    return record, rows
