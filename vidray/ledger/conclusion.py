"""From the markers of all work units to dataset.json."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..format.schema import Fields, own_fields
from ..format.shards import ShardFormat
from ..format.tables import conformed, shared_columns
from ..storage.parallel import in_parallel
from ..version import __version__
from .ledger import Ledger, Marker, Plan, tally

# Opening a table's file takes milliseconds, so many small ones are merged.
MERGED_FROM_UNITS = 500
_MERGED_VIDEOS_MOST = 32_768
_MERGED_CLIP_BYTES_MOST = 32 << 20


def conclude(ledger: Ledger, plan: Plan, markers: list[Marker], inputs: pa.Schema, shard_format: ShardFormat) -> None:
    shared = shared_columns(inputs.empty_table()).schema
    fields = all_fields(markers, own_fields(shard_format.settings))

    def with_final_columns(marker: Marker) -> Marker:
        """A unit that never called the model lacks the columns of its outputs."""
        if marker.fields == fields:
            return marker
        schema = pa.schema([*shared, *shard_format.clip_schema(fields)])
        clips_record, videos_record = marker.tables
        clips = conformed(ledger.read_table(clips_record), schema)
        marker = replace(marker, tables=[ledger.write_table("clips", marker.unit, clips), videos_record], fields=fields)
        ledger.mark(marker)
        return marker

    markers = in_parallel(with_final_columns, markers)
    merged = merged_if_many(ledger, markers)
    manifest = {
        **shard_format.manifest_entries(fields),
        "vidray_version": __version__,
        "revision": 0,
        "settings": plan.settings,
        "device": plan.device,
        "inputs_checksum": plan.inputs_checksum,
        "classes": plan.classes,
        **tally(markers),
        "shards": [shard for marker in markers for shard in marker.shards],
        "tables": [table for marker in merged for table in marker.tables],
    }
    if len(merged) < len(markers):
        ledger.note_conclusion(manifest)
    ledger.end_job(manifest)


def merged_if_many(ledger: Ledger, markers: list[Marker]) -> list[Marker]:
    """Of units that follow each other."""
    if len(markers) < MERGED_FROM_UNITS:
        return markers
    groups: list[list[Marker]] = [[]]
    videos = clip_bytes = 0
    for marker in markers:
        if videos >= _MERGED_VIDEOS_MOST or clip_bytes >= _MERGED_CLIP_BYTES_MOST:
            groups.append([])
            videos = clip_bytes = 0
        groups[-1].append(marker)
        videos += marker.totals["videos"]
        clip_bytes += marker.tables[0]["size"]
    return [merged_marker(ledger, group) for group in groups]


def merged_marker(ledger: Ledger, markers: list[Marker]) -> Marker:
    """One for these units, which follow each other, with their rows written to one pair of tables."""
    if len(markers) == 1:
        return markers[0]
    tables = []
    for index, name in enumerate(("clips", "videos")):
        parts = in_parallel(ledger.read_table, [marker.tables[index] for marker in markers])
        rows = pa.concat_tables(parts, promote_options="default")
        tables.append(ledger.write_table(name, markers[0].unit, rows, work_units=len(markers)))
    shards = [shard for marker in markers for shard in marker.shards]
    counts: dict[str, Any] = tally(markers)
    return replace(markers[0], shards=shards, tables=tables, fields=all_fields(markers, {}), **counts)


def all_fields(markers: Iterable[Marker], known: Fields) -> Fields:
    return known | {name: kind for marker in markers for name, kind in marker.fields.items()}
