"""Tables that may be too large for memory. They lie in a temporary file without a name, which ends with its process."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from ..errors import JobError
from ..storage.files import Scratch

PART_ROWS = 8192
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spill(Sequence[pa.Table]):
    """A list of tables, of which only one is in memory at a time."""

    def __init__(self) -> None:
        self._file = Scratch()
        self._spans: list[tuple[int, int]] = []  # each table's position and length in the file
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, index: int) -> pa.Table:  # type: ignore[override]
        position, length = self._spans[index]
        with self._lock:
            self._file.seek(position)
            data = self._file.read(length)
        return pa.ipc.open_stream(data).read_all()

    def append(self, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        with pa.ipc.new_stream(buffer, table.schema, options=_COMPRESSED) as writer:
            writer.write_table(table.combine_chunks())
        try:
            with self._lock:
                self._spans.append((self._file.seek(0, os.SEEK_END), self._file.write(buffer.getvalue())))
        except OSError as error:
            raise JobError(f"cannot keep the inputs in a temporary file: {error.strerror}; set TMPDIR") from None


class DiskTable:
    """A table in parts of PART_ROWS rows. Only the last may have fewer."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        """There must be at least one table, and all must have one schema."""
        self.parts = Spill()
        self._count = 0
        waiting: list[pa.Table] = []
        for table in tables:
            self.schema: pa.Schema = table.schema
            self._count += len(table)
            waiting.append(table)
            if self._count // PART_ROWS > len(self.parts):
                rows = pa.concat_tables(waiting)
                full = len(rows) - len(rows) % PART_ROWS
                for first in range(0, full, PART_ROWS):
                    self.parts.append(rows.slice(first, PART_ROWS))
                waiting = [rows.slice(full)]
        if self._count % PART_ROWS:
            self.parts.append(pa.concat_tables(waiting))

    def __len__(self) -> int:
        return self._count

    def whole(self) -> pa.Table:
        return pa.concat_tables([self.schema.empty_table()] if not self._count else self.parts)

    def slice(self, first: int, stop: int) -> pa.Table:
        return rows_between(first, min(stop, self._count), self.parts.__getitem__)

    def take(self, rows: Iterable[int]) -> pa.Table:
        """The rows should rise, since each turn to another part reads it."""
        by_part = groupby(map(int, rows), lambda row: row // PART_ROWS)
        return pa.concat_tables(self.parts[part].take([row % PART_ROWS for row in own]) for part, own in by_part)

    def numbers(self, name: str) -> np.ndarray:
        """A column of whole numbers."""
        cells = np.empty(self._count, np.int64)
        for first, part in self.placed_parts():
            cells[first : first + len(part)] = part[name].to_numpy()
        return cells

    def count_filled(self, name: str) -> int:
        return sum(len(part) - part[name].null_count for part in self.parts)

    def placed_parts(self) -> Iterator[tuple[int, pa.Table]]:
        """Each part, after the number of its first row."""
        return zip(range(0, self._count, PART_ROWS), self.parts, strict=True)

    def filtered_parts(self, is_kept: np.ndarray) -> Iterator[pa.Table]:
        return (part.filter(is_kept[first : first + len(part)]) for first, part in self.placed_parts())


def rows_between(first: int, stop: int, read_part: Callable[[int], pa.Table]) -> pa.Table:
    """Of a table in parts of PART_ROWS rows."""
    own = map(read_part, range(first // PART_ROWS, (stop - 1) // PART_ROWS + 1))
    return pa.concat_tables(own).slice(first % PART_ROWS, stop - first)
