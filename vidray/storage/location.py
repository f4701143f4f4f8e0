"""Places in storage, through fsspec. Passing errors are retried here, and lasting ones become JobError."""

import glob
import io
import os
import random
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import IO, Any, NamedTuple, TypeVar

from fsspec import AbstractFileSystem

from .. import pulse
from ..errors import JobError, UsageError
from .filesystems import ANSWERS, S3, Filesystems
from .refusals import Denied, NoAnswer, Outage, Unreadable, concerns_one_object, is_lasting, is_unsupported, retry_after
from .uris import absolute, below, folder_of, is_web, own_part, protocol_of, public_uri, split_chain

T = TypeVar("T")
_S3_UPLOAD = {"chunksize": 16 << 20, "max_concurrency": 4}  # the defaults would hold 500 MB for each upload
_COPIED_PIECE_BYTES = 64 << 20
_MOST_TRIES = 8
_PATIENCE_SECONDS = 30
_SETTLING_SECONDS = 1
OUTAGE_SECONDS = 600
_OUTAGE_POLL_SECONDS = 2


class Storage(Filesystems):
    """One command's access to disks and stores, and what it knows of their outages."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        self.controls: dict[str | int | None, tuple[str, ...]] = {}  # by host or device; see outages.py
        self.answered_hosts: set[str] = set()  # one that never has is more likely mistyped than away
        self.on_outage: Callable[[str], None] | None = None  # with this, an outage is announced and waited out

    def __getstate__(self) -> dict[str, Any]:
        known = {"controls": self.controls.copy(), "answered_hosts": self.answered_hosts.copy()}
        return super().__getstate__() | known | {"on_outage": None}

    def wait_out(self, cause: str, is_over: Callable[[], bool]) -> bool:
        """Wait for an outage to end, if this process is meant to, and say whether it did."""
        if announce := self.on_outage:
            announce(f"{cause} Waiting up to {OUTAGE_SECONDS / 60:g} minutes for it to come back.")
        deadline = time.monotonic() + OUTAGE_SECONDS
        with pulse.expected(False):
            while self.on_outage and time.monotonic() < deadline:
                time.sleep(_OUTAGE_POLL_SECONDS)
                if is_over():
                    return True
        self.on_outage = None  # else each step of cleaning up would wait as long again
        return False

    def retry_after_outage(self, silence: NoAnswer, action: Callable[[], T]) -> T:
        """Try the action, which has just met this silence, until it is answered or waiting is over."""
        results: list[T] = []

        def has_succeeded() -> bool:
            with suppress(NoAnswer):
                results.append(action())
            return bool(results)

        if not self.wait_out(f"{silence}.", has_succeeded):
            raise Outage(f"{silence}.") from None
        return results[0]

    def locate(self, uri: str | os.PathLike[str]) -> "Location":
        uri = absolute(uri)
        return Location(self, uri if is_web(uri) else uri.rstrip("/") or "/")


class Member(NamedTuple):
    """Where a listing found a file in its archive."""

    offset: int  # of its header
    size: int


NOT_THERE = Member(-1, 0)  # a list names it, and no archive has it


class FrameFolder(NamedTuple):
    """The place is a folder of images, which are a video at this rate."""

    rate: Fraction


_turn_at_given_files = threading.Lock()


class Given(NamedTuple):
    """There is no place: the caller holds the video."""

    content: IO[bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        """An open file cannot be pickled, so its bytes are."""
        return Given, (io.BytesIO(self.read_at(0, self.size())),)

    def size(self) -> int:
        with _turn_at_given_files:
            return self.content.seek(0, os.SEEK_END)

    def read_at(self, position: int, count: int) -> bytes:
        if type(self.content) in (io.BufferedReader, io.FileIO):  # after a fork, processes share its position
            return os.pread(self.content.fileno(), count, position)
        with _turn_at_given_files:
            self.content.seek(position)
            return self.content.read(count)


@dataclass(frozen=True, repr=False)
class Location:
    """A file or folder, with the storage through which it is reached."""

    storage: Storage
    uri: str
    detail: Member | FrameFolder | Given | None = None  # what the URI does not tell of a source

    def __str__(self) -> str:
        return public_uri(self.uri)

    __repr__ = __str__

    def __truediv__(self, name: str) -> "Location":
        return Location(self.storage, below(self.uri, name))

    @property
    def fs(self) -> Any:
        return self.storage.filesystem(self.uri)

    @property
    def path(self) -> str:
        """As the file system takes it."""
        return own_part(self.uri)

    @property
    def real_uri(self) -> str:
        """The same for two names of one place, through links too."""
        return os.path.realpath(self.uri) if self.is_local else str(self)

    @property
    def host(self) -> str:
        """Of a remote place: its scheme, with its server or bucket."""
        return "/".join(self.uri.split("/")[:3])

    @property
    def is_local(self) -> bool:
        return protocol_of(self.uri) == "file"

    @property
    def is_s3(self) -> bool:
        return protocol_of(self.uri) in S3

    def attempt(self, verb: str, action: Callable[[], T]) -> T:
        """Do something to this place. An answer about the path itself, such as "not found", is raised as it is."""
        try:
            result = self._with_retries(verb, action)
            if not self.is_local and not is_web(self.uri):  # a web server's silence is judged in outages.py
                self.storage.answered_hosts.add(self.host)
            return result
        except NoAnswer as silence:
            if not self.storage.on_outage or self.host not in self.storage.answered_hosts:
                raise
            return self.storage.retry_after_outage(silence, lambda: self._with_retries(verb, action))

    def _with_retries(self, verb: str, action: Callable[[], T]) -> T:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        tries = 0
        while True:
            try:
                with self.storage.turn_at(self.uri):
                    return self.storage.outliving_temporary_keys(action) if self.is_s3 else action()
            except (*ANSWERS, UsageError, JobError):
                raise
            except Exception as error:
                tries += 1
                is_hopeless = self.is_local or is_lasting(error, protocol_of(self.uri))
                if is_hopeless:
                    raise self.fault(verb, error) from None
                if tries >= _MOST_TRIES or time.monotonic() > deadline:
                    raise NoAnswer(str(self.fault(verb, error))) from None
                asked_seconds = retry_after(error)
            self.storage.disconnect(self.uri)
            deadline += asked_seconds * (tries == 1)
            time.sleep(asked_seconds + random.uniform(0.5, 1) * 0.1 * 2**tries)

    def fault(self, verb: str, error: Exception) -> JobError:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        kind = JobError
        if isinstance(error, PermissionError) and not self.is_local:
            kind = Denied
            cause = f"the store refused the credentials or the access ({cause})"
        if concerns_one_object(error, protocol_of(self.uri)):
            kind = Unreadable
        return kind(self.storage.scrub(f"cannot {verb} {self}: {cause}"))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """For work on local files that belong to this place: any failure, such as a full disk, stops the job."""
        try:
            yield
        except OSError as error:
            raise self.fault("write", error) from None

    def info(self) -> dict[str, Any] | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return dict(self.attempt("reach", lambda: self.fs.info(self.path)))
        return None

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        # Without a ranged read of its own, a file system opens a buffered file, which would fetch megabytes more.
        is_buffered = not self.fs.async_impl and type(self.fs).cat_file is AbstractFileSystem.cat_file
        options = {"cache_type": "none"} if is_buffered and self.path == self.uri else {}
        return bytes(self.attempt("read", lambda: self.fs.cat_file(self.path, start=start, end=end, **options)))

    def local_copy(self, scratch: IO[bytes]) -> IO[bytes]:
        """The file, opened where one can seek in it. Any but a plain local one is first copied to `scratch`."""
        if self.is_local and os.path.isfile(self.uri):
            return self.attempt("read", lambda: open(self.uri, "rb"))
        size = 0 if self.is_local or is_web(self.uri) else (self.info() or {}).get("size") or 0
        if size <= _COPIED_PIECE_BYTES:  # or it is unknown, as of a pipe
            scratch.write(self.read())
        else:
            for start in range(0, size, _COPIED_PIECE_BYTES):
                scratch.write(self.read(start, min(start + _COPIED_PIECE_BYTES, size)))
        scratch.seek(0)
        return scratch

    def read_if_present(self) -> bytes | None:
        with suppress(*ANSWERS):
            return self.read()
        return None

    def children(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            paths = self.attempt("list", lambda: self.fs.ls(self.path, detail=False))
            own = self.fs._strip_protocol(self.path)
            return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != own)
        return []

    def files(self) -> dict[str, int]:
        """The size of each file below this place, by relative path."""
        return dict(self.walk())

    def walk(self) -> Iterator[tuple[str, int]]:
        """As `files`, one at a time."""
        prefix = self._prefix()
        for page in self._pages_of_a_bucket() if self.is_s3 else [self._whole_listing()]:
            own = (path for path in page if path.startswith(prefix) and not path.endswith("/"))
            yield from ((path.removeprefix(prefix), page[path]) for path in own)

    def _whole_listing(self) -> dict[str, int]:
        found = self.attempt("list", lambda: self.fs.find(self.path, detail=True))
        return {path: info["size"] for path, info in found.items()}

    def _pages_of_a_bucket(self) -> Iterator[dict[str, int]]:
        """s3fs would gather all pages, at a kilobyte for each object."""
        bucket, _, folder = self._prefix().partition("/")
        request = {"Bucket": bucket, "Prefix": folder, **self.fs.req_kw}
        with suppress(FileNotFoundError):
            while True:
                reply = self.attempt("list", lambda: self.fs.call_s3("list_objects_v2", **request))
                yield {f"{bucket}/{found['Key']}": found["Size"] for found in reply.get("Contents", ())}
                if not reply.get("IsTruncated"):
                    return
                request["ContinuationToken"] = reply["NextContinuationToken"]

    def matches(self) -> dict[str, int | None]:
        """What this pattern matches: each URI with its size, or None for a folder."""
        top = self
        while glob.has_magic(top.path):
            top = Location(self.storage, folder_of(top.uri))
        with suppress(FileNotFoundError):
            found = self.attempt("list", lambda: self.fs.glob(self.path, detail=True))
            prefix = top._prefix()
            return {
                below(top.uri, path.removeprefix(prefix)): None if info["type"] == "directory" else info["size"]
                for path, info in found.items()
                if path.startswith(prefix)
            }
        return {}

    def _prefix(self) -> str:
        """How the paths in a listing of this folder begin."""
        cached = self.fs.fs if split_chain(self.uri)[0] else self.fs
        own = str(cached._strip_protocol(self.path))
        return own + "/" if own.strip("/") else own

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.attempt("remove", lambda: self.fs.rm_file(self.path))

    def write(self, data: bytes, staging: "Location") -> None:
        """Readers see all of the data or none. On a disk it goes through the staging folder."""
        with self.writing():
            if not self.is_local:
                self.attempt("write", lambda: self.fs.pipe_file(self.path, data))
                return
            temporary = staging.temporary_path()
            with open(temporary, "wb") as file:
                file.write(data)
                file.flush()
                self.publish(file.fileno(), temporary)

    def write_alone(self, data: bytes) -> None:
        """As `write`, for a file that belongs to no dataset. It is staged in its own folder."""
        self.write(data, staging=Location(self.storage, folder_of(self.uri) or "/"))

    @contextmanager
    def written_alone(self) -> Iterator[IO[bytes]]:
        """As `write_alone`, for what is too large to hold. It gives a local file, which appears here at the end."""
        folder = Location(self.storage, (folder_of(self.uri) or "/") if self.is_local else tempfile.gettempdir())
        with self.writing():
            temporary = folder.temporary_path()
            try:
                with open(temporary, "w+b") as file:
                    yield file
                    file.flush()
                    self.publish(file.fileno(), temporary)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary)

    def create(self, data: bytes) -> bool:
        """Write the file unless it exists, and say whether this call's data is what stands there."""

        def create_once() -> bool:
            try:
                self.fs.pipe_file(self.path, data, mode="create")
                return True
            except OSError as error:  # stores differ in how they say "exists", and a lost reply looks the same
                if is_unsupported(error):
                    return self._create_unconditionally(data)
                if isinstance(error, PermissionError) or (found := self.read_if_present()) is None:
                    raise
                return found == data

        with self.writing():
            if not self.is_local:
                return self.attempt("write", create_once)
            os.makedirs(os.path.dirname(self.uri), exist_ok=True)
            # On a disk fsspec looks first and writes afterwards, so two callers could both succeed.
            with suppress(FileExistsError), open(self.uri, "xb") as file:
                file.write(data)
                return True
            return False

    def _create_unconditionally(self, data: bytes) -> bool:
        """For a store without conditional writes. Of two callers who both saw no file, the last to write wins."""
        if self.read_if_present() is None:
            self.fs.pipe_file(self.path, data)
            time.sleep(_SETTLING_SECONDS)
        return self.read_if_present() == data

    def temporary_path(self) -> str:
        os.makedirs(self.uri, exist_ok=True)
        return f"{self.uri}/{uuid.uuid4().hex}.part"

    def publish(self, descriptor: int, path: str) -> None:
        """Make a finished local file appear here, whole."""
        if not self.is_local:
            options = _S3_UPLOAD if self.is_s3 else {}
            self.attempt(
                "write", lambda: (os.lseek(descriptor, 0, os.SEEK_SET), self.fs.put_file(path, self.path, **options))
            )
            return
        os.fsync(descriptor)  # else a power cut could leave a marker for data that never reached the disk
        folder = os.path.dirname(self.uri)
        os.makedirs(folder, exist_ok=True)
        os.replace(path, self.uri)
        folder_descriptor = os.open(folder, os.O_RDONLY)
        with suppress(OSError):  # some network file systems cannot
            os.fsync(folder_descriptor)
        os.close(folder_descriptor)
