"""From the markers of all work units to dataset.json."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from ..format.schema import Fields, own_fields
from ..format.shards import ShardFormat
from ..format.tables import conformed, shared_columns
from ..storage.parallel import in_parallel
from ..version import __version__
from .ledger import Ledger, Marker, Plan, tally


def conclude(ledger: Ledger, plan: Plan, markers: list[Marker], inputs: pa.Table, shard_format: ShardFormat) -> None:
    fields = all_fields(markers, own_fields(shard_format.settings))

    def with_final_columns(marker: Marker) -> Marker:
        """A unit that never called the model lacks the columns of its outputs."""
        if marker.fields == fields:
            return marker
        schema = pa.schema([*shared_columns(inputs).schema, *shard_format.clip_schema(fields)])
        clips_record, videos_record = marker.tables
        clips = conformed(ledger.read_table(clips_record), schema)
        marker = replace(marker, tables=[ledger.write_table("clips", marker.unit, clips), videos_record], fields=fields)
        ledger.mark(marker)
        return marker

    markers = in_parallel(with_final_columns, markers)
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
        "tables": [table for marker in markers for table in marker.tables],
    }
    ledger.clear_leftovers(manifest)
    ledger.publish(manifest)


def all_fields(markers: Iterable[Marker], known: Fields) -> Fields:
    return known | {name: kind for marker in markers for name, kind in marker.fields.items()}
