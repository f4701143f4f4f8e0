"""Save catalogs, pairs and parts. Each replaces only an earlier one of its kind that nobody has changed."""

import io
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.csv

from ..errors import UsageError, VideoError
from ..format.tables import write_parquet
from ..inputs.catalogs import MARKING_COLUMNS
from ..inputs.classes import declared_by
from ..storage.location import Location
from ..storage.parallel import in_parallel
from ..storage.parquet_rows import open_parquet
from ..storage.seals import BLANK_SEAL, not_replaceable, require_replaceable, seal_in_place, seal_of
from ..storage.uris import below, folder_of
from .duplicates import PAIR_COLUMNS
from .split import Split

_PART_KEY = b"vidray.part"  # in a Parquet file's metadata, with the file's name as its value


def require_room_for_catalog(target: Location) -> None:
    if not target.uri.lower().endswith(".parquet"):
        raise UsageError(f"--output must end in .parquet, not {target}")
    if _holds_anything(target) and not set(MARKING_COLUMNS) <= set(_schema_of(target).names):
        raise UsageError(f"{target} exists, and is not a catalog; name another --output")
    require_replaceable(target)


def require_room_for_pairs(target: Location) -> None:
    if not target.uri.lower().endswith((".parquet", ".csv")):
        raise UsageError(f"--output must end in .parquet, .csv or .html, not {target}")
    if not _holds_anything(target):
        return
    if _is_csv(target):
        if seal_of(target.read_if_present() or b"") not in (_seal_file(target).read_if_present() or b""):
            raise not_replaceable(target)
    elif not set(PAIR_COLUMNS) <= set(_schema_of(target).names):
        raise UsageError(f"{target} exists, and is not a table of pairs; name another --output")
    else:
        require_replaceable(target)


def save_parquet(schema: pa.Schema, tables: Iterable[pa.Table], target: Location) -> None:
    with target.written_alone() as file:
        write_parquet(file, schema, tables, remark=BLANK_SEAL)
        seal_in_place(file)


def save_table(table: pa.Table, target: Location) -> None:
    if not _is_csv(target):
        save_parquet(table.schema, [table], target)
        return
    file = io.BytesIO()
    pyarrow.csv.write_csv(table, file)
    # With the old file's seal too, in case the new one is never written.
    _seal_file(target).write_alone(seal_of(target.read_if_present() or b"") + b" " + seal_of(file.getvalue()))
    target.write_alone(file.getvalue())


def save_parts(split: Split, folder: Location, catalog: Location) -> None:
    """Write NAME.parquet for each part, and classes.txt. `catalog` is the file that was split."""
    tables = {f"{name}.parquet": table for name, table in split.parts.items()}
    present = [name for name in folder.children() if name.endswith(".parquet")]
    earlier_parts = [name for name in present if _is_part(folder, name)]
    for name in present:
        if name in tables and (folder / name).real_uri == catalog.real_uri:
            raise UsageError(f"{catalog} would be replaced by a part of itself; name another --output")
        if name in tables and name not in earlier_parts:
            raise UsageError(f"{folder / name} exists, and is not a part of a split; name another --output")
        if name not in tables and name in earlier_parts:
            raise UsageError(f"{folder} has {name} of another split, which could overlap these parts; remove it")
        if name in tables:
            require_replaceable(folder / name)
    classes_file = folder / "classes.txt"
    classes = _lines_of(split.classes)
    if classes_file.read_if_present() not in (None, classes, *(_classes_in(folder / name) for name in earlier_parts)):
        raise UsageError(
            f"{classes_file} exists, and is not as a split wrote it; move it away, or name another --output"
        )

    classes_file.write_alone(classes)
    # Else a stop would leave a new part beside an old one, and the two could overlap.
    in_parallel(Location.remove, [folder / name for name in earlier_parts])
    for name, table in tables.items():
        save_table(table.replace_schema_metadata({**(table.schema.metadata or {}), _PART_KEY: name}), folder / name)


def _lines_of(classes: list[str]) -> bytes:
    return "".join(f"{name}\n" for name in classes).encode()


def _classes_in(part: Location) -> bytes:
    """What classes.txt held when this part was written."""
    declared = declared_by(str(part), "label", None, _schema_of(part).metadata or {})
    return _lines_of(declared.names if declared else [])


def _is_part(folder: Location, name: str) -> bool:
    return bool((_schema_of(folder / name).metadata or {}).get(_PART_KEY) == name.encode(errors="replace"))


def _holds_anything(place: Location) -> bool:
    info = place.info()
    return info is not None and (info["type"] == "directory" or info["size"] > 0)


def _schema_of(file: Location) -> pa.Schema:
    """An empty one for anything but Parquet."""
    with suppress(pa.ArrowException, OSError, VideoError), open_parquet(file) as parquet:
        return parquet.schema_arrow
    return pa.schema([])


def _is_csv(file: Location) -> bool:
    return file.uri.lower().endswith(".csv")


def _seal_file(csv: Location) -> Location:
    """A CSV has no room for a remark, so its seal lies in a hidden file beside it."""
    return Location(csv.storage, below(folder_of(csv.uri), f".{csv.path.rpartition('/')[2]}.seal"))
