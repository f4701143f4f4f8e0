"""A dataset as the input of a later stage: an entry for each of its clips."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import JobError, UsageError
from ..format.files import JOB_FOLDER, MANIFEST, REMOVALS
from ..format.reader import Reader
from ..format.tables import from_parquet, take_rows
from ..format.upgrade import guessed_range, upgraded_videos
from ..inputs.catalogs import facts_in
from ..inputs.classes import Declared
from ..inputs.columns import ROWS_AT_ONCE, Columns, in_parts
from ..inputs.entries import Entries, ListContext
from ..inputs.found import is_pattern, is_video
from ..inputs.keys import ADDRESS_CHARACTERS, details_hash
from ..inputs.lists import list_extension, with_frame_folders, without_secret_cells
from ..ledger.ledger import Ledger
from ..settings import ClipSettings, Sampling
from ..storage.location import Location
from ..storage.parallel import in_parallel
from ..storage.uris import archive_kind, container_of, is_web
from ..storage.versions import Stamp
from ..words import counted
from .dataset import Dataset
from .view import View, whole_view

_FRAME_COLUMNS = (
    *("frame_numbers", "timestamps", "sample_times", "num_real_frames"),
    *("stretch_frames", "stretch_seconds", "shot_index", "shape"),
)
_CLIP_COLUMNS = ("video_id", "source", "label", "extra", "clip_index", "scores", "fields", *_FRAME_COLUMNS)
_RANGE_COLUMNS = ("entry_key", "start", "end", "num_frames", "duration_seconds", "shots")  # of `videos`
_NAMED_BY_WHERE = ("clip_index", "shot_index", "num_real_frames")
_FILES_AT_ONCE = 16


def read_dataset(
    clips: ClipSettings, output: Location | None, name: Any, context: ListContext
) -> Iterator[Entries] | None:
    """None if the input is no dataset. `clips` and `output` are those of the later stage."""
    view = name._view if isinstance(name, Dataset) else _view_at(name, context)
    if view is None:
        return None
    if output and view.reader.location.real_uri == output.real_uri:
        raise UsageError(f"{output} is an input, and also the output; name another --output")
    if not len(view):
        raise UsageError(f"{view.reader.location} has no clips{'' if view.chosen is None else ' that pass the filter'}")
    return _parts(view, clips, context)


def _view_at(name: Any, context: ListContext) -> View | None:
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        return None
    place = context.storage.locate(name)
    if place.path.endswith(f"/{MANIFEST}"):
        place = Location(place.storage, place.uri.removesuffix(f"/{MANIFEST}"))
    is_file = is_video(place.uri) or list_extension(place) or archive_kind(place.uri) or container_of(place.uri)
    if is_file or is_web(place.uri) or (is_pattern(place) and not os.path.isdir(place.uri)):
        return None
    is_ours = False
    with suppress(JobError):  # a store may refuse to say what is not there; the search for videos names any real fault
        is_ours = Ledger(place).has_our_manifest() or bool((place / f"{JOB_FOLDER}/plan.json").info())
    return whole_view(place) if is_ours else None  # which refuses one that is unfinished


def _parts(view: View, later: ClipSettings, context: ListContext) -> Iterator[Entries]:
    reader = view.reader
    classes = list(map(str, reader.manifest["classes"]))
    declared = Declared(str(reader.location), classes, is_closed=True) if classes else None
    for clips, videos in _with_videos(_joined(view.tables(_CLIP_COLUMNS)), reader):
        sizes, hashes = (videos[name].to_pylist() for name in ("file_size", "file_hash"))
        entries = Entries(
            uris=clips["source"].to_pylist(),
            label=[None if label is None else str(label) for label in clips["label"].to_pylist()],
            declared=declared,
            contents=[Stamp(size, hash=file_hash).content for size, file_hash in zip(sizes, hashes, strict=True)],
            extra=_extra_of(clips),
            facts=facts_in(Columns(dict(zip(videos.column_names, videos.columns, strict=True)), range(len(videos)))),
            other_columns=_other_columns(clips, videos),
        )
        _add_frames(entries, clips, videos, reader.settings.clips, later)
        yield with_frame_folders(entries, context.options.frame_folders)
    context.readings.append(f"{reader.location}: {counted(len(view), 'entry', 'entries')}, one for each clip")
    context.removed_earlier.extend(_removals(reader))


def _joined(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Small files' rows come together."""
    waiting: list[pa.Table] = []
    for table in filter(len, tables):
        waiting.append(table)
        if sum(map(len, waiting)) >= ROWS_AT_ONCE // 10:
            yield pa.concat_tables(waiting, promote_options="default").combine_chunks()
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting, promote_options="default").combine_chunks()


def _video_tables(reader: Reader) -> Iterator[pa.Table]:
    for files in in_parts(iter(reader.table_files("videos")), _FILES_AT_ONCE):
        yield from map(upgraded_videos, in_parallel(reader.table_part, files))


