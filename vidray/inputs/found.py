"""Find the files that a name, a folder or a pattern stands for."""

import glob
import os
import re
from itertools import product
from typing import NoReturn

from ..errors import UsageError
from ..storage.location import Location
from ..storage.uris import below, is_web, own_part
from .columns import VIDEO_EXTENSIONS

Files = dict[str, int]  # each URI with its size, or 0 if that is unknown
_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")
_RANGE_NAMES_MOST = 1_000_000


def is_pattern(location: Location) -> bool:
    return glob.has_magic(location.path) and not is_web(location.path)


def in_ranges(location: Location) -> list[Location]:
    """The places that `{000..099}` stands for, as a shell and WebDataset read it."""
    texts = _RANGE.split(location.uri)
    if len(texts) == 1 or (location.is_local and os.path.exists(location.uri)):
        return [location]
    spans = list(zip(texts[1::3], texts[2::3], strict=True))
    count = 1
    for first, last in spans:
        count *= max(int(last) - int(first) + 1, 0)
    if not 0 < count <= _RANGE_NAMES_MOST:
        raise UsageError(f"the ranges in {location} must stand for 1 to {_RANGE_NAMES_MOST:,} names")
    numbers = [[str(number).zfill(len(first)) for number in range(int(first), int(last) + 1)] for first, last in spans]
    uris = ("".join(map(str.__add__, texts[::3], [*chosen, ""])) for chosen in product(*numbers))
    return [Location(location.storage, uri) for uri in uris]


def named_file(location: Location) -> Files | None:
    """The file, if the name is one's. A name with brackets is a file's own before it is a pattern."""
    if location.is_local:
        is_file = os.path.exists(location.uri) and not os.path.isdir(location.uri)
        return {location.uri: _size(location.uri)} if is_file else None
    info = location.info()
    return {location.uri: info["size"]} if info and info["type"] != "directory" else None


def files_in(folder: Location) -> Files:
    """All files below a folder; none if there is no such folder."""
    if folder.is_local:
        files = _walk(folder.uri) if os.path.isdir(folder.uri) else {}
    else:
        files = {below(folder.uri, path): size for path, size in folder.files().items()} if folder.info() else {}
    return {uri: size for uri, size in files.items() if not is_attributes(uri)}


def files_matching(pattern: Location) -> tuple[Files, Files]:
    """The files that a pattern matches, and those below the folders that it matches."""
    if pattern.is_local:
        paths = glob.glob(pattern.uri, recursive=True)
        matches = {path: None if os.path.isdir(path) else _size(path) for path in paths}
    else:
        matches = pattern.matches()
    in_folders: Files = {}
    if not pattern.path.endswith("**"):
        for folder in (uri for uri, size in matches.items() if size is None):
            in_folders |= files_in(Location(pattern.storage, folder))
    return {uri: size for uri, size in matches.items() if size is not None}, in_folders


def is_video(uri: str) -> bool:
    return own_part(uri).lower().endswith(VIDEO_EXTENSIONS) and not is_attributes(uri)


def is_attributes(uri: str) -> bool:
    """macOS leaves a ._ file beside each file on a foreign disk."""
    return os.path.basename(own_part(uri)).startswith("._")


def _walk(top: str) -> Files:
    """Unlike fsspec's listing, this follows links, of which datasets are often made."""

    def refuse(error: OSError) -> NoReturn:
        raise UsageError(f"cannot list {error.filename}: {error.strerror}")

    found: Files = {}
    ancestors = {top: {os.path.realpath(top)}}
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        above = ancestors.pop(folder)
        targets = {name: os.path.realpath(os.path.join(folder, name)) for name in subfolders}
        subfolders[:] = [name for name, target in targets.items() if target not in above]
        ancestors |= {os.path.join(folder, name): above | {targets[name]} for name in subfolders}
        for name in names:
            path = os.path.join(folder, name)
            found[path] = _size(path) if is_video(name) else 0  # millions of images would take long
    return found


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # a dead link, which the job will record
        return 0
