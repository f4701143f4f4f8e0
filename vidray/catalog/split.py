"""Share a catalog's entries out into parts, so that what belongs together stays together."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ..errors import UsageError
from ..format.tables import take_rows
from ..inputs import cells
from ..inputs.classes import classify, declared_by, declaring, with_categorical_labels
from ..inputs.keys import addresses_of, portable_names
from ..plan.allotment import Allotment
from .duplicates import count_without_fingerprint, duplicate_rows, has_fingerprints

_PART_NAME = re.compile(r"\w[\w.-]*")
_NOTABLE_MISS = 0.02


@dataclass(frozen=True)
class Split:
    """The parts of a catalog, and what the user should know of them."""

    parts: dict[str, pa.Table]
    asked: dict[str, float]
    label_counts: dict[Any, list[int]]  # each label's entries in each part
    classes: list[Any]  # of the whole catalog
    warnings: list[str]


def split_catalog(catalog: pa.Table, parts: Any, seed: int, group_by: str | None) -> Split:
    asked = parse_parts(parts)
    shares = np.array(list(asked.values()))
    labels = catalog["label"].to_pylist() if "label" in catalog.column_names else [None] * len(catalog)
    paths = catalog["path" if "path" in catalog.column_names else "source"].to_pylist()
    names = portable_names([path or "" for path in paths], catalog["entry_key"].to_pylist())
    groups = _groups(len(catalog), _links(catalog, group_by))

    def turn(rows: list[int]) -> tuple[int, int]:
        """Large groups go first, while there is room. Nothing here depends on the order of the rows."""
        return -len(rows), xxhash.xxh3_64_intdigest(f"{seed} {min(names[row] for row in rows)}".encode())

    groups.sort(key=turn)
    allotment = Allotment([[labels[row] for row in rows] for rows in groups], shares)
    homes = np.zeros(len(catalog), np.int64)
    for rows, part in zip(groups, allotment.parts, strict=True):
        homes[rows] = part

    classes = _classes_of(catalog, labels)
    if classes:
        catalog = declaring(with_categorical_labels(catalog, classes), classes)
    tables = {name: take_rows(catalog, np.flatnonzero(homes == part)) for part, name in enumerate(asked)}
    warnings = list(_warnings(catalog, tables, asked, max(map(len, groups), default=0)))
    return Split(tables, asked, {label: own.tolist() for label, own in allotment.counts.items()}, classes, warnings)


def _classes_of(catalog: pa.Table, labels: list[Any]) -> list[Any]:
    if "label" not in catalog.column_names:
        return []
    written = [None if cells.is_blank(label) else cells.label(label) for label in labels]
    declared = declared_by("the catalog", "label", catalog["label"], catalog.schema.metadata or {})
    return classify({declared: Counter(written)}, listed=None, stored=(), notes=[]).classes


def parse_parts(given: Any) -> dict[str, float]:
    """From a mapping, or from text such as `train=0.9,val=0.1`."""
    complaint = UsageError(
        f"parts takes names with shares above 0 that add up to 1, as in train=0.9,val=0.1, not {given!r}"
    )
    try:
        if isinstance(given, str):
            pairs = [(name.strip(), float(share)) for name, share in (item.split("=") for item in given.split(","))]
        else:
            pairs = list(given.items()) if isinstance(given, Mapping) else []
    except ValueError:
        raise complaint from None
    are_sound = all(
        isinstance(name, str) and _PART_NAME.fullmatch(name) and isinstance(share, Real) and share > 0
        for name, share in pairs
    )
    if not are_sound or len(dict(pairs)) < len(pairs) or not math.isclose(sum(dict(pairs).values()), 1, abs_tol=0.011):
        raise complaint
    total = sum(share for _, share in pairs)
    return {name: float(share / total) for name, share in pairs}


def _links(catalog: pa.Table, group_by: str | None) -> Iterator[tuple[int, int]]:
    """Pairs of rows that must stay together."""
    columns = [addresses_of(catalog["entry_key"]).to_pylist()]
    if {"file_hash", "status"} <= set(catalog.column_names):
        files = catalog.select(["file_hash", "status"]).to_pylist()
        columns.append([None if row["status"] == "failed" else row["file_hash"] for row in files])
    if group_by is not None:
        columns.append([None if cell in (None, "") else repr(cell) for cell in _column(catalog, group_by)])
    for column in columns:
        firsts: dict[Any, int] = {}
        yield from ((firsts.setdefault(cell, row), row) for row, cell in enumerate(column) if cell is not None)
    if has_fingerprints(catalog):
        pairs = duplicate_rows(catalog)
        yield from zip(pairs["a"].tolist(), pairs["b"].tolist(), strict=True)


def _column(catalog: pa.Table, name: str) -> list[Any]:
    flat = catalog.flatten()
    for own in (name, f"extra.{name}"):
        if own in flat.column_names:
            return list(flat[own].to_pylist())
    extra = [own.removeprefix("extra.") for own in flat.column_names if own.startswith("extra.")]
    raise UsageError(f"the catalog has no column {name} to group by; its extra has {', '.join(extra) or 'none'}")


def _groups(count: int, links: Iterable[tuple[int, int]]) -> list[list[int]]:
    leaders = list(range(count))

    def leader_of(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for one, other in links:
        leaders[leader_of(other)] = leader_of(one)
    groups = defaultdict[int, list[int]](list)
    for row in range(count):
        groups[leader_of(row)].append(row)
    return list(groups.values())


def _warnings(catalog: pa.Table, parts: dict[str, pa.Table], asked: dict[str, float], largest: int) -> Iterator[str]:
    if not has_fingerprints(catalog):
        yield "the catalog has no fingerprints, so copies that are not the very same file were not looked for"
    elif count_without_fingerprint(catalog):
        yield "some videos have no fingerprint, so their copies were not looked for, unless they are the very same file"
    for name, table in sorted(parts.items(), key=lambda part: len(part[1]) > 0):  # an empty one first
        miss = abs(len(table) - asked[name] * len(catalog))
        if len(catalog) and (not len(table) or miss > max(_NOTABLE_MISS * len(catalog), 1)):
            cause = f"one group of {largest:,} must stay together" if largest > 1 else "there are too few entries"
            yield f"{name} got {len(table) / len(catalog):.1%} of the entries, and not {asked[name]:.1%}, since {cause}"
            return
