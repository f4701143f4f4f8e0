"""Requests to a web server. fsspec's own hide the status and `Content-Range`, without which a part passes for all."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fsspec.asyn import sync

from .location import Location

_PARTIAL_CONTENT = 206
_NOT_FOUND = (404, 410)
_RANGE_NOT_SATISFIABLE = 416
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")


@dataclass(frozen=True)
class Reply:
    """What a response's headers say of the file."""

    is_part: bool  # else the server sent the whole file
    start: int
    file_size: int | None
    version: str | None


def get(location: Location, span: tuple[int, int] | None, receive: Callable[[bytes], object]) -> Reply:
    """Ask for the bytes from span[0] up to span[1], and give `receive` what comes. That may be fewer, or all."""
    headers = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
    return _request(location, "GET", headers, receive)


def head(location: Location) -> Reply:
    from aiohttp import ClientResponseError

    try:
        return _request(location, "HEAD", {}, None)
    except ClientResponseError as error:
        if error.status not in (400, 403, 405, 501):
            raise
    # An address that was signed for GET refuses HEAD, and some servers lack it.
    return ask_for_first_byte(location)


def ask_for_first_byte(location: Location) -> Reply:
    return _request(location, "GET", {"Range": "bytes=0-0"}, None)


def _request(
    location: Location, method: str, headers: Mapping[str, str], receive: Callable[[bytes], object] | None
) -> Reply:
    fs = location.fs
    options = dict(fs.kwargs)
    options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity", **headers}

    async def exchange() -> Reply:
        session = await fs.set_session()
        async with session.request(method, fs.encode_url(location.uri), **options) as response:
            if response.status in _NOT_FOUND:
                raise FileNotFoundError(str(location))
            if response.status == _RANGE_NOT_SATISFIABLE:  # the file ends before the range, or is empty
                return Reply(True, 0, 0, _version(response))
            response.raise_for_status()
            if receive:
                async for piece in response.content.iter_any():
                    receive(piece)
            return _reply(response)

    reply: Reply = sync(fs.loop, exchange)
    return reply


def _reply(response: Any) -> Reply:
    if response.status != _PARTIAL_CONTENT:
        is_packed = response.headers.get("Content-Encoding", "identity") != "identity"
        return Reply(False, 0, None if is_packed else response.content_length, _version(response))
    stated = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    if not stated:
        return Reply(True, -1, None, _version(response))
    return Reply(True, int(stated[1]), None if stated[2] == "*" else int(stated[2]), _version(response))


def _version(response: Any) -> str | None:
    version: str | None = response.headers.get("ETag") or response.headers.get("Last-Modified")
    return version and version.removeprefix("W/").strip('"')
