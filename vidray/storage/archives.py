"""List a tar or a zip, and read one of its members. Nothing is unpacked under a member's own name."""

import gzip
import os
import posixpath
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from ..errors import VideoError
from .location import Location, Member
from .plain_files import plain_file
from .uris import archive_kind, is_compressed_tar

# What the standard library raises on bytes that are not what they should be.
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, struct.error, UnicodeError)
JOIN_PARTS = "join the parts in order with `cat PARTS > WHOLE`, and give that"
REPEATED = "is there more than once, as after tars were joined or appended to; give the original archives"
_GZIP_MARK = b"\x1f\x8b"
SIDECAR_BYTES_MOST = 4 << 20
_UNIX_SYSTEMS = (3, 19)  # as the zip format numbers Unix and macOS
_MARKED_AS_UTF_8 = 1 << 11


@dataclass
class Listing:
    """An archive's videos, and what else was found in it."""

    members: dict[str, Member] = field(default_factory=dict)  # in stored order
    sidecars: dict[str, bytes] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)  # links and sparse files, whose bytes do not lie there
    repeated: set[str] = field(default_factory=set)  # names that several members have
    damage: str | None = None


def list_archive(archive: Location, is_sidecar: Callable[[str], bool] = lambda name: False) -> Listing:
    """The archive's regular files, with the content of those that are sidecars. Damage ends the listing."""
    listing = Listing()
    file = plain_file(archive).open()
    try:
        found = _zip_members(file) if archive_kind(archive.uri) == "zip" else _tar_members(archive, file)
        for name, member, read in found:
            if _is_litter(name):
                continue
            if member is None:
                listing.passed_over.append(name)
                continue
            if name in listing.members:
                listing.repeated.add(name)
            listing.members[name] = member
            if is_sidecar(name) and member.size <= SIDECAR_BYTES_MOST:
                content = read()
                if len(content) < member.size:
                    raise EOFError(f"it ends inside {name}")
                listing.sidecars[name] = content
    except (*DAMAGE, NotImplementedError, RuntimeError) as error:  # the last two are zipfile's, as for a password
        listing.damage = str(error) or type(error).__name__
    finally:
        file.close()
    return listing


def unpacked(archive: Location, file: IO[bytes]) -> Any:
    """A tar's plain bytes. A browser may have unpacked a .tar.gz and left its name."""
    is_gzip = file.read(len(_GZIP_MARK)) == _GZIP_MARK
    file.seek(0)
    if is_gzip and not is_compressed_tar(archive.uri):
        raise VideoError(f"{archive} is compressed; rename it to end in .tar.gz, or if it is a part, {JOIN_PARTS}")
    return gzip.GzipFile(fileobj=file, mode="rb") if is_gzip else file


def read_tar_header(file: IO[bytes]) -> tarfile.TarInfo:
    """The member whose header starts here. Afterwards the file stands at its data."""
    return tarfile.TarFile(fileobj=file).next()  # type: ignore[return-value]


def plain_name(name: str) -> str:
    """Without the `./` and `/` that some tools put in front, and without the backslashes of Windows PowerShell."""
    with_slashes = name if "/" in name else name.replace("\\", "/")
    return posixpath.normpath(with_slashes).lstrip("/")


# Each file's name, its place unless it is a link or sparse, and a way to read it before the next is found.
_Found = Iterator[tuple[str, Member | None, Callable[[], bytes]]]


def _tar_members(archive: Location, file: IO[bytes]) -> _Found:
    """Also of tars that were joined with `cat`. tarfile's own `ignore_zeros` would pass over damage too."""
    plain = unpacked(archive, file)
    yield from _members_of_one_tar(plain)
    while block := plain.read(tarfile.BLOCKSIZE):
        if block.strip(b"\0"):
            plain.seek(-len(block), os.SEEK_CUR)
            yield from _members_of_one_tar(plain)


def _members_of_one_tar(plain: IO[bytes]) -> _Found:
    tar: Any = tarfile.TarFile(fileobj=plain)
    while info := tar.next():
        tar.members.clear()  # it would keep every header
        if not info.isdir():
            member = Member(info.offset, info.size) if info.isreg() and not info.issparse() else None
            yield plain_name(info.name), member, partial(plain.read, info.size)
    # tarfile takes a broken or missing header for the end, which is really marked by a block of zeros.
    if plain.tell() - tar.offset != tarfile.BLOCKSIZE or plain.read(tarfile.BLOCKSIZE).strip(b"\0"):
        raise tarfile.ReadError("a header is cut or broken")


def _zip_members(file: IO[bytes]) -> _Found:
    with zipfile.ZipFile(file) as archive:
        if any(info.volume for info in archive.infolist()):
            raise VideoError("it is the last of several volumes; join them with `zip -s 0 PART.zip --out WHOLE.zip`")
        for info in archive.infolist():
            if not info.is_dir():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                member = None if is_link else Member(info.header_offset, info.file_size)
                yield plain_name(_name_in_zip(info)), member, partial(archive.read, info)


def _name_in_zip(info: zipfile.ZipInfo) -> str:
    """Linux and macOS store a name's own bytes without a mark, and zipfile takes those for the code page of DOS."""
    is_misread = info.create_system in _UNIX_SYSTEMS and not info.flag_bits & _MARKED_AS_UTF_8
    return os.fsdecode(info.orig_filename.encode("cp437")) if is_misread else info.filename


def _is_litter(name: str) -> bool:
    """macOS adds a file of attributes for each real one."""
    parts = name.split("/")
    return "__MACOSX" in parts or parts[-1].startswith("._")
