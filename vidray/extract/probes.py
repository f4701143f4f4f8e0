"""Probe and download a file once, however many entries name it."""

import threading
from collections import Counter, deque
from dataclasses import dataclass, field

from .. import pulse
from ..errors import VideoError
from ..plan.entry import Entry
from ..settings import Corrections
from ..stages import timed
from ..storage.files import SourceFile, with_hash_of_all
from ..storage.location import FrameFolder, Location
from ..storage.sources import source_file, times_out
from ..storage.uris import own_part, streamed_archive
from ..storage.versions import Stamp
from ..video.demux.container import Source
from ..video.facts import Depth, Video
from ..video.probe import probe

_LINGERING_FILES = 2
_HASHED_BYTES_MOST = 1 << 30  # of a larger file, the bytes would no longer be at hand, and be fetched twice


@dataclass
class _File:
    stored: SourceFile
    source: Source
    stamp: Stamp | None = None
    whole_stamp: Stamp | None = None  # apart, so that an entry's row does not depend on what another has read
    lock: threading.Lock = field(default_factory=threading.Lock)
    # By the depth asked for, so that an entry's result does not depend on how far another had to look.
    found: dict[Depth, Video | VideoError] = field(default_factory=dict)


class Probes:
    def __init__(self, corrections: Corrections, scan: str, stamps_files: bool = False) -> None:
        self.first_depth = Depth.PACKETS if scan == "full" else Depth.TABLES
        self._corrections = corrections
        self._stamps_files = stamps_files
        self._files: dict[str, _File] = {}
        self._holders = Counter[str]()
        self._lingering: deque[str] = deque()
        self._lock = threading.Lock()

    def hold(self, location: Location) -> None:
        """Keep what is learnt of this file until `release`."""
        uri = location.uri
        with self._lock:
            self._holders[uri] += 1
            if self._holders[uri] == 2 and uri not in self._lingering:
                # Several entries name it, so the next work unit is likely to as well.
                self._holders[uri] += 1
                self._lingering.append(uri)
            if len(self._lingering) > _LINGERING_FILES:
                self._let_go(self._lingering.popleft())
        if streamed_archive(uri):
            self._file(str(location), location)  # so that it is unpacked when a later member passes it

    def release(self, location: Location) -> None:
        with self._lock:
            self._let_go(location.uri)

    def get(self, name: str, location: Location, depth: Depth, why_straight: str = "") -> Video:
        file = self._file(name, location)
        with file.lock:
            if depth not in file.found:
                try:
                    with timed("probing"):
                        video = probe(file.source, self._corrections, depth, why_straight)
                    video.damage = video.damage or file.stored.damage()
                    file.found[depth] = video
                except VideoError as error:
                    file.found[depth] = error
        found = file.found[depth]
        if isinstance(found, VideoError):
            raise VideoError(str(found))
        return found

    def stamp(self, entry: Entry, location: Location) -> Stamp | None:
        """Ask before the first `get`: a file that changes meanwhile then counts as changed at the next update."""
        if not self._stamps_files and not entry.content:
            return None
        file = self._file(entry.source, location)
        with file.lock, pulse.expected(not file.source.times_out), timed("reading"):
            file.stamp = file.stamp or file.stored.stamp()
            return file.stamp

    def check_whole(self, name: str, location: Location) -> Stamp | None:
        """For a file that is read whole anyway: check any checksum that it has, and stamp it with a whole hash."""
        file = self._file(name, location)
        with file.lock, pulse.expected(not file.source.times_out), timed("reading"):
            file.stored.verify()
            if self._stamps_files and file.stamp and file.stamp.hash and not file.whole_stamp:
                is_too_large = (file.stamp.size or 0) > _HASHED_BYTES_MOST
                file.whole_stamp = file.stamp if is_too_large else with_hash_of_all(file.stamp, file.stored)
            return file.whole_stamp or file.stamp

    def drop_fetched_bytes(self) -> None:
        """Keep what is known of the held files, and give back the room that their downloads take."""
        for file in list(self._files.values()):
            file.stored.drop_fetched_bytes()

    def _let_go(self, uri: str) -> None:
        self._holders[uri] -= 1
        if not self._holders[uri]:
            del self._holders[uri]
            self._files.pop(uri, None)

    def _file(self, name: str, location: Location) -> _File:
        with self._lock:
            file = self._files.get(location.uri)
            if not file:
                stored = source_file(location)
                is_folder = isinstance(location.detail, FrameFolder)
                file = _File(stored, Source(own_part(name), stored.open, times_out(location), stored.peek, is_folder))
            if self._holders[location.uri]:
                self._files[location.uri] = file
            return file
