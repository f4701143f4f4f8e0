"""What any kind of input is expanded to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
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
    """Inputs in order. A column that none of them has is None."""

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
    contents: list[str | None] | None = None  # of their files, as a catalog recorded them
    extra: pa.Table | None = None
    facts: pa.Table | None = None  # what a catalog knows of their pictures and lengths
    reading: str | None = None  # how a list was read; only lists have one
    beside: set[str] | None = None  # the other files in their folders, where a listing showed them
    captions: list[str | None] | None = None  # for --captions, where an archive's listing has read them
    in_damaged_archive: list[bool] | None = None

    def column(self, name: str, blank: Any = None) -> list[Any]:
        """A cell for each entry, also of a column that none of them has."""
        return getattr(self, name) or [blank] * len(self.uris)

    def reordered(self, rows: list[int]) -> "Entries":
        columns: dict[str, Any] = {item.name: getattr(self, item.name) for item in fields(self)}
        lists: dict[str, Any] = {
            name: [cells[row] for row in rows] for name, cells in columns.items() if isinstance(cells, list)
        }
        tables = {name: cells.take(rows) for name, cells in columns.items() if isinstance(cells, pa.Table)}
        return replace(self, **lists, **tables)


@dataclass(frozen=True)
class Search:
    """What a job adds to the reading of its inputs."""

    list_archives: ListArchives = in_parallel
    is_output: Callable[[str], bool] = lambda uri: False  # a folder or a glob passes over such a file
    stored_classes: Sequence[Any] = ()  # of the dataset in the output, which keep their ids


@dataclass(frozen=True)
class ListContext:
    """What reading any of a command's inputs needs, and where its warnings gather."""

    options: ListOptions
    range_unit: str
    storage: Storage
    search: Search = Search()
    notes: list[str] = field(default_factory=list)
