"""Read a finished dataset's tables and clips."""

import mmap
import os
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DatasetError
from .format import INDEX, read_index
from .ledger import in_parallel
from .location import Location
from .tables import from_parquet

_MAPPED_SHARDS = 256  # each holds a file descriptor


class Reader:
    def __init__(self, location: Location) -> None:
        self.location, self.index = location, read_index(location)
        self.dtype = np.dtype(self.index["settings"]["dtype"])
        self.shards = {shard["path"]: shard for shard in self.index["shards"]}
        self._mapped = lru_cache(_MAPPED_SHARDS)(self._map)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_mapped"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _mapped=lru_cache(_MAPPED_SHARDS)(self._map))

    def table(self, name: str) -> pa.Table:
        paths = [file["path"] for file in self.index["tables"] if file["path"].startswith(name + "/")]
        try:
            return pa.concat_tables(in_parallel(self._read_table, paths), promote_options="default").combine_chunks()
        except pa.ArrowException as error:
            raise self._damaged(name, f"cannot be joined into one table ({error})") from None

    def clip_shape(self, shard: str) -> tuple[int, ...]:
        if shard not in self.shards:
            raise DatasetError(f"a clip of {self.location} points to {shard!r}, which {INDEX} does not list")
        return tuple(self.shards[shard]["shape"][1:])

    def read_into(self, target: np.ndarray, shard: str, offset: int) -> None:
        """Fill the target from a shard that `clip_shape` knows."""
        size = target.nbytes
        if not 0 <= offset <= self.shards[shard]["size"] - size:
            raise self._damaged(shard, f"has no clip at byte {offset}")
        try:
            if self.location.is_local:
                data = self._mapped(shard)[offset : offset + size]
            else:
                data = np.frombuffer((self.location / shard).read(offset, offset + size), np.uint8)
        except FileNotFoundError:
            raise self._damaged(shard, "is missing") from None
        if len(data) != size:
            raise self._damaged(shard, "is truncated")
        np.copyto(target, data.view(self.dtype).reshape(target.shape))

    def _map(self, shard: str) -> np.ndarray:
        with open((self.location / shard).uri, "rb") as file:
            if os.fstat(file.fileno()).st_size != self.shards[shard]["size"]:
                raise self._damaged(shard, "has the wrong size")
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)

    def _read_table(self, path: str) -> pa.Table:
        try:
            return from_parquet((self.location / path).read())
        except FileNotFoundError:
            raise self._damaged(path, "is missing") from None
        except (pa.ArrowException, OSError):
            raise self._damaged(path, "is not valid Parquet") from None

    def _damaged(self, path: str, what: str) -> DatasetError:
        return DatasetError(f"{self.location}/{path} {what}; run `vidray verify`")
