"""Single out a video that crashes or hangs its process.

Ray retries a task whose actor died, for ever and without naming the input. So a unit records each attempt in the
output before it starts. Finding its own record means that the last attempt died, and the unit is then done with care:
alone in its actor, one video at a time, naming each in the record first. A video that was named at two deaths, or
at one hang, is recorded as failed without being opened again.
"""

import faulthandler
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .. import pulse
from ..errors import JobError
from ..format.files import to_json
from ..ledger.ledger import Ledger

_CRASHES_MOST = 2
_UNEXPLAINED_DEATHS_MOST = 8
_GRACE_SECONDS = 10


class Attempt:
    def __init__(self, ledger: Ledger, unit: int, generation: int, node: str, is_alive: Callable[[str], bool]) -> None:
        self._ledger = ledger
        self._file = ledger.attempts_file(unit)
        record = json.loads(self._file.read_if_present() or b"{}")
        self._crashes: dict[str, int] = record.get("crashes", {})
        self._verdicts: dict[str, str] = record.get("verdicts", {})
        # A death in an earlier run, or together with a whole node, says nothing about a video.
        self.is_careful = record.get("run") == generation and (record["node"] == node or is_alive(record["node"]))
        deaths = record.get("deaths", 0) if record.get("run") == generation else 0
        if self.is_careful and record["suspect"] is not None:
            self._blame(str(record["suspect"]), record.get("hung_seconds"))
        elif self.is_careful:
            deaths += 1
            if deaths >= _UNEXPLAINED_DEATHS_MOST:
                raise JobError(f"actors died {deaths} times in work unit {unit}, outside any video; is memory short?")
        self._record: dict[str, Any] = {"run": generation, "node": node, "deaths": deaths, "suspect": None}

    def begin(self) -> None:
        """Not before the unit runs: while it waits for its turn, a death is another unit's."""
        self._save()

    def verdicts(self) -> dict[int, str]:
        return {int(position): why for position, why in self._verdicts.items()}

    def suspect(self, position: int | None) -> None:
        if self.is_careful:
            self._record["suspect"] = position
            self._save()

    def note_hang(self, seconds: float) -> None:
        self._record["hung_seconds"] = seconds
        self._save()

    def _blame(self, suspect: str, hung_seconds: float | None) -> None:
        self._crashes[suspect] = self._crashes.get(suspect, 0) + 1
        if hung_seconds:
            self._verdicts[suspect] = f"timed out: no progress for {hung_seconds:g} s (--video-timeout)"
        elif self._crashes[suspect] >= _CRASHES_MOST:
            self._verdicts[suspect] = f"crashed or froze its actor: {_CRASHES_MOST} times, when decoded alone"

    def _save(self) -> None:
        record = {**self._record, "crashes": self._crashes, "verdicts": self._verdicts}
        self._file.write(to_json(record), self._ledger.staging)


class Supervisor:
    """Lets an actor's units run together, and careful ones alone. Ends the process when a video makes no progress."""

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
