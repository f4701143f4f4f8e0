"""A command's inputs as one table, a row for each video_id."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ..errors import UsageError
from ..plan.entry import Entry
from ..redaction import is_secret_column
from ..settings import ListOptions, flag, values
from ..storage.location import FrameFolder, Location, Member, Storage
from ..storage.uris import public_uri, unsigned_query
from ..words import counted
from .captions import add_captions, unused_caption
from .classes import classify, read_classes
from .disk_table import PART_ROWS, DiskTable, Spill
from .entries import Entries, ListContext, Search
from .found import in_ranges
from .gathering import Gathering
from .keys import ADDRESS_CHARACTERS
from .listing import expand
from .lists import is_table_object, read_table_object
from .subtitles import as_cues
from .where import Filter

InputNames = Any  # a path or URI, a table, a dataset, or several of them
_CHECKED_REMOTE_INPUTS = 100
_ASKED_FOR_CAPTIONS_MOST = 3  # of the entries, so many first ones
_READINGS_SHOWN = 8


@dataclass(frozen=True)
class Inputs:
    """A command's entries and classes, and the notes on how they were read."""

    # The columns are video_id, source, label, label_id, start, end, resize, size (0 if unknown), entry_key and uri.
    # The last is set where it differs from source; it may hold secrets, and is never stored. Where any entry has
    # them, there are also extra, the picked frames, member_offset, frame_rate, content and repeated_clip.
    entries: DiskTable
    classes: list[Any]
    notes: list[str]  # warnings
    readings: list[str]  # how each list was understood
    given: list[
        tuple[int, set[str]]
    ]  # for each run of entries: their count, and which of label and extra.NAME they have
    has_chosen_classes: bool  # by --classes or by a table, and not by the labels that happen to be there
    has_queries: bool
    in_damaged_archive: np.ndarray  # for each entry
    entries_by_input: list[int]  # one input may have several runs in `given`
    facts: DiskTable | None  # a row for each entry, if all are from catalogs or datasets: see `facts_in`
    removed_earlier: list[tuple[str, int | None]]  # as `ListContext` has it

    @cached_property
    def table(self) -> pa.Table:
        """All entries in memory, as a loader or an update needs them."""
        return self.entries.whole()

    @property
    def picks(self) -> str | None:
        """The column by which rows pick their own frames, if they do."""
        return next((role for role in values.PICKS if role in self.entries.schema.names), None)

    def without(self, is_dropped: np.ndarray) -> "Inputs":
        """The other entries, numbered afresh."""

        def renumbered() -> Iterator[pa.Table]:
            first = 0
            for part in self.entries.filtered_parts(~is_dropped):
                yield part.set_column(0, "video_id", [np.arange(first, first + len(part))])
                first += len(part)

        def kept_of(counts: list[int]) -> list[int]:
            return [int(kept.sum()) for kept in np.split(~is_dropped, np.cumsum(counts)[:-1])]

        counts, names = zip(*self.given, strict=True)
        return replace(
            self,
            entries=DiskTable(renumbered()),
            given=list(zip(kept_of(list(counts)), names, strict=True)),
            in_damaged_archive=self.in_damaged_archive[~is_dropped],
            entries_by_input=kept_of(self.entries_by_input),
            facts=self.facts and DiskTable(self.facts.filtered_parts(~is_dropped)),
        )

    @cached_property
    def checksum(self) -> str:
        """Tells a repeated command from one with other inputs. A new signature on an address does not change it.

        Datasets record it, so it must stay what it is: a hash of each row's text, and then of a list of the keys.
        """
        digest = xxhash.xxh3_64(repr(self.classes).encode())
        for part in self.entries.parts:
            digest.update("".join(map(repr, part.drop_columns(["uri", "entry_key"]).to_pylist())).encode())
        plain = f"xxh3_64:{digest.hexdigest()}"
        if not self.has_queries:
            return plain
        digest = xxhash.xxh3_64(f"[{plain!r}, [".encode())
        for first, part in self.entries.placed_parts():
            digest.update(((", " if first else "") + repr(part["entry_key"].to_pylist())[1:-1]).encode())
        digest.update(b"]]")
        return f"xxh3_64:{digest.hexdigest()}"


def read_inputs(
    names: InputNames,
    options: ListOptions,
    storage: Storage,
    range_unit: str = "seconds",
    search: Search = Search(),
) -> Inputs:
    context = ListContext(options, range_unit, storage, search)
    return _Reading(context).read(_expand_all(names, context))


