"""Each kind of list file, read into named columns. What the columns mean is for lists.py."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import UsageError
from .text import MAX_LINE_CHARACTERS, ListError, read_lines

LIST_EXTENSIONS = (".txt", ".csv", ".tsv", ".jsonl", ".parquet")
VIDEO_EXTENSIONS = tuple(
    "." + extension
    for extension in """264 265 3g2 3gp asf avc avi divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mjpg
    mkv mod mov mp4 mpe mpeg mpg mts mxf nut obu ogv qt rm rmvb ts vob webm wmv y4m""".split()  # noqa: SIM905
)
PATH_NAMES = ("path", "file", "filename", "video", "video_path", "url", "file_name", "file_path", "filepath")
DALI_COLUMNS = ("path", "label", "start", "end")
_HEADER_WITHIN_LINES = 50
_VIDEO_END = re.compile(rf"(?:{'|'.join(map(re.escape, VIDEO_EXTENSIONS))})(?:\?\S*)?(?=$|[\s,;|\"'])", re.IGNORECASE)
_WORD = re.compile(r"\"([^\"]*)\"|'([^']*)'(?!\S)|(\S+)")


@dataclass
class Columns:
    values: dict[str, Any]  # Python lists, or Arrow arrays from Parquet
    lines: Sequence[int]  # each row's line in the file
    comma_divides: bool = False  # so a comma in a number may mark thousands


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_columns(name: str, data: bytes, template_fields: set[str], notes: list[str]) -> Columns:
    extension = name[name.rindex(".") :].lower()
    if extension == ".parquet":
        return _read_parquet(name, data)
    lines = read_lines(name, data, notes)
    if extension == ".jsonl":
        return _read_json_lines(name, lines)
    header = _find_header(lines, template_fields, "\t,;|" if extension != ".csv" else ",;\t|")
    if header and (extension != ".txt" or len(header[2]) > 1 or template_fields):
        return _read_table(name, lines, *header, template_fields)
    if template_fields:
        raise ListError(name, 1, f"no header has the template's columns: {', '.join(sorted(template_fields))}")
    for number, line in _content(lines) if extension != ".txt" else ():
        if re.search("[,;\t|]", line.strip(",;\t| ")) and not line.startswith("#"):
            cause = f"no header names a path column ({', '.join(PATH_NAMES[:6])}); add one, or use --path-template"
            raise ListError(name, number, cause)
    return _read_dali(name, lines, notes)


def _content(lines: list[str]) -> Iterator[tuple[int, str]]:
    return ((number, stripped) for number, line in enumerate(lines, 1) if (stripped := line.strip()))


def _read_parquet(name: str, data: bytes) -> Columns:
    try:
        table = pq.ParquetFile(io.BytesIO(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{name} is not a Parquet file: {error}") from None
    values = {column: table[column] for column in table.column_names if not column.startswith("__index_level_")}
    return Columns(values, range(1, len(table) + 1))


def _read_json_lines(name: str, lines: list[str]) -> Columns:
    values: dict[str, list[Any]] = {}
    numbers: list[int] = []
    for number, line in _content(lines):
        if line.startswith(("#", "//")):
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ListError(name, number, f"not valid JSON: {getattr(error, 'msg', error)}") from None
        if not isinstance(row, dict):
            raise ListError(name, number, 'each line must be one object, such as {"path": "a.mp4"}')
        for key in [key for key in row if key not in values]:
            values[key] = [None] * len(numbers)
        for key, column in values.items():
            column.append(row.get(key))
        numbers.append(number)
    return Columns(values, numbers)


def _find_header(lines: list[str], template_fields: set[str], delimiters: str) -> tuple[int, str, list[str]] | None:
    """The header's line number, its delimiter and its names. A title or comments may stand above it."""
    best, best_score = None, (False, False)
    for number, line in _content(lines[:_HEADER_WITHIN_LINES]):
        if _VIDEO_END.search(line) and not line.startswith("#") and best:
            break
        for delimiter in delimiters:
            cells = next(csv.reader([lines[number - 1].lstrip("#")], delimiter=delimiter, skipinitialspace=True))
            keys = [column_key(cell) for cell in cells]
            named = template_fields <= set(keys) if template_fields else not set(keys).isdisjoint(PATH_NAMES)
            score = (not line.startswith("#"), sum(map(bool, keys)) > 1)
            if named and not any(map(_VIDEO_END.search, cells)) and (not best or score > best_score):
                best, best_score = (number, delimiter, keys), score
    return best


