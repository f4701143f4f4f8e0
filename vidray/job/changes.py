"""What an update has to do: compare the inputs with the stored entries."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..dataset.tables import conformed, shared_columns, struct_of, take_rows, with_columns
from ..errors import UsageError
from ..inputs.table import Inputs
from .pairing import NEW, REMOVED, pair_entries
from .stored import Stored

_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Changes:
    entries: pa.Table  # the inputs' rows that bring a change, by video_id, with the labels and `extra` that they get
    classes: list[Any]
    # The rest are video ids.
    added: np.ndarray
    relabelled: np.ndarray
    resized: np.ndarray
    redone: np.ndarray
    lost: np.ndarray  # those with clips in a lost shard, be they in the inputs or not
    paired: np.ndarray  # for each of the inputs' entries; negative if it has no row
    skipped: int
    left: int

    def only(self, ids: np.ndarray) -> pa.Table:
        return take_rows(self.entries, np.searchsorted(self.entries["video_id"].to_numpy(), ids))


def find_changes(stored: Stored, inputs: Inputs, may_retry: np.ndarray) -> Changes:
    """`may_retry` says of each stored row whether to decode it again if it failed."""
    schema = _flat_schema(stored.entries, inputs.table)
    classes = _merged_classes(stored.manifest["classes"], inputs.classes)
    old, new = (conformed(_flat(table), schema) for table in (stored.entries, inputs.table))
    given = {
        name: np.repeat([name in names for _, names in inputs.given], [count for count, _ in inputs.given])
        for name in schema.names
    }
    named = [name for name in schema.names if given[name].any()]
    paired = pair_entries(
        inputs.table, stored.entries, (partial(_texts, new.select(named)), partial(_texts, old.select(named)))
    )

    rows, new_rows = np.flatnonzero(paired >= 0), np.flatnonzero(paired == NEW)
    ids, differs = paired[rows], np.zeros(len(rows), bool)
    for name in named:
        differs |= given[name][rows] & ~_equal(_taken(new[name], rows), _taken(old[name], ids))
    label_ids = _label_ids(new["label"], classes).to_numpy()[rows]
    differs |= given["label"][rows] & (label_ids != stored.entries["label_id"].fill_null(-1).to_numpy()[ids])
    sizes, old_sizes = inputs.sizes[rows], stored.entries["file_size"].fill_null(0).to_numpy()[ids]
    is_resized, lost = (sizes != old_sizes) & (sizes > 0) & (old_sizes > 0), stored.videos_with_lost_clips()
    is_retried = (stored.has_status("failed") & may_retry)[ids]
    is_redone = is_resized | is_retried | np.isin(ids, lost) | (differs & bool(stored.reader.settings.model))

    order = np.flatnonzero(differs | is_redone)
    order = order[np.argsort(ids[order])]
    merged = {
        name: pc.if_else(given[name][rows[order]], _taken(new[name], rows[order]), _taken(old[name], ids[order]))
        for name in schema.names
    }
    flat = pa.concat_tables([pa.table(merged, schema), take_rows(new, new_rows)])
    added = len(stored.entries) + np.arange(len(new_rows))
    entries = _with_labels(take_rows(inputs.table, np.append(rows[order], new_rows)), flat, classes)
    return Changes(
        with_columns(entries, video_id=np.append(ids[order], added)),
        classes,
        *(added, np.sort(ids[differs]), np.sort(ids[is_resized & ~is_retried]), np.sort(ids[is_redone]), lost, paired),
        skipped=int((paired == REMOVED).sum()),
        left=int((~stored.has_status("removed")).sum()) - len(ids),
    )


def _flat(entries: pa.Table) -> pa.Table:
    """The label, and `extra.NAME` for each name."""
    return shared_columns(entries).drop_columns(["video_id", "source", "label_id"]).flatten()


def _flat_schema(stored: pa.Table, wanted: pa.Table) -> pa.Schema:
    kinds = dict(zip((old := _flat(stored)).column_names, old.schema.types, strict=True))
    for field in _flat(wanted).schema:
        before = kinds.setdefault(field.name, field.type)
        try:
            schemas = [pa.schema([field.with_type(before)]), pa.schema([field])]
            kinds[field.name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            if field.name != "label":
                raise UsageError(
                    f"{field.name} is {before} in the dataset and {field.type} in the inputs; convert it, or rename it"
                ) from None
            kinds["label"] = pa.string()
    return pa.schema(kinds)


def _merged_classes(old: list[Any], new: list[Any]) -> list[Any]:
    known = set(map(str, old))
    classes = old + [name for name in new if str(name) not in known]
    return list(map(str, classes)) if any(isinstance(name, str) for name in classes) else classes


def _label_ids(labels: pa.ChunkedArray, classes: list[Any]) -> Any:
    return (
        pc.index_in(labels.cast(pa.string()), pa.array(map(str, classes), pa.string())).fill_null(-1).cast(pa.int64())
    )


def _with_labels(entries: pa.Table, flat: pa.Table, classes: list[Any]) -> pa.Table:
    extra = flat.drop_columns("label")
    extra = extra.rename_columns([name.removeprefix("extra.") for name in extra.column_names])
    columns = {"extra": struct_of(extra)} if extra.num_columns else {}
    return with_columns(entries, label=flat["label"], label_id=_label_ids(flat["label"], classes), **columns)


def _taken(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    if column.nbytes < 1 << 30:  # rows out of order are much quicker this way
        return column.take(rows)
    return take_rows(pa.table([column], ["cells"]), rows)["cells"]


def _texts(table: pa.Table, rows: np.ndarray) -> list[Any]:
    """One for each row. As text, NaN equals itself."""
    if not table.num_columns:
        return [None] * len(rows)
    return [hash(repr(row)) for batch in take_rows(table, rows).to_batches(_ROWS_AT_ONCE) for row in batch.to_pylist()]


def _equal(new: pa.ChunkedArray, old: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_nested(new.type) or pa.types.is_null(new.type):
        first, second = (_texts(pa.table([column], ["cells"]), np.arange(len(column))) for column in (new, old))
        return np.array(first) == np.array(second)
    are_blank = pc.and_(new.is_null(nan_is_null=True), old.is_null(nan_is_null=True))
    return np.asarray(pc.or_(pc.equal(new, old).fill_null(False), are_blank).to_numpy(), bool)
