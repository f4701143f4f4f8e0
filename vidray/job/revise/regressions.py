"""Find the entries that came out worse when they were decoded again. Those keep what is stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...clip import as_thwc
from ...format.loading import ClipLoader
from ...format.reader import Reader
from ...format.tables import ClipRow, rows_of
from ...ledger.ledger import Marker
from ...plan.sampling import spread
from ...storage.parallel import in_parallel
from ...storage.versions import Stamp, starts_otherwise
from .stored import Stored

VideoRow = dict[str, Any]
_FACTS = ["video_id", "source", "status", "error", "num_frames", "num_clips", "file_size", "file_version", "file_hash"]
_FACTS += ["num_unanswered_clips"]
_COMPARED_CLIPS = 8
_SAME_PICTURE_LEVELS = 3  # the mean difference that compression, or another release's rounding, can explain
_FRAMES_SPOILT_BY_A_CUT = 4  # at the end of a file that is cut short, where reordered frames may be missing


def find_regressions(
    stored: Stored, reader: Reader, decoded: Mapping[int, Marker], allows_shorter: bool
) -> dict[int, str]:
    """For each such entry's id, its source and what is wrong. `reader` takes the new shards too."""

    def in_unit(unit: int) -> dict[int, str]:
        fresh_clips, fresh_videos = map(stored.ledger.read_table, decoded[unit].tables)
        old_videos = {row["video_id"]: row for row in stored.videos_of(unit)[0].select(_FACTS).to_pylist()}
        old_clips = stored.clips_of(unit)
        is_lost = pc.is_in(old_clips["shard"], pa.array(stored.lost_shards, pa.string()))
        intact = old_clips.filter(pc.invert(is_lost))
        with_intact_clips = set(intact["video_id"].to_pylist())

        regressions = {}
        for fresh in fresh_videos.select(_FACTS).to_pylist():
            video_id = fresh["video_id"]
            old = old_videos[video_id]
            if old["status"] in ("failed", "removed") or (old["num_clips"] and video_id not in with_intact_clips):
                continue  # nothing good is left to lose
            is_shorter = (fresh["num_frames"] or 0) < old["num_frames"]
            lacks_more = (fresh["num_unanswered_clips"] or 0) > (old["num_unanswered_clips"] or 0)
            is_worse = old["status"] == "ok" or is_shorter or lacks_more
            if fresh["status"] == "failed" or (fresh["status"] == "partial" and is_worse):
                regressions[video_id] = f"{fresh['source']}: {fresh['error']}"
            elif is_shorter and not allows_shorter and _is_only_the_start(reader, old, intact, fresh, fresh_clips):
                regressions[video_id] = (
                    f"{fresh['source']}: it now ends after {fresh['num_frames']:,} of {old['num_frames']:,} frames, "
                    "as if cut short (--redo accepts that)"
                )
        return regressions

    units = [unit for unit in decoded if unit in stored.files["videos"]]
    return {video_id: cause for found in in_parallel(in_unit, units) for video_id, cause in found.items()}


def _is_only_the_start(
    reader: Reader, old: VideoRow, old_clips: pa.Table, fresh: VideoRow, fresh_clips: pa.Table
) -> bool:
    """Whether a shorter video is the stored one's start. It is, unless its pictures or its bytes prove otherwise."""
    if "frames" in reader.fields:
        is_own = (pc.field("video_id") == old["video_id"]) & ~pc.field("is_padding")
        sound_frames = max(fresh["num_frames"] - _FRAMES_SPOILT_BY_A_CUT, 1)
        old_rows = rows_of(old_clips.filter(is_own))
        fresh_rows = rows_of(fresh_clips.filter(is_own))
        differences = _picture_differences(reader, old_rows, fresh_rows, sound_frames)
        if differences:
            return max(differences) <= _SAME_PICTURE_LEVELS
    return not starts_otherwise(
        *(Stamp(row["file_size"], row["file_version"], row["file_hash"]) for row in (old, fresh))
    )


def _picture_differences(reader: Reader, old_rows: list[ClipRow], fresh_rows: list[ClipRow], stop: int) -> list[float]:
    """The mean difference, in levels of 255, of some frames before `stop` that both sets of clips hold."""
    places = {number: (row, slot) for row in old_rows for slot, number in enumerate(row["frame_numbers"].tolist())}
    shared = [
        ((row, slot), places[number])
        for row in fresh_rows
        for slot, number in enumerate(row["frame_numbers"].tolist())
        if 0 <= number < stop and number in places
    ]
    if not shared:
        return []
    pixels = reader.settings.clips.pixels
    loader = ClipLoader(reader, ["frames"])
    levels_per_unit = np.array(pixels.std or 1.0) * (255 if pixels.normalize else 1)

    def picture(row: ClipRow, slot: int) -> np.ndarray:
        return np.asarray(as_thwc(loader.window(row, slot, 1).frames, pixels.layout)[0] * levels_per_unit)

    differences = []
    for index in spread(len(shared), min(len(shared), _COMPARED_CLIPS)):
        fresh, old = (picture(*place) for place in shared[index])
        differences.append(float(np.abs(fresh - old).mean()) if fresh.shape == old.shape else np.inf)
    return differences
