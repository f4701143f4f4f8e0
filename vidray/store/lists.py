"""What a list's columns mean: each row's path, label, range and size, and the rest as `extra`."""

import io
import math
import os
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from datetime import time, timedelta
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .. import values
from ..errors import UsageError
from ..settings import Settings
from .list_formats import PATH_NAMES, Columns, column_key, read_columns
from .location import Location, absolute, protocol_of
from .secrets import public_uri, without_signed_urls
from .text import ListError

_MEANINGFUL = ("label", "start", "end", "resize")
_CLOCK = re.compile(r"(-?)(?:(\d+):(?=\d\d?:))?(\d+):([0-5]?\d(?:\.\d*)?)")


@dataclass
class Entries:
    """Inputs in order. A column that none of them has is None."""

    uris: list[str]
    sizes: list[int] | None = None
    label: list[str | None] | None = None
    start: list[float | None] | None = None
    end: list[float | None] | None = None
    resize: list[str | None] | None = None
    extra: pa.Table | None = None


def read_list(location: Location, settings: Settings, notes: list[str]) -> Entries:
    name, template = str(location), settings.path_template
    columns = read_columns(name, location.read(), _template_fields(template), notes)
    if not columns.lines:
        raise UsageError(f"{name} lists no videos")
    names: dict[str, str] = {}
    for written in columns.values:
        if (key := column_key(written)) in names and key in (*PATH_NAMES, *_MEANINGFUL):
            raise ListError(name, columns.lines[0], f"both {names[key]!r} and {written!r} are given")
        names[key] = written

    def convert(key: str, parse: Callable[[Any], Any], cells: list[Any]) -> list[Any]:
        parsed: list[Any] = []
        try:
            for cell in cells:
                parsed.append(parse(cell.strip() if isinstance(cell, str) else cell))
        except ValueError as error:
            raise ListError(name, columns.lines[len(parsed)], f"{key} {error}") from None
        return parsed

    def optional(key: str, parse: Callable[[Any], Any]) -> list[Any] | None:
        if key not in names:
            return None
        return convert(key, lambda cell: None if _is_blank(cell) else parse(cell), _cells(columns, names[key]))

    base = absolute(settings.root) if settings.root else public_uri(location.uri).rpartition("/")[0]
    if template:
        path_key, fields = None, sorted(_template_fields(template))
        if missing := [field for field in fields if field not in names]:
            raise UsageError(f"{name} has no column {missing[0]}, which --path-template needs")
        rows = list(zip(*(_cells(columns, names[field]) for field in fields), strict=True))
        paths = convert(
            "the template", lambda row: _Template().format(template, dict(zip(fields, row, strict=True))), rows
        )
    else:
        path_key = _path_key(name, list(names))
        paths = _cells(columns, names[path_key])

    uris = convert("the path", lambda path: _resolve(path, base), paths)
    odd = [index for index, uri in enumerate(uris) if "." not in uri[uri.rfind("/") :]]
    if 0 < len(odd) < len(uris) / 2:  # such as a row of totals
        notes.append(f"{name}, line {columns.lines[odd[0]]}: {public_uri(uris[odd[0]])} is not named like a video")

    in_frames = settings.range_unit == "frames"
    others = [written for written in columns.values if column_key(written) not in (path_key, *_MEANINGFUL)]
    return Entries(
        uris,
        label=optional("label", _label),
        start=optional("start", lambda cell: _position(cell, in_frames, columns.comma_divides)),
        end=optional("end", lambda cell: _position(cell, in_frames, columns.comma_divides)),
        resize=optional("resize", _resize),
        extra=pa.table({written: _extra(name, written, columns) for written in others}) if others else None,
    )


def _cells(columns: Columns, written: str) -> list[Any]:
    cells = columns.values[written]
    return cells if isinstance(cells, list) else cells.to_pylist()


def _is_blank(cell: Any) -> bool:
    return cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell))


def _path_key(name: str, keys: list[str]) -> str:
    found = ["path"] if "path" in keys else [key for key in keys if key in PATH_NAMES]
    if not found:
        raise UsageError(f"{name} has no path column ({', '.join(PATH_NAMES[:6])}); add one, or use --path-template")
    if len(found) > 1:
        hint = f"choose with --path-template '{{{found[0]}}}'"
        raise ListError(name, 1, f"both {found[0]} and {found[1]} could be the path; {hint}")
    return found[0]


