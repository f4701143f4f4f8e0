"""The job's inputs as one table, a row for each video_id."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ..errors import UsageError
from ..plan.entry import Entry
from ..redaction import is_secret_column
from ..settings import ListOptions, flag, values
from ..storage.location import FrameFolder, Location, Member, Storage
from ..storage.uris import own_part, streamed_archive, unsigned_query
from .captions import add_captions, unused_caption
from .classes import Declared, Labels, Written, classify, read_classes
from .conversations import with_json_alike
from .entries import Entries, ListContext, Search
from .found import in_ranges
from .keys import ADDRESS_CHARACTERS, entry_key, source_name
from .listing import expand
from .lists import is_table_object, read_table_object

InputNames = Any  # a path or URI, a table, or several of them
_CHECKED_REMOTE_INPUTS = 100
_READINGS_SHOWN = 8
_SLICE_ROWS = 50_000


@dataclass(frozen=True)
class Inputs:
    """A command's entries and classes, and the notes on how they were read."""

    # Its columns are video_id, source, label, label_id, start, end, resize, size (0 if unknown), entry_key and uri.
    # The last is set where it differs from source; it may hold secrets, and is never stored. Where any entry has
    # them, there are also extra, the picked frames, member_offset, frame_rate and content.
    table: pa.Table
    classes: list[Any]
    notes: list[str]  # warnings
    readings: list[str]  # how each list was understood
    given: list[tuple[int, set[str]]]  # for each input: its count of entries, and which of label and extra.NAME it has
    has_chosen_classes: bool  # by --classes or by a table, and not by the labels that happen to be there
    has_queries: bool
    in_damaged_archive: np.ndarray  # for each entry
    entries_by_input: list[int]  # one input may have several parts in `given`
    facts: pa.Table | None  # a row for each entry, if all are from catalogs: see `facts_in`

    @property
    def public(self) -> pa.Table:
        return self.table.drop_columns("uri")

    @property
    def sizes(self) -> np.ndarray:
        return self.table["size"].to_numpy()

    @property
    def picks(self) -> str | None:
        """The column by which rows pick their own frames, if they do."""
        return next((role for role in values.PICKS if role in self.table.column_names), None)

    def without(self, is_dropped: np.ndarray) -> "Inputs":
        """The other entries, numbered afresh."""
        table = self.table.filter(~is_dropped)
        kept_by_part = np.split(~is_dropped, np.cumsum([count for count, _ in self.given])[:-1])
        return replace(
            self,
            table=table.set_column(0, "video_id", [np.arange(len(table))]),
            given=[(int(kept.sum()), names) for kept, (_, names) in zip(kept_by_part, self.given, strict=True)],
            in_damaged_archive=self.in_damaged_archive[~is_dropped],
            entries_by_input=[int(kept.sum()) for kept in np.split(~is_dropped, np.cumsum(self.entries_by_input)[:-1])],
            facts=self.facts and self.facts.filter(~is_dropped),
        )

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


def read_inputs(
    names: InputNames,
    options: ListOptions,
    storage: Storage,
    range_unit: str = "seconds",
    search: Search = Search(),
) -> Inputs:
    context = ListContext(options, range_unit, storage, search)
    parts_by_input = _expand_all(names, context)
    parts = [part for own in parts_by_input for part in own]
    for option in ("root", "path_template", "column", "header"):
        if getattr(options, option) and not any(part.reading for part in parts):
            raise UsageError(f"{flag(option)} applies to lists, and no input is one")
    readings = [part.reading for part in parts if part.reading]
    if len(readings) > _READINGS_SHOWN:
        readings[_READINGS_SHOWN - 1 :] = [f"and {len(readings) - _READINGS_SHOWN + 1:,} more lists"]
    readings += _add_captions(parts, context)
    for part in parts:
        _drop_secret_columns(part, context.notes)

    table, classes = _as_table(parts, context)
    return Inputs(
        table=table,
        classes=classes,
        notes=list(dict.fromkeys(context.notes)),
        readings=readings,
        given=[(len(part.uris), _given_by(part, options)) for part in parts],
        has_chosen_classes=bool(options.classes) or any(part.declared for part in parts),
        has_queries=any(unsigned_query(uri) for part in parts for uri in part.uris if "?" in uri),
        in_damaged_archive=np.array(_column(parts, "in_damaged_archive", False), bool),
        entries_by_input=[sum(len(part.uris) for part in own) for own in parts_by_input],
        facts=pa.concat_tables(part.facts for part in parts) if all(part.facts for part in parts) else None,
    )


