"""How a command's entries reach its actors, which are told only the rows of their work units."""

import pyarrow as pa
import ray

from ..errors import JobError
from ..format.tables import from_parquet, to_parquet, with_columns
from ..inputs.disk_table import DiskTable, rows_between
from ..ledger.ledger import Ledger
from .store import KeyValueStore


class SharedEntries:
    """Actors read them from the job's saved plan.

    What no plan holds goes through Ray's object store, which spills to the disk: the entries of an update or of
    `read_clips`, and parts with addresses that must not be stored.
    """

    def __init__(self, entries: DiskTable, saved_in: Ledger | None = None) -> None:
        self._ledger = saved_in
        self._store = KeyValueStore()
        self._sent: set[int] = set()
        self._latest: dict[int, pa.Table] = {}  # an actor's next unit is often in the same part
        for number, part in enumerate(entries.parts):
            if not saved_in or part["uri"].null_count < len(part):
                self._store.put(str(number), [ray.put(to_parquet(part))])
                self._sent.add(number)

    def rows(self, first: int, stop: int) -> pa.Table:
        return rows_between(first, stop, self._part)

    def close(self) -> None:
        if self._sent:
            self._store.below("", removes=True)

    def _part(self, number: int) -> pa.Table:
        part = self._latest.get(number) or self._fetch(number)
        if part is None:
            raise JobError("a part of the job's entries is gone from where the driver put it")
        self._latest = {number: part}
        return part

    def _fetch(self, number: int) -> pa.Table | None:
        if number in self._sent or not self._ledger:
            sent = self._store.get(str(number))
            return sent and from_parquet(ray.get(sent[0]))
        saved = self._ledger.saved_inputs(number)
        return saved and with_columns(saved, uri=pa.nulls(len(saved), pa.binary()))
