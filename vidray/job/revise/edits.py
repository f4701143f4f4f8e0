"""What a revision changes, and how that turns one work unit's `videos` table into the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ...format.tables import conformed, take_rows, with_columns
from ...ledger.ledger import Marker


def _no_ids() -> np.ndarray:
    return np.zeros(0, np.int64)


def _no_rows() -> pa.Table:
    return pa.table({"video_id": _no_ids()})


@dataclass(frozen=True)
class Edits:
    """Each table has the column `video_id`, rising, and the new values of some other columns."""

    labels: pa.Table  # the shared columns of relabelled entries; its schema becomes the dataset's
    refreshed: pa.Table = field(default_factory=_no_rows)  # facts of files, which change no clip
    removed: pa.Table = field(default_factory=_no_rows)  # with `removed_by` and `bars_content`
    decoded: Mapping[int, Marker] = field(default_factory=dict)  # by the work unit that they join
    refused: np.ndarray = field(default_factory=_no_ids)  # decoded entries that keep their stored clips
    facts: Mapping[str, Any] = field(default_factory=dict)  # for dataset.json

    @property
    def edited_ids(self) -> np.ndarray:
        return np.concatenate([ids_of(table) for table in (self.labels, self.refreshed, self.removed)])


@dataclass(frozen=True)
class EditedVideos:
    """A unit's next `videos` table, and which of its videos differ."""

    table: pa.Table
    replaced: np.ndarray  # the ids whose stored clips go
    relabelled: np.ndarray  # the ids whose clips stay, with other labels


def ids_of(table: pa.Table) -> np.ndarray:
    return np.asarray(table["video_id"].to_numpy())


def edit_videos(old: pa.Table, fresh: pa.Table, lost_counts: pa.Table, edits: Edits, revision: int) -> EditedVideos:
    """`fresh` has the decoded entries' rows, and `lost_counts` the new counts of those that give up lost clips."""
    videos = _patched(old, edits.refreshed)
    videos = _patched(videos, edits.labels, revision)
    videos = _patched(videos, lost_counts, revision)

    removed = _patched(old, edits.removed, revision).filter(np.isin(ids_of(old), ids_of(edits.removed)))
    removed = removed.select(
        ["video_id", "entry_key", "file_size", "file_hash", "removed_by", "bars_content", "revision"]
    )
    removed = with_columns(removed, status=pa.repeat("removed", len(removed)))
    fresh = fresh.filter(~np.isin(ids_of(fresh), edits.refused) & ~_fails_as_before(videos, fresh))
    return EditedVideos(
        table=_newest_rows([conformed(removed, old.schema), fresh, videos]),
        replaced=np.append(ids_of(removed), ids_of(fresh)),
        relabelled=np.intersect1d(ids_of(edits.labels), ids_of(old)),
    )


def _patched(videos: pa.Table, patch: pa.Table, revision: int | None = None) -> pa.Table:
    """With the patch's cells in the rows that it names. With `revision`, those rows count as changed."""
    ids = ids_of(videos)
    if not len(ids):
        return videos
    patch = patch[slice(*np.searchsorted(ids_of(patch), (ids[0], ids[-1] + 1)))]  # a unit's ids are consecutive
    if not len(patch):
        return videos
    columns = {name: patch[name] for name in patch.column_names}
    if revision is not None:
        columns["revision"] = np.full(len(patch), revision)
    rows = with_columns(take_rows(videos, ids_of(patch) - ids[0]), **columns)
    return _newest_rows([conformed(rows, videos.schema), videos])


def _newest_rows(versions: list[pa.Table]) -> pa.Table:
    """Each id's row from the first table that has one."""
    rows = pa.concat_tables(versions)
    return take_rows(rows, np.unique(ids_of(rows), return_index=True)[1])


def _fails_as_before(old: pa.Table, fresh: pa.Table) -> np.ndarray:
    """Such a row is no change, so a retry that mends nothing writes nothing."""
    names = ["video_id", "status", "error", "file_size", "file_version", "file_hash"]
    before = {row["video_id"]: row for row in old.select(names).to_pylist()}
    rows = fresh.select(names).to_pylist()
    return np.array([row["status"] == "failed" and row == before.get(row["video_id"]) for row in rows], bool)
