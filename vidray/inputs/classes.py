"""From labels as they are written to classes and their ids. docs/lists.md gives the order of the rules."""

import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import UsageError
from ..storage.location import Location
from . import cells
from .text import ListError, read_lines

Written = Sequence[str | None]  # labels, as text

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ZERO_FRACTION = re.compile(r"\.0+$")
_NUMBERED_LINE = re.compile(r"([0-9]{1,9})\s+(\S.*)")
_NO_LABEL = "-1"
_OWN_ID_MOST = 999_999
_CLASSES_KEY = b"vidray.classes"  # in a table's metadata


class Labels(NamedTuple):
    """What some written labels stand for, and their classes."""

    values: pa.Array  # whole numbers if all are, and else text
    ids: list[int]  # -1 for no class
    classes: list[Any]


@dataclass(eq=False)
class Declared:
    """The classes that a table says its labels are from. Those of a categorical column grow as it is read."""

    table: str  # its name
    names: list[str]
    has_indexes: bool = False  # its labels are positions in `names`, as Hugging Face's ClassLabel stores them
    is_closed: bool = False  # a dataset's: a label that is not among them has no class


def classify(
    counts: Mapping[Declared | None, Counter[str | None]],
    listed: list[str] | None,
    stored: Sequence[Any],
    notes: list[str],
) -> Labels:
    """An item for each label in `counts`. `listed` is what --classes gives, and `stored` the dataset's classes."""
    known = list(map(str, stored))
    tables = list(filter(None, counts))
    named = [label for table, own in counts.items() for label in _as_names(list(own), table, known or listed or [])]
    written = _without_zero_fractions(named, listed or known)
    if listed is not None:
        written, listed = _with_numbered_lines(written, listed)
        _require_same_ids(known, listed)
        names = known + listed[len(known) :]
    elif all(table and table.is_closed for table in counts):
        names = list(dict.fromkeys(known + _declared_names(tables)))
    else:
        names = known or _declared_names(tables)
        if _are_own_ids(written, names):
            written = _without_minus_ones(written, [count for own in counts.values() for count in own.values()], notes)
            names = _own_ids(written, len(names), notes)
        else:
            further = _in_order({label for label in written if label is not None} - set(names))
            if names and further and not known:
                notes.append(
                    f"{len(further):,} labels follow the classes that a table declares, such as {further[0]!r}"
                )
            names = names + further
            _note_lookalikes(names, notes)

    distinct = {label for label in written if label is not None}
    unknown = sorted(distinct - set(names))
    if unknown and listed is not None:
        notes.append(f"{len(unknown):,} labels are not in --classes and get label_id -1, such as {unknown[0]!r}")
    ids: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    kind: Any = int if all(map(_is_integer, distinct)) else str
    labels = [None if label is None else kind(label) for label in written]
    return Labels(
        values=pa.array(labels, pa.int64() if kind is int else pa.string()),
        ids=[ids.get(label, -1) for label in written],
        classes=list(map(int, names)) if all(map(_is_integer, names)) else names,
    )


def read_classes(location: Location, notes: list[str]) -> list[str]:
    data = location.read_if_present()
    if data is None:
        raise UsageError(f"--classes {location} does not exist")
    lines: dict[str, int] = {}  # of each name
    for number, line in read_lines(str(location), io.BytesIO(data), notes):
        name = line.strip()
        if name in lines:
            raise ListError(str(location), number, f"{name!r} is on line {lines[name]} too")
        if name and not name.startswith("# "):
            lines[name] = number
    return list(lines)


def declared_by(
    table: str, column: str, labels: Any, metadata: dict[bytes, bytes], earlier: Sequence[str] = ()
) -> Declared | None:
    """What a table says of its labels, in its metadata or by their type. Its earlier rows had `earlier` categories."""
    with suppress(LookupError, TypeError, ValueError):
        feature = json.loads(metadata[b"huggingface"])["info"]["features"][column]
        if feature["_type"] == "ClassLabel":
            return Declared(table, list(map(cells.label, feature["names"])), has_indexes=True)
    if column == "label" and _CLASSES_KEY in metadata:
        return Declared(table, list(map(cells.label, json.loads(metadata[_CLASSES_KEY]))))
    if not isinstance(labels, pa.ChunkedArray) or not pa.types.is_dictionary(labels.type):
        return None
    categories = [cell for chunk in labels.chunks for cell in chunk.dictionary.to_pylist() if not cells.is_blank(cell)]
    names = list(dict.fromkeys([*earlier, *(cells.label(cell).strip() for cell in categories)]))
    return Declared(table, names if labels.type.ordered else _in_order(set(names)))


def declaring(table: pa.Table, classes: list[Any]) -> pa.Table:
    """The table, saying that its labels are from these classes."""
    return table.replace_schema_metadata({_CLASSES_KEY: json.dumps(classes)})


