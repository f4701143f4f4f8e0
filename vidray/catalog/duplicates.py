"""The pairs of a catalog's entries that share footage."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import UsageError
from ..words import counted
from .hashes import KINDS, STEP_SECONDS, WORDS, as_words, is_blank, mirrored, turned_back
from .index import near_pairs
from .runs import CHANGE_BITS_MOST, Run, covered_seconds, longest_run

PAIR_COLUMNS = ("a", "b", "source_a", "source_b", "start_a", "start_b", "seconds")
_SECONDS_LEAST = 2
_COMMON_IN_VIDEOS = 20  # footage in more is a title card or an intro
_SHIFTS_TRIED = 2
# A track is one way to look at a video. Two tracks are not compared if they share one of these.
_MIRRORED = 1
_FIRST_CATALOG = 2
_SECOND_CATALOG = 4
_PAIR = np.dtype([("a", "i8"), ("b", "i8"), ("start_a", "f8"), ("start_b", "f8"), ("seconds", "f8")])
_NEEDED = ("fingerprint", "fingerprint_start", "rotation", "file_hash", "file_size", "duration_seconds")


@dataclass
class _Footage:
    """One fingerprint, and all rows that have it."""

    hashes: np.ndarray
    rotation: int
    side: int
    rows: list[int]


class _Track(NamedTuple):
    owner: int  # its footage
    hashes: np.ndarray
    side: int


def has_fingerprints(catalog: pa.Table) -> bool:
    return set(_NEEDED) <= set(catalog.column_names)


def count_without_fingerprint(catalog: pa.Table) -> int:
    """Of the videos that can be read. There are such rows where a catalog was joined with one that has none."""
    lacking = catalog.filter(pc.field("fingerprint").is_null())
    return len(lacking.filter(pc.field("status") != "failed") if "status" in catalog.column_names else lacking)


def duplicates_table(catalog: pa.Table, against: pa.Table | None) -> pa.Table:
    other = catalog if against is None else against
    for table in [catalog] if against is None else [catalog, against]:
        _require_fingerprints(table)
        _require_distinct_ids(table)
    pairs = duplicate_rows(catalog, against)
    columns = {
        "a": catalog["video_id"].take(pairs["a"]),
        "b": other["video_id"].take(pairs["b"]),
        "source_a": catalog["source"].cast(pa.large_string()).take(pairs["a"]),
        "source_b": other["source"].cast(pa.large_string()).take(pairs["b"]),
        **{name: pairs[name].copy() for name in ("start_a", "start_b", "seconds")},
    }
    return pa.table(columns).select(PAIR_COLUMNS)


def _require_fingerprints(catalog: pa.Table) -> None:
    advice = "make it with `vidray probe --fingerprints`"
    if not has_fingerprints(catalog):
        raise UsageError(f"the catalog has no fingerprints; {advice}")
    lacking = count_without_fingerprint(catalog)
    if lacking:
        raise UsageError(f"the catalog has no fingerprint for {counted(lacking, 'video')}; {advice}")


def _require_distinct_ids(catalog: pa.Table) -> None:
    """Pairs name their videos by id, so whoever dropped one of a pair would drop its namesake too."""
    ids, counts = np.unique(catalog["video_id"].to_numpy(), return_counts=True)
    if len(ids) < len(catalog):
        raise UsageError(
            f"video_id {ids[counts > 1][0]} is in the catalog twice; if catalogs were joined, number the rows anew"
        )


def duplicate_rows(catalog: pa.Table, against: pa.Table | None = None) -> np.ndarray:
    """Each pair once, by row numbers, in their order. Without `against`, `a` is the earlier row."""
    catalogs = [catalog] if against is None else [catalog, against]
    rows = [row for table in catalogs for row in table.select(_NEEDED).to_pylist()]
    sides = [0] * len(rows) if against is None else [_FIRST_CATALOG] * len(catalog) + [_SECOND_CATALOG] * len(against)
    footage = _distinct_footage(rows, sides)
    pairs = np.concatenate([np.zeros(0, _PAIR), *_identical_files(rows, sides), *_shared_footage(footage)])

    is_swapped = pairs["a"] > pairs["b"]
    pairs[is_swapped] = pairs[is_swapped][["b", "a", "start_b", "start_a", "seconds"]]
    pairs = pairs[np.unique(pairs["a"] * len(rows) + pairs["b"], return_index=True)[1]]
    starts = np.array([row["fingerprint_start"] or 0.0 for row in rows])
    pairs["start_a"] += starts[pairs["a"]]
    pairs["start_b"] += starts[pairs["b"]]
    pairs["b"] -= 0 if against is None else len(catalog)
    return pairs


def _distinct_footage(rows: list[dict], sides: list[int]) -> list[_Footage]:
    """Sorted by content, so that the search does not depend on the order of the rows."""
    by_content = defaultdict[tuple[bytes, int, int], list[int]](list)
    for number, (row, side) in enumerate(zip(rows, sides, strict=True)):
        if row["fingerprint"]:
            by_content[row["fingerprint"], int(row["rotation"] or 0), side].append(number)
    return [_Footage(as_words(key[0]), key[1], key[2], own) for key, own in sorted(by_content.items())]


def _identical_files(rows: list[dict], sides: list[int]) -> Iterator[np.ndarray]:
    """They pair whatever they show, if the same range is taken of them."""
    by_file = defaultdict[tuple[object, ...], list[int]](list)
    for number, row in enumerate(rows):
        if row["fingerprint"] and row["file_hash"]:
            by_file[row["file_hash"], row["file_size"], row["fingerprint"], row["fingerprint_start"]].append(number)
    for numbers in by_file.values():
        if len(numbers) > 1:
            row = rows[numbers[0]]
            seconds = min(covered_seconds(len(as_words(row["fingerprint"]))), row["duration_seconds"])
            pairs = _all_pairs(numbers, numbers, 0, 0, seconds)
            own_sides = np.array([sides[number] for number in numbers])
            yield pairs[(pairs["a"] < pairs["b"]) & (np.bitwise_and.outer(own_sides, own_sides).ravel() == 0)]


def _shared_footage(footage: list[_Footage]) -> Iterator[np.ndarray]:
    runs = dict(_best_runs(footage))
    # In how many other videos each step is.
    sharers = [np.zeros(len(one.hashes), np.int32) for one in footage]
    for (one, other), run in runs.items():
        sharers[one][run.first :][: len(run.matches)] += run.matches * len(footage[other].rows)
        sharers[other][run.first + run.shift :][: len(run.matches)] += run.matches * len(footage[one].rows)

    for (one, other), run in runs.items():
        span = slice(run.first, run.first + len(run.matches))
        is_plain = run.moves & (sharers[one][span] + len(footage[one].rows) <= _COMMON_IN_VIDEOS)
        shorter = covered_seconds(min(len(footage[one].hashes), len(footage[other].hashes)))
        matched = covered_seconds(int(run.matches.sum()))
        is_long_enough = matched >= min(_SECONDS_LEAST, shorter - STEP_SECONDS)
        is_telling = covered_seconds(int((run.matches & is_plain).sum())) >= _SECONDS_LEAST or 2 * matched >= shorter
        if is_long_enough and is_telling:
            starts = run.first * STEP_SECONDS, (run.first + run.shift) * STEP_SECONDS
            yield _all_pairs(footage[one].rows, footage[other].rows, *starts, run.seconds)

    for same in footage:  # other files with the very same fingerprint
        if len(same.rows) > 1 and not same.side and not is_blank(same.hashes).all():
            pairs = _all_pairs(same.rows, same.rows, 0, 0, covered_seconds(len(same.hashes)))
            yield pairs[pairs["a"] < pairs["b"]]


def _best_runs(footage: list[_Footage]) -> Iterator[tuple[tuple[int, int], Run]]:
    """For each pair of footage that has one, its longest run."""
    tracks = [track for owner, one in enumerate(footage) for track in _tracks_of(owner, one)]
    best: dict[tuple[int, int], Run] = {}
    shifts = np.unique(np.concatenate([_likely_shifts(tracks, kind) for kind in KINDS]), axis=0)
    for first, second, shift in shifts.tolist():
        run = longest_run(tracks[first].hashes, tracks[second].hashes, shift)
        pair = tracks[first].owner, tracks[second].owner
        if run and (pair not in best or _worth(run) > _worth(best[pair])):
            best[pair] = run
    yield from best.items()


def _worth(run: Run) -> float:
    """Slow footage also matches a step beside the right shift, for a little longer but less well."""
    return float(run.matches.sum() * (CHANGE_BITS_MOST + 1 - run.usual_bits))


def _tracks_of(owner: int, one: _Footage) -> Iterator[_Track]:
    yield _Track(owner, one.hashes, one.side)
    yield _Track(owner, mirrored(one.hashes), one.side | _MIRRORED)
    if one.rotation:  # a copy may differ only in its metadata
        yield _Track(owner, turned_back(one.hashes, one.rotation), one.side)


def _likely_shifts(tracks: list[_Track], kind: int) -> np.ndarray:
    """Rows of two tracks and a shift between them, for the shifts that the most near hashes of this kind point to."""
    lengths = [len(track.hashes) for track in tracks]
    hashes = np.concatenate([np.zeros((0, WORDS), np.uint64), *(track.hashes[:, kind] for track in tracks)])
    is_used = ~is_blank(hashes)
    numbers = np.repeat(np.arange(len(tracks), dtype=np.int32), lengths)[is_used]
    steps = (np.arange(len(hashes)) - np.repeat(np.cumsum(lengths, dtype=np.int64) - lengths, lengths))[is_used]
    owners = np.array([track.owner for track in tracks], np.int32)[numbers]
    sides = np.array([track.side for track in tracks], np.uint8)[numbers]
    first, second = near_pairs(hashes[is_used], owners, sides).T

    votes = np.stack([numbers[first], numbers[second], steps[second] - steps[first]], axis=1)
    shifts, counts = np.unique(votes, axis=0, return_counts=True)
    shifts = shifts[np.lexsort((-counts, shifts[:, 1], shifts[:, 0]))]
    is_beyond = np.zeros(len(shifts), bool)
    is_beyond[_SHIFTS_TRIED:] = (shifts[_SHIFTS_TRIED:, :2] == shifts[:-_SHIFTS_TRIED, :2]).all(axis=1)
    return np.asarray(shifts[~is_beyond])


def _all_pairs(rows: list[int], other_rows: list[int], start: float, other_start: float, seconds: float) -> np.ndarray:
    pairs = np.zeros(len(rows) * len(other_rows), _PAIR)
    pairs["a"] = np.repeat(rows, len(other_rows))
    pairs["b"] = np.tile(other_rows, len(rows))
    pairs["start_a"] = start
    pairs["start_b"] = other_start
    pairs["seconds"] = seconds
    return pairs
