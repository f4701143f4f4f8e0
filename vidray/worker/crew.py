"""Decoding processes on this machine, without Ray. One that dies is replaced, and the order that killed it is named."""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from ..errors import JobError
from ..machine import search_path_variables
from ..plan.resources import crew_orders_at_once
from ..settings import ActorOptions
from ..storage.location import Storage

READY = "ready"  # a process's first message
# The processes are the parallelism, and a library's own threads would only cost memory.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_started_early: list["_Member"] = []


@dataclass(frozen=True)
class CrewSetup:
    storage: Storage
    cores: int
    processes: int
    gpu: int | None
    options: ActorOptions
    keep_on_gpu: bool = False
    fills_batches: bool = False  # so one slow answer holds up those after it

    @property
    def threads(self) -> int:
        """In each process. Each works on one order."""
        return 1 if self.gpu is None else crew_orders_at_once(self.cores, self.processes)


class Handler(NamedTuple):
    """The class that answers orders in each process. It goes by name, so that the parent need not load FFmpeg."""

    name: str  # as "module:Class"
    arguments: tuple[Any, ...]


class Envelope(NamedTuple):
    key: int
    content: Any  # an order, or its answer
    alone: bool = False  # nothing else may run beside this order, since it may have crashed its process


class Crashed(NamedTuple):
    """In the place of an answer."""

    cause: str


class Crew:
    def __init__(self, setup: CrewSetup, handler: Handler, descriptors: tuple[int, ...] = ()) -> None:
        """Each process makes one handler, which it calls with each order and its decoders for the answer."""
        self._setup = setup
        self._handler = handler
        self._descriptors = descriptors
        self._members: list[_Member] = []
        try:
            for _ in range(setup.processes):
                self._members.append(self._start_member())
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._members)

    def backlog(self, member: int) -> int:
        return len(self._members[member].unanswered)

    def send(self, member: int, key: int, order: Any) -> None:
        self._members[member].send(Envelope(key, order))

    def answers(self, timeout_seconds: float | None) -> Iterator[tuple[int, Any]]:
        """Those that have come, each with its order's key, after waiting so long for the first."""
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
            if isinstance(message, Warning):
                warnings.warn(message, stacklevel=1)
            elif message == READY:
                member.is_ready = True
            else:
                del member.unanswered[message.key]
                yield message.key, message.content

    def wait_until_one_is_ready(self) -> None:
        """Raises what keeps the processes from starting."""
        while not any(member.is_ready for member in self._members):
            list(self.answers(None))

    def close(self) -> None:
        for member in self._members:
            member.process.kill()
        for member in self._members:
            member.end()

    def _start_member(self) -> "_Member":
        member = _started_early.pop() if _started_early and not self._descriptors else _Member(self._descriptors)
        member.tell((self._setup, self._handler))
        return member

    def _replace(self, index: int) -> Iterator[tuple[int, Crashed]]:
        """Its orders are done again one at a time. A second death is then the fault of the oldest."""
        dead = self._members[index]
        dead.end()
        if not dead.is_ready:
            raise JobError(f"a decoding process ended with status {dead.process.returncode} as it started")
        self._members[index] = self._start_member()
        orders = list(dead.unanswered.values())
        if orders and orders[0].alone:
            limit = f"{self._setup.options.video_timeout:g} s (video_timeout)"
            yield orders.pop(0).key, Crashed(f"crashed its decoder, or made no progress for {limit}")
        for order in orders:
            self._members[index].send(order._replace(alone=True))


@contextmanager
def head_start(handler_name: str) -> Iterator[None]:
    """Start the first process of a crew that this block will make. It loads its modules while the caller does."""
    _started_early.append(_Member((), handler_name))
    try:
        yield
    finally:
        while _started_early:
            _started_early.pop().end()


class _Member:
    """A fresh interpreter. A fork could not use CUDA, and multiprocessing would run the user's script again."""

    def __init__(self, descriptors: tuple[int, ...], *early_names: str) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "vidray.worker.crew_member", str(theirs.fileno()), *early_names],
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *descriptors),
                env=os.environ | _ONE_THREAD | search_path_variables(),
                process_group=0,  # Ctrl-C is for the parent, which ends its processes itself
            )
        self.is_ready = False
        self.unanswered: dict[int, Envelope] = {}  # by key, the oldest first

    def send(self, order: Envelope) -> None:
        self.unanswered[order.key] = order
        self.tell(order)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def tell(self, message: object) -> None:
        with suppress(ConnectionError):  # its death shows when its answer is read
            self.connection.send(message)
