"""`vidray remove`: take videos out of a finished dataset."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...display.console import Console
from ...display.summary import changes_line
from ...errors import UsageError
from ...format.files import checksum
from ...format.tables import is_among, shared_columns
from ...format.upgrade import former_addresses
from ...inputs.keys import ADDRESS_CHARACTERS, addresses_of, entry_key, source_name
from ...inputs.lists import list_extension
from ...inputs.table import InputNames, entries_of, read_inputs
from ...ledger.lease import lease
from ...reading.arguments import whole
from ...settings import ListOptions
from ...storage.location import Location, Storage
from ...storage.uris import container_of, is_web, pattern_regex, split_chain
from .edits import Edits
from .revision import Revision
from .stored import Stored


@dataclass(frozen=True)
class _Matches:
    rows: pa.Table  # `video_id`, `removed_by` and `bars_content` of the rows that change
    removed: int
    skipped: int  # those that were removed already


def remove_videos(dataset: Location, names: InputNames, video_ids: Any, dry_run: bool = False) -> str:
    """Remove the named videos and the entries with these ids, and give the summary's line."""
    ids = _parse_ids(video_ids)
    places = list(_places(names, dataset.storage))
    if not ids and not places:
        raise UsageError("name the videos to remove, or give --video-ids")
    # Once its rows are blank, a folder or a pattern matches nothing. This tells the same command from a mistake.
    command = checksum([repr([list(map(str, places)), ids]).encode()])
    stored = Stored(dataset)
    matches = _match(stored, places, ids, command)
    if not dry_run and (len(matches.rows) or stored.ledger.leftovers(stored.manifest)):
        with lease(dataset, Console(quiet=False).tell) as claim:
            if not stored.is_current():
                stored = Stored(dataset)
                matches = _match(stored, places, ids, command)
            if len(matches.rows):
                edits = Edits(shared_columns(stored.entries)[:0], removed=matches.rows, facts={"removal": command})
                Revision(stored, edits, claim).write()
            else:
                stored.ledger.clear_leftovers(stored.manifest)
    left = int((~stored.has_status("removed")).sum()) - matches.removed
    return changes_line(removed=matches.removed, skipped=matches.skipped, left=left)


def _parse_ids(video_ids: Any) -> list[int]:
    if video_ids is None:
        return []
    if not isinstance(video_ids, Iterable) or isinstance(video_ids, str):
        video_ids = [video_ids]
    return [whole("a video id", item.as_py() if isinstance(item, pa.Scalar) else item) for item in video_ids]


def _places(names: InputNames, storage: Storage) -> Iterator[Location]:
    """The videos, folders and patterns that are named. A list or a table stands for its entries' videos."""
    if names is None:
        return
    is_one = isinstance(names, str | os.PathLike) or hasattr(names, "columns") or not isinstance(names, Iterable)
    for name in [names] if is_one else names:
        if isinstance(name, str | os.PathLike) and os.fspath(name) and not list_extension(storage.locate(name)):
            yield storage.locate(name)
            continue
        if isinstance(name, pa.Table) and "source" in name.column_names:  # a dataset's own table
            name = name.select(["source"]).rename_columns(["path"])
        yield from (place for _, place in entries_of(read_inputs(name, ListOptions(), storage).table, storage))


def _match(stored: Stored, places: list[Location], ids: list[int], command: str) -> _Matches:
    entries = stored.entries
    dataset = stored.reader.location
    beyond = [number for number in ids if number >= len(entries)]
    if beyond:
        raise UsageError(f"{dataset} has no video {beyond[0]}: its ids end at {len(entries) - 1}; nothing was removed")

    addresses = addresses_of(entries["entry_key"])
    known = set(addresses.to_pylist())
    named: set[str] = set()
    for place in places:
        own = known & {entry_key(place.uri)[:ADDRESS_CHARACTERS], *former_addresses(place.uri)}
        own = own or set(addresses.filter(_lie_within(entries["source"], place)).to_pylist())
        if not own and stored.manifest.get("removal") != command:
            raise UsageError(f"{place} matches no video of {dataset}; nothing was removed")
        named |= own

    is_named = pc.is_in(addresses, pa.array(named, pa.large_string())).to_numpy()
    matches = is_named | np.isin(np.arange(len(entries)), ids)
    is_removed = stored.has_status("removed")
    # Naming a video bars all of it, also where its entries had left by their ids.
    is_barred_now = is_named & (entries["removed_by"].to_numpy() == "id")
    changed = np.flatnonzero((matches & ~is_removed) | is_barred_now)
    hashes = entries["file_hash"]
    has_twin_that_stays = is_among(hashes, hashes.filter(~matches & ~is_removed)).to_numpy()
    # What a failed file holds, such as a server's error page, is no video to keep out.
    bars_content = hashes.is_valid().to_numpy() & ~has_twin_that_stays & ~stored.has_status("failed")
    removed_by = pa.array(np.where(is_named[changed], "name", "id"), pa.string())
    rows = pa.table({"video_id": changed, "removed_by": removed_by, "bars_content": bars_content[changed]})
    return _Matches(rows, removed=int((matches & ~is_removed).sum()), skipped=int((matches & is_removed).sum()))


def _lie_within(sources: pa.ChunkedArray, place: Location) -> np.ndarray:
    """Which of them lie in this folder, archive or Parquet file, or match this pattern."""
    name = source_name(place.uri)
    patterns = [glob.escape(name) + "/**"]
    if glob.has_magic(name) and not is_web(name) and not split_chain(name)[2]:
        patterns += [name, name + "/**"]
    regexes = list(map(pattern_regex, patterns))

    def matches(source: str) -> bool:
        holder = container_of(source) or ""
        return holder == name or any(regex.match(source) or regex.match(holder) for regex in regexes)

    return np.array([bool(source) and matches(source) for source in sources.to_pylist()])
