"""Turn what the user names (files, folders, globs and lists) into entries, without opening a video."""

import glob
import os
from collections.abc import Iterator
from typing import NoReturn

from ..errors import UsageError
from ..storage.location import Location
from ..storage.uris import below, is_web, own_part
from .columns import VIDEO_EXTENSIONS
from .lists import Entries, ListContext, list_extension, read_list

_IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".exr")
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_NOTED = (".txt", ".parquet", *_METADATA, *_IMAGES)


def expand(location: Location, context: ListContext, check_remote: bool) -> Iterator[Entries]:
    """Without check_remote, a remote name that ends like a video is taken for one, which spares a request."""
    is_pattern = glob.has_magic(location.path) and not is_web(location.path)
    trusted = is_web(location.path) or (
        not (location.is_local or check_remote or is_pattern) and _is_video(str(location))
    )
    found, beside = ({location.uri: 0}, None) if trusted else _find(location, is_pattern)
    if not found and beside:
        found = {uri: 0 for uri in beside if own_part(uri).lower().endswith(".parquet")}
    if not found and any(own_part(uri).lower().endswith(_IMAGES) for uri in beside or ()):
        raise UsageError(f"no videos in {location}: it holds images, which are not read as a video; encode them first")
    if not found:
        raise UsageError(f"no videos in {location}" if location.info() else f"nothing matches {location}")

    for uri in sorted(uri for uri in found if list_extension(Location(location.storage, uri))):
        try:
            yield read_list(Location(location.storage, uri), context)
        except FileNotFoundError:
            raise UsageError(f"nothing matches {location}") from None
        del found[uri]
    if found:
        tables = sorted(uri for uri in beside or () if own_part(uri).rpartition("/")[2].lower() in _METADATA)
        if tables:
            advice = "give it as the list, in place of the folder, to keep its columns"
            context.notes.append(f"{Location(location.storage, tables[0])} is not used; {advice}")
        uris = sorted(found)
        yield Entries(uris, [found[uri] for uri in uris], beside=beside)


def _find(location: Location, is_pattern: bool) -> tuple[dict[str, int], set[str] | None]:
    """The files that are meant, with their sizes; and, for a folder, the other files of note."""
    # A name with brackets is a file's own before it is a pattern.
    if location.is_local and os.path.exists(location.uri):
        return _in_folder(location) if os.path.isdir(location.uri) else ({location.uri: _size(location.uri)}, None)
    if not location.is_local and (info := location.info()):
        return _in_folder(location) if info["type"] == "directory" else ({location.uri: info["size"]}, None)
    if not is_pattern:
        return {}, None

    # `*` means the videos; `*.ext` means whatever has that extension.
    extension = os.path.splitext(location.path)[1]
    takes_all = bool(extension) and "*" not in extension
    if location.is_local:
        matches = {
            path: None if os.path.isdir(path) else _size(path) for path in glob.glob(location.uri, recursive=True)
        }
    else:
        matches = location.matches()
    found: dict[str, int] = {}
    for uri, size in matches.items():
        if size is None and not location.path.endswith("**"):
            found |= _in_folder(Location(location.storage, uri))[0]
        elif size is not None and (takes_all or _is_video(uri)):
            found[uri] = size
    return found, None


def _in_folder(folder: Location) -> tuple[dict[str, int], set[str]]:
    files = _walk(folder.uri) if folder.is_local else {below(folder.uri, p): size for p, size in folder.files().items()}
    videos = {uri: size for uri, size in files.items() if _is_video(uri)}
    return videos, {uri for uri in files if own_part(uri).lower().endswith(_NOTED) and not _is_attributes(uri)}


def _walk(top: str) -> dict[str, int]:
    """Unlike fsspec's listing, this follows links, of which datasets are often made."""

    def refuse(error: OSError) -> NoReturn:
        raise UsageError(f"cannot list {error.filename}: {error.strerror}")

    found: dict[str, int] = {}
    ancestors = {top: {os.path.realpath(top)}}
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        above = ancestors.pop(folder)
        targets = {name: os.path.realpath(os.path.join(folder, name)) for name in subfolders}
        subfolders[:] = [name for name, target in targets.items() if target not in above]
        ancestors |= {os.path.join(folder, name): above | {targets[name]} for name in subfolders}
        for name in names:
            path = os.path.join(folder, name)
            found[path] = _size(path) if _is_video(name) else 0
    return found


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # a dead link, which the job will record
        return 0


def _is_video(uri: str) -> bool:
    return own_part(uri).lower().endswith(VIDEO_EXTENSIONS) and not _is_attributes(uri)


def _is_attributes(uri: str) -> bool:
    """macOS leaves a ._ file beside each file on a foreign disk."""
    return os.path.basename(own_part(uri)).startswith("._")
