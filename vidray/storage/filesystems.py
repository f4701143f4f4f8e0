"""fsspec's file systems, each made once with the user's options and credentials."""

import errno
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import fsspec

from ..errors import UsageError
from ..redaction import scrub
from .uris import is_web, protocol_of, public_uri, split_chain

T = TypeVar("T")
ANSWERS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
S3 = ("s3", "s3a")
_AWS_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_EC2_METADATA_DISABLED"),
)
_KEYS = {"key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY", "token": "AWS_SESSION_TOKEN"}
_as_the_node = ContextVar("as_the_node", default=False)
_S3_CONFIG = {"retries": {"total_max_attempts": 4, "mode": "standard"}, "max_pool_connections": 32}
_ALIASES = (S3, ("gs", "gcs"), ("abfs", "abfss", "az"), ("http", "https"), ("sftp", "ssh"))
_HOST_IN_URI = ("ftp", "sftp", "ssh", "smb", "abfs", "abfss", "az", "hdfs", "webhdfs")
_KEPT_FILESYSTEMS = 64
_WEB_ADDRESS = re.compile(r"https?://[^\s'\"<>]+", re.IGNORECASE)


class NoFilesystem(UsageError):
    """The scheme is unknown, or its package is not installed."""


class Filesystems:
    """The user's storage options and AWS variables, which travel to the actors and are never shown."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self._options = dict(options or {})
        self._variables = {name: os.environ[name] for name in _AWS_VARIABLES if name in os.environ}
        # The same for two that reach the same stores with the same rights. It is a hash, since it holds secrets.
        self.identity = hash(repr((self._options, self._variables)))
        self._filesystems: dict[tuple[object, ...], Any] = {}
        self._turns: dict[tuple[object, ...], threading.RLock] = {}
        self._node_keys: dict[str, str] = {}
        self._keys_expired = False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_filesystems": {}, "_turns": {}}

    def export_variables(self) -> None:
        if self._variables.get("AWS_ACCESS_KEY_ID") not in (None, os.environ.get("AWS_ACCESS_KEY_ID")):
            self._node_keys = {option: os.environ[name] for option, name in _KEYS.items() if name in os.environ}
        if "AWS_ACCESS_KEY_ID" in self._variables:  # a node's own token would not match the user's key
            os.environ.pop("AWS_SESSION_TOKEN", None)
        os.environ.update(self._variables)

    def outliving_temporary_keys(self, action: Callable[[], T]) -> T:
        """Where the driver's temporary keys are refused and the node's own credentials work, go on with those."""
        if self._keys_expired or "AWS_SESSION_TOKEN" not in self._variables:
            return action()
        try:
            return action()
        except ANSWERS:
            raise
        except OSError as refusal:  # to a HEAD request, S3 says only "bad request"
            if not isinstance(refusal, PermissionError) and refusal.errno != errno.EINVAL:
                raise
            trial = _as_the_node.set(True)
            try:
                result = action()
            except ANSWERS:
                raise
            except Exception:
                raise refusal from None
            finally:
                _as_the_node.reset(trial)
        self._keys_expired = True
        return result

    def scrub(self, message: object) -> str:
        """The message on one line, with its web addresses as `source` shows them, and without the store's keys."""
        text = _WEB_ADDRESS.sub(lambda address: public_uri(address[0]), str(message))
        return " ".join(scrub(text, {**self._options, **self._variables, **self._node_keys}).split())

    def filesystem(self, uri: str) -> Any:
        key = self._key(uri)
        found = self._filesystems.get(key)
        if found is None:
            try:
                found = self._filesystems[key] = self._connect(uri)
            except (ImportError, ValueError, TypeError) as error:
                kind = UsageError if isinstance(error, TypeError) else NoFilesystem
                raise kind(f"cannot use {public_uri(uri)}: {self.scrub(error)}") from None
            for oldest in list(self._filesystems)[:-_KEPT_FILESYSTEMS]:  # each archive has its own
                self._filesystems.pop(oldest, None)
        return found

    def turn_at(self, uri: str) -> AbstractContextManager[Any]:
        """An archive, a cache and an FTP connection serve one thread at a time."""
        caches, _, archive = split_chain(uri)
        if not (caches or archive or protocol_of(uri) == "ftp"):
            return nullcontext()
        return self._turns.setdefault(self._key(uri), threading.RLock())

    def disconnect(self, uri: str) -> None:
        if protocol_of(uri) == "ftp":  # the others reconnect by themselves
            self._filesystems.pop(self._key(uri), None)

    def _key(self, uri: str) -> tuple[object, ...]:
        caches, own, archive = split_chain(uri)
        protocol = protocol_of(own)
        as_the_node = protocol in S3 and (self._keys_expired or _as_the_node.get())
        host = own.split("/")[2] if protocol in _HOST_IN_URI else is_web(own) and "?" in own
        return caches, protocol, host, archive, as_the_node, os.getpid()  # connections do not survive a fork

    def _connect(self, uri: str) -> Any:
        caches, own, archive = split_chain(uri)
        protocol = protocol_of(uri)
        if caches or archive:
            links = [*caches.split("::")[:-1], own, *archive.split("::")[1:]]
            names = [protocol_of(link) if "/" in link else link for link in links]
            options = {name: self._own_options(name) for name in names}
            options[names[-1]] = self._options_for(names[-1], links[-1])
            return fsspec.url_to_fs(uri, skip_instance_cache=True, **options)[0]
        options = self._options_for(protocol, uri)
        if protocol in _HOST_IN_URI:
            return fsspec.url_to_fs(uri, skip_instance_cache=True, **options)[0]
        as_the_node = protocol in S3 and (self._keys_expired or _as_the_node.get())
        credentials = self._node_credentials() if as_the_node else {}
        return fsspec.filesystem(protocol, skip_instance_cache=True, **credentials | options)

    def _own_options(self, protocol: str) -> dict[str, Any]:
        names = [*next((names for names in _ALIASES if protocol in names), ()), protocol]
        return {key: value for name in names for key, value in self._options.get(name, {}).items()}

    def _node_credentials(self) -> dict[str, Any]:
        from aiobotocore.session import AioSession

        session = AioSession()
        session.get_component("credential_provider").remove("env")
        return {"session": session, **self._node_keys}

    def _options_for(self, protocol: str, uri: str) -> dict[str, Any]:
        if protocol == "file":
            return {}
        protocols = {*fsspec.available_protocols(), *(name for names in _ALIASES for name in names)}
        general = {name: value for name, value in self._options.items() if name not in protocols}
        own = self._own_options(protocol)
        if is_web(uri):  # a store's keys must not be sent to a web server
            from aiohttp import ClientTimeout

            timeout = ClientTimeout(sock_connect=20, sock_read=60)
            # With trust_env, aiohttp follows http_proxy, https_proxy and no_proxy.
            client_options = {"timeout": timeout, "trust_env": True, **own.get("client_kwargs", {})}
            return {"encoded": "?" in uri, **own, "client_kwargs": client_options}
        # An FTP server describes a file only in its folder's listing, which is too slow to fetch for each.
        options = {"use_listings_cache": protocol == "ftp", **general, **own}
        if protocol in S3:
            options["config_kwargs"] = _S3_CONFIG | options.get("config_kwargs", {})
        return options
