"""Check a dataset: its files against dataset.json, and its tables against its shards."""

import json
from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .format import INDEX, JOB_FOLDER, checksum
from .framing import Safetensors, WebDataset
from .ledger import in_parallel
from .location import Location
from .reader import Reader

_PIECE_BYTES = 16 << 20


def find_faults(location: Location) -> list[str]:
    reader = Reader(location)
    present = {path: size for path, size in location.files().items() if not path.startswith(JOB_FOLDER + "/")}
    files = [*reader.index["shards"], *reader.index["tables"]]
    faults = [fault for fault in in_parallel(partial(_check_file, reader, present), files) if fault]
    tables_are_whole = not any(fault.startswith(("clips/", "videos/")) for fault in faults)
    strays = present.keys() - {file["path"] for file in files} - {INDEX}
    faults += [f"{path}: a stray file, which {INDEX} does not list" for path in sorted(strays)]
    return faults + (list(_check_tables(reader)) if tables_are_whole else [])


def _check_file(reader: Reader, present: dict[str, int], file: dict[str, Any]) -> str | None:
    path, size = file["path"], file["size"]
    place = reader.location / path
    if path not in present:
        return f"{path}: missing"
    if present[path] != size:
        return f"{path}: {'truncated' if present[path] < size else 'too long'}: {present[path]:,} bytes, not {size:,}"
    pieces = (place.read(start, min(start + _PIECE_BYTES, size)) for start in range(0, size, _PIECE_BYTES))
    if (found := checksum(pieces)) != file["checksum"]:
        return f"{path}: checksum is {found}, not {file['checksum']}"
    if "shape" in file:
        rows, *shape = file["shape"]
        if path.endswith(Safetensors.suffix):
            header = json.loads(place.read(8, 8 + int.from_bytes(place.read(0, 8), "little")))["frames"]
            matches = header["shape"] == file["shape"] and header["data_offsets"][1] == rows * _clip_bytes(reader, path)
        else:
            start = place.read(0, WebDataset(tuple(shape), reader.dtype.name).offset(0))
            matches = f"'{reader.dtype.str}'".encode() in start and str(tuple(shape)).encode() in start
        if not matches:
            return f"{path}: its header and {INDEX} differ on its shape or type"
    return None


def _clip_bytes(reader: Reader, shard: str) -> int:
    return prod(reader.clip_shape(shard)) * reader.dtype.itemsize


def _check_tables(reader: Reader) -> Iterator[str]:
    clips, videos, totals = reader.table("clips"), reader.table("videos"), reader.index["totals"]
    real = clips.filter(~pc.field("is_padding"))
    if not np.array_equal(videos["video_id"].to_numpy(), np.arange(totals["videos"])):
        yield f"videos: the rows are not one for each of the {totals['videos']:,} inputs"
    counts = videos["num_clips"].to_numpy()
    expected_indexes = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    if not (
        np.array_equal(real["video_id"].to_numpy(), np.repeat(videos["video_id"].to_numpy(), counts))
        and np.array_equal(real["clip_index"].to_numpy(), expected_indexes)
    ):
        yield "clips: the rows are not the clips that the videos table counts, in order"
    if (len(real), len(clips) - len(real)) != (totals["clips"], totals["padding_clips"]):
        yield f"clips: {len(real):,} clips and {len(clips) - len(real):,} of padding, which is not what {INDEX} counts"
    yield from _check_places(reader, clips)


def _check_places(reader: Reader, clips: pa.Table) -> Iterator[str]:
    ordered = clips.select(["shard", "row", "byte_offset", "byte_length"]).sort_by(
        [("shard", "ascending"), ("row", "ascending")]
    )
    start, unseen = 0, dict(reader.shards)
    for item in pc.value_counts(ordered["shard"]).to_pylist():
        path, part = item["values"], ordered.slice(start, item["counts"])
        start += item["counts"]
        if not (shard := unseen.pop(path, None)):
            yield f"clips: rows point to {path!r}, which {INDEX} does not list"
            continue
        size, offsets = _clip_bytes(reader, path), part["byte_offset"].to_numpy()
        if not np.array_equal(part["row"].to_numpy(), np.arange(shard["shape"][0])):
            yield f"{path}: it holds {shard['shape'][0]} clips, and the clips table does not name each once"
            continue
        if path.endswith(Safetensors.suffix):
            in_place = np.array_equal(offsets, shard["size"] - size * np.arange(len(offsets), 0, -1))
        else:
            in_place = (np.diff(offsets, append=shard["size"]) >= size).all() and offsets[0] > 0
        if not in_place or (part["byte_length"].to_numpy() != size).any():
            yield f"{path}: byte_offset and byte_length do not point at its clips"
    for path in unseen:
        yield f"{path}: no row of the clips table points to it"
