"""`vidray remove`: take videos out of a finished dataset."""

import glob
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..dataset.dataset import whole
from ..dataset.format import checksum
from ..dataset.tables import shared_columns
from ..display.report import Console, changes_line
from ..errors import UsageError
from ..inputs.lists import list_extension
from ..inputs.table import (
    ADDRESS_CHARACTERS,
    InputNames,
    entries_of,
    entry_key,
    first_release_key,
    read_inputs,
    source_name,
)
from ..ledger.lease import lease
from ..settings import DEFAULTS
from ..storage.location import Location, Storage
from ..storage.secrets import is_web
from ..storage.uris import pattern_regex, split_chain
from .revision import Edits, Revision
from .stored import Stored


def remove_videos(dataset: Location, names: InputNames, video_ids: Any, dry_run: bool = False) -> str:
    """Gives the summary's line."""
    many_ids = isinstance(video_ids, Iterable) and not isinstance(video_ids, str)
    given_ids = [] if video_ids is None else video_ids if many_ids else [video_ids]
    ids = [whole("a video id", i.as_py() if isinstance(i, pa.Scalar) else i) for i in given_ids]
    places = list(_places(names, dataset.storage))
    if not ids and not places:
        raise UsageError("name the videos to remove, or give --video-ids")
    # Once its rows are blank, a folder or a pattern matches nothing. This tells the same command from a mistake.
    command = checksum([repr([list(map(str, places)), ids]).encode()])
    stored = Stored(dataset)
    removed, skipped = _matching(stored, places, ids, command)
    if not dry_run and (len(removed) or stored.ledger.leftovers(stored.manifest)):
        with lease(dataset, Console(quiet=False).tell) as claim:
            if not stored.is_current():
                removed, skipped = _matching(stored := Stored(dataset), places, ids, command)
            if len(removed):
                Revision(
                    stored,
                    Edits(shared_columns(stored.entries)[:0], removed=removed, facts={"removal": command}),
                    claim,
                ).write()
            else:
                stored.ledger.clear_leftovers(stored.manifest)
    return changes_line(
        removed=len(removed), skipped=skipped, left=int((~stored.has_status("removed")).sum()) - len(removed)
    )


def _places(names: InputNames, storage: Storage) -> Iterator[Location]:
    """A list or a table stands for its entries' videos."""
    is_one = isinstance(names, str | os.PathLike) or hasattr(names, "columns") or not isinstance(names, Iterable)
    for name in () if names is None else [names] if is_one else names:
        if (
            isinstance(name, str | os.PathLike)
            and os.fspath(name)
            and not list_extension(place := storage.locate(name))
        ):
            yield place
        else:
            table = (
                name.select(["source"]).rename_columns(["path"])
                if isinstance(name, pa.Table) and "source" in name.column_names
                else name
            )
            yield from (place for _, place in entries_of(read_inputs(table, DEFAULTS, storage).table, storage))


def _matching(stored: Stored, places: list[Location], ids: list[int], command: str) -> tuple[np.ndarray, int]:
    """The ids to remove, and how many others are removed already."""
    entries, nothing = stored.entries, "; nothing was removed"
    if beyond := [number for number in ids if number >= len(entries)]:
        raise UsageError(
            f"{stored.reader.location} has no video {beyond[0]}: its ids end at {len(entries) - 1}{nothing}"
        )
    addresses = pc.utf8_slice_codeunits(entries["entry_key"], 0, ADDRESS_CHARACTERS)
    known, named = set(addresses.to_pylist()), set[str]()
    matches = np.zeros(len(entries), bool)
    matches[ids] = True
    for place in places:
        keys = entry_key(place.uri), first_release_key(source_name(place.uri), None, None)
        if own := {key[:ADDRESS_CHARACTERS] for key in keys} & known:
            named |= own
        elif (within := _within(entries["source"], place)).any() or stored.manifest.get("removal") == command:
            matches |= within
        else:
            raise UsageError(f"{place} matches no video of {stored.reader.location}{nothing}")
    matches |= pc.is_in(addresses, pa.array(named, pa.string())).to_numpy()
    is_removed = stored.has_status("removed")
    return np.flatnonzero(matches & ~is_removed), int((matches & is_removed).sum())


def _within(sources: pa.ChunkedArray, place: Location) -> np.ndarray:
    """Which of them lie in this folder, or match this pattern."""
    name = source_name(place.uri)
    patterns = [glob.escape(name)] + [name] * (not is_web(name) and not split_chain(name)[2])
    regexes = [
        pattern_regex(pattern + below)
        for pattern in patterns
        for below in ("", "/**")
        if below or pattern != patterns[0]
    ]
    return np.array([bool(source) and any(regex.match(source) for regex in regexes) for source in sources.to_pylist()])