def with_categorical_labels(table: pa.Table, classes: list[Any]) -> pa.Table:
    """A declaration that lasts through pandas, which drops a table's metadata. Parquet keeps it only for text."""
    categories = pa.array(classes)
    ids = pc.index_in(table["label"].cast(pa.string()), categories.cast(pa.string())).combine_chunks()
    if ids.null_count > table["label"].null_count:  # some labels are not written as their classes are
        return table
    labels = pa.DictionaryArray.from_arrays(ids, categories, ordered=True)
    return table.set_column(table.schema.get_field_index("label"), "label", labels)


def _as_names(labels: Written, declared: Declared | None, decided: list[str]) -> Written:
    """ClassLabel's indexes become its names, unless the classes that are decided already are those indexes."""
    if not declared or not declared.has_indexes:
        return labels
    if decided and all(map(_is_integer, decided)) and not all(map(_is_integer, declared.names)):
        return labels
    names: dict[str | None, str | None] = {str(index): name for index, name in enumerate(declared.names)}
    names |= {_NO_LABEL: None, None: None}
    beyond = set(labels) - names.keys()
    if beyond:
        raise UsageError(f"{declared.table} has the label {beyond.pop()}, and only {len(declared.names)} classes")
    return [names[label] for label in labels]


def _with_numbered_lines(written: Written, lines: list[str]) -> tuple[Written, list[str]]:
    """The labels and the classes, where those may be given as UCF101's `NUMBER NAME`."""
    matches = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    names: dict[str | None, str] = {str(int(match[1])): match[2] for match in matches}
    if len(set(names.values())) < len(lines) or not set(lines).isdisjoint(written):
        return written, lines
    by_name: dict[str | None, str] = {name: name for name in names.values()}
    return [(by_name.get(label) or names.get(label) or label) for label in written], list(names.values())


def _require_same_ids(stored: list[str], listed: list[str]) -> None:
    for index, (old, new) in enumerate(zip(stored, listed, strict=False)):
        if old != new:
            raise UsageError(
                f"--classes gives {new!r} the id {index}, which the dataset has for {old!r}; "
                "keep the dataset's classes in their order, and add new ones at the end"
            )


def _declared_names(tables: list[Declared]) -> list[str]:
    for other in tables[1:]:
        if other.names != tables[0].names:
            raise UsageError(
                f"{tables[0].table} and {other.table} declare different classes; give --classes to choose their ids"
            )
    return list(tables[0].names) if tables else []


def _are_own_ids(written: Written, names: list[str]) -> bool:
    """Whether every label can be its own id, beside the classes that are decided already."""
    labels = {label for label in written if label is not None}
    are_small = all(_is_integer(label) and -1 <= int(label) <= _OWN_ID_MOST for label in labels)
    return are_small and all(name == str(index) for index, name in enumerate(names))


def _without_minus_ones(written: Written, counts: list[int], notes: list[str]) -> Written:
    unlabelled = sum(count for label, count in zip(written, counts, strict=True) if label == _NO_LABEL)
    if unlabelled:
        notes.append(f"the label -1 is taken for no label, in {unlabelled:,} of {sum(counts):,} entries")
    return [None if label == _NO_LABEL else label for label in written]


def _own_ids(written: Written, decided: int, notes: list[str]) -> list[str]:
    used = {int(label) for label in set(written) if label is not None}
    count = max(decided, max(used, default=-1) + 1)
    unused = [number for number in range(decided, count) if number not in used]
    if unused:
        notes.append(f"each label is its own id, and no entry has {len(unused):,} of them, such as {unused[0]}")
    return list(map(str, range(count)))


def _in_order(labels: set[str]) -> list[str]:
    return sorted(labels, key=int) if all(map(_is_integer, labels)) else sorted(labels)


def _note_lookalikes(names: list[str], notes: list[str]) -> None:
    """macOS stores a folder's accents apart from their letters, so two labels can differ and look the same."""
    firsts: dict[str, str] = {}
    for name in names:
        first = firsts.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            notes.append(f"the labels {first!a} and {name!a} look like one, and become two classes")
            return


def _without_zero_fractions(written: Written, listed: list[str]) -> Written:
    """pandas saves whole numbers as 1.0 when their column has a gap."""
    plain = {label: _ZERO_FRACTION.sub("", label) for label in set(written) if label is not None}
    are_listed_so = any(plain.get(name, name) != name for name in listed)
    if are_listed_so or not all(map(_is_integer, plain.values())):
        return written
    return [None if label is None else plain[label] for label in written]


def _is_integer(label: str) -> bool:
    return bool(_PLAIN_INTEGER.fullmatch(label)) and abs(int(label)) < 2**63
