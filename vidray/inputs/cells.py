"""What one cell of a list says. Each function raises ValueError with the rest of a sentence about the cell."""

import math
import re
import string
from datetime import time, timedelta
from fractions import Fraction
from typing import Any

from ..errors import UsageError
from ..redaction import secret_spans, without_secrets
from ..settings import values
from ..storage.uris import absolute, protocol_of, resolve
from .columns import column_key

_CLOCK = re.compile(r"(-?)(?:(\d{1,9}):(?=\d\d?:))?(\d{1,9}):([0-5]?\d(?:\.\d*)?)")
_ISO_DURATION = re.compile(r"()PT(?:(\d{1,9})H)?(?:(\d{1,9})M)?(\d{1,9}(?:\.\d*)?)S")
_LARGEST_POSITION = 1e15


def is_blank(cell: Any) -> bool:
    return cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell))


def path_uri(path: Any, base: str) -> str:
    if not isinstance(path, str) or not path:
        raise ValueError("is empty" if is_blank(path) else "is not text")
    if "\n" in path:
        raise ValueError("runs over several lines; is a quote left open?")
    if path[0] in "\"'" and path[-1] == path[0] and len(path) > 2:
        path = path[1:-1]
    if ":" in path and (protocol_of(path) != "file" or path.startswith("file://")):
        return absolute(path)
    if "/" not in path:
        path = path.replace("\\", "/")
    return resolve(base, path)


def label(cell: Any) -> str:
    if isinstance(cell, list | dict):
        raise ValueError("must be one number or text; give a column of several labels another name")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else without_secrets(cell))


def resize(cell: Any) -> str:
    try:
        size = values.size_or_source(cell)
    except ValueError as error:
        raise ValueError(f"must be {error}, not {cell!r}") from None
    return size if size == "source" else f"{size[0]}x{size[1]}"


def position(cell: Any, in_frames: bool, comma_divides: bool) -> float:
    written = str(cell if not isinstance(cell, time | timedelta) else getattr(cell, "total_seconds", cell.__str__)())
    if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", written) and (in_frames or (comma_divides and "," in written)):
        raise ValueError(
            f"{written!r} could be thousands or a fraction; write it without the separator, or with a point"
        )
    text = written.replace(",", ".")
    if not in_frames and (clock := _CLOCK.fullmatch(text) or _ISO_DURATION.fullmatch(text)):
        seconds = 3600 * int(clock[2] or 0) + 60 * int(clock[3] or 0) + Fraction(clock[4])
        return float(-seconds if clock[1] else seconds)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) and (float(text).is_integer() or not in_frames):
        if abs(float(text)) > _LARGEST_POSITION:
            raise ValueError(f"must be under {_LARGEST_POSITION:g}")
        return float(text)
    allowed = "a whole number of frames" if in_frames else "seconds, as in 62.5 or 00:01:02.5"
    raise ValueError(f"must be {allowed}, not {written!r}")


def picks(cell: Any, are_numbers: bool) -> list[float]:
    """`[0, 1.5]`, `0 1.5`, or a typed list. -1 stands in a dataset's padded slots, and picks nothing."""
    items = [] if is_blank(cell) else cell if isinstance(cell, list) else re.findall(r"[^\s,;()\[\]]+", str(cell))
    chosen = [number for item in items if (number := position(item, are_numbers, False)) != -1]
    return list(map(int, chosen)) if are_numbers else chosen


def end_after(start: float | None, duration: float | None) -> float | None:
    if duration is None:
        return None
    if duration <= 0:
        raise ValueError(f"must be above 0, not {duration:g}")
    end = float(values.exact(start or 0.0) + values.exact(duration))
    return min(end, 0.0) if start and start < 0 else end


def template_fields(template: str | None) -> set[str]:
    try:
        fields = {column_key(field) for _, field, _, _ in string.Formatter().parse(template or "") if field is not None}
    except ValueError as error:
        raise UsageError(f"--path-template cannot be read: {error}") from None
    if re.search(r"{[^}]*:[^}]*(\d{4}|{)", template or ""):
        raise UsageError("--path-template takes widths up to 999")
    if template and (not fields or "" in fields):
        raise UsageError("--path-template must name columns in braces, as in {label}/{id}.mp4")
    return fields


class Template(string.Formatter):
    """Fields are column names and nothing else, and a text cell counts as a number where the format asks for one."""

    def secret_fields(self, template: str, row: dict[str, Any]) -> set[str]:
        """The columns whose cells land in the password or the signature of this row's address."""
        address = ""
        places = []
        for literal, field, format_spec, conversion in self.parse(template):
            address += literal
            if field is not None:
                cell = self.convert_field(self.get_field(field, [row], {})[0], conversion)
                text = self.format_field(cell, format_spec or "")
                if not secret_spans(text):  # else the cell is an address, and loses only its secrets
                    places.append((column_key(field), len(address), len(address) + len(text)))
                address += text
        spans = secret_spans(address)
        return {name for name, start, stop in places if any(start < end and begin < stop for begin, end in spans)}

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[Any, str]:
        cell = args[0][column_key(field_name)]
        if is_blank(cell):
            raise ValueError(f"needs {field_name}, which is empty")
        return cell.strip() if isinstance(cell, str) else cell, field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        if not format_spec.endswith(("d", "f")):
            return format(value, format_spec)
        try:
            number = None if re.search(r"[eE][-+]?\d{3}", str(value)) else Fraction(str(value).replace(",", "."))
        except (ValueError, ZeroDivisionError):
            number = None
        if number is None or (format_spec.endswith("d") and number.denominator != 1):
            raise ValueError(f"cannot write {value!r} as :{format_spec}")
        return format(int(number) if format_spec.endswith("d") else float(number), format_spec)
