"""A catalog as a list. It carries all that its entries had, and its facts about the files are left behind."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..errors import UsageError
from ..settings.values import PICKS
from ..storage.location import Member
from ..storage.versions import content_id
from .cells import is_blank
from .columns import Columns

MARKING_COLUMNS = ("entry_key", "source", "path")  # a table that has all of these is a catalog
# Of a catalog's columns, all but `path`, `label`, `start`, `end`, `resize`, `extra` and the picked frames.
OWN_COLUMNS = (
    *("video_id", "source", "label_id", "entry_key", "range_unit", "member_offset", "status", "error"),
    *("num_frames", "first_pts_seconds", "codec", "pixel_format", "width", "height", "pixel_aspect", "frame_rate"),
    *("duration_seconds", "rotation", "mirrored", "interlaced", "bit_depth", "color_matrix", "color_range"),
    *("color_primaries", "color_transfer", "untagged", "file_size", "file_version", "file_hash"),
    *("display_width", "display_height", "bit_rate", "variable_rate", "keyframe_interval"),
    *("has_audio", "audio_codec", "audio_rate", "audio_channels", "fingerprint", "fingerprint_start"),
)


_SHAPE_NUMBERS = ("num_frames", "duration_seconds", "width", "height", "pixel_aspect", "rotation")


def is_catalog(columns: Columns) -> bool:
    return set(MARKING_COLUMNS) <= columns.values.keys()


def picks_role(catalog: Columns) -> str | None:
    return next((role for role in PICKS if role in catalog.values), None)


def members_in(catalog: Columns) -> list[Member | None] | None:
    """Where its videos lie in their archives, if any do."""
    if not {"member_offset", "file_size"} <= catalog.values.keys():
        return None
    places = zip(catalog.cells("member_offset"), catalog.cells("file_size"), strict=True)
    return [_member_at(offset, size) for offset, size in places]


def contents_in(catalog: Columns) -> list[str | None] | None:
    """What its files held when they were probed. Those that failed may have been fetched again since."""
    if not {"status", "file_size", "file_hash"} <= catalog.values.keys():
        return None
    sizes = catalog.cells("file_size")
    return [
        None if status == "failed" or is_blank(file_hash) or is_blank(size) else content_id(int(float(size)), file_hash)
        for status, size, file_hash in zip(catalog.cells("status"), sizes, catalog.cells("file_hash"), strict=True)
    ]


def facts_in(catalog: Columns) -> pa.Table | None:
    """What decides the shapes of its entries' clips, if it still has those columns."""
    if not {*_SHAPE_NUMBERS, "codec"} <= catalog.values.keys():
        return None

    def column(name: str, kind: pa.DataType) -> Any:
        cells = catalog.values[name]
        if isinstance(cells, list):  # from a text file
            cells = pa.chunked_array([[None if is_blank(cell) else str(cell) for cell in cells]], pa.string())
        return cells.cast(kind)

    try:
        return pa.table(
            {name: column(name, pa.float64()) for name in _SHAPE_NUMBERS} | {"codec": column("codec", pa.string())}
        )
    except pa.ArrowException:
        return None


def _member_at(offset: Any, size: Any) -> Member | None:
    """pandas gives floats where a column has gaps, and a CSV gives text. Without a place, the name is looked up."""
    try:
        return Member(int(float(offset)), int(float(size)))
    except (TypeError, ValueError, OverflowError):
        return None


def _has_extra_as_text(catalog: Columns) -> bool:
    extra = catalog.values.get("extra")
    is_struct = isinstance(extra, pa.ChunkedArray) and pa.types.is_struct(extra.type)
    if extra is None or is_struct:  # its cells would take long to convert
        return False
    return any(isinstance(cell, str) and cell for cell in catalog.cells("extra"))


def as_list(name: str, catalog: Columns, range_unit: str) -> Columns:
    if _has_extra_as_text(catalog):
        raise UsageError(f"{name} has a catalog's extra as text, which loses its columns; save the catalog as Parquet")
    units = catalog.cells("range_unit") if "range_unit" in catalog.values else []
    other_units = {unit for unit in units if not is_blank(unit)} - {range_unit}
    if other_units:
        unit = min(other_units)
        raise UsageError(f"{name} has its ranges in {unit}; add --range-unit {unit}")
    return replace(catalog, values={own: cells for own, cells in catalog.values.items() if own not in OWN_COLUMNS})
