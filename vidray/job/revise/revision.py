"""Write a dataset's next revision beside it, switch dataset.json over, and delete what is left behind."""

import os
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DatasetError
from ...format.files import shard_path, unit_name, units_in
from ...format.reader import Reader
from ...format.schema import video_schema
from ...format.shards.copying import copy_clips
from ...format.shards.destination import Destination
from ...format.tables import conformed, shared_columns, take_rows, with_shared
from ...format.totals import Counts, add_up, count_unit, counted_while_decoding, negated
from ...format.verify import file_fault
from ...ledger.conclusion import all_fields
from ...ledger.lease import Claim
from ...ledger.ledger import Marker, write_table
from ...storage.parallel import in_parallel
from .edits import EditedVideos, Edits, edit_videos, ids_of
from .stored import Stored

Record = dict[str, Any]
_COPIES_AT_ONCE = 4  # each may stage a whole shard on the local disk


@dataclass(frozen=True)
class _Unit:
    tables: list[Record]
    shards: list[Record]
    counts: list[Counts] = field(default_factory=list)  # what it adds to the dataset's


def reader_with(stored: Stored, decoded: Mapping[int, Marker]) -> Reader:
    """A reader of the stored shards, and of those that an update has just written."""
    shards = [shard for marker in decoded.values() for shard in marker.shards]
    return stored.reader.with_unpublished(shards, all_fields(decoded.values(), stored.reader.fields))