def _read_table(
    name: str, lines: list[str], header_line: int, delimiter: str, keys: list[str], template_fields: set[str]
) -> Columns:
    for number, line in _content(lines[: header_line - 1]):
        if _VIDEO_END.search(line) and not line.startswith("#"):
            raise ListError(name, number, f"a video is named above the header, which is on line {header_line}")
    if repeated := {key for key in keys if key and keys.count(key) > 1}:
        raise ListError(name, header_line, f"two columns are named {min(repeated)}")
    header = lines[header_line - 1]
    is_spaced = delimiter + " " in header or " " + delimiter in header
    # Where a caption comes first, a line that starts with # may be a row.
    hash_may_be_data = keys[0] not in (*PATH_NAMES, *DALI_COLUMNS, *template_fields)
    columns: list[list[str]] = [[] for _ in keys]
    numbers = []
    for number, cells in _split_rows(name, lines, header_line, delimiter, is_spaced, len(keys) * hash_may_be_data):
        if column_key(cells[0]) == keys[0] and list(map(column_key, cells)) == keys:  # from joining two lists
            continue
        if any(cell.strip() for cell in cells[len(keys) :]):
            cause = f"{len(cells)} cells under a header of {len(keys)}; put quotes round a cell with {delimiter!r}"
            raise ListError(name, number, cause)
        if len(cells) < len(keys) and len(cells) == 1 and re.search(_VIDEO_END.pattern + "[,;\t|]", cells[0]):
            raise ListError(name, number, f"the header divides its cells with {delimiter!r}, and this line does not")
        for column, cell in zip(columns, cells + [""] * (len(keys) - len(cells)), strict=False):
            column.append(cell.strip() if is_spaced else cell)
        numbers.append(number)
    named = {key or f"column_{index}": column for index, (key, column) in enumerate(zip(keys, columns, strict=True), 1)}
    values = {key: column for key, column in named.items() if key in keys or any(map(str.strip, column))}
    return Columns(values, numbers, delimiter == ",")


def _split_rows(
    name: str, lines: list[str], position: int, delimiter: str, is_spaced: bool, hash_row_cells: int
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    while position < len(lines):
        line, number = lines[position], position + 1
        position += 1
        if line.lstrip().startswith("#") and not 1 < hash_row_cells <= line.count(delimiter) + 1:
            continue
        cells = line.split(delimiter)
        if '"' in line:
            rest = (lines[index].rstrip(" ") + "\n" for index in range(number - 1, len(lines)))
            if is_spaced:
                rest = (re.sub(f'" +(?={re.escape(delimiter)})', '"', text) for text in rest)
            reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
            try:
                cells = next(reader)
                position += reader.line_num - 1
            except csv.Error as error:
                if delimiter != "\t":  # tab-separated files often leave quotes as they are
                    raise ListError(name, number, f"a quote is not closed where its cell ends ({error})") from None
        if any(map(str.strip, cells)):
            yield number, cells


def _read_dali(name: str, lines: list[str], notes: list[str]) -> Columns:
    columns: list[list[str]] = [[] for _ in DALI_COLUMNS]
    numbers: list[int] = []
    names_videos = any(map(_VIDEO_END.search, lines[:_HEADER_WITHIN_LINES]))
    for number, line in _content(lines):
        if line.startswith("#") or not (line := line.strip(",;\t| ")):
            continue
        if not numbers and names_videos and not re.search(r"\.\w*[A-Za-z]|^\S*/", line):
            words = line.lower().split()
            if (
                words[0] in PATH_NAMES
                and {*words[1:]} & {*DALI_COLUMNS}
                and words[1:] != [*DALI_COLUMNS[1 : len(words)]]
            ):
                raise ListError(name, number, "a .txt list's columns are path, label, start, end; use a CSV for others")
            notes.append(f"{name}, line {number}: taken for a title or header, since it names no file")
            continue
        try:
            cells = _split_dali_line(line)
        except ValueError as error:
            raise ListError(name, number, str(error)) from None
        for column, cell in zip(columns, [*cells, "", "", ""], strict=False):
            column.append(cell)
        numbers.append(number)
    return Columns(dict(zip(DALI_COLUMNS, columns, strict=True)), numbers)


def _split_dali_line(line: str) -> list[str]:
    ends = [] if line[0] in "\"'" else list(_VIDEO_END.finditer(line.partition(" # ")[0]))
    if len(ends) > 1:
        raise ValueError("the line names more than one video; put quotes round the path")
    cells, rest = ([line[: ends[0].end()]], line[ends[0].end() :]) if ends else ([], line)
    if ends and rest[:1].strip():
        raise ValueError("cells are divided by something other than spaces; save the list as a CSV with a header")
    rest = re.sub(r"\s#(\s.*|[^\d\s].*)?$", "", rest)
    if "\t" in rest.strip() or rest.startswith("\t"):
        cells += [cell.strip().strip('"') for cell in rest.removeprefix("\t").split("\t")]
    else:
        cells += ["".join(groups) for groups in _WORD.findall(rest)]
    if len(cells) > len(DALI_COLUMNS):
        raise ValueError("more cells than path, label, start, end; put quotes round a path or label with spaces")
    if not ends and line[0] not in "\"'" and len(cells) > 1 and "." not in cells[0] and not cells[1].isdecimal():
        raise ValueError("cannot tell where the path ends; put quotes round it")
    return cells
