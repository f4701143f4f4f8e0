"""Keep credentials out of datasets and messages."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_WEB = ("http://", "https://")
_WEB_URL = re.compile(r"https?://[^\s'\"<>]+", re.IGNORECASE)
_SIGNED = re.compile(r"[?&][\w-]*(?:sig|signature|token|credential|secret|key|password)=|://[^/@]*:[^/@]*@", re.I)
_SECRET_NAME = re.compile("key|secret|token|password|authorization|credential", re.IGNORECASE)


def is_web(uri: str) -> bool:
    return uri[:8].lower().startswith(_WEB)


def public_uri(uri: str) -> str:
    """The URI without a password, and a web address without its query, where signatures go."""
    if is_web(uri):
        return re.sub("://[^/]*@", "://", re.split("[?#]", uri)[0], count=1)
    return re.sub("^([^/]*://)[^/:]*:[^/]*@", r"\1", uri) if "@" in uri else uri


def without_signed_urls(value: Any) -> Any:
    """A list's cell with any signed address in it cut short. Other addresses stay whole."""
    if isinstance(value, str):
        return _WEB_URL.sub(lambda url: public_uri(url[0]) if _SIGNED.search(url[0]) else url[0], value)
    if isinstance(value, dict):
        return {key: without_signed_urls(item) for key, item in value.items()}
    return [without_signed_urls(item) for item in value] if isinstance(value, list) else value


def scrub(message: str, options: Mapping[str, Any]) -> str:
    for secret in _secret_values(options):
        message = message.replace(secret, "***")
    return " ".join(_WEB_URL.sub(lambda url: public_uri(url[0]), message).split())


def _secret_values(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secret_values(value)
        elif isinstance(value, str) and len(value) > 5 and _SECRET_NAME.search(name):
            yield value
