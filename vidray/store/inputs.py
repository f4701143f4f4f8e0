"""The job's inputs as one table, a row for each video_id."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from .. import values
from ..errors import UsageError
from ..plan.units import Entry
from ..settings import Settings, flag
from .listing import expand
from .lists import Entries
from .location import Location, Storage
from .secrets import public_uri
from .text import ListError, read_lines

InputNames = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_CHECKED_REMOTE_INPUTS = 100
_SLICE_ROWS = 50_000


@dataclass(frozen=True)
class Inputs:
    # video_id, source, label, label_id, extra (if any), start, end, resize, size (0 if unknown), and `uri`,
    # which is set where it differs from source. It may hold secrets, so it is never stored.
    table: pa.Table
    classes: list[Any]
    notes: list[str]

    @property
    def public(self) -> pa.Table:
        return self.table.drop_columns("uri")

    @property
    def sizes(self) -> np.ndarray:
        return self.table["size"].to_numpy()

    def checksum(self) -> str:
        digest = xxhash.xxh3_64(repr(self.classes).encode())
        for batch in self.public.to_batches(_SLICE_ROWS):
            digest.update("".join(map(repr, batch.to_pylist())).encode())
        return f"xxh3_64:{digest.hexdigest()}"


def read_inputs(names: InputNames, settings: Settings, storage: Storage) -> Inputs:
    given = [names] if isinstance(names, str | os.PathLike) or not isinstance(names, Iterable) else list(names)
    if not given or not all(isinstance(name, str | os.PathLike) and os.fspath(name) for name in given):
        raise UsageError("the inputs must be one or more paths or URIs of videos, folders, globs or lists")
    notes: list[str] = []
    check_remote = len(given) <= _CHECKED_REMOTE_INPUTS
    parts = [part for name in given for part in expand(storage.locate(name), settings, notes, check_remote)]
    for option in ("root", "path_template"):
        if getattr(settings, option) and all(part.sizes for part in parts):
            raise UsageError(f"{flag(option)} applies to lists, and no input is one")

    def column(name: str, blank: Any = None) -> list[Any]:
        return [cell for part in parts for cell in getattr(part, name) or [blank] * len(part.uris)]

    uris = column("uris")
    sources = [source_name(uri) for uri in uris]
    written = (
        [source.rpartition("/")[0].rpartition("/")[2] for source in sources] if settings.label_from_folder else None
    )
    labels, label_ids, classes = _classify(written or column("label"), settings, storage, notes)
    columns = {
        "video_id": np.arange(len(uris)),
        "source": pa.array(sources, pa.string()),
        "label": labels,
        "label_id": pa.array(label_ids, pa.int64()),
        "extra": _merge_extra(parts),
        "start": pa.array(column("start"), pa.float64()),
        "end": pa.array(column("end"), pa.float64()),
        "resize": pa.array(column("resize"), pa.string()),
        "size": pa.array(column("sizes", 0), pa.int64()),
        "uri": pa.array([None if a == b else os.fsencode(a) for a, b in zip(uris, sources, strict=True)], pa.binary()),
    }
    return Inputs(pa.table({name: cells for name, cells in columns.items() if cells is not None}), classes, notes)


def source_name(uri: str) -> str:
    """The URI as tables show it: without secrets, and valid UTF-8 even where the file's name is not."""
    public = public_uri(uri)
    return public if public.isascii() else public.encode(errors="surrogateescape").decode(errors="backslashreplace")


def entries_of(table: pa.Table, storage: Storage) -> Iterator[tuple[Entry, Location]]:
    for row in table.select(["source", "start", "end", "resize", "uri"]).to_pylist():
        entry = Entry(row["source"], row["start"], row["end"], row["resize"] and values.size_or_source(row["resize"]))
        yield entry, Location(storage, os.fsdecode(row["uri"] or row["source"]))


def describe_difference(saved: pa.Table, now: pa.Table) -> str | None:
    if len(saved) != len(now):
        return f"there were {len(saved):,} videos and now there are {len(now):,}"
    if saved.column_names != now.column_names:
        return "the lists' columns differ"
    for start in range(0, len(now), _SLICE_ROWS):
        for before, after in zip(*(table.slice(start, _SLICE_ROWS).to_pylist() for table in (saved, now)), strict=True):
            for name in before if before != after else ():
                if repr(before[name]) != repr(after[name]):  # as text, since NaN differs from itself
                    return f"the {name} of video {before['video_id']} was {before[name]!r} and is now {after[name]!r}"
    return None


def _classify(
    written: Sequence[str | None], settings: Settings, storage: Storage, notes: list[str]
) -> tuple[pa.Array, list[int], list[Any]]:
    distinct = {label for label in written if label is not None}
    kind: Any = int if all(map(_is_integer, distinct)) else str
    names = sorted(distinct, key=kind)
    if settings.classes:
        names = _read_classes(storage.locate(settings.classes), notes)
        if unknown := sorted(distinct - set(names)):
            notes.append(f"{len(unknown):,} labels are not in --classes and get label_id -1, such as {unknown[0]!r}")
    ids: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    labels = [None if label is None else kind(label) for label in written]
    classes: list[Any] = list(map(kind, names)) if all(map(_is_integer, names)) else names
    return pa.array(labels, pa.int64() if kind is int else pa.string()), [ids.get(x, -1) for x in written], classes


def _is_integer(label: str) -> bool:
    return bool(_PLAIN_INTEGER.fullmatch(label)) and abs(int(label)) < 2**63


def _read_classes(location: Location, notes: list[str]) -> list[str]:
    if (data := location.read_if_present()) is None:
        raise UsageError(f"--classes {location} does not exist")
    names: dict[str, int] = {}
    for number, line in enumerate(read_lines(str(location), data, notes), 1):
        if (name := line.strip()) in names:
            raise ListError(str(location), number, f"{name!r} is on line {names[name]} too")
        if name and not name.startswith("# "):
            names[name] = number
    return list(names)


def _merge_extra(parts: list[Entries]) -> pa.ChunkedArray | None:
    names = [name for part in parts if part.extra for name in part.extra.column_names]
    if not names:
        return None
    tables = [part.extra or pa.table({names[0]: pa.nulls(len(part.uris))}) for part in parts]
    try:
        return pa.concat_tables(tables, promote_options="permissive").to_struct_array()
    except pa.ArrowException as error:
        raise UsageError(f"the lists give one column different types: {error}") from None
