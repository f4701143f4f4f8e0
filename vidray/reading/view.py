"""Some of a stored dataset's clips, by index. `Dataset` and its PyTorch form both read through one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import UsageError
from ..format.loading import ClipLoader
from ..format.reader import Reader
from ..format.tables import ClipRow, take_rows
from ..storage.location import Location
from .arguments import whole
from .clip_rows import ClipRows


class ClipShapes(NamedTuple):
    """The shapes that occur, and which of them each clip has."""

    indexes: np.ndarray  # for each clip, into `shapes`
    shapes: list[tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class View:
    """A choice of clips and of their fields."""

    loader: ClipLoader
    all_rows: ClipRows
    chosen: np.ndarray | None = None  # the numbers of its clips; None for all

    @property
    def reader(self) -> Reader:
        return self.loader.reader

    def __len__(self) -> int:
        return int(self.reader.manifest["totals"]["clips"]) if self.chosen is None else len(self.chosen)

    def only(self, indexes: np.ndarray) -> "View":
        numbers = indexes if self.chosen is None else self.chosen[indexes]
        small = numbers.astype(np.min_scalar_type(numbers.max(initial=0)))  # it is pickled for each loader's worker
        return View(self.loader, self.all_rows, small)

    def picked(self, indexes: Iterable[int]) -> "View":
        """The clips at these indexes, in this order."""
        return self.only(np.array(list(map(self._checked, indexes)), np.int64))

    def video_ids(self) -> np.ndarray:
        """Of each clip."""
        return np.concatenate([table["video_id"].to_numpy() for table in self.tables(["video_id"])])

    def row(self, index: int) -> ClipRow:
        return self.rows(np.array([self._checked(index)]))[0]

    def _checked(self, index: int) -> int:
        index = whole("a clip's index", index, least=None)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no clip {index}: the dataset has {len(self)}")
        return index % len(self)

    def rows(self, indexes: np.ndarray) -> list[ClipRow]:
        return self.all_rows.rows(indexes if self.chosen is None else self.chosen[indexes])

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Its rows, a file at a time."""
        if self.chosen is None:
            yield from self.all_rows.tables(columns)
            return
        chosen = self.chosen.astype(np.int64)
        if (np.diff(chosen) <= 0).any():  # picked by hand, in an order of their own
            distinct, places = np.unique(chosen, return_inverse=True)
            tables = View(self.loader, self.all_rows, distinct).tables(columns)
            yield take_rows(pa.concat_tables(tables, promote_options="default"), places)
            return
        first = 0
        for table in self.all_rows.tables(columns):
            own = slice(*np.searchsorted(chosen, (first, first + len(table))))
            yield take_rows(table, chosen[own] - first)
            first += len(table)

    def find_shapes(self) -> ClipShapes:
        known: dict[tuple[int, ...], int] = {}
        indexes = []
        column = self.reader.format.shape_column
        for table in self.tables([column]):
            shapes = (self.reader.clip_shape({column: cell}) for cell in table[column].to_pylist())
            indexes.append(np.array([known.setdefault(shape, len(known)) for shape in shapes], np.int32))
        return ClipShapes(np.concatenate(indexes), list(known))


def whole_view(location: Location, fields: str | Sequence[str] | None = None) -> View:
    """All clips of a dataset. With `fields`, only those are read."""
    reader = Reader(location)
    if fields is not None:
        fields = list(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else [fields]
        for name in fields:
            if not isinstance(name, str) or name not in reader.fields:
                raise UsageError(f"{location} has no field {name!r}; it has {', '.join(reader.fields)}")
    return View(ClipLoader(reader, fields), ClipRows(reader))
