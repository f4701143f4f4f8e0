"""Look up the sources of stored entries, and tell which of them have changed."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...errors import VidrayError
from ...storage.files import with_hash_of_all
from ...storage.location import Location
from ...storage.parallel import in_parallel
from ...storage.refusals import NoAnswer
from ...storage.sources import look_up_source, source_file
from ...storage.uris import container_of, streamed_archive
from ...storage.versions import Stamp

_SILENCES_OF_A_DEAD_HOST = 8
_LOCAL_FILES_A_TASK = 256  # a task costs more than a local look-up, and a network disk still gains from threads


@dataclass(frozen=True)
class Freshness:
    """For each entry, the state of its file."""

    stamps: list[Stamp | None]  # None if it cannot be reached
    has_changed: np.ndarray
    is_unproven: np.ndarray  # it counts as changed only since nothing shows that it is the same

    @property
    def is_unreachable(self) -> np.ndarray:
        return np.array([stamp is None for stamp in self.stamps], bool)


class Sources(NamedTuple):
    """For each of some entries, its file and what its row recorded."""

    places: list[Location]
    stored: list[Stamp]
    has_failed: np.ndarray


def check_sources(parts: Iterable[Sources]) -> Freshness:
    """Compare each file with what its row recorded. Only a file that a hash could show to be the same is read."""
    survey = _Survey()
    checked = [_check(survey, *part) for part in parts]
    return Freshness(
        [stamp for part in checked for stamp in part.stamps],
        np.concatenate([np.zeros(0, bool), *(part.has_changed for part in checked)]),
        np.concatenate([np.zeros(0, bool), *(part.is_unproven for part in checked)]),
    )


def _check(survey: "_Survey", places: list[Location], stored: list[Stamp], has_failed: np.ndarray) -> Freshness:
    uris = [place.uri for place in places]
    # The members of an archive share its version, so one stands for all.
    holders = {place.uri: container_of(place.uri) or place.uri for place in places}
    stand_ins = {holders[place.uri]: place for place in places}
    answers = survey.each(look_up_source, stand_ins.values())
    found = {uri: answers[stand_ins[holder].uri] for uri, holder in holders.items()}

    # Reading a compressed tar's members out of order would cost more than decoding them again.
    in_doubt = [
        place
        for place, old in zip(places, stored, strict=True)
        if _needs_hash(old, found[place.uri]) and not streamed_archive(place.uri)
    ]
    with_whole_hash = {place.uri for place, old in zip(places, stored, strict=True) if old.whole_hash}

    def read(location: Location) -> Stamp:
        file = source_file(location)
        return with_hash_of_all(file.stamp(), file) if location.uri in with_whole_hash else file.stamp()

    for uri, hashed in survey.each(read, in_doubt).items():
        seen = found[uri]
        if hashed and seen:
            found[uri] = replace(hashed, version=seen.version)  # the look-up's, since the next update compares that

    stamps: list[Stamp | None] = []
    has_changed = np.zeros(len(uris), bool)
    is_unproven = np.zeros(len(uris), bool)
    for row, (uri, old) in enumerate(zip(uris, stored, strict=True)):
        new = found[uri]
        if new and _is_untouched(old, new):
            new = old
        elif new:
            has_changed[row] = _differs(old, new, has_failed[row])
            looks_the_same = new.size in (old.size, None) and new.hash in (old.hash, None)
            is_unproven[row] = bool(old.hash) and looks_the_same and not (old.known_whole_hash and new.hash)
        stamps.append(new)
    return Freshness(stamps, has_changed, is_unproven)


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
        return not old.known_whole_hash or new.known_whole_hash != old.known_whole_hash
    return old.version is not None


class _Survey:
    """Asks about many files side by side, and stops asking a host that does not answer."""

    def __init__(self) -> None:
        self._silences = Counter[str]()

    def each(self, ask: Callable[[Location], Stamp | None], asked: Iterable[Location]) -> dict[str, Stamp | None]:
        places = list({place.uri: place for place in asked}.values())
        local = [place for place in places if place.is_local]
        tasks = [local[first : first + _LOCAL_FILES_A_TASK] for first in range(0, len(local), _LOCAL_FILES_A_TASK)]
        tasks += [[place] for place in places if not place.is_local]
        answers = in_parallel(lambda some: [(place.uri, self._answer(ask, place)) for place in some], tasks)
        return dict(answer for some in answers for answer in some)

    def _answer(self, ask: Callable[[Location], Stamp | None], place: Location) -> Stamp | None:
        host = place.host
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
