"""Examine many entries on this machine's cores, in processes that a bad file may crash."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any

import pyarrow as pa

from ..inputs.table import entries_of
from ..storage.uris import streamed_archive
from ..worker.process_pool import Handler, ProcessPool, ProcessSetup
from .examination import EXAMINER, Examination
from .table import facts_schema

_ENTRIES_A_CALL = 8  # a message costs about as much as probing a small file


def examine_chunks(
    chunks: Iterable[pa.Table], asked: Examination, setup: ProcessSetup
) -> Generator[pa.Table, None, None]:
    """For each part of the inputs' table, the facts of its entries."""
    with closing(ProcessPool(setup, Handler(EXAMINER, (asked,)))) as pool:
        for chunk in chunks:
            entries = [(entry, place.uri, place.detail) for entry, place in entries_of(chunk, asked.storage)]
            size = 1 if asked.fingerprints else max(min(len(entries) // (4 * setup.cores), _ENTRIES_A_CALL), 1)
            rows = _examine(pool, entries, deque(_groups(entries, size)), 2 * setup.threads)
            yield pa.Table.from_pylist(rows, facts_schema(asked.fingerprints))


def _groups(entries: list[Any], size: int) -> Iterator[range]:
    """Neighbours in one compressed tar go together, since it can be read only front to back."""
    first = 0
    for archive, group in groupby(entries, lambda entry: streamed_archive(entry[1])):
        stop = first + len(list(group))
        step = stop - first if archive else size
        yield from (range(start, min(start + step, stop)) for start in range(first, stop, step))
        first = stop


def _examine(pool: ProcessPool, entries: list[Any], unsent: deque[range], backlog: int) -> list[dict[str, Any]]:
    rows: dict[int, dict[str, Any]] = {}
    while len(rows) < len(entries):
        while unsent and min(map(pool.backlog, range(len(pool)))) < backlog:
            group = unsent.popleft()
            pool.send(min(range(len(pool)), key=pool.backlog), group.start, entries[group.start : group.stop])
        for first, facts in pool.answers(None):
            rows.update(enumerate(facts, first))
    return [rows[row] for row in range(len(entries))]
