"""A loader's worker processes. One that dies is replaced, and the video that killed it is named."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path

from ..errors import JobError
from .messages import READY, Order, Reply, WorkerSetup
from .ring import Ring

_PACKAGE_HOME = str(Path(__file__).parents[2])
# The workers are the parallelism, and a library's own threads would only cost memory.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Crew:
    def __init__(self, setup: WorkerSetup, ring: Ring, processes: int) -> None:
        self.ring = ring
        self._setup = setup
        self._members: list[_Member] = []
        try:
            for _ in range(processes):
                self._members.append(_Member(setup, ring))
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._members)

    def send(self, order: Order, member: int) -> None:
        self._members[member].send(order)

    def replies(self, timeout_seconds: float) -> Iterator[Reply]:
        """Those that have come, after waiting so long for the first."""
        readable = wait([member.connection for member in self._members], timeout_seconds)
        for index, member in enumerate(self._members):
            if member.connection not in readable:
                continue
            try:
                message = member.connection.recv()
            except (EOFError, ConnectionError):
                yield from self._replace(index)
                continue
            if isinstance(message, JobError):
                raise message
            if message == READY:
                member.is_ready = True
            else:
                del member.unanswered[message.position]
                yield message

    def close(self) -> None:
        for member in self._members:
            member.process.kill()
        for member in self._members:
            member.end()
        self.ring.close()

    def _replace(self, index: int) -> Iterator[Reply]:
        """Its orders are done again one at a time. A second death is then the fault of the oldest."""
        dead = self._members[index]
        dead.end()
        if not dead.is_ready:
            raise JobError(f"a loader's worker ended with status {dead.process.returncode} as it started")
        self._members[index] = _Member(self._setup, self.ring)
        orders = list(dead.unanswered.values())
        if orders and orders[0].alone:
            limit = f"{self._setup.video_timeout:g} s (video_timeout)"
            yield Reply(orders.pop(0).position, [], f"crashed its decoder, or made no progress for {limit}")
        for order in orders:
            self.send(replace(order, alone=True), index)


class _Member:
    """A fresh interpreter. A fork could not use CUDA, and multiprocessing would run the user's script again."""

    def __init__(self, setup: WorkerSetup, ring: Ring) -> None:
        self.connection, theirs = Pipe()
        search_path = os.pathsep.join(filter(None, (_PACKAGE_HOME, os.environ.get("PYTHONPATH"))))
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "vidray.loader.process", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *ring.descriptors),
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": search_path},
                process_group=0,  # Ctrl-C is for the loader, which ends its workers itself
            )
        self.is_ready = False
        self.unanswered: dict[int, Order] = {}  # by position, the oldest first
        self._tell(setup)

    def send(self, order: Order) -> None:
        self.unanswered[order.position] = order
        self._tell(order)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def _tell(self, message: object) -> None:
        with suppress(ConnectionError):  # its death shows when its reply is read
            self.connection.send(message)
