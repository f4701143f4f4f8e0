"""What any kind of input is expanded to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa

from ..settings import ListOptions
from ..storage.archives import Listing
from ..storage.location import FrameFolder, Location, Member, Storage
from ..storage.parallel import in_parallel
from .classes import Declared

# It calls the function for each archive, perhaps on other machines.
ListArchives = Callable[[Callable[[Location], Listing], list[Location]], list[Listing]]


@dataclass
class Entries:
    """Some inputs, in order. A column that none of them has is None."""

    uris: list[str]
    sizes: list[int] | None = None
    label: list[str | None] | None = None
    declared: Declared | None = None  # the classes of those labels, if their table says
    start: list[float | None] | None = None
    end: list[float | None] | None = None
    resize: list[str | None] | None = None
    picks: list[list[float]] | None = None
    picks_role: str | None = None  # whether those are frame numbers or timestamps
    details: list[Member | FrameFolder | None] | None = None  # of their locations
    contents: list[str | None] | None = None  # of their files, as a catalog or an earlier stage recorded them
    repeated_clips: list[tuple[float, int] | None] | None = None  # see `Entry`
    extra: pa.Table | None = None
    facts: pa.Table | None = None  # what is known of their pictures and lengths
    other_columns: dict[str, Any] = field(default_factory=dict)  # that --where may name, beside `extra`
    is_from_a_list: bool = False
    beside: set[str] | None = None  # the text files in their folders, where a listing showed them
    captions: list[str | None] | None = None  # for --captions, where an archive's listing has read them
    in_damaged_archive: list[bool] | None = None

    def column(self, name: str, blank: Any = None) -> list[Any]:
        """A cell for each entry, also of a column that none of them has."""
        return getattr(self, name) or [blank] * len(self.uris)

    def reordered(self, rows: list[int]) -> "Entries":
        """These rows, which may repeat."""

        def taken(cells: Any) -> Any:
            if isinstance(cells, dict):
                return {name: taken(column) for name, column in cells.items()}
            if isinstance(cells, pa.Table | pa.ChunkedArray):
                return cells.take(pa.array(rows, pa.int64()))
            return [cells[row] for row in rows] if isinstance(cells, list) else cells

        return Entries(**{name: taken(cells) for name, cells in vars(self).items()})

    def can_join(self, other: "Entries") -> bool:
        """Only parts with the same columns. What a list's cells or any labels mean depends on their input."""

        def columns(part: Entries) -> tuple[Any, ...]:
            return *map(type, vars(part).values()), part.picks_role, part.extra and part.extra.schema

        return not (self.is_from_a_list or self.label or self.facts) and columns(self) == columns(other)

    @staticmethod
    def joined(parts: list["Entries"]) -> "Entries":
        """What is no column is the first part's."""

        def whole(pieces: list[Any]) -> Any:
            if isinstance(pieces[0], pa.Table):
                return pa.concat_tables(pieces)
            return list(chain.from_iterable(pieces)) if isinstance(pieces[0], list) else pieces[0]

        return Entries(**{name: whole([getattr(part, name) for part in parts]) for name in vars(parts[0])})


@dataclass(frozen=True)
class Search:
    """What the layers above add to the reading of inputs."""

    list_archives: ListArchives = in_parallel
    is_output: Callable[[str], bool] = lambda uri: False  # a folder or a glob passes over such a file
    stored_classes: Sequence[Any] = ()  # of the dataset in the output, which keep their ids
    # It gives None for an input that is no dataset.
    read_dataset: Callable[[Any, "ListContext"], Iterator[Entries] | None] = lambda name, context: None


@dataclass(frozen=True)
class ListContext:
    """What reading any of a command's inputs needs, and where its warnings gather."""

    options: ListOptions
    range_unit: str
    storage: Storage
    search: Search = Search()
    notes: list[str] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)  # how each list was understood
    # Of each entry that was removed from a dataset among the inputs: how its key begins, and its id if it has one.
    removed_earlier: list[tuple[str, int | None]] = field(default_factory=list)
