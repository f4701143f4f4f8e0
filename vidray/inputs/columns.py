"""What every list reader gives, and the names by which lists and videos are known."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeVar

import pyarrow as pa

T = TypeVar("T")
ROWS_AT_ONCE = 50_000  # of a list or a listing
VIDEO_EXTENSIONS = tuple(
    "." + extension
    for extension in """264 265 3g2 3gp asf avc avi divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mjpg
    mkv mod mov mp4 mpe mpeg mpg mts mxf nut obu ogv qt rm rmvb ts vob webm wmv y4m""".split()  # noqa: SIM905
)
PATH_NAMES = ("path", "file", "filename", "video", "video_path", "url", "file_name", "file_path", "filepath")
DALI_COLUMNS = ("path", "label", "start", "end")
HEADER_WITHIN_LINES = 50
VIDEO_END = re.compile(rf"(?:{'|'.join(map(re.escape, VIDEO_EXTENSIONS))})(?:\?\S*)?(?=$|[\s,;|\"'])", re.IGNORECASE)


@dataclass
class Columns:
    """Some of a list's rows, by column, with the line that each came from."""

    values: dict[str, Any]  # Python lists, or Arrow arrays
    lines: Sequence[int]  # each row's line in the file
    comma_divides: bool = False  # so a comma in a number may mark thousands
    remarks: int = 0
    doubtful: list[int] = field(default_factory=list)  # rows that start with #: remarks, unless their video exists
    metadata: dict[bytes, bytes] = field(default_factory=dict)  # of an Arrow table

    def cells(self, written: str) -> list[Any]:
        cells = self.values[written]
        return cells if isinstance(cells, list) else cells.to_pylist()

    def only(self, rows: list[int]) -> "Columns":
        values = {
            name: [cells[row] for row in rows] if isinstance(cells, list) else cells.take(pa.array(rows, pa.int64()))
            for name, cells in self.values.items()
        }
        return replace(self, values=values, lines=[self.lines[row] for row in rows], doubtful=[])

    def parts(self, size: int | None) -> Iterator["Columns"]:
        """Of a table that the caller holds."""
        size = size or len(self.lines) + 1
        for first in range(0, max(len(self.lines), 1), size):
            values = {name: cells[first : first + size] for name, cells in self.values.items()}
            yield replace(self, values=values, lines=self.lines[first : first + size])


# Reads a list from its start, so many rows at a time, or with None all at once.
ReadColumns = Callable[[int | None], Iterator[Columns]]


def in_parts(rows: Iterator[T], size: int | None) -> Iterator[list[T]]:
    """So many at a time. The first part comes even if it is empty."""
    yield list(islice(rows, size))
    yield from iter(lambda: list(islice(rows, size)), [])


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def is_remark(line: str) -> bool:
    return bool(re.match(r"\s*#+(\s|$)", line))
