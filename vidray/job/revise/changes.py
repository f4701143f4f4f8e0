"""What an update has to do: compare the inputs, and their files, with the stored entries."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import UsageError
from ...format.schema import VIDEO_FIELDS
from ...format.tables import take_rows, with_columns
from ...inputs.table import Inputs, entries_of
from ...settings import ListOptions, Running
from ...storage.versions import Stamp
from .absent_archives import are_stored_from_absent_archives
from .bars import Bars
from .freshness import Freshness, check_sources
from .labels import LabelComparison, merged_classes
from .moved_rows import refuse_moved_rows
from .pairing import NEW, pair_entries
from .stored import FILE_COLUMNS, Stored


@dataclass(frozen=True)
class Changes:
    entries: pa.Table  # the inputs' rows that bring a change, by video_id, with the labels and `extra` that they get
    classes: list[Any]
    refreshed: pa.Table  # by video_id, the FILE_COLUMNS of unchanged files that have a new version or key
    # These are video ids, rising.
    added: np.ndarray
    restored: np.ndarray
    relabelled: np.ndarray
    redone: np.ndarray
    changed: np.ndarray  # those of the redone whose file is another, unless they are retried anyway
    unreachable: np.ndarray
    lost: np.ndarray  # those that lack clips, be they in the inputs or not
    barred_copies: list[str]  # the sources of skipped entries that hold a removed video under another name
    # These are counts.
    unproven: int  # of the changed, those that may have only a new version
    skipped: int
    left: int

    @property
    def decoded(self) -> np.ndarray:
        return np.sort(np.concatenate([self.redone, self.restored, self.added]))

    def only(self, ids: np.ndarray) -> pa.Table:
        return take_rows(self.entries, np.searchsorted(self.entries["video_id"].to_numpy(), ids))


def find_changes(
    stored: Stored, inputs: Inputs, lists: ListOptions, running: Running, may_retry: np.ndarray
) -> Changes:
    """`may_retry` says of each stored row whether to decode it again if it failed."""
    storage = stored.reader.location.storage
    classes = merged_classes(stored.manifest["classes"], inputs.classes)
    labels = LabelComparison(stored.entries, inputs, classes)
    pairing = pair_entries(inputs.table, stored.entries, labels.wanted_likeness, labels.stored_likeness)
    bars = Bars.in_videos(stored.entries[:0] if running.restore else stored.entries)
    is_new = pairing.ids == NEW
    is_skipped = np.zeros(len(is_new), bool)
    without_live_row = np.flatnonzero(is_new | stored.has_status("removed")[pairing.ids])
    is_skipped[without_live_row] = bars.bar_by_name(take_rows(inputs.table, without_live_row))
    is_new &= ~is_skipped & ~are_stored_from_absent_archives(inputs.table, stored.entries)
    is_copy = bars.bar_by_content(inputs.table, np.flatnonzero(is_new), storage)
    new_rows = np.flatnonzero(is_new & ~is_copy)

    # From here on, each array has an item for each entry that has a stored row, in the order of their ids.
    rows = np.flatnonzero((pairing.ids != NEW) & ~is_skipped)
    rows = rows[np.argsort(pairing.ids[rows])]
    ids = pairing.ids[rows]
    is_restored = stored.has_status("removed")[ids]
    has_failed = stored.has_status("failed")[ids]
    freshness = _check(stored, inputs, rows, ids, running.update)
    if not running.redo:
        refuse_moved_rows(stored.entries, ids, freshness)
    is_unreachable = freshness.is_unreachable
    if lists.captions:
        labels.keep_missing_captions(rows[is_unreachable])

    is_relabelled = labels.differ(rows, ids) & ~is_restored
    _refuse_ambiguous(inputs, rows[is_relabelled & pairing.is_uncertain[rows]])
    lost = stored.videos_with_lost_clips()
    is_retried = has_failed & may_retry[ids]
    # A model may have read the labels, so there they change only together with its outputs.
    has_model = bool(stored.reader.settings.model.model)
    is_redone = freshness.has_changed | is_retried | np.isin(ids, lost) | (is_relabelled & has_model)
    is_redone = (is_redone | running.redo) & ~is_restored

    is_copy |= bars.bar_by_content(inputs.table, rows[is_redone], storage)  # one that took a stored file's place
    is_redone &= ~is_copy[rows]
    is_relabelled &= ~is_copy[rows]
    brings_change = is_relabelled | is_redone | is_restored
    added = len(stored.entries) + np.arange(len(new_rows))
    entries = labels.merged(inputs.table, rows[brings_change], ids[brings_change], new_rows)
    stamps = [freshness.stamps[index] or Stamp() for index in np.flatnonzero(brings_change)]
    sizes = [
        listed or stamp.size or 0
        for listed, stamp in zip(inputs.sizes[rows[brings_change]].tolist(), stamps, strict=True)
    ]
    entries = with_columns(
        entries,
        video_id=np.append(ids[brings_change], added),
        size=pa.array([*sizes, *inputs.sizes[new_rows].tolist()], pa.int64()),
        version=pa.array([stamp.version for stamp in stamps] + [None] * len(new_rows), pa.string()),
    )
    return Changes(
        entries=entries,
        classes=classes,
        refreshed=_refreshed(stored, inputs.table["entry_key"].take(rows).to_pylist(), ids, freshness, running.update),
        added=added,
        restored=ids[is_restored],
        relabelled=ids[is_relabelled],
        redone=ids[is_redone],
        changed=ids[freshness.has_changed & is_redone & ~is_retried],
        unreachable=ids[is_unreachable & ~has_failed & ~is_restored],
        lost=lost,
        barred_copies=inputs.table["source"].filter(is_copy).to_pylist(),
        unproven=int((freshness.is_unproven & is_redone & ~has_failed).sum()),
        skipped=int((is_skipped | is_copy).sum()),
        left=int((~stored.has_status("removed")).sum() - (~is_restored).sum()),
    )


def _check(stored: Stored, inputs: Inputs, rows: np.ndarray, ids: np.ndarray, looks_up: bool) -> Freshness:
    recorded = [Stamp(*stamp) for _, *stamp in _file_facts(stored, ids)]
    if looks_up:
        places = [place for _, place in entries_of(inputs.table, stored.reader.location.storage)]
        return check_sources([places[row] for row in rows], recorded, stored.has_status("failed")[ids])
    # --retry-failed alone looks nothing up, so only the sizes in a folder's listing can tell.
    listed = inputs.sizes[rows]
    recorded_sizes = np.array([stamp.size or 0 for stamp in recorded], np.int64)
    has_changed = (listed != recorded_sizes) & (listed > 0) & (recorded_sizes > 0)
    return Freshness([Stamp(size or None) for size in listed.tolist()], has_changed, np.zeros(len(rows), bool))


def _refreshed(stored: Stored, keys: list[str], ids: np.ndarray, freshness: Freshness, looked_up: bool) -> pa.Table:
    rows = []
    for index, old in enumerate(_file_facts(stored, ids)):
        stamp = freshness.stamps[index]
        is_confirmed = stamp and looked_up and not freshness.has_changed[index]
        new = (keys[index], *(astuple(stamp) if stamp and is_confirmed else old[1:]))
        if new != old:
            rows.append({"video_id": ids[index], **dict(zip(FILE_COLUMNS, new, strict=True))})
    return pa.Table.from_pylist(rows, pa.schema([("video_id", pa.int64()), *map(VIDEO_FIELDS.field, FILE_COLUMNS)]))


def _file_facts(stored: Stored, ids: np.ndarray) -> list[tuple[Any, ...]]:
    return list(zip(*take_rows(stored.entries.select(FILE_COLUMNS), ids).to_pydict().values(), strict=True))


def _refuse_ambiguous(inputs: Inputs, rows: np.ndarray) -> None:
    if len(rows):
        source = inputs.table["source"][int(rows[0])]
        raise UsageError(
            f"{source} is ambiguous: it is given with a new label or extra, and the dataset holds more such entries "
            "of it than the inputs do, so this could be a correction or one more entry. Give all entries of that "
            "video, removed ones too; nothing was changed"
        )
