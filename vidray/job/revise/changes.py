"""What an update has to do: compare the inputs, and their files, with the stored entries."""

from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import UsageError
from ...format.schema import VIDEO_FIELDS
from ...format.tables import take_rows, with_columns
from ...inputs.columns import ROWS_AT_ONCE
from ...inputs.table import Inputs, entries_of
from ...settings import ListOptions, Running
from ...storage.versions import Stamp
from .absent_archives import are_stored_from_absent_archives
from .bars import Bars
from .freshness import Freshness, Sources, check_sources
from .labels import LabelComparison, merged_classes
from .moved_rows import refuse_moved_rows
from .pairing import NEW, pair_entries
from .stored import FILE_COLUMNS, Stored


@dataclass(frozen=True)
class Changes:
    """What differs between a dataset and its new inputs, entry by entry."""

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
    """`may_retry` says of each stored row whether to decode it again if it failed.

    Throughout, a "row" is a place in the inputs, and an "id" is a place in the dataset.
    """
    classes = merged_classes(stored.manifest["classes"], inputs.classes)
    labels = LabelComparison(stored.entries, inputs, classes)
    pairing = pair_entries(inputs.table, stored.entries, labels.wanted_likeness, labels.stored_likeness)
    bars = Bars.in_videos(stored.entries[:0] if running.restore else stored.entries)
    admitted = _admit(stored, inputs, pairing.ids, bars)

    # From here on, each array has an item for each of the admitted entries that the dataset already has.
    rows = admitted.known_rows
    ids = pairing.ids[rows]
    is_restored = stored.has_status("removed")[ids]
    has_failed = stored.has_status("failed")[ids]
    is_retried = (has_failed | stored.entries["num_unanswered_clips"].is_valid().to_numpy()[ids]) & may_retry[ids]
    freshness = _check(stored, inputs, rows, ids, running.update)
    if not running.redo:
        refuse_moved_rows(stored.entries, ids, freshness)
    if lists.captions:
        labels.keep_missing_captions(rows[freshness.is_unreachable])
    is_relabelled = labels.differ(rows, ids) & ~is_restored
    _refuse_ambiguous(inputs, rows[is_relabelled & pairing.is_uncertain[rows]])

    lost = stored.videos_with_lost_clips()
    # A model may have read the labels, so there they change only together with its outputs.
    has_model = bool(stored.reader.settings.model.model)
    is_redone = freshness.has_changed | is_retried | np.isin(ids, lost) | (is_relabelled & has_model) | running.redo
    is_redone &= ~is_restored

    # A removed video may also come back by taking a stored file's place.
    is_copy = admitted.is_copy | bars.bar_by_content(inputs.table, rows[is_redone], stored.reader.location.storage)
    is_redone &= ~is_copy[rows]
    is_relabelled &= ~is_copy[rows]

    brings_change = is_relabelled | is_redone | is_restored
    added = len(stored.entries) + np.arange(len(admitted.new_rows))
    entries = _numbered(
        labels.merged(inputs.table, rows[brings_change], ids[brings_change], admitted.new_rows),
        video_ids=np.append(ids[brings_change], added),
        stamps=[freshness.stamps[index] for index in np.flatnonzero(brings_change)] + [None] * len(added),
    )
    return Changes(
        entries=entries,
        classes=classes,
        refreshed=_refreshed(stored, inputs.table.select(["entry_key"]), rows, ids, freshness, running.update),
        added=added,
        restored=ids[is_restored],
        relabelled=ids[is_relabelled],
        redone=ids[is_redone],
        changed=ids[freshness.has_changed & is_redone & ~is_retried],
        unreachable=ids[freshness.is_unreachable & ~has_failed & ~is_restored],
        lost=lost,
        barred_copies=inputs.table["source"].filter(is_copy).to_pylist(),
        unproven=int((freshness.is_unproven & is_redone & ~has_failed).sum()),
        skipped=int((admitted.is_barred_by_name | is_copy).sum()),
        left=int((~stored.has_status("removed")).sum() - (~is_restored).sum()),
    )


