"""A finished dataset as an update or a removal sees it: its entries, and the files of each work unit."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..dataset.format import SHARED_COLUMNS, unit_of
from ..dataset.reader import Reader
from ..dataset.tables import with_columns
from ..inputs.table import first_release_key
from ..ledger.ledger import Ledger
from ..storage.location import Location
from ..storage.parallel import in_parallel

_COLUMNS = (*SHARED_COLUMNS, "status", "start", "end", "entry_key", "file_size")


class Stored:
    def __init__(self, location: Location) -> None:
        self.reader, self.ledger = Reader(location), Ledger(location)
        self.manifest = self.reader.manifest
        self.revision: int = self.manifest.get("revision", 0)
        self.files: dict[str, dict[int, dict[str, Any]]] = {
            name: {unit_of(file["path"]): file for file in self.reader.table_files(name)}
            for name in ("clips", "videos")
        }
        parts = in_parallel(lambda file: self.reader.table_part(file, _COLUMNS), self.files["videos"].values())
        self._starts = np.cumsum([0, *map(len, parts)])
        self.entries = pa.concat_tables(parts, promote_options="default")
        self.lacks_keys = "entry_key" not in self.entries.column_names
        if self.lacks_keys:
            self.entries = self._with_keys(self.entries)

    @cached_property
    def present(self) -> dict[str, int]:
        """The size of each file."""
        return self.ledger.own_files()

    def is_current(self) -> bool:
        return self.ledger.manifest() == self.manifest

    def has_status(self, status: str) -> np.ndarray:
        return np.asarray(self.entries["status"].to_numpy() == status)

    def units_of(self, ids: np.ndarray) -> np.ndarray:
        return np.array(list(self.files["videos"]))[np.searchsorted(self._starts, ids, side="right") - 1]

    def videos_with_lost_clips(self) -> np.ndarray:
        lost = {path for path, shard in self.reader.shards.items() if self.present.get(path) != shard["size"]}

        def ids_in(unit: int) -> list[int]:
            rows = self.reader.table_part(self.files["clips"][unit], ["video_id", "shard"]).to_pylist()
            return [row["video_id"] for row in rows if row["shard"] in lost]

        return np.unique(np.array([i for ids in in_parallel(ids_in, set(map(unit_of, lost))) for i in ids], np.int64))

    def _with_keys(self, entries: pa.Table) -> pa.Table:
        """Release 1.0 recorded the sizes only in its job's folder."""
        keys = map(first_release_key, *(entries[name].to_pylist() for name in ("source", "start", "end")))
        saved = self.ledger.saved_inputs()
        sizes = saved["size"].to_numpy() if saved and len(saved) == len(entries) else np.zeros(len(entries), np.int64)
        return with_columns(entries, entry_key=pa.array(keys, pa.string()), file_size=pa.array(sizes, mask=sizes == 0))
