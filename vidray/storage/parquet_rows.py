"""Videos whose bytes lie in the rows of a Parquet file."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .. import pulse
from ..errors import VideoError
from .files import MISSING, RandomAccessFile
from .location import Location
from .plain_files import plain_file
from .uris import split_row
from .versions import version_of

_USUAL_NAMES = ("path", "video", "mp4", "file", "webm", "bytes")
_reading_turn = threading.Lock()


@contextmanager
def open_parquet(location: Location) -> Iterator[pq.ParquetFile]:
    """It fetches only the columns that are read."""
    with closing(plain_file(location).open()) as file:
        yield pq.ParquetFile(file)


def holds_bytes(kind: pa.DataType) -> bool:
    """Whether a column has bytes, plain or as Hugging Face's {bytes, path}."""
    if pa.types.is_struct(kind) and "bytes" in kind.names:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def video_column(schema: pa.Schema) -> str | None:
    """The column of bytes that holds the videos: the one with a usual name, or the only one."""
    names = {field.name.lower(): field.name for field in schema if holds_bytes(field.type)}
    usual = next((names[name] for name in _USUAL_NAMES if name in names), None)
    return usual or (next(iter(names.values())) if len(names) == 1 else None)


class ParquetRowFile(RandomAccessFile):
    """One row's bytes, as a file."""

    def __init__(self, location: Location) -> None:
        uri, self._row = split_row(location.uri) or ("", 0)
        self._parquet = Location(location.storage, uri)
        self._data: bytes | None = None

    def size(self) -> int:
        return len(self._bytes())

    def version(self) -> str | None:
        return version_of(self._parquet)

    def read_at(self, position: int, count: int) -> bytes:
        return self._bytes()[position : position + count]

    def drop_fetched_bytes(self) -> None:
        self._data = None

    def _bytes(self) -> bytes:
        data = self._data
        if data is None:
            data = self._data = self._fetch()
        return data

    def _fetch(self) -> bytes:
        version = self.version()
        try:
            with pulse.expected(False), _reading_turn:  # else several threads would each read the same group
                starts = _group_starts(self._parquet, version)
                group = int(np.searchsorted(starts, self._row, side="right")) - 1
                if self._row >= starts[-1]:
                    raise VideoError(f"{MISSING}: the Parquet file has {starts[-1]:,} rows")
                data = _group(self._parquet, version, group)[self._row - starts[group]].as_py()
        except (pa.ArrowException, OSError) as error:
            raise VideoError(f"its Parquet file cannot be read: {error}") from None
        if data is None:
            raise VideoError("its row holds no bytes")
        return bytes(data)


@lru_cache(64)
def _group_starts(parquet: Location, version: str | None) -> list[int]:
    with open_parquet(parquet) as file:
        counts = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return [0, *np.cumsum(counts, dtype=np.int64).tolist()]


@lru_cache(2)
def _group(parquet: Location, version: str | None, group: int) -> Any:
    with open_parquet(parquet) as file:
        name = video_column(file.schema_arrow)
        if name is None:
            raise VideoError("its Parquet file has no column of videos' bytes")
        table = file.read_row_group(group, [name], use_threads=False).flatten()
    return table[f"{name}.bytes" if name not in table.column_names else name]
