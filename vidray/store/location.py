"""Places in storage, through fsspec. Passing errors are retried here, and lasting ones become JobError."""

import os
import random
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import fsspec

from ..errors import JobError, UsageError
from .secrets import is_web, public_uri, scrub

T = TypeVar("T")
_PROTOCOL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")
_S3 = ("s3", "s3a")
_AWS_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_EC2_METADATA_DISABLED"),
)
_S3_CONFIG = {"retries": {"total_max_attempts": 4, "mode": "standard"}, "max_pool_connections": 32}
_S3_UPLOAD = {"chunksize": 16 << 20, "max_concurrency": 4}  # the defaults would hold 500 MB for each upload
_MOST_TRIES, _PATIENCE_SECONDS = 8, 30
_ANSWERS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)


def protocol_of(uri: str) -> str:
    match = _PROTOCOL.match(uri)
    return match[1].lower() if match else "file"


def absolute(uri: str | os.PathLike[str]) -> str:
    """A local path made absolute, since actors have another working directory. Other URIs stay as they are."""
    uri = os.fspath(uri)
    return os.path.abspath(os.path.expanduser(uri.removeprefix("file://"))) if protocol_of(uri) == "file" else uri


class Storage:
    """The user's storage options and AWS variables, which travel to the actors and are never shown."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self._options = dict(options or {})
        self._variables = {name: os.environ[name] for name in _AWS_VARIABLES if name in os.environ}
        self._filesystems: dict[tuple[str, int], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_filesystems": {}}

    def export_variables(self) -> None:
        if "AWS_ACCESS_KEY_ID" in self._variables:  # a node's own token would not match the user's key
            os.environ.pop("AWS_SESSION_TOKEN", None)
        os.environ.update(self._variables)

    def scrub(self, message: object) -> str:
        return scrub(str(message), {**self._options, **self._variables})

    def locate(self, uri: str | os.PathLike[str]) -> "Location":
        uri = absolute(uri)
        return Location(self, uri if is_web(uri) else uri.rstrip("/") or "/")

    def filesystem(self, uri: str) -> Any:
        protocol = protocol_of(uri)
        key = protocol + "?" * (is_web(uri) and "?" in uri), os.getpid()  # connections do not survive a fork
        if key not in self._filesystems:
            try:
                options = self._options_for(protocol, uri)
                self._filesystems[key] = fsspec.filesystem(protocol, skip_instance_cache=True, **options)
            except (ImportError, ValueError, TypeError) as error:
                raise UsageError(f"cannot use {public_uri(uri)}: {self.scrub(error)}") from None
        return self._filesystems[key]

    def _options_for(self, protocol: str, uri: str) -> dict[str, Any]:
        if protocol == "file":
            return {}
        protocols = set(fsspec.available_protocols())
        general = {name: value for name, value in self._options.items() if name not in protocols}
        own = self._options.get(protocol, {})
        if is_web(uri):  # a store's keys must not be sent to a web server
            from aiohttp import ClientTimeout

            timeout = ClientTimeout(sock_connect=20, sock_read=60)
            return {"encoded": "?" in uri, "client_kwargs": {"timeout": timeout}, **own}
        options = {"use_listings_cache": False, **general, **own}
        if protocol in _S3:
            options["config_kwargs"] = _S3_CONFIG | options.get("config_kwargs", {})
        return options


@dataclass(frozen=True, repr=False)
class Location:
    storage: Storage
    uri: str

    def __str__(self) -> str:
        return public_uri(self.uri)

    __repr__ = __str__

    def __truediv__(self, name: str) -> "Location":
        return Location(self.storage, f"{self.uri}/{name}")

    @property
    def fs(self) -> Any:
        return self.storage.filesystem(self.uri)

    @property
    def is_local(self) -> bool:
        return protocol_of(self.uri) == "file"

    @property
    def is_s3(self) -> bool:
        return protocol_of(self.uri) in _S3

    def attempt(self, verb: str, action: Callable[[], T]) -> T:
        """Do something to this place. An answer about the path itself, such as "not found", is raised as it is."""
        deadline, tries = time.monotonic() + _PATIENCE_SECONDS, 0
        while True:
            try:
                return action()
            except (*_ANSWERS, UsageError, JobError):
                raise
            except Exception as error:
                tries += 1
                if self.is_local or _is_lasting(error) or tries >= _MOST_TRIES or time.monotonic() > deadline:
                    raise self.fault(verb, error) from None
            time.sleep(random.uniform(0.5, 1) * 0.1 * 2**tries)

    def fault(self, verb: str, error: Exception) -> JobError:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, PermissionError) and not self.is_local:
            cause = f"the store refused the credentials or the access ({cause})"
        return JobError(self.storage.scrub(f"cannot {verb} {self}: {cause}"))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """For work on local files that belong to this place: any failure, such as a full disk, stops the job."""
        try:
            yield
        except OSError as error:
            raise self.fault("write", error) from None

    def info(self) -> dict[str, Any] | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return dict(self.attempt("reach", lambda: self.fs.info(self.uri)))
        return None

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self.attempt("read", lambda: self.fs.cat_file(self.uri, start=start, end=end)))

    def read_if_present(self) -> bytes | None:
        with suppress(*_ANSWERS):
            return self.read()
        return None

    def children(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            paths = self.attempt("list", lambda: self.fs.ls(self.uri, detail=False))
            own = self.fs._strip_protocol(self.uri)
            return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != own)
        return []

    def files(self) -> dict[str, int]:
        """The size of each file below this place, by relative path."""
        prefix = self.fs._strip_protocol(self.uri) + "/"
        found = self.attempt("list", lambda: self.fs.find(self.uri, detail=True))
        return {
            path.removeprefix(prefix): info["size"]
            for path, info in found.items()
            if path.startswith(prefix) and not path.endswith("/")
        }

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.attempt("remove", lambda: self.fs.rm_file(self.uri))

    def write(self, data: bytes, staging: "Location") -> None:
        """Readers see all of the data or none. On a disk it goes through the staging folder."""
        with self.writing():
            if not self.is_local:
                self.attempt("write", lambda: self.fs.pipe_file(self.uri, data))
                return
            temporary = staging.temporary_path()
            with open(temporary, "wb") as file:
                file.write(data)
                file.flush()
                self.publish(file.fileno(), temporary)

    def create(self, data: bytes) -> bool:
        """Write the file unless it exists, and say whether this call's data is what stands there."""

        def create_once() -> bool:
            try:
                self.fs.pipe_file(self.uri, data, mode="create")
                return True
            except OSError as error:  # stores differ in how they say "exists", and a lost reply looks the same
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

    def temporary_path(self) -> str:
        os.makedirs(self.uri, exist_ok=True)
        return f"{self.uri}/{uuid.uuid4().hex}.part"

    def publish(self, descriptor: int, path: str) -> None:
        """Make a finished local file appear here, whole."""
        if not self.is_local:
            upload = partial(self.fs.put_file, path, self.uri, **(_S3_UPLOAD if self.is_s3 else {}))
            self.attempt("write", lambda: (os.lseek(descriptor, 0, os.SEEK_SET), upload()))
            return
        os.fsync(descriptor)  # else a power cut could leave a marker for data that never reached the disk
        folder = os.path.dirname(self.uri)
        os.makedirs(folder, exist_ok=True)
        os.replace(path, self.uri)
        folder_descriptor = os.open(folder, os.O_RDONLY)
        with suppress(OSError):  # some network file systems cannot
            os.fsync(folder_descriptor)
        os.close(folder_descriptor)


def _is_lasting(error: Exception) -> bool:
    status = getattr(error, "status", None)
    refused = isinstance(status, int) and 400 <= status < 500 and status not in (408, 429)
    return refused or isinstance(error, PermissionError | TypeError) or "Credentials" in type(error).__name__
