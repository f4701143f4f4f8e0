"""Each kind of list, read into named columns. What the columns mean is for lists.py."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ..errors import UsageError
from .arrow_views import without_views
from .columns import PATH_NAMES, Columns
from .dali_lines import read_dali, read_words
from .text import ListError, content, decode_text, read_lines, without_fence
from .text_tables import find_delimiter, find_header, read_headerless, read_table

_TEXT = (".txt", ".list", ".csv", ".tsv", ".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
LIST_EXTENSIONS = (*_TEXT, *(extension + ".gz" for extension in _TEXT), ".parquet", *WORKBOOKS)
MAX_UNPACKED_BYTES = 1 << 30
_AN_OBJECT = 'one object, such as {"path": "a.mp4"}'


def read_columns(
    name: str, extension: str, data: bytes, path_keys: set[str], header: tuple[str, ...] | None, notes: list[str]
) -> Columns:
    """`path_keys` are the columns from which the user says that paths come."""
    if extension in WORKBOOKS:
        raise UsageError(f"{name} is a workbook; save its sheet as CSV (UTF-8), and give that")
    if extension.endswith(".gz"):
        extension = extension.removesuffix(".gz")
        data = _unpacked(name, data)
    if header and extension in (".json", ".jsonl", ".ndjson"):
        raise UsageError(f"--header is for text lists without one, and {name} names its own columns")
    if extension == ".json":
        lines = decode_text(name, data, notes).lstrip("\ufeff").split("\n")
        return _read_json(name, "\n".join(without_fence(name, lines, notes)))
    lines = read_lines(name, data, notes)
    if extension in (".jsonl", ".ndjson"):
        return _read_json_lines(name, lines)
    is_table = extension in (".csv", ".tsv")
    delimiters = ",;\t|" if extension == ".csv" else "\t,;|"
    if header:
        delimiter = find_delimiter(lines, delimiters, is_table)
        return (
            read_headerless(name, lines, delimiter, header, notes)
            if delimiter
            else read_words(name, lines, header, notes)
        )
    found = find_header(lines, path_keys, delimiters)
    if found and (is_table or len(found[2]) > 1 or path_keys):
        return read_table(name, lines, *found, path_keys)
    if path_keys:
        wanted = ", ".join(sorted(path_keys))
        raise ListError(name, 1, f"no header has the template's columns, or --column path: {wanted}; or use --header")
    for number, line in content(lines) if is_table else ():
        if re.search("[,;\t|]", line.strip(",;\t| ")) and not line.startswith("#"):
            advice = "name the columns with --header, or the path with --column path=NAME or --path-template"
            raise ListError(name, number, f"no header names a path column ({', '.join(PATH_NAMES[:6])}); {advice}")
    return read_dali(name, lines, notes)


def table_columns(table: pa.Table) -> Columns:
    metadata = table.schema.metadata or {}
    table = without_views(table)
    values = {column: table[column] for column in table.column_names if not column.startswith("__index_level_")}
    return Columns(values, range(1, len(table) + 1), metadata=metadata)


def _unpacked(name: str, data: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as file:
            text = file.read(MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{name} is not a whole gzip file: {error}") from None
    if len(text) > MAX_UNPACKED_BYTES:
        raise UsageError(f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; split it, or unpack it first")
    return text


def _read_json(name: str, text: str) -> Columns:
    text = text.rstrip("\x1a")
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        if re.match(r"\s*{.*}\s*\n\s*{", text):  # pandas and Hugging Face give JSON Lines this extension
            return _read_json_lines(name, text.split("\n"))
        raise ListError(name, getattr(error, "lineno", 1), f"not valid JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(rows, list):
        arrays = [key for key, value in rows.items() if isinstance(value, list)] if isinstance(rows, dict) else []
        advice = f"save one of its arrays ({', '.join(arrays[:5])}) alone" if arrays else "save it so"
        raise UsageError(f"{name} must hold an array with an object for each entry; {advice}, as .json or .jsonl")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise UsageError(f"{name}: item {number} of the array must be {_AN_OBJECT}")
    return object_columns(enumerate(rows, 1))


def _read_json_lines(name: str, lines: list[str]) -> Columns:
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
    columns = object_columns(objects())
    columns.remarks = len(remarks)
    return columns


def object_columns(rows: Iterable[tuple[int, dict[str, Any]]]) -> Columns:
    values: dict[str, list[Any]] = {}
    numbers: list[int] = []
    for number, row in rows:
        for key in [key for key in row if key not in values]:
            values[key] = [None] * len(numbers)
        for key, column in values.items():
            column.append(row.get(key))
        numbers.append(number)
    return Columns(values, numbers)
