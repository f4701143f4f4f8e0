"""A video inside a tar or a zip. One that is stored as it is gets read in place, and any other is unpacked once."""

import os
import struct
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import IO, Any

from .. import pulse
from ..errors import JobError, VideoError
from .archives import DAMAGE, REPEATED, Listing, list_archive, plain_name, read_tar_header, unpacked
from .files import CHANGED, MISSING, RandomAccessFile, Scratch
from .location import NOT_THERE, Location, Member
from .plain_files import plain_file
from .uris import archive_kind, is_compressed_tar, split_member
from .versions import version_of

MAX_UNPACKED_BYTES = 64 << 30
NOT_IN_ARCHIVE = f"{MISSING} in its archive"  # an update finds such rows by this text
_PIECE_BYTES = 1 << 20
_ZIP_HEADER = struct.Struct("<4s2xHH4xI8xHH")  # the mark, the flags, the method, the CRC, and the lengths of two texts
_ENCRYPTED = 1
_CRC_FOLLOWS = 8  # the data, since the writer could not go back to the header
_DESCRIPTOR_MARK = b"PK\7\x08"
_STORED = 0
_DEFLATED = 8
_CUT = "the archive ends inside this file"


def member_file(location: Location) -> RandomAccessFile:
    uri, name = split_member(location.uri) or ("", "")
    archive = Location(location.storage, uri)
    known = location.detail if isinstance(location.detail, Member) else None
    if archive_kind(uri) == "zip":
        return _ZipMember(archive, name, known)
    return (_StreamedMember if is_compressed_tar(uri) else _TarMember)(archive, name, known)


class _Member(RandomAccessFile):
    def __init__(self, archive: Location, name: str, known: Member | None) -> None:
        self.archive = archive
        self.name = plain_name(name)
        self.known = known
        self._file = plain_file(archive)
        self._start: int | None = None  # of its bytes in the archive, if they lie there as they are
        self._copy: IO[bytes] | None = None  # else this has them
        self._lock = threading.RLock()

    @property
    def member(self) -> Member:
        if not self.known:
            listing = _listing(self.archive, self.version())
            if self.name in listing.repeated:
                raise VideoError(f"in its archive, that name {REPEATED}")
            self.known = listing.members.get(self.name)
        if not self.known or self.known == NOT_THERE:
            raise VideoError(NOT_IN_ARCHIVE)
        return self.known

    def size(self) -> int:
        return self.member.size

    def version(self) -> str | None:
        return version_of(self.archive)

    def read_at(self, position: int, count: int) -> bytes:
        count = max(min(count, self.size() - position), 0)
        with self._lock:
            if self._start is None and self._copy is None:
                with _naming_damage():
                    self._enter()
            if self._copy:
                self._copy.seek(position)
                return self._copy.read(count)
        with closing(self._file.open()) as file:
            file.seek((self._start or 0) + position)
            return file.read(count)

    def drop_fetched_bytes(self) -> None:
        with self._lock:
            self._copy = None
            self._file.drop_fetched_bytes()

    def keep(self, pieces: Iterable[bytes]) -> None:
        self._copy = self.unpacked_copy(pieces)

    def unpacked_copy(self, pieces: Iterable[bytes]) -> IO[bytes]:
        """The member's unpacked bytes, in a file without a name."""
        if self.size() > MAX_UNPACKED_BYTES:
            raise VideoError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, which is the limit")
        copy = Scratch()
        for piece in pieces:
            pulse.beat()
            try:
                copy.write(piece)
            except OSError as error:
                raise JobError(f"cannot unpack {self.name} on the local disk: {error.strerror}") from None
            if copy.tell() > self.size():
                raise VideoError("it unpacks to more than its archive says")
        if copy.tell() < self.size():
            raise VideoError(_CUT)
        return copy

    def require_header(self, file: IO[bytes]) -> None:
        header = read_tar_header(file)
        if not header or (plain_name(header.name), header.size) != (self.name, self.size()):
            raise VideoError(CHANGED)

    def _enter(self) -> None:
        raise NotImplementedError

    def _lies_at(self, file: IO[bytes]) -> None:
        start = file.tell()
        if file.seek(0, 2) < start + self.size():
            raise VideoError(_CUT)
        self._start = start


class _TarMember(_Member):
    def _enter(self) -> None:
        with closing(self._file.open()) as file:
            file.seek(self.member.offset)
            self.require_header(file)
            self._lies_at(file)


