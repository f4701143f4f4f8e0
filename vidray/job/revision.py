"""Write a dataset's next revision beside it, switch dataset.json over, and delete what is left behind."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..dataset.copying import copy_clips
from ..dataset.format import clip_schema, shard_path, unit_name, unit_of, video_schema
from ..dataset.tables import conformed, shared_columns, take_rows, with_columns, with_shared
from ..dataset.totals import Counts, add_up, count_unit, negated
from ..dataset.verify import file_fault
from ..errors import DatasetError
from ..ledger.conclusion import all_fields
from ..ledger.lease import Claim
from ..ledger.ledger import Marker, write_table
from ..storage.parallel import in_parallel
from .stored import Stored

Record = dict[str, Any]
_COPIES_AT_ONCE = 4  # each may stage a whole shard on the local disk


def _no_ids() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Edits:
    labels: pa.Table  # the shared columns of relabelled entries, by video_id; its schema becomes the dataset's
    decoded: Mapping[int, Marker] = field(default_factory=dict)  # by the work unit that they join
    removed: np.ndarray = field(default_factory=_no_ids)
    lost: np.ndarray = field(default_factory=_no_ids)
    facts: Mapping[str, Any] = field(default_factory=dict)  # for dataset.json


@dataclass(frozen=True)
class _Unit:
    tables: list[Record]
    shards: list[Record]
    counts: list[Counts] = field(default_factory=list)  # to add to the dataset's


class Revision:
    def __init__(self, stored: Stored, edits: Edits, claim: Claim) -> None:
        self._stored, self._edits, self._claim, self._reader = stored, edits, claim, stored.reader
        self._number, self._copying = stored.revision + 1, threading.Semaphore(_COPIES_AT_ONCE)
        self._shards = defaultdict[int, list[Record]](list)
        for shard in stored.manifest["shards"]:
            self._shards[unit_of(shard["path"])].append(shard)
        has_fields = stored.manifest["format_version"] > 1
        self._fields = all_fields(edits.decoded.values(), self._reader.fields) if has_fields else None
        own = {"clips": clip_schema(self._reader.settings, self._fields), "videos": video_schema(self._reader.settings)}
        self._schemas = {name: pa.schema([*edits.labels.schema, *schema]) for name, schema in own.items()}
        self.kept_after_failure: list[str] = []  # entries that no longer decode, and why

    def write(self) -> None:
        stored, edits = self._stored, self._edits
        old = {
            unit: _Unit([files[unit] for files in stored.files.values()], self._shards[unit])
            for unit in stored.files["videos"]
        }
        samples = (self._reader.table_part(file).schema for file in next(iter(old.values())).tables)
        touched = {
            *edits.decoded,
            *stored.units_of(np.append(edits.removed, edits.labels["video_id"].to_numpy())).tolist(),
        }
        if not all(map(pa.Schema.equals, samples, self._schemas.values())):
            touched |= old.keys()
        units = old | dict(zip(sorted(touched), in_parallel(self._revised, sorted(touched)), strict=True))
        files = {
            kind: [file for unit in units.values() for file in getattr(unit, kind)] for kind in ("shards", "tables")
        }
        manifest: Record = stored.manifest | files | {"classes": edits.facts.get("classes", stored.manifest["classes"])}
        if manifest != stored.manifest:
            manifest |= add_up([stored.manifest, *(counts for unit in units.values() for counts in unit.counts)])
            totals = manifest["totals"]
            for name, most in (("stretched", totals["ok"] + totals["partial"]), ("enlarged_clips", totals["clips"])):
                totals[name] = min(totals[name], most)  # the tables do not tell which ones left
            manifest |= {"revision": self._number, **edits.facts} | (
                {} if self._fields is None else {"fields": self._fields}
            )
            self._claim.check()
            stored.ledger.publish(manifest)
        stored.ledger.clear_leftovers(manifest)

    def _revised(self, unit: int) -> _Unit:
        files, marker = [by_unit.get(unit) for by_unit in self._stored.files.values()], self._edits.decoded.get(unit)
        nothing = [schema.empty_table() for schema in self._schemas.values()]
        old = [self._reader.table_part(file) if file else empty for file, empty in zip(files, nothing, strict=True)]
        fresh = self._conformed(list(map(self._stored.ledger.read_table, marker.tables)) if marker else nothing)
        old_clips, old_videos = self._conformed(old)
        videos, replaced, relabelled = self._videos(old_videos, fresh[1])
        if self._reader.settings.format == "webdataset" and old[1]["label"].type != videos["label"].type:
            relabelled = old_videos["video_id"].to_numpy()
        clips, shards = self._clips(unit, old_clips, fresh[0], videos, replaced, relabelled)

        edited = np.append(replaced, relabelled)
        is_changed = [len(fresh[0]) or np.isin(old_clips["video_id"].to_numpy(), edited).any(), len(edited)]
        self._claim.check()
        tables = [
            file
            if file and not changed and before.schema.equals(table.schema)
            else write_table(self._reader.location, f"{name}/{unit_name(unit, self._number)}.parquet", table)
            for name, file, before, table, changed in zip(
                self._schemas, files, old, (clips, videos), is_changed, strict=True
            )
        ]
        on_gpu = self._stored.manifest["device"] == "gpu"
        taken = negated(count_unit(old_videos, old_clips, self._shards[unit], on_gpu))
        counts: list[Counts] = [
            count_unit(videos, clips, shards, on_gpu),
            taken | ({"shapes": {}} if self._stored.lacks_keys else {}),
        ]
        if marker and not np.isin(old_clips["video_id"].to_numpy(), replaced).any():
            totals = {name: marker.totals[name] for name in ("stretched", "enlarged_clips")}
            counts.append({"totals": totals, "dropped": marker.dropped})
        return _Unit(tables, shards, counts)

    def _conformed(self, tables: list[pa.Table]) -> list[pa.Table]:
        clips, videos = tables
        if "entry_key" not in videos.column_names:
            known = take_rows(self._stored.entries.select(["entry_key", "file_size"]), videos["video_id"].to_numpy())
            videos = with_columns(
                videos, entry_key=known["entry_key"], file_size=known["file_size"], revision=[0] * len(videos)
            )
        return list(map(conformed, (clips, videos), self._schemas.values()))

    def _videos(self, old: pa.Table, fresh: pa.Table) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """The table, the ids whose clips are replaced or removed, and those that only get other labels."""
        ids, edits = old["video_id"].to_numpy(), self._edits

        def stamped(some: np.ndarray, **columns: Any) -> pa.Table:
            rows = take_rows(old, np.searchsorted(ids, some))
            return with_columns(rows, revision=np.full(len(some), self._number), **columns)

        labelled = edits.labels["video_id"].to_numpy()
        labels = edits.labels[slice(*np.searchsorted(labelled, (ids[0], ids[-1] + 1))) if len(ids) else slice(0)]
        relabelled = stamped(labels["video_id"].to_numpy(), **{name: labels[name] for name in labels.column_names})
        removed = stamped(gone := np.intersect1d(edits.removed, ids), status=pa.repeat("removed", len(gone)))
        removed = removed.select(["video_id", "entry_key", "status", "revision"])
        fresh = take_rows(fresh, self._accepted(old, fresh))
        versions = pa.concat_tables([conformed(table, old.schema) for table in (removed, fresh, relabelled, old)])
        newest = take_rows(versions, np.unique(versions["video_id"].to_numpy(), return_index=True)[1])
        return newest, np.append(gone, fresh["video_id"].to_numpy()), labels["video_id"].to_numpy()

    def _accepted(self, old: pa.Table, fresh: pa.Table) -> list[int]:
        """A failure replaces only a row whose clips are lost, or another failure."""
        names = ["video_id", "source", "status", "error", "file_size"]
        before, accepted = {row["video_id"]: row for row in old.select(names).to_pylist()}, []
        for index, row in enumerate(fresh.select(names).to_pylist()):
            earlier = before.get(row["video_id"])
            if not earlier or row["status"] != "failed" or row["video_id"] in self._edits.lost:
                accepted.append(index)
            elif earlier["status"] != "failed":
                self.kept_after_failure.append(f"{row['source']}: {row['error']}")
            elif earlier != row:
                accepted.append(index)
        return accepted

    def _clips(
        self, unit: int, old: pa.Table, fresh: pa.Table, videos: pa.Table, replaced: np.ndarray, relabelled: np.ndarray
    ) -> tuple[pa.Table, list[Record]]:
        ids, marker = old["video_id"].to_numpy(), self._edits.decoded.get(unit)
        is_stale = np.isin(
            ids, np.append(replaced, relabelled) if self._reader.settings.format == "webdataset" else replaced
        )
        stale = set(old["shard"].filter(is_stale).to_pylist())
        kept = take_rows(old, np.flatnonzero(~np.isin(ids, replaced)))
        owners = np.searchsorted(videos["video_id"].to_numpy(), kept["video_id"].to_numpy())
        kept = with_shared(videos, owners, kept.drop_columns(shared_columns(kept).column_names))
        parts, shards, fresh_shards = (
            [kept.filter(pc.field("shard").is_null()), fresh],
            [],
            marker.shards if marker else [],
        )
        for index, shard in enumerate(self._shards[unit], len(fresh_shards)):
            rows = kept.filter(pc.field("shard") == shard["path"])
            if len(rows) and shard["path"] in stale and self._is_there(shard):
                path = shard_path(unit_name(unit, self._number), index, "." + shard["path"].rpartition(".")[2])
                with self._copying:
                    real = rows.filter(~pc.field("is_padding"))
                    shard, rows = copy_clips(self._reader, real, path, self._stored.ledger.staging, self._claim.check)
            shards += [shard] * bool(len(rows))
            parts.append(rows)
        clips = pa.concat_tables(parts)
        order = np.lexsort([clips[name].to_numpy() for name in ("clip_index", "video_id", "is_padding")])
        return take_rows(clips, order), shards + fresh_shards

    def _is_there(self, shard: Record) -> bool:
        """Damage must not be copied under a new checksum. A lost shard's rows wait for an update that has them."""
        size = self._stored.present.get(shard["path"])
        if size is None or (size != shard["size"] and not len(self._edits.removed)):
            return False
        if fault := file_fault(self._reader.location, shard, size):
            advice = "delete it, and run this command again; an update then rebuilds it"
            raise DatasetError(f"{self._reader.location}/{shard['path']} is damaged ({fault}); {advice}")
        return True