class Revision:
    """One set of edits on its way into a dataset."""

    def __init__(self, stored: Stored, edits: Edits, claim: Claim) -> None:
        self._stored = stored
        self._edits = edits
        self._claim = claim
        self._reader = reader_with(stored, edits.decoded)
        self._number = stored.revision + 1
        self._edited_ids = edits.edited_ids
        self._copying = threading.Semaphore(_COPIES_AT_ONCE)
        self._shards = defaultdict[int, list[Record]](list)
        for shard in stored.manifest["shards"]:
            self._shards[stored.unit_of_shard(shard["path"])].append(shard)
        self._format = stored.reader.format
        self._clip_schema = pa.schema([*edits.labels.schema, *self._format.clip_schema(self._reader.fields)])
        self._video_schema = pa.schema([*edits.labels.schema, *video_schema(self._format.settings.clips)])

    def write(self) -> None:
        stored = self._stored
        units = {
            unit: _Unit([stored.files["clips"][unit], videos], self._shards[unit])
            for unit, videos in stored.files["videos"].items()
        }
        touched = {*self._edits.decoded, *stored.units_of(self._edited_ids).tolist()}
        schemas = [self._reader.table_part(file).schema for file in next(iter(units.values())).tables]
        has_other_columns = schemas != [self._clip_schema, self._video_schema]
        if has_other_columns:
            touched |= units.keys()
        revised = in_parallel(lambda unit: self._revised(unit, has_other_columns), sorted(touched))
        units |= dict(zip(sorted(touched), revised, strict=True))

        manifest = stored.manifest | {
            "shards": [shard for unit in units.values() for shard in unit.shards],
            "tables": [table for unit in units.values() for table in unit.tables],
            "classes": self._edits.facts.get("classes", stored.manifest["classes"]),
        }
        if manifest != stored.manifest:
            manifest |= self._totals(revised, has_other_columns) | self._format.manifest_entries(self._reader.fields)
            manifest |= {"revision": self._number, **self._edits.facts}
            self._claim.check()
            stored.ledger.publish(manifest)
        stored.ledger.clear_leftovers(manifest)

    def _totals(self, revised: list[_Unit], are_all: bool) -> Counts:
        """Where all units are revised, the totals are counted afresh. Else each unit corrects the stored ones."""
        manifest = self._stored.manifest
        before = counted_while_decoding(manifest) if are_all else manifest
        counts = add_up([before, *(counts for unit in revised for counts in unit.counts)])
        totals = counts["totals"]
        # The tables do not tell whether the videos that left were among these.
        totals["stretched"] = min(totals["stretched"], totals["ok"] + totals["partial"])
        totals["enlarged_clips"] = min(totals["enlarged_clips"], totals["clips"])
        return counts

    def _revised(self, unit: int, has_other_columns: bool) -> _Unit:
        stored = self._stored
        marker = self._edits.decoded.get(unit)
        old_clips = fresh_clips = self._clip_schema.empty_table()
        old_videos = fresh_videos = self._video_schema.empty_table()
        retold = np.zeros(0, np.int64)  # the ids whose JSON in a tar is outdated, though they are not relabelled
        if unit in stored.files["videos"]:
            old_clips = conformed(stored.clips_of(unit), self._clip_schema)
            old_videos, retold = stored.videos_of(unit)
            if old_videos["label"].type != self._video_schema.field("label").type:
                retold = ids_of(old_videos)
            old_videos = conformed(old_videos, self._video_schema)
        if marker:
            fresh_clips = conformed(stored.ledger.read_table(marker.tables[0]), self._clip_schema)
            fresh_videos = conformed(stored.ledger.read_table(marker.tables[1]), self._video_schema)

        is_given_up = self._is_given_up(old_clips)
        lost_counts = _count_lost(old_videos, old_clips.filter(is_given_up))
        videos = edit_videos(old_videos, fresh_videos, lost_counts, self._edits, self._number)
        is_kept = ~np.isin(ids_of(old_clips), videos.replaced) & ~is_given_up
        is_accepted = np.isin(ids_of(fresh_clips), videos.replaced)
        outdated_shards = self._shards_to_copy(old_clips, is_kept, np.append(videos.relabelled, retold))
        outdated_shards |= set(fresh_clips["shard"].filter(~is_accepted).to_pylist())
        rows = pa.concat_tables([old_clips.filter(is_kept), fresh_clips.filter(is_accepted)])
        clips, shards = self._stored_clips(unit, rows, videos, outdated_shards)

        self._claim.check()
        is_changed = {
            "clips": is_accepted.any() or not is_kept.all() or np.isin(ids_of(old_clips), videos.relabelled).any(),
            "videos": len(videos.replaced) or len(lost_counts) or np.isin(ids_of(old_videos), self._edited_ids).any(),
        }
        tables = []
        for name, table in (("clips", clips), ("videos", videos.table)):
            if is_changed[name] or has_other_columns or unit not in stored.files[name]:
                path = f"{name}/{unit_name(unit, self._number)}.parquet"
                earlier = stored.files[name].get(unit) or self._edits.decoded[unit].tables[0]
                tables.append(write_table(self._reader.location, path, table, len(units_in(earlier))))
            else:
                tables.append(stored.files[name][unit])

        on_gpu = stored.manifest["device"] == "gpu"
        counts = [count_unit(videos.table, clips, shards, self._format, on_gpu)]
        if not has_other_columns:
            counts.append(negated(count_unit(old_videos, old_clips, self._shards[unit], self._format, on_gpu)))
        if marker and is_kept.all() and is_accepted.all():
            counts.append(counted_while_decoding(vars(marker)))
        return _Unit(tables, shards, counts)

    def _is_given_up(self, clips: pa.Table) -> np.ndarray:
        """The rows in a lost shard whose videos could not be decoded again. The next update tries once more."""
        is_refused = np.isin(ids_of(clips), self._edits.refused)
        if not is_refused.any():
            return is_refused
        return is_refused & pc.is_in(clips["shard"], pa.array(self._stored.lost_shards, pa.string())).to_numpy()

    def _shards_to_copy(self, clips: pa.Table, is_kept: np.ndarray, relabelled: np.ndarray) -> set[str]:
        is_outdated = ~is_kept
        if self._format.repeats_labels:
            is_outdated |= np.isin(ids_of(clips), relabelled)
        return set(clips["shard"].filter(is_outdated).to_pylist())

    def _stored_clips(
        self, unit: int, clips: pa.Table, videos: EditedVideos, outdated_shards: set[str]
    ) -> tuple[pa.Table, list[Record]]:
        """Give the clips their videos' labels, and copy them out of the outdated shards."""
        owners = np.searchsorted(ids_of(videos.table), ids_of(clips))
        clips = with_shared(videos.table, owners, clips.drop_columns(shared_columns(clips).column_names))
        marker = self._edits.decoded.get(unit)
        fresh_shards = marker.shards if marker else []

        parts = [clips.filter(pc.field("shard").is_null())]
        shards = []
        for index, shard in enumerate([*self._shards[unit], *fresh_shards], len(fresh_shards)):
            rows = clips.filter(pc.field("shard") == shard["path"])
            if not len(rows):
                continue
            if shard["path"] in outdated_shards and (shard in fresh_shards or self._is_there(shard)):
                shard, rows = self._copy(rows.filter(~pc.field("is_padding")), shard, unit, index)
            shards.append(shard)
            parts.append(rows)
        clips = pa.concat_tables(parts)
        order = np.lexsort([clips[name].to_numpy() for name in ("clip_index", "video_id", "is_padding")])
        return take_rows(clips, order), shards

    def _copy(self, rows: pa.Table, shard: Record, unit: int, index: int) -> tuple[Record, pa.Table]:
        reader = self._reader
        to = Destination(reader.location, self._stored.ledger.staging, unit_name(unit, self._number), self._claim.check)
        path = shard_path(to.name, index, os.path.splitext(shard["path"])[1])
        with self._copying:
            return copy_clips(self._format, rows, shard, reader.read, reader.fields, to, path)

    def _is_there(self, shard: Record) -> bool:
        """Damage must not be copied under a new checksum. A lost shard's rows wait for an update that has them."""
        size = self._stored.present.get(shard["path"])
        if size is None or (size != shard["size"] and not len(self._edits.removed)):
            return False
        fault = file_fault(self._reader.location, shard, size)
        if fault:
            advice = "delete it, and run this command again; an update then rebuilds it"
            raise DatasetError(f"{self._reader.location}/{shard['path']} is damaged ({fault}); {advice}")
        return True


def _count_lost(videos: pa.Table, lost_clips: pa.Table) -> pa.Table:
    """The new `num_clips` and `num_lost_clips` of the videos that these clips belonged to."""
    ids, counts = np.unique(ids_of(lost_clips.filter(~pc.field("is_padding"))), return_counts=True)
    rows = take_rows(videos.select(["num_clips", "num_lost_clips"]), np.searchsorted(ids_of(videos), ids))
    left, lost_before = (rows[name].fill_null(0).to_numpy() for name in rows.column_names)
    return pa.table({"video_id": ids, "num_clips": left - counts, "num_lost_clips": lost_before + counts})
