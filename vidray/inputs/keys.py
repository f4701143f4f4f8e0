"""How an entry is known across commands: by a hash of which file it means, and one of what it takes from it."""

import os
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..settings.values import PICKS
from ..storage.uris import container_of, public_uri, split_member, split_row, unsigned_query

ADDRESS_CHARACTERS = 16  # of a key, those that say which file is meant


def entry_key(uri: str, *details: Any) -> str:
    """`details` are the start, the end, `resize` and the picked frames."""
    return address_hash(source_name(uri), unsigned_query(uri)) + details_hash(*details)


def address_hash(source: str, query: list[tuple[str, str]]) -> str:
    return xxhash.xxh3_64_hexdigest(repr((source, query)).encode())


def details_hash(*details: Any) -> str:
    return xxhash.xxh3_64_hexdigest(repr([detail or None for detail in details]).encode())


def entry_keys(uris: list[str], sources: list[str], *details: list[Any]) -> list[str]:
    """`entry_key` for a column of entries, of which millions may have no details."""
    plain = details_hash(*[None] * len(details))
    endings = (details_hash(*own) if any(own) else plain for own in zip(*details, strict=True))
    return [
        address_hash(source, unsigned_query(uri)) + ending
        for uri, source, ending in zip(uris, sources, endings, strict=True)
    ]


def addresses_of(keys: Any) -> Any:
    """For a column of keys, the parts that say which file is meant."""
    return pc.utf8_slice_codeunits(keys, 0, ADDRESS_CHARACTERS)


def source_name(uri: str) -> str:
    """The URI as tables show it: without secrets, and valid UTF-8 even where the file's name is not."""
    return valid_text(public_uri(uri))


def valid_text(name: str) -> str:
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def portable_names(uris: list[str], keys: list[str]) -> list[str]:
    """A name for each entry that stays when its collection moves: its path below the common folder, and its range."""
    holders = [source_name(container_of(uri) or uri) for uri in uris]
    folder_length = os.path.commonprefix(holders).rfind("/") + 1  # noqa: RUF071 (commonpath takes no URIs)
    names = []
    for uri, holder, key in zip(uris, holders, keys, strict=True):
        _, within = split_member(uri) or split_row(uri) or (uri, "")
        names.append(ascii((holder[folder_length:], within, unsigned_query(uri), key[ADDRESS_CHARACTERS:])))
    return names


def uris_of(entries: pa.Table) -> list[str]:
    """Each entry's whole address, which may hold secrets."""
    pairs = zip(entries["uri"].to_pylist(), entries["source"].to_pylist(), strict=True)
    return [os.fsdecode(uri or source) for uri, source in pairs]


def details_of(entries: pa.Table) -> list[tuple[Any, ...]]:
    """Each entry's details, as `entry_key` takes them."""
    picks = next((entries[role].to_pylist() for role in PICKS if role in entries.column_names), [None] * len(entries))
    return list(zip(*(entries[name].to_pylist() for name in ("start", "end", "resize")), picks, strict=True))