class _Admitted(NamedTuple):
    """The inputs' rows, sorted by whether the dataset has them, takes them or keeps them out."""

    known_rows: np.ndarray  # in the order of their ids
    new_rows: np.ndarray
    # These have an item for each row.
    is_barred_by_name: np.ndarray
    is_copy: np.ndarray  # of a removed video, under a new name


def _admit(stored: Stored, inputs: Inputs, ids: np.ndarray, bars: Bars) -> _Admitted:
    """`ids` has each row's id, or NEW."""
    is_new = ids == NEW
    without_live_entry = np.flatnonzero(is_new | stored.has_status("removed")[ids])
    is_barred = np.zeros(len(ids), bool)
    is_barred[without_live_entry] = bars.bar_by_name(take_rows(inputs.table, without_live_entry))
    known_rows = np.flatnonzero(~is_new & ~is_barred)

    may_be_added = is_new & ~is_barred & ~are_stored_from_absent_archives(inputs.table, stored.entries)
    is_copy = bars.bar_by_content(inputs.table, np.flatnonzero(may_be_added), stored.reader.location.storage)
    return _Admitted(
        known_rows[np.argsort(ids[known_rows])], np.flatnonzero(may_be_added & ~is_copy), is_barred, is_copy
    )


def _numbered(entries: pa.Table, video_ids: np.ndarray, stamps: list[Stamp | None]) -> pa.Table:
    """With their ids, and with what was looked up of their files."""
    known = [stamp or Stamp() for stamp in stamps]
    sizes = [listed or stamp.size or 0 for listed, stamp in zip(entries["size"].to_pylist(), known, strict=True)]
    versions = pa.array([stamp.version for stamp in known], pa.string())
    return with_columns(entries, video_id=video_ids, size=pa.array(sizes, pa.int64()), version=versions)


def _check(stored: Stored, inputs: Inputs, rows: np.ndarray, ids: np.ndarray, looks_up: bool) -> Freshness:
    if looks_up:
        has_failed = stored.has_status("failed")
        return check_sources(
            Sources(
                [place for _, place in entries_of(take_rows(inputs.table, rows[some]), stored.reader.location.storage)],
                [Stamp(*stamp) for _, *stamp in _file_facts(stored, ids[some])],
                has_failed[ids[some]],
            )
            for some in _slices(len(rows))
        )
    # --retry-failed alone looks nothing up, so only the sizes in a folder's listing can tell.
    listed = inputs.table["size"].to_numpy()[rows]
    recorded_sizes = stored.entries["file_size"].fill_null(0).to_numpy()[ids]
    has_changed = (listed != recorded_sizes) & (listed > 0) & (recorded_sizes > 0)
    return Freshness([Stamp(size or None) for size in listed.tolist()], has_changed, np.zeros(len(rows), bool))


def _refreshed(
    stored: Stored, keys: pa.Table, rows: np.ndarray, ids: np.ndarray, freshness: Freshness, looked_up: bool
) -> pa.Table:
    schema = pa.schema([("video_id", pa.int64()), *map(VIDEO_FIELDS.field, FILE_COLUMNS)])
    tables = [schema.empty_table()]
    for some in _slices(len(rows)):
        refreshed = []
        pairs = zip(take_rows(keys, rows[some])["entry_key"].to_pylist(), _file_facts(stored, ids[some]), strict=True)
        for index, (key, old) in enumerate(pairs, some.start):
            stamp = freshness.stamps[index]
            is_confirmed = stamp and looked_up and not freshness.has_changed[index]
            new = (key, *(astuple(stamp) if stamp and is_confirmed else old[1:]))
            if new != old:
                refreshed.append({"video_id": ids[index], **dict(zip(FILE_COLUMNS, new, strict=True))})
        tables.append(pa.Table.from_pylist(refreshed, schema))
    return pa.concat_tables(tables)


def _slices(count: int) -> list[slice]:
    """As Python's objects, an entry takes many times the memory of its row."""
    return [slice(first, first + ROWS_AT_ONCE) for first in range(0, count, ROWS_AT_ONCE)]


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
