"""Probe and download a file once, however many entries name it."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import VideoError
from ..settings import Corrections
from ..storage.location import Location
from ..storage.sources import SourceFile, source_file, times_out
from ..storage.uris import own_part
from ..storage.versions import Stamp
from ..video import pulse
from ..video.demux.container import Source
from ..video.facts import Depth, Video
from ..video.probe import probe

_LINGERING_FILES = 2


@dataclass
class _File:
    stored: SourceFile
    source: Source
    stamp: Stamp | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    # By the depth asked for, so that an entry's result does not depend on how far another had to look.
    found: dict[Depth, Video | VideoError] = field(default_factory=dict)


class Probes:
    def __init__(self, corrections: Corrections) -> None:
        self._corrections = corrections
        self._files: dict[str, _File] = {}
        self._users = Counter[str]()
        self._lingering: deque[str] = deque()
        self._lock = threading.Lock()

    @contextmanager
    def expecting(self, locations: Iterable[Location]) -> Iterator[deque[str]]:
        """Gives the files' names, for `release` to take in turn."""
        uris = deque(location.uri for location in locations)
        with self._lock:
            self._users.update(uris)
            if len(uris) > 1 and uris[-1] == uris[-2]:  # the next unit is likely to go on with this file
                self._users[uris[-1]] += 1
                self._lingering.append(uris[-1])
        while len(self._lingering) > _LINGERING_FILES:
            self.release(self._lingering)
        try:
            yield uris
        finally:
            while uris:
                self.release(uris)

    def release(self, uris: deque[str]) -> None:
        with self._lock:
            self._users[uri := uris.popleft()] -= 1
            if not self._users[uri]:
                del self._users[uri]
                self._files.pop(uri, None)

    def get(self, name: str, location: Location, depth: Depth, why_straight: str = "") -> Video:
        file = self._file(name, location)
        with file.lock:
            if depth not in file.found:
                try:
                    file.found[depth] = probe(file.source, self._corrections, depth, why_straight)
                except VideoError as error:
                    file.found[depth] = error
        if isinstance(found := file.found[depth], VideoError):
            raise VideoError(str(found))
        return found

    def stamp(self, name: str, location: Location) -> Stamp:
        """Ask before the first `get`: a file that changes meanwhile then counts as changed at the next update."""
        file = self._file(name, location)
        with file.lock, pulse.expected(not file.source.times_out):
            file.stamp = file.stamp or file.stored.stamp()
            return file.stamp

    def _file(self, name: str, location: Location) -> _File:
        with self._lock:
            file = self._files.get(location.uri)
            if not file:
                stored = source_file(location)
                file = _File(stored, Source(own_part(name), stored.open, times_out(location), stored.peek))
            if self._users[location.uri]:
                self._files[location.uri] = file
            return file
