"""Read a command's inputs, and tell the user how they were understood."""

import warnings
from dataclasses import replace
from functools import partial

from .display.console import Console
from .errors import UsageError
from .inputs.entries import Search
from .inputs.table import InputNames, Inputs, read_inputs
from .reading.as_list import read_dataset
from .redaction import without_secrets
from .settings import CHOOSE_FRAMES, ClipSettings, ListOptions, doubts, flag
from .storage.location import Location, Storage


def list_inputs(
    names: InputNames,
    lists: ListOptions,
    clips: ClipSettings,
    storage: Storage,
    console: Console,
    search: Search = Search(),
    output: Location | None = None,
) -> Inputs:
    if lists.subtitles and clips.ranges.range_unit != "seconds":
        raise UsageError("--subtitles gives ranges in seconds, and cannot be used with --range-unit frames")
    search = replace(search, read_dataset=partial(read_dataset, clips, output))
    inputs = read_inputs(names, lists, storage, clips.ranges.range_unit, search)
    if inputs.picks and inputs.entries.count_filled(inputs.picks) == len(inputs.entries):
        _refuse_sampling(inputs.picks, clips)
    if clips.sampling.processor and inputs.entries.count_filled("resize"):
        raise UsageError("a list's resize column and --processor cannot be used together")
    for reading in inputs.readings:
        console.tell(reading)
    for note in (*inputs.notes, *doubts(clips.pixels)):
        console.warn(note)
    return inputs


def _refuse_sampling(role: str, clips: ClipSettings) -> None:
    """Every row picks its own frames, so an option that chooses frames would do nothing."""
    values = clips.values()
    defaults = ClipSettings().values()
    for name in CHOOSE_FRAMES:
        is_implied = name == "pad" and values[name] == "edge"  # by --model
        if values[name] != defaults[name] and not is_implied:
            raise UsageError(f"--column {role} and {flag(name)} cannot be used together")


class _Warnings(Console):
    def warn(self, line: str) -> None:
        warnings.warn(without_secrets(line), stacklevel=4)


def warning_console() -> Console:
    """For a library call, which prints nothing and gives Python's warnings."""
    return _Warnings(quiet=True)