class _ZipMember(_Member):
    _unchecked_crc: int | None = None  # of one that is read in place

    def verify(self) -> None:
        self.read_at(0, 0)
        if self._unchecked_crc is not None:
            _require_crc(_pieces(self.open(), self.size()), self._unchecked_crc)
            self._unchecked_crc = None

    def _enter(self) -> None:
        """zipfile would read the whole directory again to open one member, so this starts at its own header."""
        with closing(self._file.open()) as file:
            file.seek(self.member.offset)
            mark, flags, method, crc, name_bytes, extra_bytes = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
            stored_name = file.read(name_bytes + extra_bytes)[:name_bytes]
            if mark != b"PK\3\4" or (stored_name.isascii() and plain_name(stored_name.decode()) != self.name):
                raise VideoError(CHANGED)
            if flags & _ENCRYPTED:
                raise VideoError("it is encrypted in its zip")
            if method == _STORED:
                start = file.tell()
                self._lies_at(file)
                file.seek(start + self.size())
                self._unchecked_crc = _following_crc(file) if flags & _CRC_FOLLOWS else crc
            elif method == _DEFLATED:
                copy = self.unpacked_copy(_inflated(file))
                copy.seek(0)
                _require_crc(_pieces(copy, self.size()), _following_crc(file) if flags & _CRC_FOLLOWS else crc)
                self._copy = copy
            else:
                self._unpack_by_directory(file)

    def _unpack_by_directory(self, file: IO[bytes]) -> None:
        """For the rare methods, such as bzip2."""
        with zipfile.ZipFile(file) as archive:
            info = next(info for info in archive.infolist() if info.header_offset == self.member.offset)
            try:
                self.keep(_pieces(archive.open(info), self.size()))
            except NotImplementedError:
                raise VideoError(
                    f"its zip packs it by method {info.compress_type}, which Python cannot unpack"
                ) from None


class _StreamedMember(_Member):
    def __init__(self, archive: Location, name: str, known: Member | None) -> None:
        super().__init__(archive, name, known)
        self._stream = _stream_of(archive)
        if known and known != NOT_THERE:
            self._stream.expected[known.offset] = self

    @property
    def is_unpacked(self) -> bool:
        return self._copy is not None

    def _enter(self) -> None:
        self._stream.deliver(self)


class _Stream:
    """A compressed tar, read front to back. Threads ask a little out of order, so it unpacks all that is expected."""

    def __init__(self, archive: Location) -> None:
        self.expected = weakref.WeakValueDictionary[int, _StreamedMember]()  # by offset
        self._archive = archive
        self._plain: Any = None
        self._version: str | None = None
        self._lock = threading.Lock()

    def deliver(self, wanted: _StreamedMember) -> None:
        offset = wanted.member.offset
        with pulse.expected(False), self._lock, pulse.expected():
            if wanted.is_unpacked:
                return
            version = wanted.version()
            if self._plain is None or self._plain.tell() > offset or version != self._version:
                self._restart(version)
            try:
                on_the_way = sorted(item for item in self.expected.copy().items() if item[0] < offset)
                for earlier_offset, earlier in on_the_way:
                    if earlier_offset >= self._plain.tell() and not earlier.is_unpacked:
                        self._unpack(earlier, is_wanted=False)
                self._unpack(wanted, is_wanted=True)
            except BaseException:
                self._plain = None
                raise

    def _restart(self, version: str | None) -> None:
        file = plain_file(self._archive).open()
        self._plain = unpacked(self._archive, file)
        self._version = version
        weakref.finalize(self._plain if self._plain is not file else self, file.close)

    def _unpack(self, member: _StreamedMember, is_wanted: bool) -> None:
        for _ in _pieces(self._plain, member.member.offset - self._plain.tell()):
            pulse.beat()
        try:
            member.require_header(self._plain)
            member.keep(_pieces(self._plain, member.size()))
        except VideoError:
            if is_wanted:  # another's fault is raised in its own turn
                raise


@lru_cache(4)
def _stream_of(archive: Location) -> _Stream:
    return _Stream(archive)


_listing_turn = threading.Lock()


def _listing(archive: Location, version: str | None) -> Listing:
    """For a member that is named by its address alone."""
    with pulse.expected(False), _listing_turn:
        return _cached_listing(archive, version)


@lru_cache(8)
def _cached_listing(archive: Location, version: str | None) -> Listing:
    return list_archive(archive)


def _pieces(file: IO[bytes], count: int) -> Iterator[bytes]:
    while count > 0 and (piece := file.read(min(count, _PIECE_BYTES))):
        count -= len(piece)
        yield piece


def _inflated(file: IO[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof and (packed := inflater.unconsumed_tail or file.read(_PIECE_BYTES // 4)):
        yield inflater.decompress(packed, _PIECE_BYTES)
    yield inflater.flush()
    file.seek(-len(inflater.unused_data), os.SEEK_CUR)


def _following_crc(file: IO[bytes]) -> int:
    return int.from_bytes(file.read(8).removeprefix(_DESCRIPTOR_MARK)[:4], "little")


def _require_crc(pieces: Iterable[bytes], expected: int) -> None:
    crc = 0
    for piece in pieces:
        pulse.beat()
        crc = zlib.crc32(piece, crc)
    if crc != expected:
        raise VideoError("its archive is damaged: its bytes do not have the CRC that the zip states")


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise VideoError(f"its archive is damaged: {error}") from None
