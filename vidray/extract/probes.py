"""The one cache of probes: a file is probed and downloaded once, however many entries name it and whenever they do.

A stream holds a file while it has entries of it. Afterwards the probe is remembered, within a limit on memory, and is
used again only if the file still has the same version.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from .. import pulse
from ..errors import VideoError
from ..plan.entry import Entry
from ..settings import Corrections
from ..stages import timed
from ..storage.files import SourceFile, with_hash_of_all
from ..storage.location import FrameFolder, Given, Location
from ..storage.sources import source_file, state_as_read, state_of, tells_state_when_read, times_out
from ..storage.uris import own_part, streamed_archive
from ..storage.versions import Stamp
from ..video.demux.container import Source
from ..video.facts import Depth, ProbedVideo
from ..video.probe import probe

_REMEMBERED_BYTES = 64 << 20
_BYTES_A_FILE = 20_000
_BYTES_A_FRAME = 200
_HASHED_BYTES_MOST = 1 << 30  # of a larger file, the bytes would no longer be at hand, and be fetched twice


@dataclass(eq=False)
class _CachedFile:
    """What is known of one version of a file."""

    location: Location
    holders: int = 0
    is_worth_remembering: bool = False
    state: Hashable | None = None  # from before it was first read; None if a change could not be noticed
    is_checked: bool = False  # against the file's present state, since it was last idle
    checked_by: object = None  # the token of the latest holder that gave one
    stamp: Stamp | None = None
    whole_stamp: Stamp | None = None  # apart, so that an entry's row does not depend on what another has read
    lock: threading.Lock = field(default_factory=threading.Lock)
    # By the depth asked for, so that an entry's result does not depend on how far another had to look.
    found: dict[tuple[Corrections, Depth], ProbedVideo | VideoError] = field(default_factory=dict)

    @cached_property
    def stored(self) -> SourceFile:
        return source_file(self.location)

    @property
    def videos(self) -> list[ProbedVideo]:
        return [video for video in self.found.copy().values() if isinstance(video, ProbedVideo)]

    def forget_if_changed(self) -> None:
        is_known = bool(self.found or self.stamp)
        asks = is_known or (self.is_worth_remembering and not tells_state_when_read(self.location))
        state = state_of(self.location) if asks else None
        if is_known and (state is None or state != self.state):
            self.drop_data()
            self.found = {}
            self.stamp = self.whole_stamp = None
            self.stored = source_file(self.location)
        self.state = state
        self.is_checked = True

    def drop_data(self) -> None:
        """Give back the room of all but the probes."""
        self.stored.drop_fetched_bytes()
        for video in self.videos:
            video.drop_kept_data()


class ProbeCache:
    """Probes by file and version. Threads may share it."""

    def __init__(self, most_bytes: int = _REMEMBERED_BYTES, expects_repeats: bool = False, warm_files: int = 2) -> None:
        """Without `expects_repeats`, the cache serves one pass over a list. It remembers only the files that several
        entries have named at once, and spares a store the question whether those have changed.

        The latest `warm_files` also keep what was downloaded of them, and their paused decoders.
        """
        self._most_bytes = most_bytes
        self._expects_repeats = expects_repeats
        self._warm_files = warm_files
        self._files: dict[Hashable, _CachedFile] = {}
        self._idle = OrderedDict[Hashable, int]()  # the bytes of each file that nobody holds, the oldest first
        self._idle_bytes = 0
        self._warm = deque[_CachedFile]()
        self._lock = threading.RLock()  # a collection of garbage may close a stream at any moment

    def hold(self, location: Location, token: object = None) -> None:
        """`get`, `stamp` and `check_whole` take only a file that is held.

        A holder that comes back with the same token trusts that a remote file, or a folder, has not changed meanwhile.
        """
        key = _key_of(location)
        with self._lock:
            if key not in self._files:
                self._files[key] = _CachedFile(location)
                if streamed_archive(location.uri):  # now, so that it is unpacked when a later member passes it
                    self._files[key].stored = source_file(location)
            file = self._files[key]
            self._idle_bytes -= self._idle.pop(key, 0)
            if file in self._warm:
                self._warm.remove(file)
            token = token or (None if self._expects_repeats else self)
            is_cheap_to_check = location.is_local and not location.detail and file.state is not None
            if file.found and token and token is file.checked_by and not is_cheap_to_check:
                file.is_checked = True
            file.checked_by = token or file.checked_by
            file.holders += 1
            file.is_worth_remembering |= self._expects_repeats or file.holders > 1

    def release(self, location: Location) -> None:
        key = _key_of(location)
        with self._lock:
            file = self._files[key]
            file.holders -= 1
            if file.holders:
                return
            # An error may have been the store's, so it is never remembered.
            can_be_trusted = file.is_worth_remembering and (file.state is not None or file.checked_by)
            if can_be_trusted and file.found and len(file.videos) == len(file.found):
                self._remember(key, file)
            else:
                for video in self._files.pop(key).videos:
                    video.drop_kept_data()

    @contextmanager
    def holding(self, location: Location, token: object = None) -> Iterator[None]:
        self.hold(location, token)
        try:
            yield
        finally:
            self.release(location)

    def get(
        self, entry: Entry, location: Location, corrections: Corrections, depth: Depth, why_straight: str = ""
    ) -> ProbedVideo:
        with self._locked(location) as file:
            if (corrections, depth) not in file.found:
                stored = file.stored
                is_folder = isinstance(location.detail, FrameFolder)
                source = Source(own_part(entry.source), stored.open, times_out(location), stored.peek, is_folder)
                try:
                    with timed("probing"):
                        video = probe(source, corrections, depth, why_straight)
                    video.damage = video.damage or stored.damage()
                    file.found[corrections, depth] = video
                    file.state = file.state or state_as_read(stored)
                except VideoError as error:
                    file.found[corrections, depth] = error
            found = file.found[corrections, depth]
        if isinstance(found, VideoError):
            raise VideoError(str(found))
        return found

    def stamp(self, location: Location) -> Stamp:
        """Ask before the first `get`: a file that changes meanwhile then counts as changed at the next update."""
        with self._locked(location) as file, _reading(location):
            file.stamp = file.stamp or file.stored.stamp()
            return file.stamp

    def check_whole(self, location: Location, takes_hash: bool) -> Stamp | None:
        """For a file that is read whole anyway: check any checksum that it has, and give its stamp."""
        with self._locked(location) as file, _reading(location):
            file.stored.verify()
            if takes_hash and file.stamp and file.stamp.hash and not file.whole_stamp:
                is_too_large = (file.stamp.size or 0) > _HASHED_BYTES_MOST
                file.whole_stamp = file.stamp if is_too_large else with_hash_of_all(file.stamp, file.stored)
            return file.whole_stamp or file.stamp

    def drop_data(self, location: Location) -> None:
        """Keep only the file's probe, unless it is held. Of a video that the caller holds, keep nothing."""
        key = _key_of(location)
        with self._lock:
            if key in self._idle:
                self._cool(self._files[key])
                if isinstance(location.detail, Given):
                    self._forget(key)

    def drop_all_data(self) -> None:
        with self._lock:
            for file in list(self._files.values()):
                if file.holders or file in self._warm:
                    self._cool(file)

    def renew_locks(self) -> None:
        """In the child of a fork, which has none of the threads that may have held them."""
        self._lock = threading.RLock()
        for file in self._files.values():
            file.lock = threading.Lock()

    @contextmanager
    def _locked(self, location: Location) -> Iterator[_CachedFile]:
        # A scanner may still ask after its stream has ended, and has let the file go.
        file = self._files.get(_key_of(location)) or _CachedFile(location)
        with file.lock:
            if not file.is_checked:
                file.forget_if_changed()
            yield file

    def _remember(self, key: Hashable, file: _CachedFile) -> None:
        file.is_checked = False
        self._idle[key] = sum(_BYTES_A_FILE + _BYTES_A_FRAME * len(video.timeline) for video in file.videos)
        self._idle_bytes += self._idle[key]
        self._warm.append(file)
        if len(self._warm) > self._warm_files:
            self.drop_data(self._warm[0].location)
        while self._idle_bytes > self._most_bytes and len(self._idle) > self._warm_files:
            self._forget(next(iter(self._idle)))

    def _cool(self, file: _CachedFile) -> None:
        if file in self._warm:
            self._warm.remove(file)
        file.drop_data()

    def _forget(self, key: Hashable) -> None:
        self._idle_bytes -= self._idle.pop(key)
        self._cool(self._files.pop(key))


def _key_of(location: Location) -> Hashable:
    return location.uri, location.detail, location.storage.identity


@contextmanager
def _reading(location: Location) -> Iterator[None]:
    with pulse.expected(not times_out(location)), timed("reading"):
        yield
