"""From the parts in which inputs are read to one table.

A label's id and the columns of `extra` depend on all entries. So the parts first go to the disk as they are, and are
given their final form once the last has been seen.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import UsageError
from ..settings import ListOptions
from ..storage.location import FrameFolder, Member
from ..storage.uris import own_part
from .classes import Declared, Labels
from .conversations import with_json_alike
from .disk_table import Spill
from .entries import Entries
from .keys import entry_keys, source_name

# In the order of the final table. It has those of the second group only where some entry does.
_USUAL = ("start", "end", "resize", "size", "entry_key")
_OCCASIONAL = {
    "frame_numbers": pa.list_(pa.int64()),
    "timestamps": pa.list_(pa.float64()),
    "member_offset": pa.int64(),
    "frame_rate": pa.string(),
    "content": pa.string(),
    "repeated_clip": pa.list_(pa.float64()),
}
_EXTRA = "extra."


class Part(NamedTuple):
    """What stays in memory of some entries."""

    rows: int
    declared: Declared | None
    given: set[str]  # which of label and extra.NAME they have


class Gathering:
    """The entries that have been read so far."""

    def __init__(self, options: ListOptions) -> None:
        self.parts: list[Part] = []
        self.label_counts = defaultdict[Declared | None, Counter[str | None]](Counter)
        self._options = options
        self._tables = Spill()
        self._columns: set[str] = {options.picks} if options.picks else set()
        self._extra: pa.Table | None = None  # its columns, without rows

    def add(self, entries: Entries) -> None:
        sources = list(map(source_name, entries.uris))
        labels = entries.column("label")
        declared = entries.declared
        if self._options.label_from_folder:
            labels = list(map(_folder_name, sources))
            declared = None
        self.label_counts[declared].update(labels)
        columns = {"source": pa.array(sources, pa.string()), "label": pa.array(labels, pa.string())}
        columns |= self._own_columns(entries, sources)
        self._columns |= columns.keys()
        if {"frame_numbers", "timestamps"} <= self._columns:
            raise UsageError("one list picks frame numbers and another timestamps; give them to separate commands")

        extra = {}
        if entries.extra:
            extra = {_EXTRA + name: entries.extra[name] for name in entries.extra.column_names}
            self._extra = self._with_all_columns(entries.extra[:0])
        self._tables.append(pa.table(columns | extra))
        has_labels = self._options.label_from_folder or labels.count(None) < len(labels)
        self.parts.append(Part(len(sources), declared, {*extra, *(["label"] if has_labels else ())}))

    def tables(self, labels: Labels) -> Iterator[pa.Table]:
        """`labels` has an item for each label in `label_counts`."""
        written = {declared: pa.array(list(own), pa.string()) for declared, own in self.label_counts.items()}
        offsets = dict(zip(written, np.cumsum([0, *map(len, written.values())]), strict=False))
        ids = pa.array(labels.ids, pa.int64())
        first = 0
        for part, table in zip(self.parts, self._tables, strict=True):
            places = pc.index_in(table["label"], written[part.declared]).to_numpy() + offsets[part.declared]
            columns = {
                "video_id": np.arange(first, first + part.rows),
                "source": table["source"],
                "label": labels.values.take(places),
                "label_id": ids.take(places),
            }
            if self._extra is not None:
                columns["extra"] = self._extra_of(table)
            for name in (*_USUAL, *filter(self._columns.__contains__, _OCCASIONAL), "uri"):
                columns[name] = table[name] if name in table.column_names else pa.nulls(part.rows, _OCCASIONAL[name])
            yield pa.table(columns)
            first += part.rows

    def _own_columns(self, entries: Entries, sources: list[str]) -> dict[str, Any]:
        starts, ends, resizes, picks, details = map(entries.column, ("start", "end", "resize", "picks", "details"))
        sizes = entries.column("sizes", 0)
        occasional: dict[str, Any] = {"content": entries.contents, "repeated_clip": entries.repeated_clips}
        if entries.picks_role:
            occasional[entries.picks_role] = picks
        if any(isinstance(detail, Member) for detail in entries.details or ()):
            sizes = [getattr(detail, "size", size) for detail, size in zip(details, sizes, strict=True)]
            occasional["member_offset"] = [getattr(detail, "offset", None) for detail in details]
        if self._options.frame_folders:
            occasional["frame_rate"] = [str(own.rate) if isinstance(own, FrameFolder) else None for own in details]
        private = [
            None if uri == source else os.fsencode(uri) for uri, source in zip(entries.uris, sources, strict=True)
        ]
        return {
            "start": pa.array(starts, pa.float64()),
            "end": pa.array(ends, pa.float64()),
            "resize": pa.array(resizes, pa.string()),
            "size": pa.array(sizes, pa.int64()),
            "entry_key": pa.array(entry_keys(entries.uris, sources, starts, ends, resizes, picks), pa.string()),
            "uri": pa.array(private, pa.binary()),
            **{name: pa.array(cells, _OCCASIONAL[name]) for name, cells in occasional.items() if cells},
        }

    def _extra_of(self, table: pa.Table) -> pa.ChunkedArray:
        assert self._extra is not None
        own = {name.removeprefix(_EXTRA): table[name] for name in table.column_names if name.startswith(_EXTRA)}
        blank = {self._extra.column_names[0]: pa.nulls(len(table))}
        return self._with_all_columns(pa.table(own or blank)).to_struct_array()

    def _with_all_columns(self, extra: pa.Table) -> pa.Table:
        """With the columns and the types that it shares with the other parts."""
        if self._extra is None:
            return extra
        try:
            return pa.concat_tables(with_json_alike([self._extra, extra]), promote_options="permissive")
        except pa.ArrowException as error:
            raise UsageError(f"the lists give one column different types: {error}") from None


def _folder_name(source: str) -> str | None:
    folder = own_part(source).rpartition("/")[0]
    return None if folder.endswith(":/") else folder.rpartition("/")[2] or None