def _resolve(path: Any, base: str) -> str:
    if not isinstance(path, str) or not path:
        raise ValueError("is empty" if _is_blank(path) else "is not text")
    if "\n" in path:
        raise ValueError("runs over several lines; is a quote left open?")
    if path[0] in "\"'" and path[-1] == path[0] and len(path) > 2:
        path = path[1:-1]
    if "://" in path and (protocol_of(path) != "file" or path.startswith("file://")):
        return absolute(path)
    if "/" not in path:
        path = path.replace("\\", "/")
    if protocol_of(base) == "file":
        return os.path.normpath(os.path.join(base, os.path.expanduser(path) if path.startswith("~/") else path))
    if path.startswith("/"):
        return path
    protocol, _, folder = base.partition("://")
    return f"{protocol}://{os.path.normpath(f'{folder}/{path}')}"


def _label(cell: Any) -> str:
    if isinstance(cell, list | dict):
        raise ValueError("must be one number or text; give a column of several labels another name")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _resize(cell: Any) -> str:
    try:
        size = values.size_or_source(cell)
    except ValueError as error:
        raise ValueError(f"must be {error}, not {cell!r}") from None
    return size if size == "source" else f"{size[0]}x{size[1]}"


def _position(cell: Any, in_frames: bool, comma_divides: bool) -> float:
    written = str(cell if not isinstance(cell, time | timedelta) else getattr(cell, "total_seconds", cell.__str__)())
    if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", written) and (in_frames or (comma_divides and "," in written)):
        raise ValueError(
            f"{written!r} could be thousands or a fraction; write it without the separator, or with a point"
        )
    text = written.replace(",", ".")
    if not in_frames and (clock := _CLOCK.fullmatch(text)):
        seconds = 3600 * int(clock[2] or 0) + 60 * int(clock[3]) + Fraction(clock[4])
        return float(-seconds if clock[1] else seconds)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) and (float(text).is_integer() or not in_frames):
        return float(text)
    allowed = "a whole number of frames" if in_frames else "seconds, as in 62.5 or 00:01:02.5"
    raise ValueError(f"must be {allowed}, not {written!r}")


def _extra(name: str, written: str, columns: Columns) -> pa.ChunkedArray:
    cells = columns.values[written]
    try:
        column = pa.chunked_array([cells]) if isinstance(cells, list) else cells
        pq.write_table(pa.table({written: column[:0]}), io.BytesIO())
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        kinds = [(type(cell), line) for cell, line in zip(cells, columns.lines, strict=True) if cell is not None]
        line = next((line for kind, line in kinds if kind is not kinds[0][0]), columns.lines[0])
        raise ListError(
            name, line, f"the values of {written!r} do not share a type that can be stored ({error})"
        ) from None
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if "string" in str(column.type) and (not is_text or pc.any(pc.match_substring(column, "://")).as_py()):
        return pa.chunked_array([list(map(without_signed_urls, column.to_pylist()))], column.type)
    return column


def _template_fields(template: str | None) -> set[str]:
    try:
        fields = {column_key(field) for _, field, _, _ in string.Formatter().parse(template or "") if field is not None}
    except ValueError as error:
        raise UsageError(f"--path-template cannot be read: {error}") from None
    if template and (not fields or "" in fields):
        raise UsageError("--path-template must name columns in braces, as in {label}/{id}.mp4")
    return fields


class _Template(string.Formatter):
    """Fields are column names and nothing else, and a text cell counts as a number where the format asks for one."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[Any, str]:
        if _is_blank(cell := args[0][column_key(field_name)]):
            raise ValueError(f"needs {field_name}, which is empty")
        return cell.strip() if isinstance(cell, str) else cell, field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        if not format_spec.endswith(("d", "f")):
            return format(value, format_spec)
        try:
            number = Fraction(str(value).replace(",", "."))
        except (ValueError, ZeroDivisionError):
            number = None
        if number is None or (format_spec.endswith("d") and number.denominator != 1):
            raise ValueError(f"cannot write {value!r} as :{format_spec}")
        return format(int(number) if format_spec.endswith("d") else float(number), format_spec)
