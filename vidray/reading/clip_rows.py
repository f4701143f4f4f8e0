"""The real rows of the `clips` table by number, without holding the table.

A file is read when one of its rows is first asked for. It is then kept in small compressed blocks, which takes a
tenth of the table's memory and lets a shuffled epoch read each file once.
"""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DatasetError
from ..format.reader import Reader
from ..format.tables import parquet_batches, rows_of
from ..storage.parallel import in_parallel

_BLOCK_ROWS, _KEPT_BYTES, _FILES_AT_ONCE = 32, 384 << 20, 64
_PACKED = "zstd"


class _Part:
    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self._schema, self._starts, self._blocks = schema, [0], list[tuple[bytes, int]]()
        for batch in map(_real, batches):
            for first in range(0, len(batch), _BLOCK_ROWS):
                data = (block := batch.slice(first, _BLOCK_ROWS)).serialize()
                self._blocks.append((pa.compress(data, _PACKED, asbytes=True), data.size))
                self._starts.append(self._starts[-1] + len(block))
        self.nbytes = sum(len(data) for data, _ in self._blocks)

    def pieces(self, rows: list[int]) -> Iterator[pa.RecordBatch]:
        for block, some in groupby(rows, lambda row: bisect_right(self._starts, row) - 1):
            if block == len(self._blocks):
                raise DatasetError("a clips table has fewer rows than dataset.json says; run `vidray verify`")
            batch = pa.ipc.read_record_batch(pa.decompress(*self._blocks[block], _PACKED), self._schema)
            first, *others = (row - self._starts[block] for row in some)
            is_run = others == list(range(first + 1, first + 1 + len(others)))
            yield batch.slice(first, 1 + len(others)) if is_run else batch.take([first, *others])


class ClipRows:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._starts = reader, [0]
        self._files: list[dict[str, Any]] = []
        self._parts: OrderedDict[int, _Part] = OrderedDict()
        self._kept_bytes, self._lock = 0, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ClipRows, (self._reader,), {"_starts": self._starts}

    def rows(self, numbers: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        wanted = np.asarray(numbers).tolist()
        self._files = self._files or self._reader.table_files("clips")
        self._count_up_to(max(wanted))
        homes = [bisect_right(self._starts, number) - 1 for number in wanted]
        missing = [home for home in dict.fromkeys(homes) if home not in self._parts]
        loaded = dict(zip(missing, in_parallel(self._load, missing), strict=True)) if len(missing) > 1 else {}
        pieces: list[pa.RecordBatch] = []
        for home, pairs in groupby(zip(homes, wanted, strict=True), lambda pair: pair[0]):
            part = loaded.get(home) or self._parts.get(home) or self._load(home)
            pieces += part.pieces([number - self._starts[home] for _, number in pairs])
        if len(pieces) == 1:
            return rows_of(pieces[0])
        alike = groupby(pieces, lambda piece: piece.schema)
        return [row for _, some in alike for row in rows_of(pa.Table.from_batches(some))]

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """All real rows, a file at a time."""

        def read(file: dict[str, Any]) -> pa.Table:
            return _real(self._reader.table_part(file, columns and [*columns, "is_padding"]))

        files = self._reader.table_files("clips")
        step = _FILES_AT_ONCE if max((file["size"] for file in files), default=0) < 1 << 18 else 2
        for first in range(0, len(files), step):
            yield from in_parallel(read, files[first : first + step])

    def _count_up_to(self, number: int) -> None:
        """Release 1.0 did not record how many clips each file has."""

        def count(file: dict[str, Any]) -> int:
            return int(file["clips"]) if "clips" in file else len(_real(self._reader.table_part(file, ["is_padding"])))

        while (starts := self._starts)[-1] <= number:
            if not (files := self._files[len(starts) - 1 : min(2 * len(starts) - 1, len(starts) + 255)]):
                raise self._reader.damaged("clips", "has fewer rows than dataset.json says")
            counts = (
                list(map(count, files))
                if "clips" in files[0] or self._reader.location.is_local
                else in_parallel(count, files)
            )
            self._starts = starts + (starts[-1] + np.cumsum(counts)).tolist()

    def _load(self, index: int) -> _Part:
        data = self._reader.table_bytes(self._files[index])
        with self._reader.parsing(self._files[index]["path"]):
            part = _Part(*parquet_batches(data))
        # Never wait: in a forked child, the thread that holds the lock may be gone.
        if self._lock.acquire(blocking=False):
            if self._parts.setdefault(index, part) is part:
                self._kept_bytes += part.nbytes
            while self._kept_bytes > _KEPT_BYTES and len(self._parts) > 1:
                self._kept_bytes -= self._parts.popitem(last=False)[1].nbytes
            self._lock.release()
        return part


def _real(rows: Any) -> Any:
    return rows.filter(pc.invert(rows["is_padding"])) if pc.any(rows["is_padding"]).as_py() else rows
