"""Check a dataset: its files against dataset.json, and its tables against its shards."""

import json
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..storage.location import Location
from ..storage.parallel import in_parallel
from .files import JOB_FOLDER, MANIFEST, checksum
from .reader import Reader
from .schema import PLACE_COLUMNS
from .shards.framing import Safetensors, WebDataset, npy_header

_PIECE_BYTES = 16 << 20
_MISPLACED = "byte_offset and byte_length do not point at its clips"
_REBUILD = "to rebuild it, delete it and run the job's command with --update"
_LEFT_OUT = ("num_dropped_clips", "num_lost_clips")  # such clips have an index, and no row
_CHECKED = ("video_id", "clip_index", "shape", *PLACE_COLUMNS)


def find_faults(location: Location) -> list[str]:
    reader = Reader(location)
    present = {path: size for path, size in location.files().items() if not path.startswith(JOB_FOLDER + "/")}
    files = [*reader.manifest["shards"], *reader.manifest["tables"]]
    found = in_parallel(lambda file: file_fault(location, file, present.get(file["path"])), files)
    broken = {file["path"]: fault for file, fault in zip(files, found, strict=True) if fault}
    faults = [f"{path}: {fault}" + f"; {_REBUILD}" * (path in reader.shards) for path, fault in broken.items()]
    strays = present.keys() - {file["path"] for file in files} - {MANIFEST}
    faults += [f"{path}: a stray file, which {MANIFEST} does not list" for path in sorted(strays)]
    if broken.keys() <= reader.shards.keys():
        clips = reader.table("clips", _CHECKED)
        faults += [*_check_counts(reader, clips), *_check_places(reader, clips, set(broken))]
    return faults


def file_fault(dataset: Location, file: dict[str, Any], found_size: int | None) -> str | None:
    place, size = dataset / file["path"], file["size"]
    if found_size is None:
        return "missing"
    if found_size != size:
        return f"{'truncated' if found_size < size else 'too long'}: {found_size:,} bytes, not {size:,}"
    pieces = (place.read(start, min(start + _PIECE_BYTES, size)) for start in range(0, size, _PIECE_BYTES))
    return f"checksum is {found}, not {file['checksum']}" if (found := checksum(pieces)) != file["checksum"] else None


def _check_counts(reader: Reader, clips: pa.Table) -> Iterator[str]:
    videos, totals = reader.table("videos", ("video_id", "num_clips", *_LEFT_OUT)), reader.manifest["totals"]
    real = clips.filter(~pc.field("is_padding"))
    if not np.array_equal(videos["video_id"].to_numpy(), np.arange(totals["videos"])):
        yield f"videos: the rows are not one for each of the {totals['videos']:,} inputs"
    counts, ids, indexes = (
        videos["num_clips"].fill_null(0).to_numpy(),
        real["video_id"].to_numpy(),
        real["clip_index"].to_numpy(),
    )
    numbered = counts + sum(videos[name].fill_null(0).to_numpy() for name in _LEFT_OUT if name in videos.column_names)
    if not (
        np.array_equal(ids, np.repeat(videos["video_id"].to_numpy(), counts))
        and ((np.diff(indexes) > 0) | (np.diff(ids) > 0)).all()
        and ((indexes >= 0) & (indexes < np.repeat(numbered, counts))).all()
    ):
        yield "clips: the rows are not the clips that the videos table counts, in order"
    if (len(real), len(clips) - len(real)) != (totals["clips"], totals["padding_clips"]):
        yield f"clips: {len(real):,} clips and {len(clips) - len(real):,} of padding; {MANIFEST} counts otherwise"


def _check_places(reader: Reader, clips: pa.Table, broken: set[str]) -> Iterator[str]:
    ordered = clips.filter(pc.field("shard").is_valid()).sort_by([("shard", "ascending"), ("row", "ascending")])
    start, unseen, parts = 0, dict(reader.shards), []
    for item in pc.value_counts(ordered["shard"]).to_pylist():
        if shard := unseen.pop(item["values"], None):
            parts += [(shard, ordered.slice(start, item["counts"]))] * (shard["path"] not in broken)
        else:
            yield f"clips: rows point to {item['values']!r}, which {MANIFEST} does not list"
        start += item["counts"]

    def check(part: tuple[dict[str, Any], pa.Table]) -> str | None:
        shard, rows = part
        count = shard["shape"][0] if "shape" in shard else shard["rows"]
        if not np.array_equal(rows["row"].to_numpy(), np.arange(count)):
            return f"{shard['path']}: it holds {count} clips, and the clips table does not name each once"
        fault = (_fixed_fault if "shape" in shard else _packed_fault)(reader, shard, rows)
        return fault and f"{shard['path']}: {fault}"

    yield from filter(None, in_parallel(check, parts))
    yield from (f"{path}: no row of the clips table points to it" for path in unseen)


def _fixed_fault(reader: Reader, shard: dict[str, Any], rows: pa.Table) -> str | None:
    place, shape, dtype = reader.location / shard["path"], tuple(shard["shape"][1:]), np.dtype(reader.settings.dtype)
    size, offsets = prod(shape) * dtype.itemsize, rows["byte_offset"].to_numpy()
    if shard["path"].endswith(Safetensors.suffix):
        header = _tensors(place)[1]["frames"]
        matches = header["shape"] == shard["shape"] and header["data_offsets"][1] == len(rows) * size
        in_place = np.array_equal(offsets, shard["size"] - size * np.arange(len(offsets), 0, -1))
    else:
        matches = place.read(0, WebDataset(shape, dtype.name).offset(0)).endswith(npy_header(dtype, shape))
        in_place = (np.diff(offsets, append=shard["size"]) >= size).all() and offsets[0] > 0
    if not matches:
        return f"its header and {MANIFEST} differ on its shape or type"
    return None if in_place and (rows["byte_length"].to_numpy() == size).all() else _MISPLACED


def _packed_fault(reader: Reader, shard: dict[str, Any], rows: pa.Table) -> str | None:
    spans = {}
    for row in rows.to_pylist():
        for name, span in (({"frames": row} if "frames" in reader.fields else {}) | row.get("arrays", {})).items():
            kind, length = reader.fields[name], span["byte_length"]
            expected = {
                "raw": prod(span["shape"]) * np.dtype(kind["dtype"]).itemsize,
                "jpeg": sum(row.get("frame_byte_lengths", ())),
            }
            if length != expected.get(kind["encoding"], length):
                return _MISPLACED
            spans[f"{row['row']}.{name}"] = [span["byte_offset"], span["byte_offset"] + length]
    if shard["path"].endswith(Safetensors.suffix):
        base, tensors = _tensors(reader.location / shard["path"])
        in_place = spans == {name: [base + end for end in tensor["data_offsets"]] for name, tensor in tensors.items()}
    else:
        in_place = bool((np.diff([0, *np.ravel(sorted(spans.values())), shard["size"]]) >= 0).all())
    return None if in_place else _MISPLACED


def _tensors(place: Location) -> tuple[int, dict[str, Any]]:
    """Where a safetensors file's data starts, and its header."""
    base = 8 + int.from_bytes(place.read(0, 8), "little")
    return base, json.loads(place.read(8, base))
