"""The entry that a call such as `read_video` describes with its arguments."""

import math
import os
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from ..errors import UsageError
from ..plan.entry import Entry
from ..storage.location import Location, Storage
from .keys import source_name


def locate_video(path: Any, storage: Storage) -> Location:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the video must be a path or URI, not a {type(path).__name__}")
    return storage.locate(path)


def ranged_entry(location: Location, start: Any, end: Any, range_unit: str) -> Entry:
    return Entry(source_name(location.uri), _bound("start", start, range_unit), _bound("end", end, range_unit))


def picking_entry(location: Location, frame_numbers: Any, timestamps: Any) -> Entry:
    """An entry of one clip, with exactly these frames. One of the two lists is None."""
    source = source_name(location.uri)
    if timestamps is None:
        return Entry(source, frame_numbers=_picks("frame_numbers", frame_numbers, Integral, "whole numbers"))
    return Entry(source, timestamps=_picks("timestamps", timestamps, Real, "numbers"))


def _bound(name: str, value: Any, range_unit: str) -> float | None:
    if value is None:
        return None
    is_number = isinstance(value, Real) and math.isfinite(value)
    if not is_number or (range_unit == "frames" and value != int(value)):
        raise UsageError(f"{name} must be a number of {range_unit}, not {value!r}")
    return float(value)


def _picks(name: str, given: Any, kind: type, plural: str) -> tuple[Any, ...]:
    if hasattr(given, "tolist"):  # an array or a tensor
        given = given.tolist()
    picks = tuple(given) if isinstance(given, Iterable) else ()
    if not picks or not all(isinstance(pick, kind) for pick in picks):
        raise UsageError(f"{name} must be a list of one or more {plural}")
    return picks