def _with_videos(clip_tables: Iterator[pa.Table], reader: Reader) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Beside each table of clips, their videos' rows. From one table to the next, the videos' ids must not fall."""
    video_tables = _video_tables(reader)
    current = next(video_tables)
    for clips in clip_tables:
        ids = clips["video_id"].to_numpy()
        found = []
        while True:
            found.append(current.filter(np.isin(current["video_id"].to_numpy(), ids)))
            if current["video_id"][-1].as_py() >= ids.max():
                break
            current = next(video_tables)
        videos = pa.concat_tables(found, promote_options="default").combine_chunks()
        yield clips, take_rows(videos, np.searchsorted(videos["video_id"].to_numpy(), ids))


def _members(clips: pa.Table, struct: str) -> dict[str, pa.ChunkedArray]:
    return (
        dict(zip(clips[struct].type.names, clips[struct].flatten(), strict=True))
        if struct in clips.column_names
        else {}
    )


def _extra_of(clips: pa.Table) -> pa.Table:
    """Of two columns with one name, the newer stays."""
    columns = _members(clips, "extra") | _members(clips, "scores") | _members(clips, "fields")
    columns = {name: without_secret_cells(column) for name, column in columns.items()}
    return pa.table(columns | {"from_video_id": clips["video_id"], "from_clip_index": clips["clip_index"]})


def _other_columns(clips: pa.Table, videos: pa.Table) -> dict[str, Any]:
    columns = {name: videos[name] for name in videos.column_names if name != "extra"}
    columns |= {name: clips[name] for name in _NAMED_BY_WHERE if name in clips.column_names}
    for struct in ("scores", "fields"):  # also by the names that they have in `clips`
        columns |= {f"{struct}.{name}": column for name, column in _members(clips, struct).items()}
    return columns


def _add_frames(
    entries: Entries, clips: pa.Table, videos: pa.Table, earlier: ClipSettings, later: ClipSettings
) -> None:
    """Each entry gets the stretch that its clip was taken from, or the frames that were picked for it."""
    unit = later.ranges.range_unit
    repeats_clips = _takes_the_same_frames(earlier.sampling, later.sampling)
    ranges: list[Any] = []
    picks: list[Any] = []
    repeated: list[Any] = []
    for clip, video in zip(_rows(clips, _FRAME_COLUMNS), _rows(videos, _RANGE_COLUMNS), strict=True):
        is_picked = _was_picked(clip, video, earlier.pixels.layout)
        picks.append(clip["frame_numbers"] if is_picked else None)
        ranges.append(
            (None, None) if is_picked else clip.get(f"stretch_{unit}") or guessed_range(clip, video, earlier, unit)
        )
        first_time = (clip["sample_times"] or clip["timestamps"])[0]
        repeated.append((first_time, clip["num_real_frames"]) if repeats_clips and not is_picked else None)
    entries.start = [start and float(start) for start, _ in ranges]
    entries.end = [end and float(end) for _, end in ranges]
    entries.repeated_clips = repeated if any(repeated) else None
    if any(picks):
        entries.picks = picks
        entries.picks_role = "frame_numbers"


def _rows(table: pa.Table, names: tuple[str, ...]) -> list[dict[str, Any]]:
    """With those of the columns that it has."""
    return list(table.select([name for name in names if name in table.column_names]).to_pylist())


def _takes_the_same_frames(earlier: Sampling, later: Sampling) -> bool:
    """Where clips are spread over their ranges, that holds without more ado."""
    names = ("sequence_length", "stride", "fps", "max_frames", "is_spread")
    are_alike = all(getattr(earlier, name) == getattr(later, name) for name in names)
    return are_alike and not any(one.frames_per_video or one.processor for one in (earlier, later))


def _was_picked(clip: dict[str, Any], video: dict[str, Any], layout: str) -> bool:
    """No column says so. But an entry's key is a hash of its picks, with its `resize`."""
    ending = video["entry_key"][ADDRESS_CHARACTERS:]
    if video["start"] or video["end"] or "shape" not in clip or ending == details_hash(None, None, None, None):
        return False
    size = "{}x{}".format(*(clip["shape"][layout.index(axis)] for axis in "WH"))
    picks = filter(None, (clip["frame_numbers"], clip["sample_times"]))
    return any(ending == details_hash(None, None, resize, own) for own in picks for resize in (None, "source", size))


def _removals(reader: Reader) -> Iterator[tuple[str, int | None]]:
    """For each entry that was removed, how its key begins, and its id unless the dataset was overwritten since."""
    for videos in _video_tables(reader) if reader.manifest["totals"].get("removed") else ():
        for row in videos.filter(pc.field("status") == "removed").select(["entry_key", "video_id"]).to_pylist():
            yield row["entry_key"][:ADDRESS_CHARACTERS], row["video_id"]
    data = (reader.location / REMOVALS).read_if_present()
    for key in from_parquet(data)["entry_key"].to_pylist() if data else ():
        yield key[:ADDRESS_CHARACTERS], None
