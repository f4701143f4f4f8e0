"""From the markers of all work units to dataset.json."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from ..format.schema import Fields, clip_schema, own_fields
from ..format.tables import conformed, shared_columns
from ..settings import Settings
from ..storage.parallel import in_parallel
from ..version import __version__
from .ledger import Ledger, Marker, Plan, tally


def conclude(ledger: Ledger, plan: Plan, markers: list[Marker], inputs: pa.Table, settings: Settings) -> None:
    fields = all_fields(markers, own_fields(settings)) if plan.format_version > 1 else None

    def with_final_columns(marker: Marker) -> Marker:
        """A unit that never called the model lacks the columns of its outputs."""
        if marker.fields == fields:
            return marker
        schema = pa.schema([*shared_columns(inputs).schema, *clip_schema(settings, fields)])
        clips = conformed(ledger.read_table(marker.tables[0]), schema)
        marker = replace(
            marker, tables=[ledger.write_table("clips", marker.unit, clips), marker.tables[1]], fields=fields
        )
        ledger.mark(marker)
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
