"""A finished dataset's files. None is kept open, and none but dataset.json is read before it is needed."""

import copy
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DatasetError, JobError
from ..settings import StoredSettings
from ..storage.location import Location
from ..storage.parallel import in_parallel
from ..storage.versions import Stamp, look_up
from .files import MANIFEST, checksum, to_json
from .manifest import Manifest, format_in, read_manifest
from .schema import Fields
from .shards import ShardFormat
from .shards.interface import ShardRecord
from .tables import ClipRow, from_parquet
from .upgrade import upgraded_videos

# A look at a remote dataset.json holds for this long, since --overwrite waits as long before it uses a name again.
TRUST_SECONDS = 1.0
TableRecord = dict[str, Any]  # a table file's entry in dataset.json


class Reader:
    """Gives a dataset's manifest, tables and shard bytes, whichever release wrote them."""

    _seen: Stamp | None = None  # dataset.json, when this reader last compared it with its own
    _replaced: frozenset[str] = frozenset()  # the shards that it no longer named then
    _trusted_until = 0.0

    def __init__(self, location: Location) -> None:
        self.location = location
        self.manifest  # noqa: B018 (a missing dataset is an error now, and not at the first read)

    def __getstate__(self) -> dict[str, Any]:
        """A large dataset's manifest takes megabytes, so each DataLoader worker reads it again."""
        return {"location": self.location, "identity": self.identity}

    @cached_property
    def manifest(self) -> Manifest:
        self._seen = look_up(self.location / MANIFEST)
        manifest = read_manifest(self.location)
        if "identity" in vars(self) and self.identity != _identity_of(manifest):
            raise self._outdated()
        return manifest

    @cached_property
    def identity(self) -> str:
        """A hash that tells this revision of this dataset from any other."""
        return _identity_of(self.manifest)

    @cached_property
    def format(self) -> ShardFormat:
        return format_in(self.manifest)

    @property
    def settings(self) -> StoredSettings:
        return self.format.settings

    @cached_property
    def fields(self) -> Fields:
        return self.format.fields_in(self.manifest)

    @cached_property
    def shards(self) -> dict[str, ShardRecord]:
        return {shard["path"]: shard for shard in self.manifest["shards"]}

    def with_unpublished(self, shards: list[ShardRecord], fields: Fields) -> "Reader":
        """A reader that also takes the shards of an update under way, for the holder of the lease."""
        reader = copy.copy(self)
        vars(reader).update(vars(self), shards=self.shards | {shard["path"]: shard for shard in shards}, fields=fields)
        reader._trusted_until = float("inf")
        return reader

    def table_files(self, name: str) -> list[TableRecord]:
        return [file for file in self.manifest["tables"] if file["path"].startswith(name + "/")]

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """All of "clips" or "videos", as it is stored."""
        parts = in_parallel(lambda file: self.table_part(file, columns), self.table_files(name))
        with self.parsing(name):
            return pa.concat_tables(parts, promote_options="default")

    def videos(self) -> pa.Table:
        """All of `videos`, with today's columns."""
        return upgraded_videos(self.table("videos"))

    def table_part(self, file: TableRecord, columns: Sequence[str] | None = None) -> pa.Table:
        data = self.table_bytes(file)
        with self.parsing(file["path"]):
            return from_parquet(data, columns)

    def table_bytes(self, file: TableRecord) -> bytes:
        data = (self.location / file["path"]).read_if_present()
        if data is None:
            raise self.damaged(file["path"], "is missing")
        if checksum([data]) != file["checksum"]:
            raise self.damaged(file["path"], "does not have its checksum")
        return data

    @contextmanager
    def parsing(self, path: str) -> Iterator[None]:
        """In this block, Arrow's errors are taken for damage to this table."""
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(path, f"cannot be read as a table ({error})") from None

    def shard(self, path: str) -> ShardRecord:
        if path not in self.shards:
            raise DatasetError(f"a clip of {self.location} points to {path!r}, which {MANIFEST} does not list")
        return self.shards[path]

    def clip_shape(self, row: ClipRow) -> tuple[int, ...]:
        return self.format.shape_of(row, self.shard)

    def read(self, shard: str, offset: int, shape: Sequence[int], dtype: str = "uint8") -> np.ndarray:
        array = np.empty(shape, dtype)
        self.read_into(array, shard, offset)
        return array

    def read_into(self, target: np.ndarray, shard: str, offset: int) -> None:
        size = self.shard(shard)["size"]
        view = target.reshape(-1).view(np.uint8)
        if not 0 <= offset <= size - len(view):
            raise self.damaged(shard, f"has no clip at byte {offset}")
        if not len(view):
            return
        read = _read_local if self.location.is_local else _read_remote
        try:
            found_size = read(self.location / shard, offset, view)
        except FileNotFoundError:
            raise self.damaged(shard, "is missing") from None
        self._require_own(shard)
        if found_size is not None and found_size != size:
            raise self.damaged(shard, "is truncated" if found_size < size else "has the wrong size")

    def damaged(self, path: str, what: str) -> DatasetError:
        """The error for a file that is not as expected. The cause may be that the dataset has changed."""
        with suppress(DatasetError, JobError):
            if _identity_of(read_manifest(self.location)) != self.identity:
                return self._outdated()
        return DatasetError(f"{self.location}/{path} {what}; run `vidray verify`")

    def _require_own(self, shard: str) -> None:
        """Call this after a read. --overwrite gives new shards the old names, but only once dataset.json is gone."""
        now = time.monotonic()
        if now > self._trusted_until:
            found = look_up(self.location / MANIFEST)
            if found is None:
                raise self._outdated()
            if found != self._seen or found.version is None:
                current = {(file["path"], file["checksum"]) for file in read_manifest(self.location)["shards"]}
                known = self.shards.items()
                self._replaced = frozenset(path for path, file in known if (path, file["checksum"]) not in current)
                self._seen = found
            if not self.location.is_local:
                self._trusted_until = now + TRUST_SECONDS
        if shard in self._replaced:
            raise self._outdated()

    def _outdated(self) -> DatasetError:
        return DatasetError(f"{self.location} has changed since it was opened; open it again")


def _read_local(file: Location, offset: int, view: np.ndarray) -> int | None:
    """Fill the view as far as the file goes, and give the file's size."""
    descriptor = os.open(file.uri, os.O_RDONLY)
    try:
        while len(view):
            count = os.preadv(descriptor, [view.data], offset)
            if not count:
                return offset
            view = view[count:]
            offset += count
        return os.fstat(descriptor).st_size
    finally:
        os.close(descriptor)


def _read_remote(file: Location, offset: int, view: np.ndarray) -> int | None:
    """Fill the view, or give the file's size if it is too short for that."""
    try:
        data = file.read(offset, offset + len(view))
    except JobError:  # a range past the end is an error to a store
        info = file.info()
        if info and info["size"] < offset + len(view):
            return int(info["size"])
        raise
    if len(data) != len(view):
        return offset + len(data)
    view[:] = np.frombuffer(data, np.uint8)
    return None


def _identity_of(manifest: Manifest) -> str:
    files = (*manifest["tables"], *manifest["shards"])
    return checksum([to_json([manifest["revision"], *(file["checksum"] for file in files)])])
