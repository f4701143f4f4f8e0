"""Save catalogs, pairs and parts. Each replaces only an earlier one of its kind, and never a user's own table."""

import io
from contextlib import suppress

import pyarrow as pa
import pyarrow.csv

from ..errors import UsageError, VideoError
from ..format.tables import to_parquet
from ..inputs.catalogs import MARKING_COLUMNS
from ..storage.location import Location
from ..storage.parallel import in_parallel
from ..storage.parquet_rows import open_parquet
from .duplicates import PAIR_COLUMNS
from .split import Split

_PART_KEY = b"vidray.part"  # in a Parquet file's metadata, with the file's name as its value
_CSV_HEADER_BYTES = 200


def require_room_for_catalog(target: Location) -> None:
    if not target.uri.lower().endswith(".parquet"):
        raise UsageError(f"--output must end in .parquet, not {target}")
    if _holds_anything(target) and not set(MARKING_COLUMNS) <= set(_schema_of(target).names):
        raise UsageError(f"{target} exists, and is not a catalog; name another --output")


def require_room_for_pairs(target: Location) -> None:
    if not target.uri.lower().endswith((".parquet", ".csv")):
        raise UsageError(f"--output must end in .parquet, .csv or .html, not {target}")
    if _holds_anything(target) and _column_names(target) != list(PAIR_COLUMNS):
        raise UsageError(f"{target} exists, and is not a table of pairs; name another --output")


def save_pairs(pairs: pa.Table, target: Location) -> None:
    target.write_alone(_to_csv(pairs) if _is_csv(target) else to_parquet(pairs))


def save_parts(split: Split, folder: Location, catalog: Location) -> None:
    """Write NAME.parquet for each part, and classes.txt. `catalog` is the file that was split."""
    tables = {f"{name}.parquet": table for name, table in split.parts.items()}
    labels = sorted(label for label in split.label_counts if label is not None)
    classes = "".join(f"{label}\n" for label in labels).encode()
    classes_file = folder / "classes.txt"

    present = [name for name in folder.children() if name.endswith(".parquet")]
    earlier_parts = [name for name in present if _is_part(folder, name)]
    for name in present:
        if name in tables and (folder / name).real_uri == catalog.real_uri:
            raise UsageError(f"{catalog} would be replaced by a part of itself; name another --output")
        if name in tables and name not in earlier_parts:
            raise UsageError(f"{folder / name} exists, and is not a part of a split; name another --output")
        if name not in tables and name in earlier_parts:
            raise UsageError(f"{folder} has {name} of another split, which could overlap these parts; remove it")
    if not earlier_parts and classes_file.read_if_present() not in (None, classes):
        raise UsageError(f"{classes_file} exists, and is not of a split; name another --output")

    classes_file.write_alone(classes)
    # Else a stop would leave a new part beside an old one, and the two could overlap.
    in_parallel(Location.remove, [folder / name for name in earlier_parts])
    for name, table in tables.items():
        (folder / name).write_alone(to_parquet(table.replace_schema_metadata({_PART_KEY: name})))


def _is_part(folder: Location, name: str) -> bool:
    return bool((_schema_of(folder / name).metadata or {}).get(_PART_KEY) == name.encode(errors="replace"))


def _holds_anything(place: Location) -> bool:
    info = place.info()
    return info is not None and (info["type"] == "directory" or info["size"] > 0)


def _column_names(file: Location) -> list[str]:
    if not _is_csv(file):
        return list(_schema_of(file).names)
    with suppress(OSError):
        header = file.read(0, _CSV_HEADER_BYTES).partition(b"\n")[0].decode(errors="replace")
        return header.replace('"', "").split(",")
    return []


def _schema_of(file: Location) -> pa.Schema:
    """An empty one for anything but Parquet."""
    with suppress(pa.ArrowException, OSError, VideoError), open_parquet(file) as parquet:
        return parquet.schema_arrow
    return pa.schema([])


def _is_csv(file: Location) -> bool:
    return file.uri.lower().endswith(".csv")


def _to_csv(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pyarrow.csv.write_csv(table, file)
    return file.getvalue()
