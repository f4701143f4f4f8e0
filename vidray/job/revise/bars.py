"""What keeps a removed video out: the key of its entry, and the content of its file.

A dataset's bars are its removed rows. --overwrite erases those, so it first moves them to a file that stays.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...display.console import Console
from ...errors import DatasetError, UsageError, VidrayError
from ...format.files import REMOVALS
from ...format.schema import VIDEO_FIELDS
from ...format.tables import conformed, from_parquet, is_among, take_rows, to_parquet, with_columns
from ...format.upgrade import former_keys
from ...inputs.keys import addresses_of
from ...inputs.table import Inputs, entries_of
from ...ledger.ledger import Ledger
from ...settings import Running
from ...storage.location import Location, Storage
from ...storage.parallel import in_parallel
from ...storage.sources import look_up_source, source_file
from ...storage.versions import content_id
from ...words import counted
from .stored import Stored

_SCHEMA = pa.schema(map(VIDEO_FIELDS.field, ("entry_key", "removed_by", "file_size", "file_hash", "bars_content")))


@dataclass(frozen=True)
class Bars:
    """Some removals, a row each."""

    rows: pa.Table

    @classmethod
    def in_videos(cls, videos: pa.Table) -> "Bars":
        """Those of a `videos` table. Content that was let back in is barred no longer."""
        is_removed = pc.equal(videos["status"], "removed")
        rows = conformed(videos.select(_SCHEMA.names).filter(is_removed), _SCHEMA)
        is_held = is_among(rows["file_hash"], videos["file_hash"].filter(pc.invert(is_removed)))
        return cls(with_columns(rows, bars_content=pc.and_not(rows["bars_content"].fill_null(False), is_held)))

    @classmethod
    def kept_in(cls, output: Location) -> "Bars":
        """Those of the datasets that were overwritten."""
        data = (output / REMOVALS).read_if_present()
        return cls(_SCHEMA.empty_table() if data is None else from_parquet(data))

    def keep_in(self, ledger: Ledger) -> None:
        if len(self.rows):
            (ledger.output / REMOVALS).write(to_parquet(self.rows), ledger.staging)
        else:
            (ledger.output / REMOVALS).remove()

    def joined(self, other: "Bars") -> "Bars":
        both = pa.concat_tables([self.rows, other.rows]).group_by(_SCHEMA.names, use_threads=False).aggregate([])
        return Bars(conformed(both, _SCHEMA))

    def lifted_for(self, entries: pa.Table, storage: Storage) -> "Bars":
        """Without those that bar any of these entries."""
        if not len(self.rows):
            return self
        keys = pa.chunked_array([chunk for keys in _keys_of(entries) for chunk in keys.chunks], pa.string())
        is_named = pc.is_in(addresses_of(self.rows["entry_key"]), pc.unique(addresses_of(keys)))
        is_lifted = pc.or_(
            pc.is_in(self.rows["entry_key"], pc.unique(keys)),
            pc.and_(is_named, pc.equal(self.rows["removed_by"], "name")),
        )
        given = set(filter(None, self._barred_contents(entries, storage)))
        return Bars(self.rows.filter(~is_lifted.to_numpy() & [content not in given for content in self._contents()]))

    def bar_by_name(self, entries: pa.Table) -> np.ndarray:
        """For each entry, whether it was removed, or its whole video was."""
        is_barred = np.zeros(len(entries), bool)
        own_keys = pc.unique(self.rows["entry_key"])
        addresses = pc.unique(addresses_of(self.rows.filter(pc.field("removed_by") == "name")["entry_key"]))
        for keys in _keys_of(entries) if len(self.rows) and len(entries) else ():
            is_barred |= pc.or_(pc.is_in(keys, own_keys), pc.is_in(addresses_of(keys), addresses)).to_numpy()
        return is_barred

    def bar_by_content(self, entries: pa.Table, among: np.ndarray, storage: Storage) -> np.ndarray:
        """For each entry, whether it is in `among` and its file holds a removed video."""
        is_barred = np.zeros(len(entries), bool)
        is_barred[among] = [bool(content) for content in self._barred_contents(take_rows(entries, among), storage)]
        return is_barred

    def _contents(self) -> list[str]:
        """Empty for a removal that bars only by name."""
        rows = self.rows.to_pylist()
        return [content_id(row["file_size"], row["file_hash"]) if row["bars_content"] else "" for row in rows]

    def _barred_contents(self, entries: pa.Table, storage: Storage) -> list[str | None]:
        """For each entry, its file's content if that is barred. Only a file of a removed one's size is read."""
        sizes = set(self.rows.filter(pc.field("bars_content"))["file_size"].to_pylist())
        if not sizes:
            return [None] * len(entries)
        barred = set(self._contents())

        def content_of(source: Location) -> str | None:
            with suppress(VidrayError, OSError):  # reading it for the job will name the cause
                found = look_up_source(source)
                content = source_file(source).stamp().content if found and found.size in (None, *sizes) else None
                return content if content in barred else None
            return None

        sources = [source for _, source in entries_of(entries, storage)]
        listed_sizes = entries["size"].to_pylist()
        suspects = list(
            {source: None for source, size in zip(sources, listed_sizes, strict=True) if size in sizes or not size}
        )
        found = dict(zip(suspects, in_parallel(content_of, suspects), strict=True))
        return list(map(found.get, sources))


def content_warning(sources: list[str]) -> str:
    count = counted(len(sources), "entry", "entries")
    return f"skipped {count} with the content of a removed video, such as {sources[0]}; --restore would let it in"


def _keys_of(entries: pa.Table) -> Iterator[pa.ChunkedArray]:
    yield entries["entry_key"]
    yield from (pa.chunked_array([keys], pa.string()) for keys in former_keys(entries))


def bars_to_keep(ledger: Ledger, inputs: Inputs, running: Running) -> Bars:
    """The bars that the output will have in its file once this command has begun to write."""
    bars = Bars.kept_in(ledger.output)
    if running.overwrite and ledger.has_our_manifest():
        with suppress(DatasetError):  # --overwrite is the way out of a dataset that cannot be read
            bars = bars.joined(Bars.in_videos(Stored(ledger.output).entries))
    for part in inputs.entries.parts if running.restore else ():
        bars = bars.lifted_for(part, ledger.output.storage)
    return bars


def without_barred(inputs: Inputs, bars: Bars, ledger: Ledger, console: Console) -> Inputs:
    if not len(bars.rows):
        return inputs
    by_name = np.zeros(len(inputs.entries), bool)
    by_content = by_name.copy()
    for first, part in inputs.entries.placed_parts():
        rows = slice(first, first + len(part))
        by_name[rows] = bars.bar_by_name(part)
        by_content[rows] = bars.bar_by_content(part, np.flatnonzero(~by_name[rows]), ledger.output.storage)
    if by_name.any():
        count = counted(int(by_name.sum()), "removed entry", "removed entries")
        example = inputs.entries.take([int(by_name.argmax())])["source"][0]
        console.warn(f"skipped {count}, such as {example}; --restore would let it in")
    if by_content.any():
        console.warn(content_warning(inputs.entries.take(np.flatnonzero(by_content))["source"].to_pylist()))
    is_barred = by_name | by_content
    if is_barred.all():
        raise UsageError(f"every input was removed from {ledger.output}; give --restore to let them back in")
    return inputs.without(is_barred) if is_barred.any() else inputs
