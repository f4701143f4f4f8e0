"""All that is known of earlier releases. Their manifests and rows are brought up to date here, as they are read."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..inputs.keys import address_hash, details_hash, details_of, entry_key, source_name, uris_of
from ..redaction import public_options, without_secrets
from ..settings import Settings
from ..storage.uris import query_of
from ..version import __version__
from .schema import VIDEO_FIELDS
from .tables import with_columns

_UNCORRECTED = {"hdr": "keep", "deinterlace": "off", "alpha": "ignore", "untagged": "bt601"}  # as before release 1.2
# Release 1.1 left these query parameters out of an entry's key. Today's list is longer.
_UNKEYED_IN_1_1 = re.compile(
    r"x-(amz|goog|oss|ms)-.*|.*(signature|token|credential|secret|password|accesskeyid|accessid|api_?key)"
    r"|sig|hmac|expires?|policy|key-pair-id",
    re.IGNORECASE,
)
_UNKEYED_BESIDE_SIG_IN_1_1 = re.compile(r"s(v|s|rt|p|t|e|ip|pr|r|i|dd|es|k(oid|tid|t|e|s|v))")


def is_this_release(version: str) -> bool:
    return version.split(".")[:2] == __version__.split(".")[:2]


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    settings = dict(manifest["settings"])
    for name, value in _UNCORRECTED.items():
        settings.setdefault(name, value)
    if model_options := public_options(settings.pop("model_option", None)):
        settings["model_option"] = model_options
    return {"revision": 0, **manifest, "settings": settings}


def has_all_columns(videos: pa.Table) -> bool:
    """Whether a `videos` table, as it is stored, is this release's."""
    return "file_version" in videos.column_names


def upgraded_videos(videos: pa.Table) -> pa.Table:
    """A `videos` table with the columns that later releases added. They are null where nothing is known."""
    if "entry_key" not in videos.column_names:
        rows = zip(*videos.select(["source", "start", "end"]).to_pydict().values(), strict=True)
        keys = pa.array([_key_in_1_0(*row) for row in rows], pa.string())
        videos = with_columns(videos, entry_key=keys, revision=np.zeros(len(videos), np.int64))
    missing = [field for field in VIDEO_FIELDS if field.name not in videos.column_names]
    return with_columns(videos, **{field.name: pa.nulls(len(videos), field.type) for field in missing})


def with_planned_sizes(videos: pa.Table, planned_inputs: pa.Table | None) -> pa.Table:
    """Release 1.0 recorded the files' sizes only among its job's inputs."""
    if planned_inputs is None or len(planned_inputs) != len(videos):
        return videos
    sizes = planned_inputs["size"].to_numpy()
    return with_columns(videos, file_size=pc.coalesce(videos["file_size"], pa.array(sizes, mask=sizes == 0)))


def with_removal_kinds(videos: pa.Table, addresses: pa.ChunkedArray) -> pa.Table:
    """Release 1.1 did not record how an entry was removed. Where others of its video stayed, it was by its id."""
    is_removed = pc.equal(videos["status"], "removed")
    others_stayed = pc.is_in(addresses, pc.unique(addresses.filter(pc.invert(is_removed))))
    kinds = pc.if_else(is_removed, pc.if_else(others_stayed, "id", "name"), pa.scalar(None, pa.string()))
    return with_columns(videos, removed_by=kinds)


def without_stored_secrets(videos: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Earlier releases let some secrets into `extra`. Gives the clean table, and the ids of the rows that had one."""
    if "extra" not in videos.column_names or "string" not in str(videos["extra"].type):
        return videos, np.zeros(0, np.int64)
    had_secret = np.zeros(len(videos), bool)
    chunks, first = [], 0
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
    uris, details = uris_of(entries), details_of(entries)
    yield [_address_in_1_1(uri) + details_hash(*own) for uri, own in zip(uris, details, strict=True)]
    yield [_key_in_1_0(source_name(uri), *own[:2]) for uri, own in zip(uris, details, strict=True)]


def former_addresses(uri: str) -> list[str]:
    """How the keys of this video's entries began in earlier releases."""
    return [_address_in_1_1(uri), address_hash(_stand_in_for(source_name(uri)), [])]


def were_made_from(videos: pa.Table, entries: pa.Table) -> bool:
    """Whether an earlier release made these rows from the inputs that now give these entries.

    Their checksum cannot tell: earlier releases cut addresses in `extra` otherwise, and took a list's row of totals
    for one more entry, which failed.
    """

    def likeness(row: Mapping[str, Any]) -> str:
        extra = {name: _without_addresses(cell) for name, cell in (row.get("extra") or {}).items() if cell}
        given = {name: cell for name, cell in extra.items() if (entry.get("extra") or {}).get(name) is not None}
        return repr((row["source"], str(row["label"]), row["start"], row["end"], given))

    stored = iter(videos.to_pylist())
    keys = zip(entries["entry_key"].to_pylist(), *former_keys(entries), strict=True)
    for entry, own_keys in zip(entries.to_pylist(), keys, strict=True):
        row = next((row for row in stored if row["status"] != "failed" or row["source"] == entry["source"]), None)
        if row is None or row["entry_key"] not in own_keys or likeness(row) != likeness(entry):
            return False
        if entry["size"] and entry["size"] != (row["file_size"] or entry["size"]):
            return False
    return all(row["status"] == "failed" and not re.search(r"\.\w+$", row["source"]) for row in stored)


def known_faults(version: str, entries: pa.Table, settings: Settings) -> Iterator[str]:
    """Warnings about what the release that began a dataset got wrong, if these entries would show the difference."""
    has_ranges = any(entries[name].null_count < len(entries) for name in ("start", "end"))
    causes = []
    if settings.fps:
        causes.append("--fps")
    if has_ranges and settings.range_unit == "seconds":
        causes.append("ranges")
    if version.startswith("1.0") and causes:
        yield (
            f"vidray {version} began this dataset. With {' and '.join(causes)}, rounded times could pick a wrong "
            "frame. New clips have the right frames; --redo would correct the others"
        )


def _without_addresses(cell: Any) -> str:
    return re.sub(r"\S*://\S*", "", repr(cell))


def _key_in_1_0(source: str, start: float | None, end: float | None) -> str:
    """Release 1.0 stored no key, and its rows tell nothing of the query or `resize`."""
    return entry_key(_stand_in_for(source), start, end)


def _stand_in_for(source: str) -> str:
    return f"1.0 {xxhash.xxh3_64_hexdigest(source.encode())}"


def _address_in_1_1(uri: str) -> str:
    query = query_of(uri)
    is_azure = "sig" in dict(query)
    kept = [
        (name, value)
        for name, value in query
        if not _UNKEYED_IN_1_1.fullmatch(name) and not (is_azure and _UNKEYED_BESIDE_SIG_IN_1_1.fullmatch(name))
    ]
    return address_hash(source_name(uri), kept)
