"""One job at a time on an output.

A claim is the file _job/lease/N.json, made only if it does not exist, and the highest N holds. The holder rewrites its
file as a heartbeat. A waiting job watches for changes with its own clock, so clocks need not agree. Actors check
before each write that no file N+1 has appeared, which stops a job that was only paused.
"""

import fcntl
import json
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ..errors import JobError
from ..format.files import JOB_FOLDER, to_json
from ..storage.location import Location

HEARTBEAT_SECONDS = 10
LAPSE_SECONDS = 45
_STAGING = f"{JOB_FOLDER}/lease/staging"
_PROGRESS = f"{JOB_FOLDER}/lease/progress.json"


@dataclass(frozen=True)
class Claim:
    """The right to write to an output, which a later job may take over."""

    output: Location
    generation: int

    @property
    def file(self) -> Location:
        return self.output / f"{JOB_FOLDER}/lease/{self.generation}.json"

    def check(self) -> None:
        if Claim(self.output, self.generation + 1).file.read_if_present() is not None:
            raise JobError(f"another job has taken over {self.output}", resumable=False)

    def note_progress(self, progress: dict[str, Any]) -> None:
        """For `vidray info`."""
        note = {"generation": self.generation, "written": time.time(), "progress": progress}
        (self.output / _PROGRESS).write(to_json(note), self.output / _STAGING)


def noted_progress(output: Location) -> dict[str, Any] | None:
    """That of the job that is writing to the output, if one is."""
    with suppress(ValueError):  # from a file that is not there
        note = json.loads((output / _PROGRESS).read_if_present() or b"")
        holder = json.loads(Claim(output, note["generation"]).file.read_if_present() or b"")
        has_ended = holder.get("released") or _is_alive_here(holder["token"]) is False
        if not has_ended and time.time() - note["written"] < LAPSE_SECONDS:
            return dict(note["progress"])
    return None


@contextmanager
def lease(output: Location, tell: Callable[[str], None]) -> Iterator[Claim]:
    holder = {"token": uuid.uuid4().hex, "host": socket.gethostname(), "pid": os.getpid()}
    staging = output / _STAGING
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(JobError):  # the job's own writes will report a store that stays down
                claim.file.write(to_json({**holder, "beat": time.time()}), staging)

    with _sign_of_life(str(holder["token"])):
        try:
            claim = _acquire(output, holder, tell)
        except BaseException:
            _remove_sign_of_life(str(holder["token"]))
            raise
        heartbeat = threading.Thread(target=beat, daemon=True)
        heartbeat.start()
        try:
            yield claim
        finally:
            stop.set()
            heartbeat.join(HEARTBEAT_SECONDS)
            with suppress(JobError):
                claim.file.write(to_json({**holder, "released": True}), staging)
                _remove_sign_of_life(str(holder["token"]))


def _acquire(output: Location, holder: dict[str, Any], tell: Callable[[str], None]) -> Claim:
    while True:
        names = (output / f"{JOB_FOLDER}/lease").children()
        latest = max((int(name[:-5]) for name in names if re.fullmatch(r"\d+\.json", name)), default=0)
        dead = _wait_until_free(Claim(output, latest), tell) if latest else None
        claim = Claim(output, latest + 1)
        if claim.file.create(to_json(holder)):
            if dead:
                _remove_sign_of_life(dead)
            return claim


def _wait_until_free(claim: Claim, tell: Callable[[str], None]) -> str | None:
    """Gives the holder's token if it died on this host."""
    first_seen = claim.file.read_if_present()
    deadline = time.monotonic() + LAPSE_SECONDS
    told = False
    while time.monotonic() < deadline:
        seen = claim.file.read_if_present()
        holder = {}
        with suppress(ValueError):
            holder = json.loads(seen or b"")
        alive_here = _is_alive_here(str(holder.get("token")))
        if holder.get("released") or alive_here is False:
            return str(holder.get("token")) if alive_here is False else None
        if alive_here or seen != first_seen:
            who = f"process {holder.get('pid')} on {holder.get('host')}"
            raise JobError(
                f"another job is writing to {claim.output} ({who}); wait for it, or stop it", resumable=False
            )
        if not told:
            tell(f"Waiting up to {LAPSE_SECONDS} s for an earlier job's claim on {claim.output} to lapse")
            told = True
        time.sleep(1)
    return None


# The kernel drops a lock when its process dies, so on one host a dead job is known at once, whoever has its pid now.
def _lock_path(token: str) -> str:
    return f"/tmp/vidray-{token}.lock"


@contextmanager
def _sign_of_life(token: str) -> Iterator[None]:
    try:
        file = open(_lock_path(token), "w")  # noqa: SIM115
    except OSError:  # then a later job waits for the lapse
        yield
        return
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def _remove_sign_of_life(token: str) -> None:
    with suppress(OSError):
        os.unlink(_lock_path(token))


def _is_alive_here(token: str) -> bool | None:
    if not re.fullmatch("[0-9a-f]{32}", token):
        return None
    try:
        with open(_lock_path(token)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
