"""Look up the sources of stored entries, and tell which of them have changed."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...errors import VidrayError
from ...storage.location import Location, Storage
from ...storage.parallel import in_parallel
from ...storage.refusals import NoAnswer
from ...storage.sources import source_file
from ...storage.versions import Stamp, look_up

_SILENCES_OF_A_DEAD_HOST = 8
_LOCAL_FILES_A_TASK = 256  # a task costs more than a local look-up, and a network disk still gains from threads


@dataclass(frozen=True)
class Freshness:
    """For each entry, the state of its file."""

    stamps: list[Stamp | None]  # None if it cannot be reached
    has_changed: np.ndarray

    @property
    def is_unreachable(self) -> np.ndarray:
        return np.array([stamp is None for stamp in self.stamps], bool)


def check_sources(uris: list[str], stored: list[Stamp], has_failed: np.ndarray, storage: Storage) -> Freshness:
    """Compare each file with what its row recorded. Only a file with the old size and another version is read."""
    survey = _Survey(storage)
    found = survey.each(look_up, uris)
    in_doubt = [uri for uri, old in zip(uris, stored, strict=True) if _needs_hash(old, found[uri])]
    for uri, hashed in survey.each(lambda location: source_file(location).stamp(), in_doubt).items():
        seen = found[uri]
        if hashed and seen:
            found[uri] = replace(hashed, version=seen.version)  # the look-up's, since the next update compares that

    stamps: list[Stamp | None] = []
    has_changed = np.zeros(len(uris), bool)
    for row, (uri, old) in enumerate(zip(uris, stored, strict=True)):
        new = found[uri]
        if new and _is_untouched(old, new):
            new = old
        elif new:
            has_changed[row] = _differs(old, new, has_failed[row])
        stamps.append(new)
    return Freshness(stamps, has_changed)


def _is_untouched(old: Stamp, new: Stamp) -> bool:
    return new.version is not None and new.version == old.version and new.size in (old.size, None)


def _needs_hash(old: Stamp, new: Stamp | None) -> bool:
    if new is None or _is_untouched(old, new):
        return False
    return old.size is None or new.size in (old.size, None)


def _differs(old: Stamp, new: Stamp, had_failed: bool) -> bool:
    if old.size is None:  # the file was missing then, or the row is too old to tell
        return had_failed
    if new.size != old.size:
        return True
    if old.hash:
        return new.hash != old.hash
    return old.version is not None


class _Survey:
    """Asks about many files side by side, and stops asking a host that does not answer."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._silences = Counter[str]()

    def each(self, ask: Callable[[Location], Stamp | None], uris: Iterable[str]) -> dict[str, Stamp | None]:
        places = [Location(self._storage, uri) for uri in dict.fromkeys(uris)]
        local = [place for place in places if place.is_local]
        tasks = [local[first : first + _LOCAL_FILES_A_TASK] for first in range(0, len(local), _LOCAL_FILES_A_TASK)]
        tasks += [[place] for place in places if not place.is_local]
        answers = in_parallel(lambda some: [(place.uri, self._answer(ask, place)) for place in some], tasks)
        return dict(answer for some in answers for answer in some)

    def _answer(self, ask: Callable[[Location], Stamp | None], place: Location) -> Stamp | None:
        host = "/".join(place.uri.split("/")[:3])
        if self._silences[host] >= _SILENCES_OF_A_DEAD_HOST:
            return None
        try:
            stamp = ask(place)
        except NoAnswer:
            self._silences[host] += 1
            return None
        except (VidrayError, OSError):
            return None
        self._silences.pop(host, None)
        return stamp
