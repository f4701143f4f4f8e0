"""What every list reader gives, and the names by which lists and videos are known."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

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
    """A list's cells by column, with the line that each row came from."""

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


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def is_remark(line: str) -> bool:
    return bool(re.match(r"\s*#+(\s|$)", line))
