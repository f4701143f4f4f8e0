"""From labels as they are written to classes and their ids."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ..errors import UsageError
from ..storage.location import Location
from .text import ListError, read_lines

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ZERO_FRACTION = re.compile(r"\.0+$")


class Labels(NamedTuple):
    values: pa.Array  # whole numbers if all are, and else text
    ids: list[int]  # -1 for no class
    classes: list[Any]


def classify(written: Sequence[str | None], listed: list[str] | None, notes: list[str]) -> Labels:
    """`listed` are the classes in the order of their ids, if the user gave them. Else they are the sorted labels."""
    written = _without_zero_fractions(written, listed or [])
    distinct = {label for label in written if label is not None}
    kind: Any = int if all(map(_is_integer, distinct)) else str
    names = sorted(distinct, key=kind) if listed is None else listed
    unknown = sorted(distinct - set(names))
    if unknown:
        notes.append(f"{len(unknown):,} labels are not in --classes and get label_id -1, such as {unknown[0]!r}")
    if listed is None:
        _note_lookalikes(names, notes)
    ids: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    labels = [None if label is None else kind(label) for label in written]
    return Labels(
        values=pa.array(labels, pa.int64() if kind is int else pa.string()),
        ids=[ids.get(label, -1) for label in written],
        classes=list(map(kind, names)) if all(map(_is_integer, names)) else list(names),
    )


def read_classes(location: Location, notes: list[str]) -> list[str]:
    data = location.read_if_present()
    if data is None:
        raise UsageError(f"--classes {location} does not exist")
    lines: dict[str, int] = {}  # of each name
    for number, line in enumerate(read_lines(str(location), data, notes), 1):
        name = line.strip()
        if name in lines:
            raise ListError(str(location), number, f"{name!r} is on line {lines[name]} too")
        if name and not name.startswith("# "):
            lines[name] = number
    return list(lines)


def _note_lookalikes(names: list[str], notes: list[str]) -> None:
    """macOS stores a folder's accents apart from their letters, so two labels can differ and look the same."""
    firsts: dict[str, str] = {}
    for name in names:
        first = firsts.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            notes.append(f"the labels {first!a} and {name!a} look like one, and become two classes")
            return


def _without_zero_fractions(written: Sequence[str | None], listed: list[str]) -> Sequence[str | None]:
    """pandas saves whole numbers as 1.0 when their column has a gap."""
    plain = {label: _ZERO_FRACTION.sub("", label) for label in set(written) if label is not None}
    are_listed_so = any(plain.get(name, name) != name for name in listed)
    if are_listed_so or not all(map(_is_integer, plain.values())):
        return written
    return [None if label is None else plain[label] for label in written]


def _is_integer(label: str) -> bool:
    return bool(_PLAIN_INTEGER.fullmatch(label)) and abs(int(label)) < 2**63
