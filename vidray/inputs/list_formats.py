"""Each kind of list, read into named columns. What the columns mean is for lists.py."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import IO, Any

import pyarrow as pa

from ..errors import UsageError
from ..storage.files import Scratch
from ..storage.location import Location
from .arrow_views import without_views
from .columns import PATH_NAMES, Columns, in_parts
from .dali_lines import read_dali, read_words
from .text import Lines, ListError, content, decode_text, read_lines, without_fence
from .text_tables import find_delimiter, find_header, read_headerless, read_table

_TEXT = (".txt", ".list", ".csv", ".tsv", ".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
LIST_EXTENSIONS = (*_TEXT, *(extension + ".gz" for extension in _TEXT), ".parquet", *WORKBOOKS)
MAX_UNPACKED_BYTES = 32 << 30
MAX_JSON_BYTES = 4 << 30  # an array is read whole
_PIECE_BYTES = 16 << 20
_AN_OBJECT = 'one object, such as {"path": "a.mp4"}'


def open_text_list(location: Location, extension: str) -> IO[bytes]:
    """The list's bytes, unpacked, on this machine."""
    if extension in WORKBOOKS:
        raise UsageError(f"{location} is a workbook; save its sheet as CSV (UTF-8), and give that")
    file = location.local_copy(Scratch())
    if not extension.endswith(".gz"):
        return file
    unpacked = Scratch()
    try:
        with closing(file), gzip.open(file) as packed:
            while piece := packed.read(_PIECE_BYTES):
                if unpacked.tell() + len(piece) > MAX_UNPACKED_BYTES:
                    raise UsageError(f"{location} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; split it")
                unpacked.write(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{location} cannot be unpacked as a whole gzip file: {error}") from None
    return unpacked


def read_columns(
    name: str,
    extension: str,
    file: IO[bytes],
    path_keys: set[str],
    header: tuple[str, ...] | None,
    notes: list[str],
    size: int | None,
) -> Iterator[Columns]:
    """`size` rows at a time. `path_keys` are the columns from which the user says that paths come."""
    extension = extension.removesuffix(".gz")
    if header and extension in (".json", ".jsonl", ".ndjson"):
        raise UsageError(f"--header is for text lists without one, and {name} names its own columns")
    if extension == ".json":
        return iter([_read_json(name, file, notes)])
    lines = read_lines(name, file, notes)
    if extension in (".jsonl", ".ndjson"):
        return _read_json_lines(name, lines, size)
    is_table = extension in (".csv", ".tsv")
    delimiters = ",;\t|" if extension == ".csv" else "\t,;|"
    if header:
        delimiter = find_delimiter(lines, delimiters, is_table)
        if delimiter:
            return read_headerless(name, lines, delimiter, header, notes, size)
        return read_words(name, lines, header, notes, size)
    found = find_header(lines, path_keys, delimiters)
    if found and (is_table or len(found[2]) > 1 or path_keys):
        return read_table(name, lines, *found, path_keys, size)
    if path_keys:
        wanted = ", ".join(sorted(path_keys))
        raise ListError(name, 1, f"no header has the template's columns, or --column path: {wanted}; or use --header")
    if is_table:
        _require_one_column(name, lines)
        lines = read_lines(name, file, notes)
    return read_dali(name, lines, notes, size)


def _require_one_column(name: str, lines: Lines) -> None:
    for number, line in content(lines):
        if re.search("[,;\t|]", line.strip(",;\t| ")) and not line.startswith("#"):
            advice = "name the columns with --header, or the path with --column path=NAME or --path-template"
            raise ListError(name, number, f"no header names a path column ({', '.join(PATH_NAMES[:6])}); {advice}")


def table_columns(table: pa.Table, first_line: int = 1) -> Columns:
    metadata = table.schema.metadata or {}
    table = without_views(table)
    values = {column: table[column] for column in table.column_names if not column.startswith("__index_level_")}
    return Columns(values, range(first_line, first_line + len(table)), metadata=metadata)


def _read_json(name: str, file: IO[bytes], notes: list[str]) -> Columns:
    if file.seek(0, os.SEEK_END) > MAX_JSON_BYTES:
        raise UsageError(
            f"{name} has over {MAX_JSON_BYTES >> 30} GiB; save it as .jsonl or .parquet, which are streamed"
        )
    file.seek(0)
    lines = without_fence(name, decode_text(name, file.read(), notes).lstrip("\ufeff").split("\n"), notes)
    text = "\n".join(lines).rstrip("\x1a")
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        if re.match(r"\s*{.*}\s*\n\s*{", text):  # pandas and Hugging Face give JSON Lines this extension
            return next(_read_json_lines(name, enumerate(text.split("\n"), 1), None))
        raise ListError(name, getattr(error, "lineno", 1), f"not valid JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(rows, list):
        arrays = [key for key, value in rows.items() if isinstance(value, list)] if isinstance(rows, dict) else []
        advice = f"save one of its arrays ({', '.join(arrays[:5])}) alone" if arrays else "save it so"
        raise UsageError(f"{name} must hold an array with an object for each entry; {advice}, as .json or .jsonl")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise UsageError(f"{name}: item {number} of the array must be {_AN_OBJECT}")
    return object_columns(enumerate(rows, 1))


def _read_json_lines(name: str, lines: Lines, size: int | None) -> Iterator[Columns]:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in content(lines):
            if line.startswith(("#", "//")):
                remarks.append(number)
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise ListError(name, number, f"not valid JSON: {getattr(error, 'msg', error)}") from None
            if not isinstance(row, dict):
                raise ListError(name, number, f"each line must be {_AN_OBJECT}")
            yield number, row

    remarks: list[int] = []
    names: list[str] = []
    for rows in in_parts(objects(), size):
        columns = object_columns(rows, names)
        columns.remarks = len(remarks)
        remarks.clear()
        names = list(columns.values)
        yield columns


def object_columns(rows: Iterable[tuple[int, dict[str, Any]]], earlier_names: Iterable[str] = ()) -> Columns:
    values: dict[str, list[Any]] = {name: [] for name in earlier_names}
    numbers: list[int] = []
    for number, row in rows:
        for key in [key for key in row if key not in values]:
            values[key] = [None] * len(numbers)
        for key, column in values.items():
            column.append(row.get(key))
        numbers.append(number)
    return Columns(values, numbers)
