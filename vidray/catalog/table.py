"""A catalog's columns, and reading a saved one."""

import os
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import UsageError
from ..format.schema import VIDEO_FIELDS
from ..format.tables import beside, from_parquet, shared_columns, with_columns
from ..inputs.arrow_views import without_views
from ..inputs.catalogs import OWN_COLUMNS
from ..inputs.keys import source_name, uris_of
from ..redaction import without_secrets
from ..settings.values import PICKS
from ..storage.location import Storage
from ..storage.uris import is_web

_ADDED_FIELDS = pa.schema(
    {
        "display_width": pa.int64(),
        "display_height": pa.int64(),
        "bit_rate": pa.int64(),
        "variable_rate": pa.bool_(),
        "keyframe_interval": pa.int64(),
        "has_audio": pa.bool_(),
        "audio_codec": pa.string(),
        "audio_rate": pa.int64(),
        "audio_channels": pa.int64(),
    }
)
_FINGERPRINT_FIELDS = pa.schema({"fingerprint": pa.large_binary(), "fingerprint_start": pa.float64()})


def facts_schema(has_fingerprints: bool) -> pa.Schema:
    """The columns that come from looking at a file."""
    shared = [field for field in VIDEO_FIELDS if field.name in OWN_COLUMNS and field.name != "entry_key"]
    return pa.schema([*shared, *_ADDED_FIELDS, *(_FINGERPRINT_FIELDS if has_fingerprints else ())])


def catalog_of(entries: pa.Table, facts: pa.Table, range_unit: str) -> pa.Table:
    """`entries` are rows of the inputs' table, and `facts` what was learnt of each."""
    # Unlike `source`, a path keeps a web address's query, which may say which file is meant.
    paths = [without_secrets(uri) if is_web(uri) else source_name(uri) for uri in uris_of(entries)]
    has_range = pc.or_(entries["start"].is_valid(), entries["end"].is_valid())
    carried = [name for name in ("start", "end", "resize", *PICKS, "member_offset") if name in entries.column_names]
    own = with_columns(
        shared_columns(entries),
        path=pa.array(paths, pa.string()),
        **{name: entries[name] for name in carried},
        range_unit=pc.if_else(has_range, range_unit, pa.scalar(None, pa.string())),
        entry_key=entries["entry_key"],
    )
    return beside(own, facts)


def read_catalog(given: Any, storage: Storage) -> pa.Table:
    """From a Parquet file's name, a table or a DataFrame."""
    is_name = isinstance(given, str | os.PathLike)
    name = storage.locate(given) if is_name else "the table"
    try:
        data = storage.locate(given).read_if_present() if is_name else b""
        if data is None:
            raise UsageError(f"there is no catalog at {name}")
        catalog = without_views(from_parquet(data) if is_name else pa.table(given))
    except (pa.ArrowException, OSError, TypeError) as error:
        raise UsageError(f"{name} is not a catalog: {error}") from None
    for column in ("entry_key", "source", "video_id"):
        if column not in catalog.column_names:
            raise UsageError(f"{name} is not a catalog, since it has no column {column}; `vidray probe` makes one")
    return catalog.drop_columns([own for own in catalog.column_names if own.startswith("__index_level_")])
