"""All that is known of earlier releases. Their manifests and rows are brought up to date here, as they are read."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..errors import UsageError
from ..inputs.keys import (
    ADDRESS_CHARACTERS,
    address_hash,
    addresses_of,
    details_hash,
    details_of,
    entry_key,
    uris_of,
    valid_text,
)
from ..inputs.table import Inputs
from ..redaction import is_secret_column, public_options, without_secrets
from ..settings import ClipSettings
from ..storage.location import Location
from ..storage.uris import is_web, public_uri, query_of, split_chain, unsigned_query
from ..version import __version__
from .schema import VIDEO_FIELDS
from .tables import conformed, is_among, real_rows, with_columns

ReadInputs = Callable[[], pa.Table | None]  # gives the inputs that a dataset's job saved, if they are still there

_SHORTEST_FRAME_SECONDS = 0.001
_ROUNDING_FRAMES = 0.05
# What a release did before it had each correction.
_UNCORRECTED = {"hdr": "keep", "deinterlace": "off", "alpha": "ignore", "untagged": "bt601", "gamut": False}
# Release 1.1 left these query parameters out of an entry's key. Today's list is longer.
_UNKEYED_IN_1_1 = re.compile(
    r"x-(amz|goog|oss|ms)-.*|.*(signature|token|credential|secret|password|accesskeyid|accessid|api_?key)"
    r"|sig|hmac|expires?|policy|key-pair-id",
    re.IGNORECASE,
)
_UNKEYED_BESIDE_SIG_IN_1_1 = re.compile(r"s(v|s|rt|p|t|e|ip|pr|r|i|dd|es|k(oid|tid|t|e|s|v))")


def require_resumable(output: Location, version: str, way_out: str) -> None:
    """Releases differ in their work units and pixels, so one cannot finish what another began."""
    if not _is_this_release(version):
        raise UsageError(
            f"{output} is an unfinished job of vidray {version}; finish it with that release, or {way_out}"
        )


def can_compare_inputs(version: str) -> bool:
    """Whether the inputs that this release's job saved have today's columns."""
    return _is_this_release(version)


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    settings = dict(manifest["settings"])
    for name, value in _UNCORRECTED.items():
        settings.setdefault(name, value)
    model_options = public_options(settings.pop("model_option", None))
    if model_options:
        settings["model_option"] = model_options
    return {"revision": 0, **manifest, "settings": settings}


def count_real_clips(record: Mapping[str, Any], read_column: Callable[[list[str]], pa.Table]) -> int:
    """Of one file of `clips`. Release 1.0 did not record it."""
    return int(record["clips"]) if "clips" in record else len(real_rows(read_column(["is_padding"])))


def guessed_stretch(row: Mapping[str, Any], step: int) -> dict[str, list[Any]]:
    """Releases before 1.3 recorded no stretch. It is taken to end `step` frames after the clip's latest."""
    numbers, times = (np.asarray(row[name][: row["num_real_frames"]]) for name in ("frame_numbers", "timestamps"))
    latest = int(numbers.max())
    # Of a video's first frame alone, nothing tells how long it lasts.
    frame_seconds = times.max() / latest if latest else _SHORTEST_FRAME_SECONDS
    return {
        "stretch_frames": [int(numbers.min()), latest + step],
        "stretch_seconds": [float(times.min()), float(times.max() + step * frame_seconds)],
    }


def guessed_range(clip: Mapping[str, Any], video: Mapping[str, Any], settings: ClipSettings, unit: str) -> list[float]:
    """The stretch of a clip from before release 1.3, in frames or seconds, held within its video's range and shot."""
    numbers, times = (clip[name][: clip["num_real_frames"]] for name in ("frame_numbers", "timestamps"))
    frame_seconds = video["duration_seconds"] / video["num_frames"]
    first, stop = 0, video["num_frames"]
    if clip.get("shot_index") is not None:
        first, stop = video["shots"][clip["shot_index"]].values()
    elif video["start"] or video["end"]:
        frames_a_unit = 1 if settings.ranges.range_unit == "frames" else 1 / frame_seconds
        start, end = (ceil((video[name] or 0) * frames_a_unit - _ROUNDING_FRAMES) for name in ("start", "end"))
        first, stop = start + stop * (start < 0), min(end + stop * (end <= 0), stop)
    sampling = settings.sampling
    if not sampling.is_spread:
        step = round(1 / float(sampling.fps) / frame_seconds) if sampling.fps else sampling.stride
        first, stop = min(numbers), min(max(numbers) + step, stop)
    first, stop = max(min(first, *numbers), 0), max(stop, max(numbers) + 1)
    if unit == "frames":
        return [first, stop]
    # A bound whose frame has no stored time lies halfway between two frames, which is safe from rounding.
    before = (min(numbers) - first + 0.5) * frame_seconds if first < min(numbers) else 0
    return [max(min(times) - before, 0), max(times) + (stop - max(numbers) - 0.5) * frame_seconds]


