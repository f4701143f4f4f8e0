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
from ..settings import Settings
from ..storage.location import Location
from ..storage.parallel import in_parallel
from ..storage.versions import Stamp, look_up
from .files import MANIFEST, checksum, to_json
from .manifest import read_manifest
from .schema import Fields, own_fields
from .tables import from_parquet
from .upgrade import upgraded_videos

# A look at a remote dataset.json holds for this long, since --overwrite waits as long before it uses a name again.
TRUST_SECONDS = 1.0


class Reader:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.manifest  # noqa: B018

    _seen: Stamp | None = None  # dataset.json, when it last named the shards that this reader knows
    _replaced: frozenset[str] = frozenset()  # those of them that it did not name then
    _trusted_until = 0.0

    def with_unpublished(self, shards: list[dict[str, Any]], fields: Fields) -> "Reader":
        """A reader that also takes the shards of an update under way, for the holder of the lease."""
        reader = copy.copy(self)
        vars(reader).update(vars(self), shards=self.shards | {shard["path"]: shard for shard in shards}, fields=fields)
        reader._trusted_until = float("inf")
        return reader

    def __getstate__(self) -> dict[str, Any]:
        """A large dataset's manifest takes megabytes, so each DataLoader worker reads it again."""
        return {"location": self.location, "_identity": self._identity}

    @cached_property
    def manifest(self) -> dict[str, Any]:
        self._seen = look_up(self.location / MANIFEST)
        manifest = read_manifest(self.location)
        if "_identity" in vars(self) and self._identity != _identity_of(manifest):
            raise self._outdated()
        return manifest

    @cached_property
    def _identity(self) -> str:
        return _identity_of(self.manifest)

    @cached_property
    def settings(self) -> Settings:
        return Settings.of_record(self.manifest["settings"])

    @cached_property
    def fields(self) -> Fields:
        return self.manifest["fields"] if self.manifest["format_version"] > 1 else own_fields(self.settings)

    @cached_property
    def shards(self) -> dict[str, dict[str, Any]]:
        return {shard["path"]: shard for shard in self.manifest["shards"]}

    def table_files(self, name: str) -> list[dict[str, Any]]:
        return [file for file in self.manifest["tables"] if file["path"].startswith(name + "/")]

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        parts = in_parallel(lambda file: self.table_part(file, columns), self.table_files(name))
        with self.parsing(name):
            return pa.concat_tables(parts, promote_options="default")

    def videos(self) -> pa.Table:
        return upgraded_videos(self.table("videos"))

    def table_part(self, file: dict[str, Any], columns: Sequence[str] | None = None) -> pa.Table:
        data = self.table_bytes(file)
        with self.parsing(file["path"]):
            return from_parquet(data, columns)

    def table_bytes(self, file: dict[str, Any]) -> bytes:
        if (data := (self.location / file["path"]).read_if_present()) is None:
            raise self.damaged(file["path"], "is missing")
        if checksum([data]) != file["checksum"]:
            raise self.damaged(file["path"], "does not have its checksum")
        return data

    @contextmanager
    def parsing(self, path: str) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(path, f"cannot be read as a table ({error})") from None

    def shard(self, path: str) -> dict[str, Any]:
        if path not in self.shards:
            raise DatasetError(f"a clip of {self.location} points to {path!r}, which {MANIFEST} does not list")
        return self.shards[path]

    def clip_shape(self, row: dict[str, Any]) -> tuple[int, ...]:
        return tuple(row["shape"] if self.manifest["format_version"] > 1 else self.shard(row["shard"])["shape"][1:])

    def read(self, shard: str, offset: int, shape: Sequence[int], dtype: str = "uint8") -> np.ndarray:
        self.read_into(target := np.empty(shape, dtype), shard, offset)
        return target

    def read_into(self, target: np.ndarray, shard: str, offset: int) -> None:
        size, view = self.shard(shard)["size"], target.reshape(-1).view(np.uint8)
        if not 0 <= offset <= size - len(view):
            raise self.damaged(shard, f"has no clip at byte {offset}")
        read = self._read_local if self.location.is_local else self._read_remote
        try:
            found_size = read(self.location / shard, offset, view) if len(view) else None
        except FileNotFoundError:
            raise self.damaged(shard, "is missing") from None
        self._require_own(shard)
        if found_size not in (None, size):
            raise self.damaged(shard, "is truncated" if found_size < size else "has the wrong size")

    def damaged(self, path: str, what: str) -> DatasetError:
        with suppress(DatasetError, JobError):
            if _identity_of(read_manifest(self.location)) != self._identity:
                return self._outdated()
        return DatasetError(f"{self.location}/{path} {what}; run `vidray verify`")

    def _require_own(self, shard: str) -> None:
        """After a read: --overwrite gives new shards the old names, but only once dataset.json is gone."""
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

    def _read_local(self, file: Location, offset: int, view: np.ndarray) -> int:
        """Gives the file's size."""
        descriptor = os.open(file.uri, os.O_RDONLY)
        try:
            while len(view) and (count := os.preadv(descriptor, [view.data], offset)):
                view, offset = view[count:], offset + count
            return offset if len(view) else os.fstat(descriptor).st_size
        finally:
            os.close(descriptor)

    def _read_remote(self, file: Location, offset: int, view: np.ndarray) -> int | None:
        """Gives the file's size if the read shows it."""
        try:
            data = file.read(offset, offset + len(view))
        except JobError:  # a range past the end is an error to a store
            if (info := file.info()) and info["size"] < offset + len(view):
                return int(info["size"])
            raise
        if len(data) != len(view):
            return offset + len(data)
        view[:] = np.frombuffer(data, np.uint8)
        return None


def _identity_of(manifest: dict[str, Any]) -> str:
    files = (*manifest["tables"], *manifest["shards"])
    return checksum([to_json([manifest["revision"], *(file["checksum"] for file in files)])])
