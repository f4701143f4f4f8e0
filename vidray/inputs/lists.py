"""From a list's columns to entries: each row's path, label, range and size, and the rest as `extra`."""

import io
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import UsageError, VidrayError
from ..redaction import secret_spans, without_secrets
from ..storage.frame_folders import is_image
from ..storage.location import FrameFolder, Location
from ..storage.parallel import in_parallel
from ..storage.uris import absolute, archive_kind, container_of, folder_of, own_part, public_uri
from ..words import counted
from . import catalogs, cells, conversations
from .archived import archives_at, find_in_archives
from .classes import Declared, declared_by
from .columns import ROWS_AT_ONCE, Columns, ReadColumns, column_key
from .dali_lines import refuse_frame_counts
from .entries import Entries, ListContext
from .found import is_video
from .list_formats import LIST_EXTENSIONS, object_columns, open_text_list, read_columns, table_columns
from .parquet_lists import read_parquet_list
from .roles import assign_roles, unused_ranges
from .summary_rows import find_summary_rows
from .text import ListError

_LINES_NAMED = 10


def list_extension(location: Location) -> str | None:
    name = own_part(str(location)).lower()
    return next((extension for extension in LIST_EXTENSIONS if name.endswith(extension)), None)


def read_list(location: Location, context: ListContext) -> Iterator[Entries]:
    options = context.options
    named = (options.column or {}).get("path")
    path_keys = {column_key(named)} if named else cells.template_fields(options.path_template)
    extension = list_extension(location) or ""
    reader = _List(str(location), folder_of(public_uri(location.uri)), context)
    if extension == ".parquet":
        if options.header:
            raise UsageError(f"--header is for text lists without one, and {location} names its own columns")
        yield from reader.parts(partial(read_parquet_list, location, path_keys))
        return

    def read(size: int | None) -> Iterator[Columns]:
        for columns in read_columns(str(location), extension, file, path_keys, options.header, context.notes, size):
            if options.frame_folders and not options.header and extension.startswith((".txt", ".list")):
                refuse_frame_counts(str(location), columns)
            yield columns

    try:
        file = open_text_list(location, extension)
    except FileNotFoundError:
        raise UsageError(f"nothing matches {location}") from None
    with file:
        yield from reader.parts(read)


def is_table_object(given: Any) -> bool:
    is_rows = isinstance(given, list | tuple) and bool(given) and all(isinstance(row, Mapping) for row in given)
    return (is_rows or hasattr(given, "columns") or hasattr(given, "features")) and not isinstance(given, Mapping)


def read_table_object(table: Any, context: ListContext) -> Iterator[Entries]:
    """A pyarrow table, a DataFrame, a list of dicts, or a Hugging Face `Dataset`."""
    try:
        if isinstance(table, list | tuple):
            columns = object_columns(enumerate(map(_with_paths_as_text, table), 1))
        elif isinstance(table, pa.Table):  # converted once more, its empty chunks would come out broken
            columns = table_columns(table)
        else:
            columns = table_columns(_as_arrow(table) if hasattr(type(table), "features") else pa.table(table))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UsageError(f"the table cannot be a list: {error}") from None
    return _List("the table", os.getcwd(), context).parts(columns.parts)


def _with_paths_as_text(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: os.fspath(cell) if isinstance(cell, os.PathLike) else cell for name, cell in row.items()}


def _as_arrow(dataset: Any) -> pa.Table:
    """Of a Hugging Face `Dataset`, as it is filtered and shuffled. A `Video` or an `Image` becomes its path."""
    if not hasattr(dataset, "__len__"):
        raise TypeError("it is streamed; load it without streaming=True")
    table = dataset.with_format("arrow")[:]
    for index, field in enumerate(table.schema):
        if pa.types.is_struct(field.type) and set(field.type.names) == {"bytes", "path"}:
            if pc.count(pc.struct_field(table[index], "bytes")).as_py():
                raise ValueError(f"{field.name} holds the files themselves; save it with to_parquet, and give that")
            table = table.set_column(index, field.name, pc.struct_field(table[index], "path"))
    return table


