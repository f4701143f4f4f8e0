"""Compare and merge the labels and `extra` of the inputs with the stored ones."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import UsageError
from ...format.tables import conformed, shared_columns, struct_of, take_rows, with_columns
from ...inputs.table import Inputs

_ROWS_AT_ONCE = 20_000


class LabelComparison:
    """Both sides as flat tables of one schema: `label`, and `extra.NAME` for each name."""

    def __init__(self, stored: pa.Table, inputs: Inputs, classes: list[Any]) -> None:
        self._stored_label_ids = stored["label_id"].fill_null(-1).to_numpy()
        self._classes = classes
        self._schema = _common_schema(_flat(stored).schema, _flat(inputs.table).schema)
        self._old = conformed(_flat(stored), self._schema)
        self._new = conformed(_flat(inputs.table), self._schema)
        counts = [count for count, _ in inputs.given]
        # For each column, the rows whose input has it. What the inputs do not give stays as it is.
        self._is_given = {
            name: np.repeat([name in names for _, names in inputs.given], counts) for name in self._schema.names
        }
        for name in self._schema.names:  # the damage may have taken a caption or a label
            self._keep_where_blank(name, np.flatnonzero(inputs.in_damaged_archive))
        self._given_names = [name for name, is_given in self._is_given.items() if is_given.any()]

    def wanted_likeness(self, rows: np.ndarray) -> list[Any]:
        return _hashes(self._new.select(self._given_names), rows)

    def stored_likeness(self, ids: np.ndarray) -> list[Any]:
        return _hashes(self._old.select(self._given_names), ids)

    def keep_missing_captions(self, rows: np.ndarray) -> None:
        """These entries' videos cannot be reached, and a caption file that went with its video was not deleted."""
        self._keep_where_blank("extra.caption", rows)

    def differ(self, rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """For each pair of an input's row and a stored id, whether the input changes anything."""
        differs = np.zeros(len(rows), bool)
        for name in self._given_names:
            is_same = _equal(_taken(self._new[name], rows), _taken(self._old[name], ids))
            differs |= self._is_given[name][rows] & ~is_same
        label_ids = self._label_ids(self._new["label"]).to_numpy()[rows]
        return differs | (self._is_given["label"][rows] & (label_ids != self._stored_label_ids[ids]))

    def merged(self, entries: pa.Table, rows: np.ndarray, ids: np.ndarray, new_rows: np.ndarray) -> pa.Table:
        """The entries in `rows`, with what they leave out taken from `ids`, and then those in `new_rows`."""
        columns = {
            name: pc.if_else(self._is_given[name][rows], _taken(self._new[name], rows), _taken(self._old[name], ids))
            for name in self._schema.names
        }
        flat = pa.concat_tables([pa.table(columns, self._schema), take_rows(self._new, new_rows)])
        shared = {"label": flat["label"], "label_id": self._label_ids(flat["label"])}
        extra = flat.drop_columns("label")
        if extra.num_columns:
            names = [name.removeprefix("extra.") for name in extra.column_names]
            shared["extra"] = struct_of(extra.rename_columns(names))
        return with_columns(take_rows(entries, np.append(rows, new_rows)), **shared)

    def _keep_where_blank(self, name: str, rows: np.ndarray) -> None:
        """In these rows, a blank cell of this column leaves the stored one as it is."""
        is_blank = self._new[name].is_null().to_numpy()
        self._is_given[name][rows[is_blank[rows]]] = False

    def _label_ids(self, labels: pa.ChunkedArray) -> Any:
        names = pa.array(map(str, self._classes), pa.string())
        return pc.index_in(labels.cast(pa.string()), names).fill_null(-1).cast(pa.int64())


def merged_classes(stored: list[Any], given: list[Any]) -> list[Any]:
    """Another update may have added classes since the inputs were read. Those keep their ids too."""
    known = set(map(str, stored))
    classes = stored + [name for name in given if str(name) not in known]
    has_text = any(isinstance(name, str) for name in classes)
    return list(map(str, classes)) if has_text else classes


def _flat(entries: pa.Table) -> pa.Table:
    return shared_columns(entries).drop_columns(["video_id", "source", "label_id"]).flatten()


def _common_schema(stored: pa.Schema, wanted: pa.Schema) -> pa.Schema:
    kinds = dict(zip(stored.names, stored.types, strict=True))
    for field in wanted:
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


def _taken(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    if column.nbytes < 1 << 30:  # rows out of order are much quicker this way
        return column.take(rows)
    return take_rows(pa.table([column], ["cells"]), rows)["cells"]


def _hashes(table: pa.Table, rows: np.ndarray) -> list[Any]:
    """One for each row. They are hashed as text, in which NaN equals itself."""
    if not table.num_columns:
        return [None] * len(rows)
    return [hash(repr(row)) for batch in take_rows(table, rows).to_batches(_ROWS_AT_ONCE) for row in batch.to_pylist()]


def _equal(new: pa.ChunkedArray, old: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_nested(new.type) or pa.types.is_null(new.type):
        first, second = (_hashes(pa.table([column], ["cells"]), np.arange(len(column))) for column in (new, old))
        return np.array(first) == np.array(second)
    are_blank = pc.and_(new.is_null(nan_is_null=True), old.is_null(nan_is_null=True))
    return np.asarray(pc.or_(pc.equal(new, old).fill_null(False), are_blank).to_numpy(), bool)