class _Reading:
    """Takes each input's parts as they come, and holds none of them."""

    def __init__(self, context: ListContext) -> None:
        self._context = context
        self._gathering = Gathering(context.options)
        self._filter = Filter(context.options.where or ())
        self._count = 0
        self._entries_by_input: list[int] = []
        self._damaged: list[np.ndarray] = []
        self._facts = Spill()
        self._has_list = False
        self._has_queries = False
        self._uncaptioned = 0
        self._without_cues = (0, "")  # how many videos, and the first
        self._unused_caption: Location | None = None

    def read(self, inputs: Iterable[Iterator[Entries]]) -> Inputs:
        for entries in _small_ones_joined(chain.from_iterable(map(self._noted, inputs))):
            self._gathering.add(entries)
            self._damaged.append(np.array(entries.column("in_damaged_archive", False), bool))
            self._has_queries = self._has_queries or any(unsigned_query(uri) for uri in entries.uris if "?" in uri)
            if entries.facts:
                self._facts.append(entries.facts)
        return self._finished()

    def _noted(self, parts: Iterator[Entries]) -> Iterator[Entries]:
        """One input's parts, with their words, after they are counted and the filter has seen them."""
        before = self._count
        for entries in parts:
            self._has_list |= entries.is_from_a_list
            entries = self._with_words(entries)
            if not entries.uris:
                continue
            _drop_secret_columns(entries, self._context.notes)
            self._filter.add(entries)
            self._count += len(entries.uris)
            yield entries
        self._entries_by_input.append(self._count - before)
        self._filter.end_input()

    def _finished(self) -> Inputs:
        context = self._context
        options = context.options
        for option in ("root", "path_template", "column", "header"):
            if getattr(options, option) and not self._has_list:
                raise UsageError(f"{flag(option)} applies to lists, and no input is one")
        readings = context.readings
        if len(readings) > _READINGS_SHOWN:
            readings[_READINGS_SHOWN - 1 :] = [f"and {len(readings) - _READINGS_SHOWN + 1:,} more lists"]
        self._tell_of_captions()

        parts = self._gathering.parts
        labels = classify(
            self._gathering.label_counts, self._listed_classes(), context.search.stored_classes, context.notes
        )
        entries = DiskTable(self._gathering.tables(labels))
        passes = self._filter.passing(entries, context.notes)
        if options.where:
            conditions = " and ".join(map(str, options.where))
            if not passes.any():
                raise UsageError(f"none of the {len(passes):,} entries passes --where {conditions}")
            readings.append(f"--where {conditions} takes {passes.sum():,} of {len(passes):,} entries")
        inputs = Inputs(
            entries=entries,
            classes=labels.classes,
            notes=list(dict.fromkeys(context.notes)),
            readings=readings,
            given=[(part.rows, part.given) for part in parts],
            has_chosen_classes=bool(options.classes) or any(part.declared for part in parts) or not passes.all(),
            has_queries=self._has_queries,
            in_damaged_archive=np.concatenate(self._damaged),
            entries_by_input=self._entries_by_input,
            facts=DiskTable(self._facts) if len(self._facts) == len(parts) else None,
            removed_earlier=context.removed_earlier,
        )
        return inputs if passes.all() else inputs.without(~passes)

    def _with_words(self, entries: Entries) -> Entries:
        if self._context.options.subtitles:
            entries, without = as_cues(entries, self._context)
            count, example = self._without_cues
            self._without_cues = count + len(without), example or next(map(public_uri, without), "")
        elif self._context.options.captions:
            self._uncaptioned += add_captions(entries, self._context)
        elif not self._unused_caption:
            may_ask = self._count < _ASKED_FOR_CAPTIONS_MOST
            self._unused_caption = unused_caption(entries, self._context.storage, may_ask)
        return entries

    def _tell_of_captions(self) -> None:
        context = self._context
        count, example = self._without_cues
        if count and not self._gathering.parts:
            wanted = f"NAME.{context.options.subtitles}.srt or .vtt, or else NAME.srt or .vtt"
            raise UsageError(f"no video has subtitles; beside a video such as {example}, they must be in {wanted}")
        if count:
            context.notes.append(f"left out {counted(count, 'video')} without subtitles, such as {example}")
        if context.options.captions:
            lines = context.notes if self._uncaptioned else context.readings
            lines.append(f"{self._uncaptioned:,} of {self._count:,} videos have no caption")
        if self._unused_caption:
            advice = "--captions would put it in extra.caption"
            context.notes.append(f"{self._unused_caption} looks like a caption, and is not used; {advice}")

    def _listed_classes(self) -> list[str] | None:
        given = self._context.options.classes
        if isinstance(given, str):
            return read_classes(self._context.storage.locate(given), self._context.notes)
        return list(given) if given else None


