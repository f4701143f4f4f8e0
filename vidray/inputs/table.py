"""The job's inputs as one table, a row for each video_id."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ..errors import UsageError
from ..plan.units import Entry
from ..settings import CHOOSE_FRAMES, DEFAULTS, Settings, flag, values
from ..storage.location import Location, Storage
from ..storage.uris import own_part, unsigned_query
from .captions import add_captions, unused_caption
from .keys import ADDRESS_CHARACTERS, entry_key, source_name
from .listing import expand
from .lists import Entries, read_table_object
from .text import ListError, read_lines

InputNames = Any  # a path or URI, a table, or several of them
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ZERO_FRACTION = re.compile(r"\.0+$")
_CHECKED_REMOTE_INPUTS, _READINGS_SHOWN = 100, 8
_SLICE_ROWS = 50_000


@dataclass(frozen=True)
class Inputs:
    # video_id, source, label, label_id, extra (if any), start, end, resize, size (0 if unknown), entry_key, the picked
    # frames (if any), and `uri`, which is set where it differs from source. That may hold secrets, and is never stored.
    table: pa.Table
    classes: list[Any]
    notes: list[str]
    readings: list[str]
    given: list[tuple[int, set[str]]]  # for each input: its count of entries, and which of label and extra.NAME it has
    has_queries: bool

    @property
    def public(self) -> pa.Table:
        return self.table.drop_columns("uri")

    @property
    def sizes(self) -> np.ndarray:
        return self.table["size"].to_numpy()

    def units(self, bounds: list[int]) -> dict[int, pa.Table]:
        return {unit: self.table[first:stop] for unit, (first, stop) in enumerate(pairwise(bounds))}

    @cached_property
    def checksum(self) -> str:
        """Tells a repeated command from one with other inputs. A new signature on an address does not change it."""
        digest = xxhash.xxh3_64(repr(self.classes).encode())
        for batch in self.public.drop_columns("entry_key").to_batches(_SLICE_ROWS // 10):
            digest.update("".join(map(repr, batch.to_pylist())).encode())
        plain = f"xxh3_64:{digest.hexdigest()}"
        if not self.has_queries:
            return plain
        return "xxh3_64:" + xxhash.xxh3_64_hexdigest(repr([plain, self.table["entry_key"].to_pylist()]).encode())


def read_inputs(names: InputNames, settings: Settings, storage: Storage) -> Inputs:
    notes: list[str] = []
    parts = _expand_all(names, settings, storage, notes)
    for option in ("root", "path_template", "column", "header"):
        if getattr(settings, option) and all(part.sizes for part in parts):
            raise UsageError(f"{flag(option)} applies to lists, and no input is one")
    if settings.picks and all(part.picks for part in parts):
        for name in CHOOSE_FRAMES:
            if getattr(settings, name) != getattr(DEFAULTS, name) and not (name == "pad" and settings.model):
                raise UsageError(f"--column {settings.picks} and {flag(name)} cannot be used together")
    readings = [part.reading for part in parts if part.reading]
    if len(readings) > _READINGS_SHOWN:
        readings[_READINGS_SHOWN - 1 :] = [f"and {len(readings) - _READINGS_SHOWN + 1:,} more lists"]
    if settings.captions:
        missing, count = sum(add_captions(part, storage, notes) for part in parts), sum(len(p.uris) for p in parts)
        (notes if missing else readings).append(f"{missing:,} of {count:,} videos have no caption")
    elif caption := unused_caption(parts, storage):
        notes.append(f"{caption} looks like a caption, and is not used; --captions would put it in extra.caption")

    def column(name: str, blank: Any = None) -> list[Any]:
        return [cell for part in parts for cell in getattr(part, name) or [blank] * len(part.uris)]

    uris, starts, ends, resizes, picks = map(column, ("uris", "start", "end", "resize", "picks"))
    sources = [source_name(uri) for uri in uris]
    folders = (own_part(source).rpartition("/")[0].rpartition("/")[2] or None for source in sources)
    labels, label_ids, classes = _classify(
        list(folders) if settings.label_from_folder else column("label"), settings, storage, notes
    )
    pick_type = pa.list_(pa.int64() if settings.picks == "frame_numbers" else pa.float64())
    columns = {
        "video_id": np.arange(len(uris)),
        "source": pa.array(sources, pa.string()),
        "label": labels,
        "label_id": pa.array(label_ids, pa.int64()),
        "extra": _merge_extra(parts),
        "start": pa.array(starts, pa.float64()),
        "end": pa.array(ends, pa.float64()),
        "resize": pa.array(resizes, pa.string()),
        "size": pa.array(column("sizes", 0), pa.int64()),
        "entry_key": pa.array(map(entry_key, uris, starts, ends, resizes, picks), pa.string()),
        settings.picks or "": pa.array(picks, pick_type) if settings.picks else None,
        "uri": pa.array([None if a == b else os.fsencode(a) for a, b in zip(uris, sources, strict=True)], pa.binary()),
    }
    table = pa.table({name: cells for name, cells in columns.items() if cells is not None})
    given = [(len(part.uris), _given_by(part, settings)) for part in parts]
    has_queries = any(unsigned_query(uri) for uri in uris if "?" in uri)
    return Inputs(table, classes, list(dict.fromkeys(notes)), readings, given, has_queries)


def _expand_all(names: InputNames, settings: Settings, storage: Storage, notes: list[str]) -> list[Entries]:
    def is_table(name: Any) -> bool:
        return hasattr(name, "columns")

    is_one = isinstance(names, str | os.PathLike | io.IOBase) or is_table(names) or not isinstance(names, Iterable)
    given = [names] if is_one else list(names)
    if not given or not all(is_table(n) or (isinstance(n, str | os.PathLike) and os.fspath(n)) for n in given):
        raise UsageError("the inputs must be one or more paths or URIs of videos, folders, globs or lists, or tables")
    parts: list[Entries] = []
    for name in given:
        if is_table(name):
            parts.append(read_table_object(name, settings, storage, notes))
        else:
            parts += expand(storage.locate(name), settings, notes, len(given) <= _CHECKED_REMOTE_INPUTS)
    return parts


def _given_by(part: Entries, settings: Settings) -> set[str]:
    has_labels = settings.label_from_folder or any(label is not None for label in part.label or ())
    return {*["label"] * has_labels, *(f"extra.{name}" for name in (part.extra.column_names if part.extra else ()))}


def entries_of(table: pa.Table, storage: Storage) -> Iterator[tuple[Entry, Location]]:
    roles = [role for role in values.PICKS if role in table.column_names]
    for row in table.select(["source", "start", "end", "resize", "uri", *roles]).to_pylist():
        picks = {role: tuple(row[role]) for role in roles if row[role] is not None}
        resize = row["resize"] and values.size_or_source(row["resize"])
        entry = Entry(row["source"], row["start"], row["end"], resize, **picks)
        yield entry, Location(storage, os.fsdecode(row["uri"] or row["source"]))


def describe_difference(saved: pa.Table, now: pa.Table) -> str | None:
    if len(saved) != len(now):
        return f"there were {len(saved):,} videos and now there are {len(now):,}"
    if saved.column_names != now.column_names:
        return "the lists' columns differ"
    for start in range(0, len(now), _SLICE_ROWS):
        for before, after in zip(*(table.slice(start, _SLICE_ROWS).to_pylist() for table in (saved, now)), strict=True):
            for name in before if before != after else ():
                if name == "entry_key" and before[name][:ADDRESS_CHARACTERS] != after[name][:ADDRESS_CHARACTERS]:
                    return f"the query of video {before['video_id']}, {before['source']}, has changed"
                if name != "entry_key" and repr(before[name]) != repr(
                    after[name]
                ):  # as text, since NaN differs from itself
                    return f"the {name} of video {before['video_id']} was {before[name]!r} and is now {after[name]!r}"
    return None


def _classify(
    written: Sequence[str | None], settings: Settings, storage: Storage, notes: list[str]
) -> tuple[pa.Array, list[int], list[Any]]:
    listed = _read_classes(storage.locate(settings.classes), notes) if settings.classes else None
    distinct = {label for label in written if label is not None}
    plain = {label: _ZERO_FRACTION.sub("", label) for label in distinct}
    # pandas saves whole numbers as 1.0 when their column has a gap.
    if all(map(_is_integer, plain.values())) and not any(plain.get(name, name) != name for name in listed or ()):
        written, distinct = [plain.get(label) for label in written], set(plain.values())  # type: ignore[arg-type]
    kind: Any = int if all(map(_is_integer, distinct)) else str
    names = sorted(distinct, key=kind)
    if listed is not None:
        names = listed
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