def has_all_columns(videos: pa.Table) -> bool:
    """Whether a `videos` table, as it is stored, has today's columns."""
    return "num_unanswered_clips" in videos.column_names


def current_entries(videos: pa.Table, read_inputs: ReadInputs) -> pa.Table:
    """All of a dataset's `videos` rows as an update needs them: with keys, sizes and removals, and no secrets."""
    if has_all_columns(videos):
        return videos
    videos = _with_removal_kinds(_with_planned_sizes(upgraded_videos(videos), read_inputs()))
    return _without_stored_secrets(videos)[0]


def current_unit(videos: pa.Table, entries: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """One work unit's `videos` in today's form, and the ids of the rows that lost a secret on the way.

    `entries` is what `current_entries` gave for the whole dataset.
    """
    if has_all_columns(videos):
        return videos, np.zeros(0, np.int64)
    known = entries.slice(videos["video_id"][0].as_py(), len(videos))
    videos = with_columns(upgraded_videos(videos), file_size=known["file_size"], removed_by=known["removed_by"])
    return _without_stored_secrets(videos)


def upgraded_videos(videos: pa.Table) -> pa.Table:
    """A `videos` table with the columns that later releases added. They are null where nothing is known."""
    if "entry_key" not in videos.column_names:
        rows = zip(*videos.select(["source", "start", "end"]).to_pydict().values(), strict=True)
        keys = pa.array([_key_in_1_0(*row) for row in rows], pa.string())
        videos = with_columns(videos, entry_key=keys, revision=np.zeros(len(videos), np.int64))
    missing = [field for field in VIDEO_FIELDS if field.name not in videos.column_names]
    return with_columns(videos, **{field.name: pa.nulls(len(videos), field.type) for field in missing})


def _with_planned_sizes(videos: pa.Table, planned_inputs: pa.Table | None) -> pa.Table:
    """Release 1.0 recorded the files' sizes only among its job's inputs."""
    if planned_inputs is None or len(planned_inputs) != len(videos):
        return videos
    sizes = planned_inputs["size"].to_numpy()
    return with_columns(videos, file_size=pc.coalesce(videos["file_size"], pa.array(sizes, mask=sizes == 0)))


def _with_removal_kinds(videos: pa.Table) -> pa.Table:
    """Release 1.1 did not record how an entry was removed. Where others of its video stayed, it was by its id."""
    addresses = addresses_of(videos["entry_key"])
    is_removed = pc.equal(videos["status"], "removed")
    others_stayed = is_among(addresses, addresses.filter(pc.invert(is_removed)))
    kinds = pc.if_else(is_removed, pc.if_else(others_stayed, "id", "name"), pa.scalar(None, pa.string()))
    return with_columns(videos, removed_by=pc.coalesce(videos["removed_by"], kinds))


def _without_stored_secrets(videos: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Earlier releases let some secrets in. Gives the clean table, and the ids of the rows that had one."""
    videos, in_sources = _without_secret_sources(videos)
    videos, in_columns = _without_secret_columns(videos)
    videos, in_cells = _without_secret_cells(videos)
    return videos, np.unique(np.concatenate([in_sources, in_columns, in_cells]))


def _without_secret_sources(videos: pa.Table) -> tuple[pa.Table, np.ndarray]:
    rows = videos.select(["source", "entry_key"]).to_pylist()
    had_secret = np.array([bool(row["source"]) and public_uri(row["source"]) != row["source"] for row in rows], bool)
    for row in compress(rows, had_secret):
        row["source"] = public_uri(row["source"])
        row["entry_key"] = address_hash(row["source"], []) + row["entry_key"][ADDRESS_CHARACTERS:]
    clean = {name: pa.array([row[name] for row in rows], pa.string()) for name in ("source", "entry_key")}
    return with_columns(videos, **clean), videos["video_id"].to_numpy()[had_secret]


def _without_secret_columns(videos: pa.Table) -> tuple[pa.Table, np.ndarray]:
    members = list(videos["extra"].type) if "extra" in videos.column_names else []
    kept = [member for member in members if not is_secret_column(member.name)]
    if len(kept) == len(members):
        return videos, np.zeros(0, np.int64)
    schema = [field.with_type(pa.struct(kept)) if field.name == "extra" else field for field in videos.schema]
    clean = conformed(videos, pa.schema(schema)) if kept else videos.drop_columns("extra")
    return clean, videos["video_id"].to_numpy()


def _without_secret_cells(videos: pa.Table) -> tuple[pa.Table, np.ndarray]:
    if "extra" not in videos.column_names or "string" not in str(videos["extra"].type):
        return videos, np.zeros(0, np.int64)
    had_secret = np.zeros(len(videos), bool)
    chunks = []
    first = 0
    for chunk in videos["extra"].chunks:
        members = []
        for member in chunk.flatten():
            if "string" in str(member.type):
                cells = member.to_pylist()
                clean = without_secrets(cells)
                had_secret[first : first + len(chunk)] |= np.array(
                    [repr(before) != repr(after) for before, after in zip(cells, clean, strict=True)], bool
                )
                member = pa.array(clean, member.type)
            members.append(member)
        chunks.append(pa.StructArray.from_arrays(members, fields=list(chunk.type), mask=chunk.is_null()))
        first += len(chunk)
    extra = pa.chunked_array(chunks, videos["extra"].type)
    return with_columns(videos, extra=extra), videos["video_id"].to_numpy()[had_secret]


def former_keys(entries: pa.Table) -> Iterator[list[str]]:
    """For each earlier release, the keys by which its rows know these entries."""
    uris = uris_of(entries)
    details = details_of(entries)
    for address_of in (_address_in_1_2, _address_in_1_1):
        yield [address_of(uri) + details_hash(*own) for uri, own in zip(uris, details, strict=True)]
    yield [_key_in_1_0(_former_source(uri), *own[:2]) for uri, own in zip(uris, details, strict=True)]


def former_addresses(uri: str) -> list[str]:
    """How the keys of this video's entries began in earlier releases."""
    return [_address_in_1_2(uri), _address_in_1_1(uri), address_hash(_stand_in_for(_former_source(uri)), [])]


def was_made_from(
    manifest: Mapping[str, Any], inputs: Inputs, read_videos: Callable[[], pa.Table], read_inputs: ReadInputs
) -> bool:
    """Whether an earlier release made this dataset from these inputs.

    Their checksum cannot tell: earlier releases cut addresses in `extra` otherwise, and took a list's row of totals
    for one more entry, which failed.
    """
    if _is_this_release(manifest["vidray_version"]) or not set(inputs.classes) <= set(manifest["classes"]):
        return False
    entries = inputs.table
    stored = iter(_without_secret_sources(_with_planned_sizes(read_videos(), read_inputs()))[0].to_pylist())
    keys = zip(entries["entry_key"].to_pylist(), *former_keys(entries), strict=True)
    for entry, own_keys in zip(entries.to_pylist(), keys, strict=True):
        row = next((row for row in stored if row["status"] != "failed" or row["source"] == entry["source"]), None)
        if row is None or row["entry_key"] not in own_keys or _likeness(row, entry) != _likeness(entry, entry):
            return False
        if entry["size"] and entry["size"] != (row["file_size"] or entry["size"]):
            return False
    return all(row["status"] == "failed" and not re.search(r"\.\w+$", row["source"]) for row in stored)


def known_faults(manifest: Mapping[str, Any], entries: pa.Table, settings: ClipSettings) -> Iterator[str]:
    """Warnings about what the release that began a dataset got wrong, if these entries would show the difference."""
    has_ranges = any(entries[name].null_count < len(entries) for name in ("start", "end"))
    version = manifest["vidray_version"]
    causes = []
    if settings.sampling.fps:
        causes.append("--fps")
    if has_ranges and settings.ranges.range_unit == "seconds":
        causes.append("ranges")
    if version.startswith("1.0") and causes:
        yield (
            f"vidray {version} began this dataset. With {' and '.join(causes)}, rounded times could pick a wrong "
            "frame. New clips have the right frames; --redo would correct the others"
        )


def _is_this_release(version: str) -> bool:
    return version.split(".")[:2] == __version__.split(".")[:2]


def _likeness(row: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    """A row's text, with only the cells of `extra` that the entry has, and without their addresses."""
    given = [name for name, cell in (entry.get("extra") or {}).items() if cell is not None]
    extra = [re.sub(r"\S*://\S*", "", repr((row.get("extra") or {}).get(name))) for name in given]
    return repr((row["source"], str(row["label"]), row["start"], row["end"], extra))


def _key_in_1_0(source: str, start: float | None, end: float | None) -> str:
    """Release 1.0 stored no key, and its rows tell nothing of the query or `resize`."""
    return entry_key(_stand_in_for(source), start, end)


def _stand_in_for(source: str) -> str:
    return f"1.0 {xxhash.xxh3_64_hexdigest(source.encode())}"


def _former_source(uri: str) -> str:
    """Up to release 1.2, `source` lost only a login without a slash, and on the web its query."""
    caches, own, archive = split_chain(uri)
    if is_web(own):
        own = re.sub("://[^/]*@", "://", re.split("[?#]", own)[0], count=1)
    else:
        own = re.sub("^([^/]*://)[^/:]*:[^/]*@", r"\1", own)
    return valid_text(caches + own) + (archive and "::" + _former_source(archive[2:]))


def _address_in_1_2(uri: str) -> str:
    return address_hash(_former_source(uri), unsigned_query(uri))


def _address_in_1_1(uri: str) -> str:
    query = query_of(uri)
    is_azure = "sig" in dict(query)
    kept = [
        (name, value)
        for name, value in query
        if not _UNKEYED_IN_1_1.fullmatch(name) and not (is_azure and _UNKEYED_BESIDE_SIG_IN_1_1.fullmatch(name))
    ]
    return address_hash(_former_source(uri), kept)
