"""The entry that a call such as `read_video` describes with its arguments."""

import io
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

from ..errors import UsageError
from ..plan.entry import Entry
from ..settings import CHOOSE_FRAMES, flag
from ..storage.location import FrameFolder, Given, Location, Storage
from .keys import source_name

_GIVEN = "<bytes>"  # the source of a video that has no name


def locate_video(video: Any, storage: Storage, frame_rate: Fraction | None) -> Location:
    """With `frame_rate`, the video is a folder of images."""
    if isinstance(video, str | os.PathLike):
        return replace(storage.locate(video), detail=FrameFolder(frame_rate) if frame_rate else None)
    if isinstance(video, bytes | bytearray | memoryview):
        video = io.BytesIO(video)
    if isinstance(video, io.TextIOBase) or not hasattr(video, "read"):
        raise UsageError(f"the video must be a path, a URI, bytes or a binary file, not a {type(video).__name__}")
    if not (hasattr(video, "seekable") and video.seekable()):
        video = io.BytesIO(video.read())
    return Location(storage, _GIVEN, Given(video))


def ranged_entry(location: Location, start: Any, end: Any, range_unit: str) -> Entry:
    return Entry(source_name(location.uri), _bound("start", start, range_unit), _bound("end", end, range_unit))


def entry_for(
    location: Location,
    range_unit: str,
    options: Mapping[str, Any],
    frame_numbers: Any = None,
    timestamps: Any = None,
    start: Any = None,
    end: Any = None,
) -> Entry:
    """A range, or one clip of picked frames, which leave nothing for the other options to choose."""
    if frame_numbers is None and timestamps is None:
        return ranged_entry(location, start, end, range_unit)
    others = [flag(name) for name, value in options.items() if name in CHOOSE_FRAMES and value]
    if frame_numbers is not None and timestamps is not None:
        others.append("frame_numbers")
    if start or end:
        others.append("a range")
    if others:
        name = "frame_numbers" if timestamps is None else "timestamps"
        raise UsageError(f"{name} and {others[0]} cannot be used together")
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
