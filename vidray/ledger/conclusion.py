"""From the markers of all work units to dataset.json."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from ..dataset.format import Fields, clip_schema, own_fields, video_schema
from ..dataset.tables import conformed, shared_columns, with_columns
from ..dataset.totals import count_unit
from ..settings import Settings
from ..storage.parallel import in_parallel
from ..version import __version__
from .ledger import Ledger, Marker, Plan, tally


def conclude(ledger: Ledger, plan: Plan, markers: list[Marker], inputs: pa.Table, settings: Settings) -> None:
    fields = all_fields(markers, own_fields(settings)) if plan.format_version > 1 else None

    def with_final_columns(marker: Marker) -> Marker:
        """A unit may lack some: those of a model that it never called, or those that release 1.0 did not have."""
        if marker.fields == fields and "clips" in marker.tables[0]:
            return marker
        own = inputs[plan.bounds[marker.unit] : plan.bounds[marker.unit + 1]]
        clips, videos = map(ledger.read_table, marker.tables)
        if "entry_key" not in videos.column_names:
            sizes = [size or None for size in own["size"].to_pylist()]
            videos = with_columns(videos, entry_key=own["entry_key"], file_size=sizes, revision=[0] * len(own))
        shared = shared_columns(inputs).schema
        clips = conformed(clips, pa.schema([*shared, *clip_schema(settings, fields)]))
        videos = conformed(videos, pa.schema([*shared, *video_schema(settings)]))
        tables = [ledger.write_table("clips", marker.unit, clips), ledger.write_table("videos", marker.unit, videos)]
        shapes = count_unit(videos, clips, marker.shards, False)["shapes"]
        ledger.mark(marker := replace(marker, tables=tables, fields=fields, shapes=shapes))
        return marker

    markers = in_parallel(with_final_columns, markers)
    manifest = {
        "format_version": plan.format_version,
        "vidray_version": __version__,
        "revision": 0,
        **{name: getattr(plan, name) for name in ("settings", "device", "inputs_checksum", "classes")},
        **({} if fields is None else {"fields": fields}),
        **tally(markers),
        "shards": [shard for marker in markers for shard in marker.shards],
        "tables": [table for marker in markers for table in marker.tables],
    }
    ledger.clear_leftovers(manifest)
    ledger.publish(manifest)


def all_fields(markers: Iterable[Marker], known: Fields) -> Fields:
    return known | {name: kind for marker in markers for name, kind in (marker.fields or {}).items()}
