"""Which stored row each of the inputs' entries is."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..dataset.tables import take_rows
from ..inputs.table import first_release_key

NEW, REMOVED = -1, -2
Likeness = Callable[[np.ndarray], list[Any]]  # for some rows, what tells equal entries apart


def pair_entries(wanted: pa.Table, stored: pa.Table, likenesses: tuple[Likeness, Likeness]) -> np.ndarray:
    """For each wanted entry its video_id, or NEW, or REMOVED."""
    is_removed = stored["status"].to_numpy() == "removed"
    ids, is_free = np.full(len(wanted), NEW), np.ones(len(stored), bool)
    for is_exact in (True, False):
        rows, free = np.flatnonzero(ids == NEW), np.flatnonzero(is_free | is_removed)
        if not len(rows) or not len(free):
            break
        keys = (
            wanted["entry_key"]
            if is_exact
            else _first_release_keys(take_rows(wanted.select(["source", "start", "end"]), rows))
        )
        both = pa.chunked_array([*keys.chunks, *stored["entry_key"].take(free).chunks], pa.string())
        codes = pc.dictionary_encode(both.combine_chunks()).indices.to_numpy()
        ids[rows] = _pair_off((rows, codes[: len(rows)]), (free, codes[len(rows) :]), likenesses)
        is_free[ids[ids >= 0]] = False
        # A further copy of a removed entry must not bring it back.
        is_barred = np.isin(codes[: len(rows)], codes[len(rows) :][is_removed[free]])
        ids[rows[is_barred & (ids[rows] == NEW)]] = REMOVED
    return np.where((ids >= 0) & is_removed[ids.clip(0)], REMOVED, ids)


def _first_release_keys(entries: pa.Table) -> pa.ChunkedArray:
    return pa.chunked_array([list(map(first_release_key, *entries.to_pydict().values()))], pa.string())


def _pair_off(
    wanted: tuple[np.ndarray, np.ndarray], stored: tuple[np.ndarray, np.ndarray], likenesses: tuple[Likeness, Likeness]
) -> np.ndarray:
    """Each side has its rows, and a number for each one's key. Where a key repeats, like ones pair first."""
    (rows, codes), (ids, stored_codes) = wanted, stored
    id_of = np.full(len(rows) + len(ids), NEW)
    id_of[stored_codes] = ids
    repeats = (id_of != NEW) & (np.bincount(np.append(codes, stored_codes), minlength=len(id_of)) > 2)
    pairs = np.where(repeats[codes], NEW, id_of[codes])
    seeking, offered = np.flatnonzero(repeats[codes]), np.flatnonzero(repeats[stored_codes])
    for like_wanted, like_stored in (likenesses, (_all_alike, _all_alike)) if len(seeking) else ():
        queues = defaultdict[Any, deque[int]](deque)
        for index, likeness in zip(offered.tolist(), like_stored(ids[offered]), strict=True):
            queues[int(stored_codes[index]), likeness].append(ids[index])
        for index, likeness in zip(seeking.tolist(), like_wanted(rows[seeking]), strict=True):
            if queue := queues.get((int(codes[index]), likeness)):
                pairs[index] = queue.popleft()
        seeking, offered = seeking[pairs[seeking] == NEW], offered[~np.isin(ids[offered], pairs)]
    return pairs


def _all_alike(rows: np.ndarray) -> list[Any]:
    return [None] * len(rows)


def count_lookalikes(added: pa.Table, stored: pa.Table) -> tuple[int, str | None]:
    """New entries with a stored one's file name in another folder, or with a range that overlaps one; and the first."""

    def names(table: pa.Table) -> Any:
        return pc.replace_substring_regex(table["source"], "^.*/", "")

    def spans(table: pa.Table) -> list[tuple[str, float, float]]:
        rows = zip(*table.select(["source", "start", "end"]).to_pydict().values(), strict=True)
        return [(source, max(start or 0, 0), end if end and end > 0 else np.inf) for source, start, end in rows]

    near = stored.select(["source", "start", "end"]).filter(pc.is_in(names(stored), pc.unique(names(added))))
    ranges, sources = defaultdict[str, list[tuple[float, float]]](list), defaultdict[str, set[str]](set)
    for source, start, end in spans(near):
        ranges[source].append((start, end))
        sources[source.rpartition("/")[2]].add(source)
    alike = [
        source
        for source, start, end in spans(added)
        if (
            any(start < b and a < end for a, b in ranges[source])
            if source in ranges
            else source.rpartition("/")[2] in sources
        )
    ]
    return len(alike), next(iter(alike), None)
