"""Keep credentials out of datasets and messages."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from .uris import split_chain

_WEB = ("http://", "https://")
_WEB_URL = re.compile(r"https?://[^\s'\"<>]+", re.IGNORECASE)
_SIGNED = re.compile(r"[?&][\w-]*(?:sig|signature|token|credential|secret|key|password)=|://[^/@]*:[^/@]*@", re.I)
# What S3, Google Cloud Storage, CloudFront and most other signers add, and what Azure adds beside `sig`.
_SIGNATURE_PART = re.compile(
    r"x-(amz|goog|oss|ms)-.*|.*(signature|token|credential|secret|password|accesskeyid|accessid|api_?key)"
    r"|sig|hmac|expires?|policy|key-pair-id",
    re.IGNORECASE,
)
_AZURE_PART = re.compile(r"s(v|s|rt|p|t|e|ip|pr|r|i|dd|es|k(oid|tid|t|e|s|v))")
_SECRET_NAME = re.compile("key|secret|token|password|authorization|credential", re.IGNORECASE)


def is_web(uri: str) -> bool:
    return uri[:8].lower().startswith(_WEB)


def public_uri(uri: str) -> str:
    """The URI without a password, and a web address without its query, where signatures go."""
    caches, own, archive = split_chain(uri)
    if caches or archive:
        return caches + public_uri(own) + (archive and "::" + public_uri(archive[2:]))
    if is_web(uri):
        return re.sub("://[^/]*@", "://", re.split("[?#]", uri)[0], count=1)
    return re.sub("^([^/]*://)[^/:]*:[^/]*@", r"\1", uri) if "@" in uri else uri


def unsigned_query(uri: str) -> list[tuple[str, str]]:
    """The parameters that say which file a web address means, sorted. They are not shown, since one may be a key."""
    last = uri.rpartition("::")[2] if split_chain(uri)[1] != uri else uri
    if "?" not in last or not is_web(last):
        return []
    pairs = parse_qsl(last.partition("#")[0].partition("?")[2], keep_blank_values=True)
    is_azure = "sig" in dict(pairs)
    return sorted(
        (name, value)
        for name, value in pairs
        if not _SIGNATURE_PART.fullmatch(name) and not (is_azure and _AZURE_PART.fullmatch(name))
    )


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
