"""--where: which entries pass its conditions."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import UsageError
from ..settings.rules import Condition, number_in
from ..words import counted, suggestion
from . import cells
from .columns import column_key
from .disk_table import DiskTable
from .entries import Entries

_DECIDED_LAST = ("label", "label_id")  # once the classes are known
_NAMES_SHOWN = 30


class Filter:
    """Applies the conditions to a command's inputs, as their parts come."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._on_labels = [one for one in conditions if column_key(one.name) in _DECIDED_LAST]
        self._others = [one for one in conditions if one not in self._on_labels]
        self._passes: list[np.ndarray] = []
        self._names: dict[str, None] = {}  # of the columns that the present input has had
        self._no_numbers: dict[Condition, tuple[int, Any]] = {}  # how many cells, and the first

    def add(self, entries: Entries) -> None:
        columns = _columns_of(entries) if self._others else {}
        self._names |= dict.fromkeys(columns)
        passes = np.ones(len(entries.uris), bool)
        for condition in self._others:
            names = _names_meant(condition, list(columns))
            if len(names) > 1:
                raise UsageError(f"--where {condition} is ambiguous: write {' or '.join(names)}")
            passes &= self._passing(condition, columns[names[0]] if names else [None] * len(passes))
        self._passes.append(passes)

    def end_input(self) -> None:
        """Each input must have every column, if only in some of its parts."""
        for condition in self._others if self._names else ():
            if not _names_meant(condition, list(self._names)):
                known = list(dict.fromkeys([*_DECIDED_LAST, *(name.partition(".")[2] for name in self._names)]))
                hint = suggestion(condition.name, known) or f"; it has {', '.join(known[:_NAMES_SHOWN])}"
                raise UsageError(f"--where {condition}: an input has no column {condition.name}{hint}")
        self._names = {}

    def passing(self, entries: DiskTable, notes: list[str]) -> np.ndarray:
        """For each of all the entries that were added, which now have their labels."""
        passes = np.concatenate(self._passes)
        for condition in self._on_labels:
            passes &= np.concatenate(
                [self._passing(condition, part[column_key(condition.name)]) for part in entries.parts]
            )
        for condition, (count, example) in self._no_numbers.items():
            notes.append(
                f"--where {condition} fails for {counted(count, 'cell')} without a number, such as {example!r}"
            )
        return passes

    def _passing(self, condition: Condition, column: Any) -> np.ndarray:
        column = column if isinstance(column, list) else column.to_pylist()
        if any(isinstance(cell, list | dict) for cell in column):
            raise UsageError(f"--where {condition}: the cells of {condition.name} hold several values, and not one")
        if isinstance(condition.value, str):
            return np.array([condition.holds_for(_as_text(cell, condition.value)) for cell in column], bool)
        numbers = list(map(_as_number, column))
        texts = [cell for cell, number in zip(column, numbers, strict=True) if number is None and _as_text(cell, "")]
        if texts:
            count, example = self._no_numbers.get(condition, (0, texts[0]))
            self._no_numbers[condition] = count + len(texts), example
        return np.array([number is not None and condition.holds_for(number) for number in numbers], bool)


def _columns_of(entries: Entries) -> dict[str, Any]:
    """By their full names, such as `extra.width` and `videos.width`."""
    own = {"source": entries.uris} | {
        role: getattr(entries, role) for role in ("start", "end") if getattr(entries, role)
    }
    written = {name: column for name, column in entries.other_columns.items() if column_key(name) not in own}
    columns = {f"videos.{name}": column for name, column in (written | own).items()}
    extra = entries.extra or pa.table({})
    return columns | {f"extra.{name}": extra[name] for name in extra.column_names}


def _names_meant(condition: Condition, names: list[str]) -> list[str]:
    wanted = column_key(condition.name)
    in_full = [name for name in names if column_key(name) == wanted]
    return in_full or [name for name in names if column_key(name.partition(".")[2]) == wanted]


def _as_text(cell: Any, value: str) -> str:
    """Truth is written in any letter case, so a cell that says the same as the value counts as the value."""
    text = "" if cells.is_blank(cell) else str(cell).strip()
    return value if text.lower() == value.lower() in ("true", "false") else text


def _as_number(cell: Any) -> float | None:
    if cells.is_blank(cell):
        return None
    if isinstance(cell, int | float):
        return cell
    number = number_in(str(cell))
    if number is None:
        with suppress(ValueError):  # a clock's time, or a decimal comma
            return cells.position(str(cell).strip(), in_frames=False, comma_divides=True)
    return number
