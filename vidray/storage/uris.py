"""The parts of a URI, fsspec's chained ones included: `simplecache::s3://bucket/a.mp4`, `zip://a.mp4::videos.zip`."""

import os
import re

from fsspec.utils import glob_translate

_PROTOCOL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")
_CACHES = re.compile(r"(?:(?:simplecache|filecache|blockcache|cached)::)+")
_IN_ARCHIVE = re.compile(r"(?:zip|tar|libarchive)://.*?(?=::)")


def split_chain(uri: str) -> tuple[str, str, str]:
    """The caches in front, the file's own URI, and `::` with the archive that holds it. Other names may hold `::`."""
    if "::" not in uri:
        return "", uri, ""
    caches = found[0] if (found := _CACHES.match(uri)) else ""
    own = found[0] if (found := _IN_ARCHIVE.match(uri, len(caches))) else uri[len(caches) :]
    return caches, own, uri[len(caches) + len(own) :]


def own_part(uri: str) -> str:
    """The part that ends in the file's name."""
    return split_chain(uri)[1]


def protocol_of(uri: str) -> str:
    caches, own, _ = split_chain(uri)
    match = _PROTOCOL.match(own)
    return caches.partition("::")[0] or (match[1].lower() if match else "file")


def absolute(uri: str | os.PathLike[str]) -> str:
    """A local path made absolute, since actors have another working directory. Other URIs stay as they are."""
    caches, own, archive = split_chain(os.fspath(uri))
    if protocol_of(own) == "file":
        own = os.path.abspath(os.path.expanduser(own.removeprefix("file://")))
    return caches + own + (archive and "::" + absolute(archive[2:]))


def below(folder: str, name: str) -> str:
    caches, own, archive = split_chain(folder)
    return f"{caches}{own}{'/' * (not own.endswith('://'))}{name}{archive}"


def folder_of(uri: str) -> str:
    caches, own, archive = split_chain(uri)
    folder = own.rpartition("/")[0]
    return caches + folder + "/" * folder.endswith(":/") + archive


def resolve(folder: str, path: str) -> str:
    """Where a relative path leads from a folder."""
    if protocol_of(folder) == "file":
        return os.path.normpath(os.path.join(folder, os.path.expanduser(path) if path.startswith("~/") else path))
    if path.startswith("/"):
        return path
    caches, own, archive = split_chain(below(folder, path))
    protocol, sign, rest = own.rpartition("://")
    return f"{caches}{protocol}{sign}{os.path.normpath(rest)}{archive}"


def with_extension(uri: str, extension: str) -> str:
    caches, own, archive = split_chain(uri)
    return caches + os.path.splitext(own)[0] + extension + archive


def pattern_regex(pattern: str) -> re.Pattern[str]:
    return re.compile(glob_translate(pattern))
