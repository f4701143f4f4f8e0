"""What a job has planned and finished: the private _job folder, and dataset.json at the end."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeVar

import pyarrow as pa

from .. import __version__
from ..errors import DatasetError, UsageError
from .format import DATA_FOLDERS, FORMAT_VERSION, INDEX, JOB_FOLDER, OWN_FILE, checksum, read_index, to_json
from .location import Location
from .tables import from_parquet, to_parquet

T = TypeVar("T")
R = TypeVar("R")
TOTALS = (
    *("videos", "ok", "partial", "failed", "without_clips", "stretched", "nvdec", "cpu", "mixed"),
    *("clips", "padding_clips", "frames", "padded_frames", "bytes"),
)
_LITTER = {".DS_Store", "lost+found", ".ipynb_checkpoints"}
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    device: str
    inputs_checksum: str
    classes: list[Any]
    bounds: list[int]  # the video ids at which work units start, then the count of videos
    round: int = 0  # each --retry-failed starts a new one
    vidray_version: str = __version__


@dataclass(frozen=True)
class Marker:
    """Written last for a work unit, so it stands only if all that it names does."""

    unit: int
    round: int
    shards: list[dict[str, Any]]
    tables: list[dict[str, Any]]
    totals: dict[str, int]
    failures: dict[str, int]  # by cause
    fallbacks: dict[str, int]  # videos that NVDEC did not take, by reason
    started: float
    finished: float
    note: str | None = None


def tally(markers: Iterable[Marker]) -> dict[str, dict[str, int]]:
    sums = {"totals": Counter(dict.fromkeys(TOTALS, 0)), "failures": Counter[str](), "fallbacks": Counter[str]()}
    for marker in markers:
        for name, counter in sums.items():
            counter.update(getattr(marker, name))
    return {name: dict(counter if name == "totals" else counter.most_common()) for name, counter in sums.items()}


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Ledger:
    def __init__(self, output: Location) -> None:
        self.output, self._job = output, output / JOB_FOLDER
        self.staging = self._job / "staging"

    def require_ours_or_empty(self) -> None:
        if (info := self.output.info()) and info["type"] != "directory" and not self.output.children():
            raise UsageError(f"the output {self.output} is a file; name a new or empty folder")
        others = [name for name in self.output.children() if name not in _LITTER]
        if others and not {"lease", "plan.json"} & {*self._job.children()} and not self._has_our_index():
            raise UsageError(
                f"the output {self.output} holds other files, such as {others[0]}; name a new or empty folder"
            )

    def index(self) -> dict[str, Any] | None:
        return read_index(self.output) if (self.output / INDEX).info() else None

    def plan(self) -> Plan | None:
        return self._load(Plan, self._job / "plan.json")

    def saved_inputs(self) -> pa.Table | None:
        data = (self._job / "inputs.parquet").read_if_present()
        return None if data is None else from_parquet(data)

    def begin(self, plan: Plan, inputs: pa.Table) -> None:
        (self.output / INDEX).remove()
        (self._job / "inputs.parquet").write(to_parquet(inputs), self.staging)
        (self._job / "plan.json").write(to_json(asdict(plan)), self.staging)

    def marker(self, unit: int) -> Marker | None:
        return self._load(Marker, self._marker_file(unit))

    def markers(self) -> dict[int, Marker]:
        units = [int(name[:5]) for name in (self._job / "done").children() if name[:5].isdecimal()]
        return {marker.unit: marker for marker in in_parallel(self.marker, units) if marker}

    def mark(self, marker: Marker) -> None:
        self._marker_file(marker.unit).write(to_json(asdict(marker)), self.staging)

    def unmark(self, unit: int) -> None:
        self._marker_file(unit).remove()

    def attempts_file(self, unit: int) -> Location:
        return self._job / f"attempts/{unit:05d}.json"

    def write_table(self, path: str, table: pa.Table) -> dict[str, Any]:
        data = to_parquet(table)
        (self.output / path).write(data, self.staging)
        return {"path": path, "size": len(data), "checksum": checksum([data])}

    def conclude(self, plan: Plan, markers: list[Marker]) -> list[int]:
        """Write dataset.json, unless files of some units are gone; those units are returned, unmarked."""
        present = self._own_files()
        named = {file["path"]: (file["size"], m.unit) for m in markers for file in (*m.shards, *m.tables)}
        if lost := sorted({unit for path, (size, unit) in named.items() if present.get(path) != size}):
            in_parallel(self.unmark, lost)
            return lost
        self._remove(present.keys() - named.keys())
        self.clear_job_folders("staging", "attempts")
        index = {
            "format_version": FORMAT_VERSION,
            **{
                name: getattr(plan, name)
                for name in ("vidray_version", "settings", "device", "inputs_checksum", "classes")
            },
            **tally(markers),
            "shards": [shard for marker in markers for shard in marker.shards],
            "tables": [table for marker in markers for table in marker.tables],
        }
        (self.output / INDEX).write(to_json(index), self.staging)
        return []

    def erase(self) -> None:
        """Remove what vidray wrote. The index and the plan go first, so that a kill leaves nothing to trust."""
        self._remove([INDEX])
        self._remove([f"{JOB_FOLDER}/plan.json"])
        self.clear_job_folders("done", "attempts", "staging")
        self._remove(self._own_files())

    def clear_job_folders(self, *names: str) -> None:
        self._remove([f"{JOB_FOLDER}/{name}/{child}" for name in names for child in (self._job / name).children()])

    def _own_files(self) -> dict[str, int]:
        found = {f"{name}/{path}": size for name in DATA_FOLDERS for path, size in (self.output / name).files().items()}
        return {path: size for path, size in found.items() if OWN_FILE.fullmatch(path)}

    def _remove(self, paths: Iterable[str]) -> None:
        in_parallel(Location.remove, [self.output / path for path in paths])

    def _marker_file(self, unit: int) -> Location:
        return self._job / f"done/{unit:05d}.json"

    def _has_our_index(self) -> bool:
        return b'"vidray_version"' in ((self.output / INDEX).read_if_present() or b"")

    def _load(self, kind: type[T], file: Location) -> T | None:
        if (data := file.read_if_present()) is None:
            return None
        try:
            record = json.loads(data)
            return kind(**{item.name: record[item.name] for item in fields(kind)})  # type: ignore[arg-type]
        except (ValueError, LookupError, TypeError):
            raise DatasetError(f"{file} is damaged, or from another version of vidray; use --overwrite") from None
