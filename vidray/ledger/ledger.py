"""What a job has planned and finished: the private _job folder, and dataset.json at the end."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from itertools import count
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DatasetError, UsageError
from ..format.files import (
    DATA_FOLDERS,
    JOB_FOLDER,
    LITTER,
    MANIFEST,
    checksum,
    count_units,
    is_data_file,
    to_json,
    unit_name,
    unit_of,
)
from ..format.manifest import read_manifest
from ..format.reader import TRUST_SECONDS
from ..format.schema import Fields
from ..format.tables import from_parquet, to_parquet
from ..format.totals import Counts, add_up
from ..inputs.disk_table import DiskTable
from ..storage.location import Location
from ..storage.parallel import in_parallel
from ..version import __version__

T = TypeVar("T")
_UPDATE_FOLDER = f"{JOB_FOLDER}/update"
_ERASING = f"{JOB_FOLDER}/erasing"  # holds the old count of work units, once dataset.json and the plan are gone
_CONCLUDED = f"{JOB_FOLDER}/concluded.json"  # the manifest, while the tables that were merged are deleted
TRIAL_FOLDER = f"{JOB_FOLDER}/trial"


@dataclass(frozen=True)
class Plan:
    """What a job saves at its start, so that a resume does the same work."""

    settings: dict[str, Any]
    device: str
    inputs_checksum: str
    classes: list[Any]
    bounds: list[int]  # the video ids at which work units start, then the count of videos
    format_version: int = 1
    vidray_version: str = __version__


@dataclass(frozen=True)
class Marker:
    """Written last for a work unit, so it stands only if all that it names does."""

    unit: int
    shards: list[dict[str, Any]]
    tables: list[dict[str, Any]]  # clips, then videos
    started: float
    finished: float
    totals: dict[str, int]
    failures: dict[str, int]
    fallbacks: dict[str, int]
    shapes: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    fields: Fields = field(default_factory=dict)
    note: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)  # by stage, since its actor's last marker
    nvdec_busy: float | None = None  # the share of its card's NVDEC that worked as it ended
    ends_unanswered: bool = False  # the model raised on its last clip, and may have been broken; a resume does it again


def tally(markers: Iterable[Marker]) -> Counts:
    return add_up(map(vars, markers))


class Ledger:
    """With a revision, that of an update: its markers and tables wait in a folder of their own."""

    def __init__(self, output: Location, revision: int = 0) -> None:
        self.output = output
        self._revision = revision
        self._job = output / (_UPDATE_FOLDER if revision else JOB_FOLDER)
        self.staging = output / f"{JOB_FOLDER}/staging"

    def require_ours_or_empty(self) -> None:
        info = self.output.info()
        if info and info["type"] != "directory" and not self.output.children():
            raise UsageError(f"the output {self.output} is a file; name a new or empty folder")
        others = [name for name in self.output.children() if name not in LITTER]
        if others and not {"lease", "plan.json"} & {*self._job.children()} and not self.has_our_manifest():
            raise UsageError(
                f"the output {self.output} holds other files, such as {others[0]}; name a new or empty folder"
            )

    def manifest(self) -> dict[str, Any] | None:
        return read_manifest(self.output) if (self.output / MANIFEST).info() else None

    def plan(self) -> Plan | None:
        return self._load(Plan, self._job / "plan.json")

    def earlier_inputs(self) -> pa.Table | None:
        """Those of a job before release 1.3, which saved them in one file."""
        data = (self._job / "inputs.parquet").read_if_present()
        return None if data is None else from_parquet(data)

    def saved_inputs(self, part: int) -> pa.Table | None:
        """A part of the plan's entries, without the column `uri`."""
        data = self._inputs_file(part).read_if_present()
        return None if data is None else from_parquet(data)

    def begin(self, plan: Plan, entries: DiskTable) -> None:
        def save(part: int) -> None:
            self._inputs_file(part).write(to_parquet(entries.parts[part].drop_columns("uri")), self.staging)

        (self.output / MANIFEST).remove()
        in_parallel(save, range(len(entries.parts)))
        (self._job / "plan.json").write(to_json(asdict(plan)), self.staging)

    def marker(self, unit: int) -> Marker | None:
        return self._load(Marker, self._marker_file(unit))

    def markers(self) -> dict[int, Marker]:
        units = sorted(unit_of(name) for name in (self._job / "done").children() if name[:5].isdecimal())
        return {marker.unit: marker for marker in in_parallel(self.marker, units) if marker}

    def mark(self, marker: Marker) -> None:
        self._marker_file(marker.unit).write(to_json(asdict(marker)), self.staging)

    def unmark(self, unit: int) -> None:
        self._marker_file(unit).remove()

    def attempts_file(self, unit: int) -> Location:
        return self._job / f"attempts/{unit:05d}.json"

    def write_table(self, name: str, unit: int, table: pa.Table, work_units: int = 1) -> dict[str, Any]:
        """With `work_units`, it holds the rows of so many, from this one on."""
        folder = f"{_UPDATE_FOLDER}/{name}" if self._revision else name
        last = f"-{unit_name(unit + work_units - 1, 0)}" if work_units > 1 else ""
        return write_table(self.output, f"{folder}/{unit_name(unit, 0)}{last}.parquet", table, work_units)

    def read_table(self, record: dict[str, Any]) -> pa.Table:
        data = (self.output / record["path"]).read_if_present() or b""
        if checksum([data]) != record["checksum"]:
            raise DatasetError(f"{self.output}/{record['path']} is damaged; delete it, and run the same command again")
        return from_parquet(data)

    def unmark_lost(self, markers: Iterable[Marker]) -> list[int]:
        """The units whose files are gone."""
        present = self.data_files() | (self._update_files() if self._revision else {})
        lost = [m.unit for m in markers if any(present.get(f["path"]) != f["size"] for f in (*m.shards, *m.tables))]
        in_parallel(self.unmark, lost)
        return lost

    def begin_update(self, fingerprint: str) -> None:
        """What a killed update finished is kept only for the same work."""
        file = self._job / "fingerprint"
        if file.read_if_present() != fingerprint.encode():
            self._remove([f"{_UPDATE_FOLDER}/fingerprint"])
            self._remove(self._update_files())
            file.write(fingerprint.encode(), self.staging)
        self._remove(f"{JOB_FOLDER}/staging/{name}" for name in self.staging.children())

    def leftovers(self, manifest: dict[str, Any]) -> list[str]:
        """Files that the dataset does not need. Once it has changed, the first job's record is out of date too."""
        named = {file["path"] for file in (*manifest["shards"], *manifest["tables"])}
        folders: tuple[str, ...] = ("update/", "staging/", "attempts/", "trial/", "erasing")
        if manifest["revision"]:
            folders += ("plan", "inputs", "done/", "concluded")
        private = [f"{JOB_FOLDER}/{path}" for path in (self.output / JOB_FOLDER).files() if path.startswith(folders)]
        return [*(self._own_files(count_units(manifest)) - named), *private]

    def clear_leftovers(self, manifest: dict[str, Any]) -> None:
        self._remove([f"{_UPDATE_FOLDER}/fingerprint"])
        self._remove(self.leftovers(manifest))

    def publish(self, manifest: dict[str, Any]) -> None:
        (self.output / MANIFEST).write(to_json(manifest), self.staging)

    def note_conclusion(self, manifest: dict[str, Any]) -> None:
        """From here on the job can end without its markers, whose tables are about to go."""
        (self.output / _CONCLUDED).write(to_json(manifest), self.staging)

    def noted_conclusion(self) -> dict[str, Any] | None:
        data = (self.output / _CONCLUDED).read_if_present()
        return None if data is None else dict(json.loads(data))

    def end_job(self, manifest: dict[str, Any]) -> None:
        self.clear_leftovers(manifest)
        self.publish(manifest)
        self._remove([_CONCLUDED])

    def erase(self) -> None:
        """Remove what vidray wrote. The plan and the manifest go first, so that a kill leaves nothing to trust."""
        unit_count = self._recorded_unit_count()
        own = self._own_files(unit_count)
        if own:
            (self.output / _ERASING).write(str(unit_count).encode(), self.staging)
        self._remove([f"{JOB_FOLDER}/plan.json", _CONCLUDED])
        self._remove([MANIFEST])
        readers_notice = time.monotonic() + TRUST_SECONDS
        self.clear_job_folders("done", "attempts", "staging", "inputs")
        self._remove([f"{JOB_FOLDER}/inputs.parquet", *own, *self._update_files()])
        self._remove([_ERASING])
        if own and not self.output.is_local:
            time.sleep(max(readers_notice - time.monotonic(), 0))

    def has_work_to_lose(self) -> bool:
        return bool((self.output / MANIFEST).info() or (self._job / "done").children())

    def clear_trial(self) -> None:
        self._remove(f"{TRIAL_FOLDER}/{path}" for path in (self.output / TRIAL_FOLDER).files())

    def clear_job_folders(self, *names: str) -> None:
        self._remove([f"{JOB_FOLDER}/{name}/{child}" for name in names for child in (self._job / name).children()])

    def data_files(self) -> dict[str, int]:
        """The size of each file in the dataset's folders, whoever wrote it."""
        return {f"{name}/{path}": size for name in DATA_FOLDERS for path, size in (self.output / name).files().items()}

    def has_revised_files(self) -> bool:
        """Whether an update's files are there, other than those that a stopped `erase` left."""
        return bool(self._own_files(unit_count=0)) and not (self.output / _ERASING).info()

    def _own_files(self, unit_count: int) -> set[str]:
        return {path for path in self.data_files() if is_data_file(path, unit_count)}

    def _recorded_unit_count(self) -> int:
        """How many work units the job in the output has, by whichever of its records is left."""
        counts = []
        with suppress(DatasetError):
            manifest = self.manifest()
            if manifest:
                counts.append(count_units(manifest))
        with suppress(DatasetError):
            plan = self.plan()
            if plan:
                counts.append(len(plan.bounds) - 1)
        noted = (self.output / _ERASING).read_if_present()
        if noted:
            counts.append(int(noted))
        if counts:
            return max(counts)
        units = {unit_of(path) for path in self.data_files() if is_data_file(path)}
        return next(unit for unit in count() if unit not in units)  # a job numbers them without a gap

    def _update_files(self) -> dict[str, int]:
        return {f"{_UPDATE_FOLDER}/{path}": size for path, size in (self.output / _UPDATE_FOLDER).files().items()}

    def _remove(self, paths: Iterable[str]) -> None:
        in_parallel(Location.remove, [self.output / path for path in paths])

    def _inputs_file(self, part: int) -> Location:
        return self._job / f"inputs/{part:05d}.parquet"

    def _marker_file(self, unit: int) -> Location:
        return self._job / f"done/{unit:05d}.json"

    def has_our_manifest(self) -> bool:
        return b'"vidray_version"' in ((self.output / MANIFEST).read_if_present() or b"")

    def _load(self, kind: type[T], file: Location) -> T | None:
        data = file.read_if_present()
        if data is None:
            return None
        try:
            record = json.loads(data)
            return kind(**{item.name: record[item.name] for item in fields(kind) if item.name in record})  # type: ignore[arg-type]
        except (ValueError, LookupError, TypeError):
            raise DatasetError(f"{file} is damaged, or from another version of vidray; use --overwrite") from None


def write_table(output: Location, path: str, table: pa.Table, work_units: int = 1) -> dict[str, Any]:
    """Gives its record. That of a clips table counts the real rows, so a reader finds a clip without opening others."""
    data = to_parquet(table)
    (output / path).write(data, output / f"{JOB_FOLDER}/staging")
    record = {"path": path, "size": len(data), "checksum": checksum([data])}
    if "is_padding" in table.column_names:
        record["clips"] = len(table) - pc.sum(table["is_padding"], min_count=0).as_py()
    if work_units > 1:
        record["work_units"] = work_units
    return record
