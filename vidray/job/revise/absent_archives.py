"""A list may name videos whose archives have not come yet, or have been deleted since to make room.

Such an entry's address has the first archive that there is. So only its path and its range tell which video it means.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...inputs.keys import ADDRESS_CHARACTERS
from ...storage.location import NOT_THERE
from ...storage.members import NOT_IN_ARCHIVE
from ...storage.uris import split_member

_Name = tuple[str, str]  # a path within an archive, and the part of a key that tells the range


def awaited_keys(wanted: pa.Table, stored: pa.Table) -> Iterator[list[str]]:
    """If failed rows await their archives, gives for each entry the key of its row, or else its own."""
    awaiting = stored.select(["source", "entry_key", "error"]).filter(pc.field("error") == NOT_IN_ARCHIVE)
    keys = {names[0]: key for names, key in _names_and_keys(awaiting) if names}
    if keys:
        yield [next((keys[name] for name in names if name in keys), key) for names, key in _names_and_keys(wanted)]


def are_stored_from_absent_archives(wanted: pa.Table, stored: pa.Table) -> np.ndarray:
    """For each entry, whether no archive has its video, and the dataset does."""
    is_absent = np.zeros(len(wanted), bool)
    if "member_offset" in wanted.column_names:
        is_absent = wanted["member_offset"].fill_null(0).to_numpy() == NOT_THERE.offset
    if not is_absent.any():
        return is_absent
    decoded = stored.select(["source", "entry_key", "status"]).filter(pc.field("status").isin(["ok", "partial"]))
    known = {name for names, _ in _names_and_keys(decoded) for name in names}
    return is_absent & np.array([bool(names) and names[0] in known for names, _ in _names_and_keys(wanted)], bool)


def _names_and_keys(entries: pa.Table) -> Iterator[tuple[list[_Name], str]]:
    """A list may name a member by its whole path, which comes first here, or by any end of it."""
    for source, key in zip(entries["source"].to_pylist(), entries["entry_key"].to_pylist(), strict=True):
        archive_and_path = split_member(source)
        parts = archive_and_path[1].split("/") if archive_and_path else []
        yield [("/".join(parts[first:]), key[ADDRESS_CHARACTERS:]) for first in range(len(parts))], key
