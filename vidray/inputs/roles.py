"""Which column of a list plays which role, and which ones look meant for a role that they do not have."""

import re
from collections.abc import Iterator, Mapping

from ..errors import UsageError
from ..settings import ListOptions
from ..settings.values import PICKS
from ..words import suggestion
from .cells import is_blank
from .columns import PATH_NAMES, Columns, column_key
from .text import ListError

_BY_NAME = ("label", "start", "end", "resize")
_UNITS = r"(?:_?(?:time(?:stamp)?s?|frames?|s|secs?|seconds?|ms|idx|index|\(\w+\))|^t|^clip|^video|^segment)*"
_LOOKS_LIKE = {
    "start": re.compile(rf"{_UNITS}_?(start|begin|onset){_UNITS}|from|t0"),
    "end": re.compile(rf"{_UNITS}_?(end|stop|finish|offset){_UNITS}|to|t1"),
    "duration": re.compile(rf"{_UNITS}_?(duration|length){_UNITS}"),
    "frame_numbers": re.compile(r"frame_?(numbers|indices|indexes|ids)|frames"),
    "ranges": re.compile(r"(timestamp|segment|range|span|interval|window)s?|times|actions|relevant_windows"),
}


def assign_roles(name: str, columns: Columns, options: ListOptions) -> dict[str, str]:
    """From each role to its column's name as written. With --path-template there is no path."""
    asked = options.column or {}
    names: dict[str, str] = {}  # as written, by key
    meaningful = {*PATH_NAMES, *_BY_NAME, *map(column_key, asked.values())}
    for written in columns.values:
        key = column_key(written)
        if key in names and key in meaningful:
            raise ListError(name, columns.lines[0], f"both {names[key]!r} and {written!r} are given")
        names[key] = written
    for role, wanted in asked.items():
        if column_key(wanted) not in names:
            hint = suggestion(column_key(wanted), names) or f"; it has {', '.join(list(names)[:20])}"
            raise UsageError(f"{name} has no column {wanted}, which --column {role} names{hint}")
    roles = {role: names[column_key(wanted)] for role, wanted in asked.items()}
    free = {key: written for key, written in names.items() if written not in roles.values()}
    if "path" not in roles and not options.path_template:
        roles = {"path": names[_path_key(name, list(free) if free.keys() & PATH_NAMES else list(names))], **roles}
    displaced = {"start", "end"} if roles.keys() & PICKS else {"end"} if "duration" in roles else set()
    return roles | {role: free[role] for role in _BY_NAME if role in free and role not in {*roles, *displaced}}


def unused_ranges(name: str, columns: Columns, roles: Mapping[str, str]) -> Iterator[str]:
    unused = [written for written in columns.values if written not in roles.values()]
    if roles.keys() & PICKS:
        bounds_given = [written for written in unused if column_key(written) in ("start", "end")]
        if any(not is_blank(cell) for written in bounds_given for cell in columns.cells(written)):
            names = " and ".join(bounds_given)
            yield f"{name}: the range in {names} is not used, and goes to extra; picks count from the video's start"
        return
    if "start" in roles and roles.keys() & {"end", "duration"}:
        return
    alike = {
        role: [written for written in unused if pattern.fullmatch(column_key(written))]
        for role, pattern in _LOOKS_LIKE.items()
        if role not in roles
    }
    bounds = {role: alike[role][0] for role in ("start", "end") if alike.get(role)}
    if "end" not in {*roles, *bounds} and "start" in {*roles, *bounds} and alike.get("duration"):
        bounds["duration"] = alike["duration"][0]
    if bounds:
        flags = " ".join(f"--column {role}={column_key(written)}" for role, written in bounds.items())
        yield f"{name}: {' and '.join(bounds.values())} cut no video, and go to extra; to cut there, add {flags}"
    for written in alike["ranges"] if not bounds else ():
        advice = f"each range needs a row with start and end, and --column timestamps={written} picks single frames"
        yield f"{name}: {written} is not used, and goes to extra; {advice}"
    for written in alike["frame_numbers"]:
        if re.search(r"\d[\s,]+\d", str(columns.values[written][0])):
            yield f"{name}: {written} is not used, and goes to extra; --column frame_numbers={written} would use it"


def _path_key(name: str, keys: list[str]) -> str:
    found = ["path"] if "path" in keys else [key for key in keys if key in PATH_NAMES]
    if not found:
        advice = "name it with --column path=NAME, or use --path-template"
        raise UsageError(f"{name} has no path column ({', '.join(PATH_NAMES[:6])}); {advice}")
    if len(found) > 1:
        raise ListError(
            name, 1, f"both {found[0]} and {found[1]} could be the path; choose with --column path={found[0]}"
        )
    return found[0]
