"""Tell an outage from a bad file.

A read that fails says nothing about whose fault it is: an unmounted disk and a deleted file give the same error. So a
few sources that could be read are kept as controls, for each host and mount. If those fail too, no file is to blame.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ..errors import JobError, VideoError
from . import web
from .location import FrameFolder, Location
from .parallel import in_parallel
from .refusals import Denied, Outage
from .uris import container_of, folder_of, is_web, split_chain

T = TypeVar("T")
_CONTROLS = 3  # for each host or mount
_HOSTS_MOST = 10_000
_UNKNOWN_DEVICE = -1  # of a file that an earlier run read, and that is not there now


def reading(location: Location, read: Callable[[], T]) -> T:
    """Read from a source. An error is raised as it is only if the source's host or mount still works."""
    while True:
        try:
            return read()
        except (VideoError, Denied) as error:
            controls = _controls_for(_holder(location))
            if not controls or _any_is_served([*controls, _holder(location)]):
                raise
            cause = f"cannot read {location} ({error}), nor files that were read before: the disk or store is away."
            if not location.storage.wait_out(cause, lambda: _any_is_served(controls)):  # noqa: B023
                raise Outage(cause) from None


def add_control(location: Location, device: int | None = None) -> None:
    """Note that this file was read. A local one comes with the number of its device."""
    location = _holder(location)
    controls = location.storage.controls
    if device is None and location.is_local:
        device = _UNKNOWN_DEVICE
        with suppress(OSError):
            device = os.stat(location.uri).st_dev
    place = device if location.is_local else location.host
    known = controls.get(place, ())
    if location.uri not in known and (known or len(controls) < _HOSTS_MOST):
        controls[place] = (location.uri, *known[: _CONTROLS - 1])


def add_readable_controls(sources: Iterable[Location]) -> bool:
    """Try these sources, keep those that can be read as controls, and say whether there were any."""
    holders = list(dict.fromkeys(map(_holder, sources)))
    errors = in_parallel(partial(_read_error, ask_web=web.head), holders)  # some servers answer a GET with all
    readable = [place for place, error in zip(holders, errors, strict=True) if not error]
    for place in readable:
        add_control(place)
        if not is_web(place.uri):
            place.storage.answered_hosts.add(place.host)
    return bool(readable)


def _holder(location: Location) -> Location:
    """The plain file that holds a source, without any cache in front of it."""
    _, own, archive = split_chain(container_of(location.uri) or location.uri)
    if archive:
        return _holder(Location(location.storage, archive.removeprefix("::")))
    return location if own == location.uri else Location(location.storage, own)


def _controls_for(location: Location) -> list[Location]:
    controls = location.storage.controls.copy()
    if location.is_local:
        # A path on a disk that is gone no longer tells its device, so the nearest files that were read stand for it.
        mounts = [uris for place, uris in controls.items() if isinstance(place, int)]
        paths = max(mounts, key=lambda uris: len(os.path.commonpath([location.uri, uris[0]])), default=())
    else:
        paths = controls.get(location.host, ())
    return [Location(location.storage, uri) for uri in paths]


def _any_is_served(places: list[Location]) -> bool:
    """A file that is missing from a folder with other files was deleted, which shows that its store works."""
    missing = []
    for place in places:
        error = _read_error(place)
        if not error:
            return True
        if isinstance(error, FileNotFoundError) and not is_web(place.uri):
            missing.append(place)
    return any(map(_has_neighbours, missing))


def _read_error(place: Location, ask_web: Callable[[Location], object] = web.ask_for_first_byte) -> Exception | None:
    """One try at the first byte. With retries, an outage could end meanwhile, and a file would get the blame."""
    try:
        if is_web(place.uri):
            ask_web(place)
        elif place.is_local:
            os.close(os.open(place.uri, os.O_RDONLY | os.O_NONBLOCK))
        else:
            with place.storage.turn_at(place.uri):
                place.storage.disconnect(place.uri)
                if isinstance(place.detail, FrameFolder):
                    place.fs.info(place.path)
                else:
                    place.fs.cat_file(place.path, start=0, end=1)
    except Exception as error:  # each file system has errors of its own
        return error
    return None


def _has_neighbours(place: Location) -> bool:
    with suppress(OSError, ValueError, JobError):
        if not place.is_local:
            return bool(Location(place.storage, folder_of(place.uri)).children())
        with os.scandir(os.path.dirname(os.path.realpath(place.uri))) as entries:
            return any(entries)
    return False