def entries_of(table: pa.Table, storage: Storage) -> Iterator[tuple[Entry, Location]]:
    """Rows of the inputs' table, as the decoding side takes them."""
    tuples = [name for name in (*values.PICKS, "repeated_clip") if name in table.column_names]
    details = [name for name in ("member_offset", "frame_rate", "content") if name in table.column_names]
    for batch in table.select(["source", "start", "end", "resize", "uri", "size", *tuples, *details]).to_batches():
        for row in batch.to_pylist():
            given: dict[str, Any] = {name: tuple(row[name]) for name in tuples if row[name] is not None}
            resize = row["resize"] and values.size_or_source(row["resize"])
            entry = Entry(row["source"], row["start"], row["end"], resize=resize, content=row.get("content"), **given)
            yield entry, Location(storage, os.fsdecode(row["uri"] or row["source"]), _detail_in(row))


def _detail_in(row: dict[str, Any]) -> Member | FrameFolder | None:
    if row.get("member_offset") is not None:
        return Member(row["member_offset"], row["size"])
    return FrameFolder(Fraction(row["frame_rate"])) if row.get("frame_rate") else None


def describe_difference(saved: pa.Table, now: pa.Table, advice_on_sizes: str = "") -> str | None:
    """The first difference between two parts of the inputs' table. The advice follows it if it is in a file's size."""
    if saved.column_names != now.column_names:
        return "the lists' columns differ"
    rows = zip(saved.to_pylist(), now.to_pylist(), strict=True) if not saved.equals(now) else ()
    return next(filter(None, (_row_difference(*pair, advice_on_sizes) for pair in rows)), None)


def _row_difference(before: dict[str, Any], after: dict[str, Any], advice_on_sizes: str) -> str | None:
    for name in before:
        if name == "entry_key":
            if before[name][:ADDRESS_CHARACTERS] != after[name][:ADDRESS_CHARACTERS]:
                return f"the query of video {before['video_id']}, {before['source']}, has changed"
        elif repr(before[name]) != repr(after[name]):  # as text, since NaN differs from itself
            advice = advice_on_sizes if name == "size" else ""
            return f"the {name} of video {before['video_id']} was {before[name]!r} and is now {after[name]!r}{advice}"
    return None


def _expand_all(names: InputNames, context: ListContext) -> Iterator[Iterator[Entries]]:
    """The parts of each input."""
    is_one = (
        isinstance(names, str | os.PathLike | io.IOBase | Mapping)
        or is_table_object(names)
        or not isinstance(names, Iterable)
    )
    given = [names] if is_one else list(names)
    checks_remote = len(given) <= _CHECKED_REMOTE_INPUTS
    for name in given or [None]:
        clips = context.search.read_dataset(name, context)
        if clips:
            yield clips
        elif is_table_object(name):
            yield read_table_object(name, context)
        elif isinstance(name, str | os.PathLike) and os.fspath(name):
            yield expand(in_ranges(context.storage.locate(name)), context, checks_remote)
        else:
            raise UsageError(
                "the inputs must be one or more paths or URIs of videos, folders, globs or lists, or tables or datasets"
            )


def _small_ones_joined(parts: Iterator[Entries]) -> Iterator[Entries]:
    """A part costs milliseconds however small it is, and a caller may name a million files, each as an input."""
    waiting: list[Entries] = []
    rows = 0
    for part in parts:
        if waiting and not waiting[0].can_join(part):
            yield Entries.joined(waiting)
            waiting, rows = [], 0
        waiting.append(part)
        rows += len(part.uris)
        if rows >= PART_ROWS:
            yield Entries.joined(waiting)
            waiting, rows = [], 0
    if waiting:
        yield Entries.joined(waiting)


def _drop_secret_columns(part: Entries, notes: list[str]) -> None:
    secret = list(filter(is_secret_column, part.extra.column_names)) if part.extra else []
    if part.extra and secret:
        notes.extend(f"the column {name} is left out, since its name says that it holds secrets" for name in secret)
        part.extra = part.extra.drop_columns(secret) if len(secret) < part.extra.num_columns else None
