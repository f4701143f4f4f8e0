"""New entries that may be stored ones under another name, as after a folder was moved or a range was corrected."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

import pyarrow as pa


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


def _ranges(entries: pa.Table) -> Iterator[tuple[str, float, float]]:
    """A bound that counts from the video's end is unknown here, so it is taken as open."""
    for source, start, end in zip(*entries.select(["source", "start", "end"]).to_pydict().values(), strict=True):
        if source:
            yield source, max(start or 0, 0), end if end and end > 0 else inf


def _file_name(source: str) -> str:
    return source.rpartition("/")[2]