def with_frame_folders(entries: Entries, rate: Fraction | None) -> Entries:
    """With a rate, each entry that is not named like a file is a folder of frames."""

    def is_file(uri: str) -> bool:
        return is_video(uri) or is_image(own_part(uri)) or bool(container_of(uri))

    if not rate:
        return entries
    details = zip(entries.uris, entries.column("details"), strict=True)
    return replace(entries, details=[detail if is_file(uri) else FrameFolder(rate) for uri, detail in details])


def without_secret_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if "string" in str(column.type) and (not is_text or pc.any(pc.match_substring(column, "://")).as_py()):
        return pa.table({"cells": pa.array(map(without_secrets, column.to_pylist()), column.type)})["cells"]
    return column


class _List:
    """Reads one list, a part at a time, and keeps what must be known of all its parts."""

    def __init__(self, name: str, folder: str, context: ListContext) -> None:
        self._name = name
        self._context = context
        self._options = context.options
        base = absolute(self._options.root).rstrip("/") if self._options.root else folder
        self._base = base or "/"
        self._declared: Declared | None = None
        self._used_roles: dict[str, str] = {}
        self._counts = Counter[str]()

    def parts(self, read: ReadColumns) -> Iterator[Entries]:
        archives = self._archives_at_root(read)
        if archives:
            self._base = "/"  # the paths lie within them
        # A list of members is read whole, since they must come in the order of their archives.
        for written in read(None if archives else ROWS_AT_ONCE):
            rows, columns, roles = self._with_roles(written)
            self._counts["remarks"] += columns.remarks
            if columns.lines:
                entries = self._entries(rows, columns, roles)
                yield find_in_archives(entries, archives, self._context) if archives else entries
        if not self._counts["entries"]:
            raise UsageError(f"{self._name} lists no videos")
        self._context.readings.append(self._reading())

    def _with_roles(self, rows: Columns) -> tuple[Columns, Columns, dict[str, str]]:
        """The rows that name a video; the same without a catalog's own columns; and the column for each role."""
        names_paths = self._options.path_template or "path" in (self._options.column or {})
        if conversations.conversation_column(rows.values) and not names_paths and not rows.doubtful:
            rows = conversations.with_one_medium(self._name, rows, self._context.notes)
        columns = rows
        if catalogs.is_catalog(rows):
            role = catalogs.picks_role(rows)
            self._options = replace(
                self._options, column={**({role: role} if role else {}), **(self._options.column or {})}
            )
            columns = catalogs.as_list(self._name, rows, self._context.range_unit)
        roles = assign_roles(self._name, columns, self._options) if columns.lines else {}
        if columns.doubtful:
            columns = self._without_remarks(columns, roles)
        if columns.lines:
            columns = self._without_summaries(columns, roles)
        if len(columns.lines) < len(rows.lines):
            rows = rows.only(np.flatnonzero(np.isin(rows.lines, columns.lines)).tolist())
        return rows, columns, roles

    def _entries(self, rows: Columns, columns: Columns, roles: dict[str, str]) -> Entries:
        name = self._name
        notes = self._context.notes
        entries = self._parse(columns, roles)
        self._count(entries, roles)
        if all(map(archive_kind, entries.uris)):  # no error, since `remove` takes such a list
            notes.append(f"{name} lists archives, and not videos; give those as inputs, or with a glob")
        self._blank_secret_cells(columns, entries.uris)
        in_extra = [written for written in columns.values if written not in roles.values()]
        entries.extra = self._extra(columns, in_extra)
        entries.other_columns = {written: cells for written, cells in rows.values.items() if written not in in_extra}
        if catalogs.is_catalog(rows):
            entries.details = list(catalogs.members_in(rows) or ()) or None
            entries.contents = catalogs.contents_in(rows)
            entries.facts = catalogs.facts_in(rows)
        if "label" in roles:
            entries.declared = self._declare(roles["label"], columns)
        rate = self._options.frame_folders
        entries = with_frame_folders(entries, rate)
        odd = [index for index, uri in enumerate(entries.uris) if "." not in uri[uri.rfind("/") :] and not rate]
        if 0 < len(odd) < len(entries.uris) / 2 and not self._counts["odd"]:
            self._counts["odd"] += 1
            path = public_uri(entries.uris[odd[0]])
            notes.append(f"{name}, line {columns.lines[odd[0]]}: {path} is not named like a video")
        notes += unused_ranges(name, columns, roles)
        return entries

    def _declare(self, column: str, columns: Columns) -> Declared | None:
        """All parts share one declaration."""
        earlier = self._declared.names if self._declared else ()
        declared = declared_by(self._name, column, columns.values[column], columns.metadata, earlier)
        self._declared = self._declared or declared
        if self._declared and declared:
            self._declared.names = declared.names
        return self._declared

    def _archives_at_root(self, read: ReadColumns) -> list[Location]:
        """A root that holds the list's first video is not listed, since that can take minutes."""
        root = self._options.root
        if not root:
            return []
        if not archive_kind(root):
            _, columns, roles = self._with_roles(next(read(ROWS_AT_ONCE)))
            if not columns.lines or self._has_file(columns, roles, 0):
                return []
        return archives_at(root, self._context)

    def _parse(self, columns: Columns, roles: dict[str, str]) -> Entries:
        def convert(role: str, parse: Callable[[Any], Any], given: Iterable[Any]) -> list[Any]:
            parsed: list[Any] = []
            try:
                for cell in given:
                    parsed.append(parse(cell.strip() if isinstance(cell, str) else cell))
            except ValueError as error:
                raise ListError(self._name, columns.lines[len(parsed)], f"{role} {error}") from None
            return parsed

        def optional(role: str, parse: Callable[[Any], Any]) -> list[Any] | None:
            if role not in roles:
                return None
            return convert(role, lambda cell: None if cells.is_blank(cell) else parse(cell), columns.cells(roles[role]))

        template = self._options.path_template
        if template:
            fields = sorted(cells.template_fields(template))
            names = {column_key(name): name for name in columns.values}
            missing = [key for key in fields if key not in names]
            if missing:
                raise UsageError(f"{self._name} has no column {missing[0]}, which --path-template needs")
            rows = zip(*(columns.cells(names[key]) for key in fields), strict=True)
            fill = partial(cells.Template().format, template)
            paths = convert("the template", lambda row: fill(dict(zip(fields, row, strict=True))), rows)
        else:
            paths = columns.cells(roles["path"])
        in_frames = self._context.range_unit == "frames"
        position = partial(cells.position, in_frames=in_frames, comma_divides=columns.comma_divides)
        entries = Entries(
            convert("the path", lambda path: cells.path_uri(path, self._base), paths),
            label=optional("label", cells.label),
            start=optional("start", position),
            end=optional("end", position),
            resize=optional("resize", cells.resize),
            is_from_a_list=True,
        )
        durations = optional("duration", position)
        if durations:
            spans = zip(entries.start or [None] * len(durations), durations, strict=True)
            entries.end = convert("duration", lambda span: cells.end_after(*span), spans)
        role = self._options.picks
        if role:
            parse = partial(cells.picks, are_numbers=role == "frame_numbers")
            entries.picks_role = role
            entries.picks = convert(role, parse, columns.cells(roles[role]))
        return entries

    def _without_remarks(self, columns: Columns, roles: dict[str, str]) -> Columns:
        exists = in_parallel(partial(self._has_file, columns, roles), columns.doubtful)
        verdicts = dict(zip(columns.doubtful, exists, strict=True))
        taken = [columns.lines[row] for row, verdict in verdicts.items() if verdict]
        if taken:
            others = f" (and {len(taken) - 1:,} more)" if len(taken) > 1 else ""
            cause = "starts with #, and is taken as an entry since its video exists; a remark has a space after the #"
            self._context.notes.append(f"{self._name}, line {taken[0]}{others}: {cause}")
        columns.remarks += len(verdicts) - len(taken)
        return columns.only([row for row in range(len(columns.lines)) if verdicts.get(row, True)])

    def _without_summaries(self, columns: Columns, roles: dict[str, str]) -> Columns:
        suspects = find_summary_rows(columns, roles.get("path"))
        summaries = {row for row in suspects if not self._has_file(columns, roles, row)}
        if not summaries:
            return columns
        lines = ", ".join(str(columns.lines[row]) for row in sorted(summaries)[:_LINES_NAMED])
        self._context.notes.append(
            f"{self._name}, line {lines}: passed over, since it is a row of totals such as 'Total'"
        )
        return columns.only([row for row in range(len(columns.lines)) if row not in summaries])

    def _has_file(self, columns: Columns, roles: dict[str, str], row: int) -> bool:
        with suppress(VidrayError, OSError, ValueError):
            info = Location(self._context.storage, self._parse(columns.only([row]), roles).uris[0]).info()
            return bool(info and info["type"] != "directory")
        return False

    def _blank_secret_cells(self, columns: Columns, uris: list[str]) -> None:
        """A cell that --path-template puts into a password or a signature must not go on to `extra`."""
        template = self._options.path_template
        signed_rows = [row for row, uri in enumerate(uris) if secret_spans(uri)] if template else []
        if not template or not signed_rows:
            return
        keys = cells.template_fields(template)
        names = {column_key(name): name for name in columns.values if column_key(name) in keys}
        values = {key: columns.cells(name) for key, name in names.items()}
        for row in signed_rows:
            for key in cells.Template().secret_fields(template, {key: values[key][row] for key in keys}):
                # Of `a.mp4?sig=...`, the path is no secret.
                before_query, has_query, _ = str(values[key][row]).partition("?")
                values[key][row] = before_query if has_query else None
                columns.values[names[key]] = values[key]

    def _count(self, entries: Entries, roles: dict[str, str]) -> None:
        def is_filled(role: str) -> bool:
            return not hasattr(entries, role) or any(cell is not None for cell in getattr(entries, role) or ())

        self._used_roles |= {role: name for role, name in roles.items() if is_filled(role)}
        bounds = [column for column in (entries.start, entries.end) if column]
        self._counts.update(entries=len(entries.uris), ranges=sum(map(any, zip(*bounds, strict=True))))

    def _reading(self) -> str:
        """One line that says how the list was understood."""
        count = self._counts["entries"]
        used = [f"{role}={name}" for role, name in self._used_roles.items()]
        if "path" not in self._used_roles:
            used.insert(0, "path from --path-template")
        parts = [
            f"{self._name}: {counted(count, 'entry', 'entries')}",
            ", ".join(used),
            f"{self._counts['ranges']:,} of {count:,} cut to a range",
        ]
        if self._counts["remarks"]:
            parts.append(counted(self._counts["remarks"], "remark"))
        return "; ".join(parts)

    def _extra(self, columns: Columns, others: list[str]) -> pa.Table | None:
        extra = {written: self._stored(written, columns) for written in others}
        if "extra" in extra and pa.types.is_struct(extra["extra"].type):  # a dataset's own table
            nested = extra.pop("extra")
            extra = dict(zip(nested.type.names, nested.flatten(), strict=True)) | extra
        return pa.table(extra) if extra else None

    def _stored(self, written: str, columns: Columns) -> pa.ChunkedArray:
        given = columns.values[written]
        if conversations.conversation_column(columns.values):
            given = conversations.as_written(given)
        try:
            column = pa.table({written: given})[written]
            pq.write_table(pa.table({written: column[:0]}), io.BytesIO())
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            kinds = [(type(cell), line) for cell, line in zip(given, columns.lines, strict=True) if cell is not None]
            line = next((line for kind, line in kinds if kind is not kinds[0][0]), columns.lines[0])
            cause = f"the values of {written!r} do not share a type that can be stored ({error})"
            raise ListError(self._name, line, cause) from None
        if pa.types.is_dictionary(column.type):  # each file would otherwise hold every video's value
            column = column.cast(column.type.value_type)
        return without_secret_cells(column)
