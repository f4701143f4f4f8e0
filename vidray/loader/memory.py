"""A worker remembers the files that it has probed, so that a later epoch reads only the packets that it needs."""

import threading
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

from ..errors import VidrayError
from ..extract.probes import Probes
from ..settings import Corrections
from ..storage.location import Location
from ..storage.sources import look_up_source
from ..storage.versions import Stamp

_BYTES_A_FILE = 20_000
_BYTES_A_FRAME = 200


class Known(NamedTuple):
    probes: Probes  # that hold this one file
    stamp: Stamp | None  # from before it was probed
    nbytes: int = 0


class ProbeMemory:
    def __init__(self, corrections: Corrections, most_bytes: int) -> None:
        self._corrections = corrections
        self._most_bytes = most_bytes
        self._known = OrderedDict[str, Known]()  # the least recently used first
        self._nbytes = 0
        self._lock = threading.Lock()

    def take(self, location: Location) -> Known:
        """What is known of the file, unless it has changed. It is forgotten unless it is given to `keep`."""
        stamp = None
        with suppress(VidrayError, OSError):  # reading it will name the cause
            stamp = look_up_source(location)
        with self._lock:
            known = self._known.pop(location.uri, None)
            self._nbytes -= known.nbytes if known else 0
        if known and known.stamp == stamp:
            return known
        probes = Probes(self._corrections, scan="auto")
        probes.hold(location)
        return Known(probes, stamp)

    def keep(self, location: Location, known: Known, frames: int) -> None:
        if not known.stamp or not known.stamp.version:  # a change could not be noticed
            return
        known.probes.drop_fetched_bytes()
        with self._lock:
            if location.uri not in self._known:
                self._known[location.uri] = known._replace(nbytes=_BYTES_A_FILE + frames * _BYTES_A_FRAME)
                self._nbytes += self._known[location.uri].nbytes
            while self._nbytes > self._most_bytes:
                self._nbytes -= self._known.popitem(last=False)[1].nbytes