def entries_of(table: pa.Table, storage: Storage) -> Iterator[tuple[Entry, Location]]:
    """Rows of the inputs' table, as the decoding side takes them."""
    roles = [role for role in values.PICKS if role in table.column_names]
    details = [name for name in ("member_offset", "frame_rate", "content") if name in table.column_names]
    for row in table.select(["source", "start", "end", "resize", "uri", "size", *roles, *details]).to_pylist():
        picks = {role: tuple(row[role]) for role in roles if row[role] is not None}
        resize = row["resize"] and values.size_or_source(row["resize"])
        entry = Entry(row["source"], row["start"], row["end"], resize=resize, content=row.get("content"), **picks)  # type: ignore[arg-type]
        yield entry, Location(storage, os.fsdecode(row["uri"] or row["source"]), _detail_in(row))


def stream_starts(table: pa.Table) -> list[int]:
    """The rows at which the members of a compressed tar begin or end. A work unit must not reach across these."""
    if "member_offset" not in table.column_names:
        return []
    archives = list(map(streamed_archive, table["source"].to_pylist()))
    return [row for row in range(1, len(archives)) if archives[row] != archives[row - 1]]


def _detail_in(row: dict[str, Any]) -> Member | FrameFolder | None:
    if row.get("member_offset") is not None:
        return Member(row["member_offset"], row["size"])
    return FrameFolder(Fraction(row["frame_rate"])) if row.get("frame_rate") else None


def describe_difference(saved: pa.Table, now: pa.Table, advice_on_sizes: str = "") -> str | None:
    """The first difference between two tables of inputs. The advice follows it if it is in a file's size."""
    if len(saved) != len(now):
        return f"there were {len(saved):,} videos and now there are {len(now):,}"
    if saved.column_names != now.column_names:
        return "the lists' columns differ"
    for start in range(0, len(now), _SLICE_ROWS):
        rows = zip(saved.slice(start, _SLICE_ROWS).to_pylist(), now.slice(start, _SLICE_ROWS).to_pylist(), strict=True)
        for before, after in rows:
            difference = _row_difference(before, after, advice_on_sizes) if before != after else None
            if difference:
                return difference
    return None


def _row_difference(before: dict[str, Any], after: dict[str, Any], advice_on_sizes: str) -> str | None:
    for name in before:
        if name == "entry_key":
            if before[name][:ADDRESS_CHARACTERS] != after[name][:ADDRESS_CHARACTERS]:
                return f"the query of video {before['video_id']}, {before['source']}, has changed"
        elif repr(before[name]) != repr(after[name]):  # as text, since NaN differs from itself
            advice = advice_on_sizes if name == "size" else ""
            return f"the {name} of video {before['video_id']} was {before[name]!r} and is now {after[name]!r}{advice}"
    return None


def _expand_all(names: InputNames, context: ListContext) -> list[list[Entries]]:
    """The parts of each input."""

    def is_name(name: Any) -> bool:
        return isinstance(name, str | os.PathLike) and bool(os.fspath(name))

    is_one = (
        isinstance(names, str | os.PathLike | io.IOBase | Mapping)
        or is_table_object(names)
        or not isinstance(names, Iterable)
    )
    given = [names] if is_one else list(names)
    if not given or not all(is_table_object(name) or is_name(name) for name in given):
        raise UsageError("the inputs must be one or more paths or URIs of videos, folders, globs or lists, or tables")
    checks_remote = len(given) <= _CHECKED_REMOTE_INPUTS
    return [
        [read_table_object(name, context)]
        if is_table_object(name)
        else list(expand(in_ranges(context.storage.locate(name)), context, checks_remote))
        for name in given
    ]


def _add_captions(parts: list[Entries], context: ListContext) -> list[str]:
    """Gives what there is to tell, unless it is a warning."""
    if not context.options.captions:
        caption = unused_caption(parts, context.storage)
        if caption:
            advice = "--captions would put it in extra.caption"
            context.notes.append(f"{caption} looks like a caption, and is not used; {advice}")
        return []
    missing = sum(add_captions(part, context) for part in parts)
    line = f"{missing:,} of {sum(len(part.uris) for part in parts):,} videos have no caption"
    if not missing:
        return [line]
    context.notes.append(line)
    return []


