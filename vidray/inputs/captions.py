"""Text files beside the videos, and the captions in them."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import pyarrow as pa

from ..errors import JobError, UsageError
from ..redaction import without_secrets
from ..storage.location import FrameFolder, Location, Storage
from ..storage.parallel import in_parallel
from ..storage.uris import container_of, is_web, public_uri, with_extension
from .archived import sidecars_of_members
from .entries import Entries, ListContext
from .text import MAX_LINE_CHARACTERS, decode_text

T = TypeVar("T")
_TRIED_WITHOUT_LISTING = 3


def read_sidecars(
    entries: Entries, endings: tuple[str, ...], most_bytes: int, context: ListContext, parse: Callable[[str, bytes], T]
) -> dict[str, T | None]:
    """For each entry's address, what `parse` makes of the name and the bytes of the first such file beside it."""

    def read(uri: str, is_folder: bool) -> T | None:
        for file in (_file_of(uri, context.storage, is_folder, ending) for ending in endings):
            may_exist = entries.beside is None or file.uri in entries.beside
            data = file.read_if_present() if may_exist else None
            if data is not None and len(data) > most_bytes:
                raise UsageError(f"{file} is too long for its purpose; the limit is {most_bytes:,} bytes")
            if data is not None:
                return parse(str(file), data)
        return None

    members = sidecars_of_members(entries.uris, endings, context)
    found = {uri: sidecar and parse(*sidecar) for uri, sidecar in members.items()}
    details = dict(zip(entries.uris, entries.column("details"), strict=True))
    loose = [uri for uri in details if uri not in members]
    texts = in_parallel(lambda uri: read(uri, isinstance(details[uri], FrameFolder)), loose)
    return found | dict(zip(loose, texts, strict=True))


def add_captions(entries: Entries, context: ListContext) -> int:
    """Gives the number of entries that have none."""
    if entries.extra and "caption" in entries.extra.column_names:
        raise UsageError("--captions cannot be used with a list that has a caption column")
    guesses: list[str] = []

    def parse(name: str, data: bytes) -> str:
        return str(without_secrets(decode_text(name, data, guesses).lstrip("\ufeff").replace("\r\n", "\n").strip()))

    captions = entries.captions
    if captions is None:
        captions = list(map(read_sidecars(entries, (".txt",), MAX_LINE_CHARACTERS, context, parse).get, entries.uris))
    with_captions(entries, captions)
    if guesses:
        others = f" (and {len(guesses) - 1:,} more captions)" if len(guesses) > 1 else ""
        context.notes.append(min(guesses) + others)
    return captions.count(None)


def with_captions(entries: Entries, captions: list[str | None]) -> Entries:
    column = pa.array(captions, pa.string())
    entries.extra = entries.extra.append_column("caption", column) if entries.extra else pa.table({"caption": column})
    return entries


def unused_caption(entries: Entries, storage: Storage, may_ask: bool) -> Location | None:
    """A folder's listing shows them all. Of other videos, a few are tried if `may_ask` allows."""
    if entries.beside is not None:
        captions = (with_extension(uri, ".txt") for uri in entries.uris) if entries.beside else ()
        return next((Location(storage, caption) for caption in captions if caption in entries.beside), None)
    if entries.is_from_a_list or not may_ask:
        return None
    unlisted = [uri for uri in entries.uris if not is_web(uri) and not container_of(uri)]
    with suppress(JobError):
        files = (_file_of(uri, storage) for uri in unlisted[:_TRIED_WITHOUT_LISTING])
        return next((file for file in files if file.info()), None)
    return None


def _file_of(uri: str, storage: Storage, is_folder: bool = False, ending: str = ".txt") -> Location:
    if is_folder:  # a dot in its name starts no extension
        return Location(storage, uri + ending)
    return Location(storage, with_extension(public_uri(uri) if is_web(uri) else uri, ending))
