"""Check a dataset: its files against dataset.json, and its tables against its shards."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..storage.location import Location
from ..storage.parallel import in_parallel
from .files import DATA_FOLDERS, MANIFEST, checksum
from .reader import Reader
from .schema import PLACE_COLUMNS
from .tables import real_rows

_PIECE_BYTES = 16 << 20
_REBUILD = "to rebuild it, delete it and run the job's command with --update"
_LEFT_OUT = ("num_dropped_clips", "num_lost_clips", "num_unanswered_clips")  # such clips have an index, and no row
_CHECKED = ("video_id", "clip_index", "shape", *PLACE_COLUMNS)


def find_faults(location: Location) -> list[str]:
    reader = Reader(location)
    present = {f"{name}/{path}": size for name in DATA_FOLDERS for path, size in (location / name).files().items()}
    files = [*reader.manifest["shards"], *reader.manifest["tables"]]
    found = in_parallel(lambda file: file_fault(location, file, present.get(file["path"])), files)
    broken = {file["path"]: fault for file, fault in zip(files, found, strict=True) if fault}

    faults = [
        f"{path}: {fault}; {_REBUILD}" if path in reader.shards else f"{path}: {fault}"
        for path, fault in broken.items()
    ]
    strays = present.keys() - {file["path"] for file in files}
    faults += [f"{path}: a stray file, which {MANIFEST} does not list" for path in sorted(strays)]
    are_tables_whole = broken.keys() <= reader.shards.keys()
    if are_tables_whole:
        clips = reader.table("clips", _CHECKED)
        faults += _check_counts(reader, clips)
        faults += _check_places(reader, clips, set(broken))
    return faults


def file_fault(dataset: Location, file: dict[str, Any], found_size: int | None) -> str | None:
    """How a file differs from its record in dataset.json, if it does."""
    size = file["size"]
    if found_size is None:
        return "missing"
    if found_size != size:
        return f"{'truncated' if found_size < size else 'too long'}: {found_size:,} bytes, not {size:,}"
    place = dataset / file["path"]
    found = checksum(place.read(start, min(start + _PIECE_BYTES, size)) for start in range(0, size, _PIECE_BYTES))
    return None if found == file["checksum"] else f"checksum is {found}, not {file['checksum']}"


def _check_counts(reader: Reader, clips: pa.Table) -> Iterator[str]:
    totals = reader.manifest["totals"]
    videos = reader.table("videos", ("video_id", "num_clips", *_LEFT_OUT))
    video_ids = videos["video_id"].to_numpy()
    if not np.array_equal(video_ids, np.arange(totals["videos"])):
        yield f"videos: the rows are not one for each of the {totals['videos']:,} inputs"

    real = real_rows(clips)
    owners = real["video_id"].to_numpy()
    indexes = real["clip_index"].to_numpy()
    counts = videos["num_clips"].fill_null(0).to_numpy()
    numbered = counts + sum(videos[name].fill_null(0).to_numpy() for name in _LEFT_OUT if name in videos.column_names)
    if not (
        np.array_equal(owners, np.repeat(video_ids, counts))
        and ((np.diff(indexes) > 0) | (np.diff(owners) > 0)).all()
        and ((indexes >= 0) & (indexes < np.repeat(numbered, counts))).all()
    ):
        yield "clips: the rows are not the clips that the videos table counts, in order"

    padding = len(clips) - len(real)
    if (len(real), padding) != (totals["clips"], totals["padding_clips"]):
        yield f"clips: {len(real):,} clips and {padding:,} of padding; {MANIFEST} counts otherwise"


def _check_places(reader: Reader, clips: pa.Table, broken: set[str]) -> Iterator[str]:
    ordered = clips.filter(pc.field("shard").is_valid()).sort_by([("shard", "ascending"), ("row", "ascending")])
    rows_by_shard = {}
    start = 0
    for item in pc.value_counts(ordered["shard"]).to_pylist():
        rows_by_shard[item["values"]] = ordered.slice(start, item["counts"])
        start += item["counts"]

    def check(path: str) -> str | None:
        if path not in reader.shards:
            return f"clips: rows point to {path!r}, which {MANIFEST} does not list"
        shard = reader.shards[path]
        rows = rows_by_shard[path]
        count = reader.format.count_rows(shard)
        if not np.array_equal(rows["row"].to_numpy(), np.arange(count)):
            return f"{path}: it holds {count} clips, and the clips table does not name each once"
        fault = reader.format.find_fault(reader.location / path, shard, rows, reader.fields)
        return fault and f"{path}: {fault}"

    yield from filter(None, in_parallel(check, [path for path in rows_by_shard if path not in broken]))
    yield from (
        f"{path}: no row of the clips table points to it" for path in reader.shards if path not in rows_by_shard
    )
