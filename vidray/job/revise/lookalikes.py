"""Entries that an update warns of: new ones that may be stored under another name, and stored ones that should go."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

import pyarrow as pa
import pyarrow.compute as pc

from ...inputs.keys import addresses_of
from ...inputs.table import Inputs
from .stored import Stored


def find_lookalikes(added: pa.Table, stored: pa.Table) -> list[str]:
    """The sources of those with a stored file's name in another folder, or with a range that overlaps a stored one."""
    ranges = defaultdict[str, list[tuple[float, float]]](list)
    for source, start, end in _ranges(stored):
        ranges[source].append((start, end))
    names = set(map(_file_name, ranges))

    def looks_stored(source: str, start: float, end: float) -> bool:
        if source in ranges:
            return any(start < stored_end and stored_start < end for stored_start, stored_end in ranges[source])
        return _file_name(source) in names

    return [source for source, start, end in _ranges(added) if looks_stored(source, start, end)]


def find_outlived(stored: Stored, inputs: Inputs) -> list[int]:
    """The ids of the entries that came from a video which has since been removed from its stage."""
    removed = set(inputs.removed_earlier)
    addresses = pa.array({address for address, _ in removed}, pa.string())

    def origins(entries: pa.Table) -> dict[int, tuple[str, int]]:
        entries = entries.filter(pc.is_in(addresses_of(entries["entry_key"]), addresses)).flatten()
        if "extra.from_video_id" not in entries.column_names:
            return {}
        columns = entries["video_id"], addresses_of(entries["entry_key"]), entries["extra.from_video_id"]
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return {video_id: (address, origin) for video_id, address, origin in rows if origin is not None}

    if not removed:
        return []
    still_given = set(origins(inputs.table).values())
    return [
        video_id
        for video_id, origin in origins(stored.entries).items()
        if origin not in still_given and (origin in removed or (origin[0], None) in removed)
    ]


def _ranges(entries: pa.Table) -> Iterator[tuple[str, float, float]]:
    """A bound that counts from the video's end is unknown here, so it is taken as open."""
    for source, start, end in zip(*entries.select(["source", "start", "end"]).to_pydict().values(), strict=True):
        if source:
            yield source, max(start or 0, 0), end if end and end > 0 else inf


def _file_name(source: str) -> str:
    return source.rpartition("/")[2]
