"""Match each of the inputs' entries to its stored row."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...format.tables import take_rows
from ...format.upgrade import former_keys
from .absent_archives import awaited_keys

NEW = -1
Likeness = Callable[[np.ndarray], list[Any]]  # for some rows, what tells entries with one key apart


@dataclass(frozen=True)
class Pairing:
    """Each array has an item for each of the inputs' entries."""

    ids: np.ndarray  # the video_id of its row, which may be a removed one, or NEW
    is_uncertain: np.ndarray  # the dataset holds more entries with its key than the inputs do


@dataclass(frozen=True)
class _Side:
    rows: np.ndarray
    codes: np.ndarray  # a number for each row's key
    likeness: Likeness


def pair_entries(wanted: pa.Table, stored: pa.Table, wanted_likeness: Likeness, stored_likeness: Likeness) -> Pairing:
    is_removed = pc.equal(stored["status"], "removed").to_numpy()
    ids = np.full(len(wanted), NEW)
    is_uncertain = np.zeros(len(wanted), bool)
    for rows, keys in _keys_to_try(wanted, stored, ids):
        is_free = np.ones(len(stored), bool)
        is_free[ids[ids != NEW]] = False
        free = np.flatnonzero(is_free)
        codes = _codes_of(pa.chunked_array([*keys.chunks, *stored["entry_key"].filter(is_free).chunks], pa.string()))
        seeking = _Side(rows, codes[: len(rows)], wanted_likeness)
        offered = _Side(free, codes[len(rows) :], stored_likeness)

        surplus = np.bincount(offered.codes, minlength=len(codes)) - np.bincount(seeking.codes, minlength=len(codes))
        ids[rows] = _pair_off(seeking, offered, goes_last=is_removed[free] & (surplus[offered.codes] > 0))
        is_uncertain[rows] = surplus[seeking.codes] > 0
    return Pairing(ids, is_uncertain)


def _codes_of(keys: pa.ChunkedArray) -> np.ndarray:
    """A number for each key, the same for equal ones. As ordinary text, 67 million keys would overflow an array."""
    encoded = pc.dictionary_encode(keys.cast(pa.large_string()))
    return np.concatenate([np.zeros(0, np.int32), *(chunk.indices.to_numpy() for chunk in encoded.chunks)])


def _keys_to_try(wanted: pa.Table, stored: pa.Table, ids: np.ndarray) -> Iterator[tuple[np.ndarray, pa.ChunkedArray]]:
    """All rows with their keys. Then those that `ids` still has as new, with other keys that they may be stored by."""
    yield np.arange(len(wanted)), wanted["entry_key"]
    rows = np.flatnonzero(ids == NEW)
    unpaired = take_rows(wanted, rows)
    for keys in chain(former_keys(unpaired), awaited_keys(unpaired, stored)):
        is_new = ids[rows] == NEW
        if is_new.any():
            # `pa.array` gives one array, or chunks once the text passes 2 GB. A table's column is chunked either way.
            yield rows[is_new], pa.table({"keys": pa.array(keys, pa.string())})["keys"].filter(is_new)


def _pair_off(seeking: _Side, offered: _Side, goes_last: np.ndarray) -> np.ndarray:
    """Match each input entry to the stored row with the same key.

    A key repeats when a list names one video twice. Entries with equal labels are then matched first, so that
    reordering the list changes nothing. The others are matched in order.
    """
    id_by_code = np.full(len(seeking.rows) + len(offered.rows), NEW)
    id_by_code[offered.codes] = offered.rows
    uses = np.bincount(np.append(seeking.codes, offered.codes), minlength=len(id_by_code))
    repeats = (id_by_code != NEW) & (uses > 2)
    pairs = np.where(repeats[seeking.codes], NEW, id_by_code[seeking.codes])

    unpaired = np.flatnonzero(repeats[seeking.codes])
    untaken = np.flatnonzero(repeats[offered.codes])
    untaken = untaken[np.argsort(goes_last[untaken], kind="stable")]
    for like_wanted, like_stored in ((seeking.likeness, offered.likeness), (_all_alike, _all_alike)):
        queues = defaultdict[Any, deque[int]](deque)
        for index, likeness in zip(untaken.tolist(), like_stored(offered.rows[untaken]), strict=True):
            queues[int(offered.codes[index]), likeness].append(offered.rows[index])
        for index, likeness in zip(unpaired.tolist(), like_wanted(seeking.rows[unpaired]), strict=True):
            queue = queues.get((int(seeking.codes[index]), likeness))
            if queue:
                pairs[index] = queue.popleft()
        unpaired = unpaired[pairs[unpaired] == NEW]
        untaken = untaken[~np.isin(offered.rows[untaken], pairs)]
    return pairs


def _all_alike(rows: np.ndarray) -> list[Any]:
    return [None] * len(rows)
