"""The parts of a URI, fsspec's chained ones included: `simplecache::s3://bucket/a.mp4`, `zip://a.mp4::videos.zip`."""

import os
import re
from urllib.parse import parse_qsl

from fsspec.utils import glob_translate

from ..redaction import is_signature_part, public_address

_PROTOCOL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")
_CACHES = re.compile(r"(?:(?:simplecache|filecache|blockcache|cached)::)+")
_IN_ARCHIVE = re.compile(r"(?:zip|tar|libarchive)://.*?(?=::)", re.DOTALL)
_PARQUET_ROW = re.compile(r"(.*\.parquet)#row=(\d{1,18})", re.IGNORECASE | re.DOTALL)
_COMPRESSED_TARS = (".tar.gz", ".tgz")


def split_chain(uri: str) -> tuple[str, str, str]:
    """The caches in front, the file's own URI, and `::` with the archive that holds it. Other names may hold `::`."""
    if "::" not in uri:
        return "", uri, ""
    found = _CACHES.match(uri)
    caches = found[0] if found else ""
    found = _IN_ARCHIVE.match(uri, len(caches))
    own = found[0] if found else uri[len(caches) :]
    return caches, own, uri[len(caches) + len(own) :]


def archive_kind(uri: str) -> str | None:
    """Gives "zip" or "tar", if the file is named like such an archive."""
    name = own_part(public_uri(uri)).lower()
    return "zip" if name.endswith(".zip") else "tar" if name.endswith((".tar", *_COMPRESSED_TARS)) else None


def is_compressed_tar(uri: str) -> bool:
    return public_uri(uri).lower().endswith(_COMPRESSED_TARS)


def member_uri(archive: str, name: str) -> str:
    return f"{archive_kind(archive)}://{name}::{archive}"


def split_member(uri: str) -> tuple[str, str] | None:
    """The archive and the name within it, for a member of one that vidray reads itself. fsspec takes other chains."""
    caches, own, rest = split_chain(uri)
    kind, _, name = own.partition("://")
    archive = rest.removeprefix("::")
    if caches or not archive or archive_kind(archive) != kind or own_part(archive) != archive:
        return None
    return archive, name


def split_row(uri: str) -> tuple[str, int] | None:
    """The Parquet file and the row's number, for a video that lies in one."""
    match = _PARQUET_ROW.fullmatch(uri) if "#row=" in uri else None
    return (match[1], int(match[2])) if match else None


def container_of(uri: str) -> str | None:
    """The archive or Parquet file that holds a video, if one does."""
    parts = split_member(uri) or split_row(uri)
    return parts[0] if parts else None


def streamed_archive(uri: str) -> str | None:
    """The compressed tar that holds a video, if one does. It can be read only from its start."""
    parts = split_member(uri)
    return parts[0] if parts and is_compressed_tar(parts[0]) else None


def own_part(uri: str) -> str:
    """The part that ends in the file's name."""
    return split_chain(uri)[1]


def protocol_of(uri: str) -> str:
    if ":" not in uri:  # a long list asks this of every line
        return "file"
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
    separator = "" if own.endswith("://") else "/"
    return f"{caches}{own}{separator}{name}{archive}"


def folder_of(uri: str) -> str:
    caches, own, archive = split_chain(uri)
    folder = own.rpartition("/")[0]
    if folder.endswith(":/"):  # the root of an archive
        folder += "/"
    return caches + folder + archive


def resolve(folder: str, path: str) -> str:
    """Where a relative path leads from a folder."""
    if protocol_of(folder) == "file":
        path = os.path.expanduser(path) if path.startswith("~/") else path
        return os.path.normpath(path if path.startswith("/") else f"{folder.rstrip('/')}/{path}")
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


def is_web(uri: str) -> bool:
    return uri[:8].lower().startswith(("http://", "https://"))


def public_uri(uri: str) -> str:
    """The URI without its secrets. A web address loses its whole query, since a key may have any name there."""
    if ":" not in uri:
        return uri
    caches, own, archive = split_chain(uri)
    if caches or archive:
        return caches + public_uri(own) + (archive and "::" + public_uri(archive[2:]))
    public = public_address(uri) if "@" in uri or "=" in uri else uri
    return re.split("[?#]", public)[0] if is_web(uri) else public


def query_of(uri: str) -> list[tuple[str, str]]:
    """A web address's parameters, sorted. For a file in an archive, those of the archive's address."""
    if "?" not in uri:
        return []
    last = uri.rpartition("::")[2] if own_part(uri) != uri else uri
    if not is_web(last):
        return []
    return sorted(parse_qsl(last.partition("#")[0].partition("?")[2], keep_blank_values=True))


def unsigned_query(uri: str) -> list[tuple[str, str]]:
    """The parameters that say which file a web address means. They are not shown, since one may be a key."""
    if "?" not in uri:
        return []
    parameters = query_of(uri)
    names = [name for name, _ in parameters]
    return [(name, value) for name, value in parameters if not is_signature_part(name, names)]
