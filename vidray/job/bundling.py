"""A command's work units, and what their entries' names tell about how to hand them to actors."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, Self

import pyarrow.compute as pc

from ..format.shards import ShardFormat
from ..inputs.disk_table import PART_ROWS, DiskTable
from ..plan.units import (
    MOST_VIDEOS,
    MOST_VIDEOS_WITH_A_MODEL,
    Bundle,
    UnitSpan,
    as_blocks,
    bundle,
    heaviest_first,
    unit_bounds,
)
from ..storage.uris import is_web, own_part, streamed_archive

_HAVE_TABLES = (".mp4", ".mov", ".m4v")


@dataclass(frozen=True)
class Units:
    """Some work units, and the table that has their entries."""

    entries: DiskTable
    spans: dict[int, UnitSpan]  # by unit, in the order of their rows
    are_saved: bool = False  # whether the job's plan has that table

    @classmethod
    def between(cls, entries: DiskTable, bounds: list[int], first_unit: int = 0, are_saved: bool = False) -> Self:
        spans = {unit: UnitSpan(unit, *rows) for unit, rows in enumerate(pairwise(bounds), first_unit)}
        return cls(entries, spans, are_saved)

    def __len__(self) -> int:
        return len(self.spans)

    def without(self, done: Any) -> "Units":
        return Units(
            self.entries, {unit: span for unit, span in self.spans.items() if unit not in done}, self.are_saved
        )

    def bundles(self, scan: str, is_in_order: bool = False) -> list[Bundle]:
        """The heaviest come first, unless they must be in order."""
        weights = {}
        files_to_scan = {}
        # A compressed tar can be read only front to back, so one actor takes all its units, in their order.
        by_archive = defaultdict[str | None, list[int]](list)
        archives = {}
        for unit, first_entry, weight in self._facts():
            weights[unit] = 0 if is_in_order else weight
            if archive := streamed_archive(first_entry["source"]):
                archives[unit] = archive
            elif _must_scan(**first_entry, scan=scan):
                files_to_scan[unit] = first_entry["source"]
        for unit in heaviest_first(weights):
            by_archive[archives.get(unit)].append(unit)
        others = by_archive.pop(None, [])
        bundles = [*map(sorted, by_archive.values()), *bundle(others, files_to_scan.get)]
        return as_blocks([[self.spans[unit] for unit in some] for some in bundles])

    def _facts(self) -> Iterator[tuple[int, dict[str, Any], int]]:
        """Each unit, its first entry, and the bytes of its files."""
        sizes = self.entries.numbers("size")
        for number, group in groupby(self.spans.values(), lambda span: span.first // PART_ROWS):
            spans = list(group)
            firsts = self.entries.parts[number].select(["source", "start", "end"])
            rows = firsts.take([span.first % PART_ROWS for span in spans]).to_pylist()
            for span, row in zip(spans, rows, strict=True):
                yield span.unit, row, int(sizes[span.first : span.stop].sum())


def _must_scan(source: str, start: float | None, end: float | None, scan: str) -> bool:
    """Whether the entry takes a range of its file, and must scan or download all of it."""
    has_tables = own_part(source).lower().endswith(_HAVE_TABLES) and scan == "auto" and not is_web(source)
    return bool(start or end) and not has_tables


def most_videos_in_a_unit(shard_format: ShardFormat) -> int:
    return MOST_VIDEOS_WITH_A_MODEL if shard_format.settings.model.model else MOST_VIDEOS


def bounds_of(entries: DiskTable, shard_format: ShardFormat | None = None) -> list[int]:
    """Where the work units of these entries start, and then their count. Without a format, nothing is stored."""
    multiple = shard_format.unit_multiple if shard_format else 1
    limit = most_videos_in_a_unit(shard_format) if shard_format else MOST_VIDEOS
    return unit_bounds(entries.numbers("size"), multiple, list(_stream_starts(entries)), limit)


def _stream_starts(entries: DiskTable) -> Iterator[int]:
    """The rows at which the members of a compressed tar begin or end. A work unit must not reach across these."""
    previous = None
    for first, part in entries.placed_parts():
        if previous or pc.any(pc.starts_with(part["source"], "tar://")).as_py():
            for row, archive in enumerate(map(streamed_archive, part["source"].to_pylist()), first):
                if row and archive != previous:
                    yield row
                previous = archive
