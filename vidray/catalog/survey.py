"""Examine many entries on this machine's cores, in processes that a bad file may crash."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any

import pyarrow as pa

from ..inputs.table import entries_of
from ..storage.uris import streamed_archive
from ..worker.crew import Crashed, Crew, CrewSetup, Handler
from .examination import EXAMINER, Examination
from .table import facts_schema

_ENTRIES_AN_ORDER = 8  # a message costs about as much as probing a small file


def examine_chunks(chunks: list[pa.Table], asked: Examination, setup: CrewSetup) -> Generator[pa.Table, None, None]:
    """For each part of the inputs' table, the facts of its entries."""
    with closing(Crew(setup, Handler(EXAMINER, (asked,)))) as crew:
        for chunk in chunks:
            entries = [(entry, place.uri, place.detail) for entry, place in entries_of(chunk, asked.storage)]
            size = 1 if asked.fingerprints else max(min(len(entries) // (4 * setup.cores), _ENTRIES_AN_ORDER), 1)
            rows = _examine(crew, entries, deque(_orders(entries, size)), 2 * setup.threads)
            yield pa.Table.from_pylist(rows, facts_schema(asked.fingerprints))


def _orders(entries: list[Any], size: int) -> Iterator[range]:
    """Neighbours in one compressed tar go together, since it can be read only front to back."""
    first = 0
    for archive, group in groupby(entries, lambda entry: streamed_archive(entry[1])):
        stop = first + len(list(group))
        step = stop - first if archive else size
        yield from (range(start, min(start + step, stop)) for start in range(first, stop, step))
        first = stop


def _examine(crew: Crew, entries: list[Any], unsent: deque[range], backlog: int) -> list[dict[str, Any]]:
    rows: dict[int, dict[str, Any]] = {}
    sent: dict[int, range] = {}
    while unsent or sent:
        while unsent and min(map(crew.backlog, range(len(crew)))) < backlog:
            order = unsent.popleft()
            sent[order.start] = order
            crew.send(min(range(len(crew)), key=crew.backlog), order.start, entries[order.start : order.stop])
        for key, answer in crew.answers(None):
            order = sent.pop(key)
            if not isinstance(answer, Crashed):
                rows.update(zip(order, answer, strict=True))
            elif len(order) == 1:
                rows[key] = {"status": "failed", "error": answer.cause}
            else:  # singly, to find the one
                unsent.extend(range(row, row + 1) for row in order)
    return [rows[row] for row in range(len(entries))]
