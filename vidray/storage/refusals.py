"""What a store's error means: try again, give up on the store, or give up on one object."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from ftplib import error_perm
from tarfile import TarError
from typing import Any
from zipfile import BadZipFile

from ..errors import JobError

_OBJECT_CODES = ("AccessDenied", "InvalidObjectState")  # S3 has other codes for keys that it refuses
_RETRY_AFTER_MOST_SECONDS = 120


class Denied(JobError):
    """The store refuses, and does not say that it is only this object."""


class Unreadable(JobError):
    """The store works, and will not give this one object."""


class NoAnswer(JobError):
    """The store failed every try, as one does that is down."""


class Outage(JobError):
    """A disk or a store that worked is away, and waiting for it is over."""


def is_unsupported(error: Exception) -> bool:
    """Whether the store says that it lacks what was asked of it."""
    reply = _s3_reply(error)
    status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status == 501 or reply.get("Error", {}).get("Code") == "NotImplemented"


def is_lasting(error: Exception, protocol: str) -> bool:
    status = getattr(error, "status", None) or getattr(error, "code", None)
    refused = isinstance(status, int) and 400 <= status < 500 and status not in (408, 429)
    is_wrong = isinstance(error, PermissionError | TypeError | error_perm) or "Credentials" in type(error).__name__
    refused |= _s3_reply(error).get("Error", {}).get("Code") == "InvalidRange"
    return refused or is_wrong or is_unsupported(error) or concerns_one_object(error, protocol)


def concerns_one_object(error: Exception, protocol: str) -> bool:
    if protocol in ("gs", "gcs"):  # gcsfs raises a bare OSError for 403, and a subclass for all else
        return type(error) is OSError and error.errno is None
    return isinstance(error, BadZipFile | TarError) or _s3_reply(error).get("Error", {}).get("Code") in _OBJECT_CODES


def retry_after(error: Exception) -> float:
    """The seconds for which the server asks to be left alone."""
    headers = getattr(error, "headers", None) or _s3_reply(error).get("ResponseMetadata", {}).get("HTTPHeaders", {})
    asked = headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = int(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
        return min(max(seconds, 0), _RETRY_AFTER_MOST_SECONDS)
    return 0


def _s3_reply(error: Exception) -> dict[str, Any]:
    reply = getattr(error.__cause__ or error, "response", None)
    return reply if isinstance(reply, dict) else {}
