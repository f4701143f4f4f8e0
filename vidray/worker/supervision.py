"""Single out a video that crashes or hangs its process, whether Ray runs that or a process pool.

Either one retries the work of a process that died, for ever and without naming the input. So each attempt leaves a
record outside its process before it starts. Finding such a record means that the last attempt died, and the work is
then done with care: alone in its process, one video at a time, naming each in the record first. A video that was named
at two deaths, or at one hang, fails without being opened again.
"""

import faulthandler
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from .. import pulse
from ..errors import JobError

if TYPE_CHECKING:
    from ..extract.events import Request

_CRASHES_MOST = 2
_UNEXPLAINED_DEATHS_MOST = 8
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class AttemptRecord:
    """What one attempt leaves for the next. Entries go by their position in the work, as text for JSON's sake."""

    run: str = ""
    node: str = ""
    deaths: int = 0  # in this run, while no video was named
    suspect: str | None = None  # the entry that was open
    hung_seconds: float | None = None
    crashes: dict[str, int] = field(default_factory=dict)
    verdicts: dict[str, str] = field(default_factory=dict)  # why each of these entries fails


class Attempt:
    """One try at some entries, which learns from the deaths of the earlier ones."""

    def __init__(
        self,
        earlier: AttemptRecord | None,
        save: Callable[[AttemptRecord], object],
        run: str = "",
        node: str = "",
        is_alive: Callable[[str], bool] = bool,
    ) -> None:
        """`save` must put a record where it outlives this process. `is_alive` tells that of a node."""
        self._save = save
        is_same_run = earlier is not None and earlier.run == run
        earlier = earlier or AttemptRecord()
        # A death in an earlier run, or together with a whole node, says nothing about a video.
        self.is_careful = is_same_run and (earlier.node == node or is_alive(earlier.node))
        if self.is_careful:
            earlier = _after_death(earlier)
        deaths = earlier.deaths if is_same_run else 0
        self._record = AttemptRecord(run, node, deaths, crashes=earlier.crashes, verdicts=earlier.verdicts)

    def begin(self) -> None:
        """Not before the work runs: while it waits for its turn, a death is another's."""
        self._save(self._record)

    def with_verdicts(self, requests: Iterable["Request"]) -> list["Request"]:
        verdicts = self._record.verdicts
        return [
            replace(request, verdict=verdicts[str(position)]) if str(position) in verdicts else request
            for position, request in enumerate(requests)
        ]

    @property
    def one_by_one(self) -> Callable[[int], None] | None:
        """For the hooks of the attempt's stream."""
        return self.suspect if self.is_careful else None

    def suspect(self, position: int | None) -> None:
        if self.is_careful:
            self._record = replace(self._record, suspect=None if position is None else str(position))
            self._save(self._record)

    def note_hang(self, seconds: float) -> None:
        self._save(replace(self._record, hung_seconds=seconds))


def _after_death(record: AttemptRecord) -> AttemptRecord:
    suspect = record.suspect
    if suspect is None:
        deaths = record.deaths + 1
        if deaths >= _UNEXPLAINED_DEATHS_MOST:
            raise JobError(f"decoding processes died {deaths} times in a row, outside any video; is memory short?")
        return replace(record, deaths=deaths)
    crashes = record.crashes | {suspect: record.crashes.get(suspect, 0) + 1}
    verdicts = dict(record.verdicts)
    if record.hung_seconds:
        verdicts[suspect] = f"timed out: no progress for {record.hung_seconds:g} s (--video-timeout)"
    elif crashes[suspect] >= _CRASHES_MOST:
        verdicts[suspect] = f"crashed or froze its decoder: {_CRASHES_MOST} times, when decoded alone"
    return replace(record, crashes=crashes, verdicts=verdicts)


class Supervisor:
    """Lets a process's attempts run together, and careful ones alone. Ends it when a video makes no progress."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout = timeout_seconds
        self._running: list[Attempt] = []
        self._careful_waiting = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def admit(self, attempt: Attempt) -> Iterator[None]:
        def may_run() -> bool:
            if attempt.is_careful:
                return not self._running
            return not self._careful_waiting and not any(other.is_careful for other in self._running)

        with self._changed:
            self._careful_waiting += attempt.is_careful
            self._changed.wait_for(may_run)
            self._careful_waiting -= attempt.is_careful
            self._running.append(attempt)
        try:
            attempt.begin()
            yield
        finally:
            with self._changed:
                self._running.remove(attempt)
                self._changed.notify_all()

    def _watch(self) -> None:
        with open(os.devnull, "w") as nowhere:
            while pulse.longest_silence() < self._timeout:
                # A hang that holds the interpreter's lock stops this thread too. This timer needs no lock.
                faulthandler.dump_traceback_later(min(self._timeout + _GRACE_SECONDS, 1e6), exit=True, file=nowhere)
                time.sleep(min(self._timeout / 4, 1))
            for attempt in list(self._running):
                with suppress(JobError):
                    attempt.note_hang(self._timeout)
            os._exit(1)


def end_with_parent() -> None:
    """A worker whose parent was killed would go on until its work ends."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
