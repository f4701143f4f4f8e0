"""Captions in text files beside the videos."""

from contextlib import suppress

import pyarrow as pa

from ..errors import JobError, UsageError
from ..redaction import without_secrets
from ..storage.location import FrameFolder, Location, Storage
from ..storage.parallel import in_parallel
from ..storage.uris import container_of, is_web, public_uri, with_extension
from .archived import captions_of_members
from .entries import Entries, ListContext
from .text import MAX_LINE_CHARACTERS, decode_text

_TRIED_WITHOUT_LISTING = 3


def add_captions(entries: Entries, context: ListContext) -> int:
    """Gives the number of entries that have none."""
    if entries.extra and "caption" in entries.extra.column_names:
        raise UsageError("--captions cannot be used with a list that has a caption column")
    guesses: list[str] = []

    def read(file: Location) -> str | None:
        may_exist = entries.beside is None or file.uri in entries.beside
        data = file.read_if_present() if may_exist else None
        if data is None:
            return None
        if len(data) > MAX_LINE_CHARACTERS:
            raise UsageError(f"{file} is too long for a caption; the limit is {MAX_LINE_CHARACTERS:,} bytes")
        text = decode_text(str(file), data, guesses).lstrip("\ufeff").replace("\r\n", "\n")
        return str(without_secrets(text.strip()))

    captions = entries.captions
    if captions is None:
        texts = captions_of_members(entries.uris, context)
        files = {
            uri: _file_of(uri, context.storage, isinstance(detail, FrameFolder))
            for uri, detail in zip(entries.uris, entries.column("details"), strict=True)
            if uri not in texts
        }
        texts.update(zip(files, in_parallel(read, files.values()), strict=True))
        captions = [texts[uri] for uri in entries.uris]
    column = pa.array(captions, pa.string())
    entries.extra = entries.extra.append_column("caption", column) if entries.extra else pa.table({"caption": column})
    if guesses:
        others = f" (and {len(guesses) - 1:,} more captions)" if len(guesses) > 1 else ""
        context.notes.append(min(guesses) + others)
    return int(column.null_count)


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


def _file_of(uri: str, storage: Storage, is_folder: bool = False) -> Location:
    if is_folder:  # a dot in its name starts no extension
        return Location(storage, uri + ".txt")
    return Location(storage, with_extension(public_uri(uri) if is_web(uri) else uri, ".txt"))
