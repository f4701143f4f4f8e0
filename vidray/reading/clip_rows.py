"""The real rows of the `clips` table by number, without holding the table.

A file is read when one of its rows is first asked for. It is then kept in small compressed blocks, which takes a
tenth of the table's memory and lets a shuffled epoch read each file once.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DatasetError
from ..format.reader import Reader, TableRecord
from ..format.tables import ClipRow, parquet_batches, real_rows, rows_of
from ..format.upgrade import count_real_clips
from ..storage.parallel import in_parallel

_BLOCK_ROWS = 32
_KEPT_ROWS = 8_000_000  # about 400 MB
_CODEC = "zstd"
_SMALL_FILE_BYTES = 1 << 18
_SMALL_FILES_AT_ONCE = 64


class _CompressedFile:
    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self._schema = schema
        self._starts = [0]  # each block's first row, and then the count of rows
        self._blocks: list[tuple[bytes, int]] = []  # each with its size when unpacked
        for batch in map(real_rows, batches):
            for first in range(0, len(batch), _BLOCK_ROWS):
                block = batch.slice(first, _BLOCK_ROWS)
                data = block.serialize()
                self._blocks.append((pa.compress(data, _CODEC, asbytes=True), data.size))
                self._starts.append(self._starts[-1] + len(block))

    def take(self, rows: list[int]) -> Iterator[pa.RecordBatch]:
        for block, some in groupby(rows, lambda row: bisect_right(self._starts, row) - 1):
            if block == len(self._blocks):
                raise DatasetError("a clips table has fewer rows than dataset.json says; run `vidray verify`")
            batch = pa.ipc.read_record_batch(pa.decompress(*self._blocks[block], _CODEC), self._schema)
            within = [row - self._starts[block] for row in some]
            is_run = within == list(range(within[0], within[0] + len(within)))
            yield batch.slice(within[0], len(within)) if is_run else batch.take(within)


class ClipRows:
    """Random access to the rows of a dataset's clips."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._opened: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return ClipRows, (self._reader,)

    def rows(self, numbers: Sequence[int] | np.ndarray) -> list[ClipRow]:
        numbers = np.asarray(numbers, np.int64)
        if numbers.max() >= self._starts[-1]:
            raise self._reader.damaged("clips", "has fewer rows than dataset.json says")
        homes = np.searchsorted(self._starts, numbers, side="right") - 1
        new = set(homes.tolist()) - self._opened
        if len(new) > 1:
            in_parallel(self._file, new)
        self._opened |= new

        pieces: list[pa.RecordBatch] = []
        places = zip(homes.tolist(), (numbers - self._starts[homes]).tolist(), strict=True)
        for home, some in groupby(places, lambda place: place[0]):
            pieces += self._file(home).take([row for _, row in some])
        if len(pieces) == 1:
            return rows_of(pieces[0])
        alike = groupby(pieces, lambda piece: piece.schema)
        return [row for _, some in alike for row in rows_of(pa.Table.from_batches(some))]

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """All real rows, a file at a time."""

        def read(record: TableRecord) -> pa.Table:
            return real_rows(self._reader.table_part(record, columns and [*columns, "is_padding"]))

        are_small = all(record["size"] < _SMALL_FILE_BYTES for record in self._records)
        step = _SMALL_FILES_AT_ONCE if are_small else 2
        for first in range(0, len(self._records), step):
            yield from in_parallel(read, self._records[first : first + step])

    @cached_property
    def _records(self) -> list[TableRecord]:
        return self._reader.table_files("clips")

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each file's first row, and then the count of rows."""

        def count(records: list[TableRecord]) -> list[int]:
            return [count_real_clips(record, partial(self._reader.table_part, record)) for record in records]

        groups = [self._records[first : first + 16] for first in range(0, len(self._records), 16)]
        return np.cumsum([0, *(number for numbers in in_parallel(count, groups) for number in numbers)])

    @cached_property
    def _file(self) -> Callable[[int], _CompressedFile]:
        reader = self._reader
        records = self._records

        @lru_cache(max(_KEPT_ROWS * len(records) // max(int(self._starts[-1]), 1), 1))
        def load(index: int) -> _CompressedFile:
            data = reader.table_bytes(records[index])
            with reader.parsing(records[index]["path"]):
                return _CompressedFile(*parquet_batches(data))

        return load