def _drop_secret_columns(part: Entries, notes: list[str]) -> None:
    secret = list(filter(is_secret_column, part.extra.column_names)) if part.extra else []
    if part.extra and secret:
        notes.extend(f"the column {name} is left out, since its name says that it holds secrets" for name in secret)
        part.extra = part.extra.drop_columns(secret) if len(secret) < part.extra.num_columns else None


def _labels_of(parts: list[Entries], sources: list[str], context: ListContext) -> Labels:
    given = context.options.classes
    if isinstance(given, str):
        listed: list[str] | None = read_classes(context.storage.locate(given), context.notes)
    else:
        listed = list(given) if given else None
    written: list[tuple[Written, Declared | None]] = [(part.column("label"), part.declared) for part in parts]
    if context.options.label_from_folder:
        written = [(list(map(_folder_name, sources)), None)]
    return classify(written, listed, context.search.stored_classes, context.notes)


def _as_table(parts: list[Entries], context: ListContext) -> tuple[pa.Table, list[Any]]:
    """The table, and the classes that its `label_id` refers to."""
    column = partial(_column, parts)
    options = context.options
    uris, starts, ends, resizes, picks = map(column, ("uris", "start", "end", "resize", "picks"))
    sources = [source_name(uri) for uri in uris]
    details = column("details")
    sizes = [getattr(detail, "size", size) for detail, size in zip(details, column("sizes", 0), strict=True)]
    labels = _labels_of(parts, sources, context)
    columns = {
        "video_id": np.arange(len(uris)),
        "source": pa.array(sources, pa.string()),
        "label": labels.values,
        "label_id": pa.array(labels.ids, pa.int64()),
        "extra": _merge_extra(parts),
        "start": pa.array(starts, pa.float64()),
        "end": pa.array(ends, pa.float64()),
        "resize": pa.array(resizes, pa.string()),
        "size": pa.array(sizes, pa.int64()),
        "entry_key": pa.array(map(entry_key, uris, starts, ends, resizes, picks), pa.string()),
    }
    roles = {part.picks_role for part in parts if part.picks_role} or ({options.picks} if options.picks else set())
    if len(roles) > 1:
        raise UsageError("one list picks frame numbers and another timestamps; give them to separate commands")
    for role in roles:
        columns[role] = pa.array(picks, pa.list_(pa.int64() if role == "frame_numbers" else pa.float64()))
    if any(isinstance(detail, Member) for detail in details):
        columns["member_offset"] = pa.array([getattr(detail, "offset", None) for detail in details], pa.int64())
    if options.frame_folders:
        rates = [str(detail.rate) if isinstance(detail, FrameFolder) else None for detail in details]
        columns["frame_rate"] = pa.array(rates, pa.string())
    if any(part.contents for part in parts):
        columns["content"] = pa.array(column("contents"), pa.string())
    private_uris = [None if uri == source else os.fsencode(uri) for uri, source in zip(uris, sources, strict=True)]
    columns["uri"] = pa.array(private_uris, pa.binary())
    return pa.table({name: cells for name, cells in columns.items() if cells is not None}), labels.classes


def _column(parts: list[Entries], name: str, blank: Any = None) -> list[Any]:
    return [cell for part in parts for cell in part.column(name, blank)]


def _folder_name(source: str) -> str | None:
    folder = own_part(source).rpartition("/")[0]
    return None if folder.endswith(":/") else folder.rpartition("/")[2] or None


def _given_by(part: Entries, options: ListOptions) -> set[str]:
    given = {f"extra.{name}" for name in part.extra.column_names} if part.extra else set()
    if options.label_from_folder or any(label is not None for label in part.label or ()):
        given.add("label")
    return given


def _merge_extra(parts: list[Entries]) -> pa.ChunkedArray | None:
    names = [name for part in parts if part.extra for name in part.extra.column_names]
    if not names:
        return None
    tables = [part.extra or pa.table({names[0]: pa.nulls(len(part.uris))}) for part in parts]
    try:
        return pa.concat_tables(with_json_alike(tables), promote_options="permissive").to_struct_array()
    except pa.ArrowException as error:
        raise UsageError(f"the lists give one column different types: {error}") from None
