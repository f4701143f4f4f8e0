"""A finished dataset as an update or a removal sees it: its entries, and the files of each work unit."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...format import upgrade
from ...format.files import unit_of
from ...format.reader import Reader
from ...format.schema import SHARED_COLUMNS
from ...ledger.ledger import Ledger
from ...storage.location import Location
from ...storage.parallel import in_parallel

# What an update may learn of an entry without decoding it.
FILE_COLUMNS = ("entry_key", "file_size", "file_version", "file_hash", "whole_file_hash")
_COLUMNS = (
    *(*SHARED_COLUMNS, *FILE_COLUMNS, "status", "error", "start", "end"),
    *("num_lost_clips", "num_unanswered_clips", "removed_by", "bars_content"),
)


class Stored:
    """The present revision of a dataset. Work units whose tables were merged count as one, under the first's number."""

    def __init__(self, location: Location) -> None:
        self.reader = Reader(location)
        self.ledger = Ledger(location)
        self.manifest = self.reader.manifest
        self.revision: int = self.manifest["revision"]
        self.files: dict[str, dict[int, dict[str, Any]]] = {
            name: {unit_of(file["path"]): file for file in self.reader.table_files(name)}
            for name in ("clips", "videos")
        }
        parts = in_parallel(lambda file: self.reader.table_part(file, _COLUMNS), self.files["videos"].values())
        self._units = np.array(list(self.files["videos"]))
        self._starts = np.cumsum([0, *map(len, parts)])
        entries = pa.concat_tables(parts, promote_options="default")
        self.entries = upgrade.current_entries(entries, self.ledger.earlier_inputs)  # row i is video i
        self.lacks_columns = self.entries.column_names != entries.column_names  # then a revision rewrites every table

    @cached_property
    def present(self) -> dict[str, int]:
        """The size of each file."""
        return self.ledger.data_files()

    @cached_property
    def lost_shards(self) -> set[str]:
        return {path for path, shard in self.reader.shards.items() if self.present.get(path) != shard["size"]}

    def is_current(self) -> bool:
        return self.ledger.manifest() == self.manifest

    def has_status(self, status: str) -> np.ndarray:
        return np.asarray(pc.equal(self.entries["status"], status).to_numpy())

    def units_of(self, ids: np.ndarray) -> np.ndarray:
        return self._units[np.searchsorted(self._starts, ids, side="right") - 1]

    def unit_of_shard(self, path: str) -> int:
        return int(self._units[np.searchsorted(self._units, unit_of(path), side="right") - 1])

    def clips_of(self, unit: int) -> pa.Table:
        return self.reader.table_part(self.files["clips"][unit])

    def videos_of(self, unit: int) -> tuple[pa.Table, np.ndarray]:
        """A unit's `videos` table in today's form, and the ids of the rows that lost a secret on the way."""
        return upgrade.current_unit(self.reader.table_part(self.files["videos"][unit]), self.entries)

    def videos_with_lost_clips(self) -> np.ndarray:
        """Those with clips in a lost shard, and those whose lost clips an earlier update could not rebuild."""

        def ids_in(unit: int) -> list[int]:
            rows = self.reader.table_part(self.files["clips"][unit], ["video_id", "shard"]).to_pylist()
            return [row["video_id"] for row in rows if row["shard"] in self.lost_shards]

        in_lost_shards = [i for ids in in_parallel(ids_in, set(map(self.unit_of_shard, self.lost_shards))) for i in ids]
        still_lacking = np.flatnonzero(self.entries["num_lost_clips"].fill_null(0).to_numpy())
        return np.union1d(np.array(in_lost_shards, np.int64), still_lacking)
