"""Turn what the user names (files, folders, globs and lists) into entries, without opening a video."""

import glob
import os
from collections.abc import Iterator
from typing import NoReturn

from ..errors import UsageError
from ..settings import Settings
from .list_formats import LIST_EXTENSIONS, VIDEO_EXTENSIONS
from .lists import Entries, read_list
from .location import Location
from .secrets import is_web


def expand(location: Location, settings: Settings, notes: list[str], check_remote: bool) -> Iterator[Entries]:
    """Without check_remote, a remote name that ends like a video is taken for one, which spares a request."""
    name = str(location).lower()
    is_pattern = glob.has_magic(location.uri) and not is_web(location.uri)
    trusted = is_web(location.uri) or (not (location.is_local or check_remote or is_pattern) and _is_video(name))
    found = {location.uri: 0} if trusted else _find(location, is_pattern)
    if not found:
        raise UsageError(f"no videos in {location}" if location.info() else f"nothing matches {location}")

    for uri in sorted(uri for uri in found if _is_list(Location(location.storage, uri))):
        try:
            yield read_list(Location(location.storage, uri), settings, notes)
        except FileNotFoundError:
            raise UsageError(f"nothing matches {location}") from None
        del found[uri]
    if found:
        uris = sorted(found)
        yield Entries(uris, [found[uri] for uri in uris])


def _find(location: Location, is_pattern: bool) -> dict[str, int]:
    # A name with brackets is a file's own before it is a pattern.
    if location.is_local and os.path.exists(location.uri):
        return _walk(location.uri) if os.path.isdir(location.uri) else {location.uri: _size(location.uri)}
    if not location.is_local and (info := location.info()):
        return _videos_below(location) if info["type"] == "directory" else {location.uri: info["size"]}
    if not is_pattern:
        return {}

    # `*` means the videos; `*.ext` means whatever has that extension.
    extension = os.path.splitext(location.uri)[1]
    takes_all = bool(extension) and "*" not in extension
    if location.is_local:
        paths = glob.glob(location.uri, recursive=True)
        matches = {path: None if os.path.isdir(path) else _size(path) for path in paths}
    else:
        protocol = location.uri.partition("://")[0]
        listed = location.attempt("list", lambda: location.fs.glob(location.uri, detail=True))
        matches = {
            f"{protocol}://{path}": None if i["type"] == "directory" else i["size"] for path, i in listed.items()
        }
    found: dict[str, int] = {}
    for uri, size in matches.items():
        if size is None and not location.uri.endswith("**"):
            found |= _walk(uri) if location.is_local else _videos_below(Location(location.storage, uri))
        elif size is not None and (takes_all or _is_video(uri)):
            found[uri] = size
    return found


def _videos_below(folder: Location) -> dict[str, int]:
    return {f"{folder.uri}/{path}": size for path, size in folder.files().items() if _is_video(path)}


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
        found |= {(path := os.path.join(folder, name)): _size(path) for name in names if _is_video(name)}
    return found


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # a dead link, which the job will record
        return 0


def _is_video(path: str) -> bool:
    # macOS leaves a ._ file of attributes beside each file on a foreign disk.
    return path.lower().endswith(VIDEO_EXTENSIONS) and not os.path.basename(path).startswith("._")


def _is_list(location: Location) -> bool:
    return str(location).lower().endswith(LIST_EXTENSIONS)
