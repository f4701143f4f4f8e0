"""Decoding processes on this machine, without Ray. One that dies is replaced, and its work is tried again."""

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
from ..plan.resources import tasks_at_once
from ..settings import ActorOptions
from ..storage.location import Storage
from .supervision import AttemptRecord

READY = "ready"  # a process's first message
# The processes are the parallelism, and a library's own threads would only cost memory.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_started_early: list["_Process"] = []


@dataclass(frozen=True)
class ProcessSetup:
    """What a pool's processes share, and how they decode."""

    storage: Storage
    cores: int
    processes: int
    gpu: int | None
    options: ActorOptions
    keep_on_gpu: bool = False
    fills_batches: bool = False  # so one slow answer holds up those after it

    @property
    def threads(self) -> int:
        """In each process. Each works on one call."""
        return 1 if self.gpu is None else tasks_at_once(self.cores, self.processes)


class Handler(NamedTuple):
    """The class that answers calls in each process. It goes by name, so that the parent need not load FFmpeg."""

    name: str  # as "module:Class"
    arguments: tuple[Any, ...]


class Call(NamedTuple):
    """Work for a handler."""

    key: int
    argument: Any
    earlier: AttemptRecord | None = None  # if a process has died with it


class Answer(NamedTuple):
    """What a handler gave for a call. While a call is tried with care, its records come in this form too."""

    key: int
    value: Any


class ProcessPool:
    """Processes that each make one handler, and call it with an argument, their decoders and an `Attempt`."""

    def __init__(self, setup: ProcessSetup, handler: Handler, descriptors: tuple[int, ...] = ()) -> None:
        self._setup = setup
        self._handler = handler
        self._descriptors = descriptors
        self._processes: list[_Process] = []
        try:
            for _ in range(setup.processes):
                self._processes.append(self._start_process())
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._processes)

    def backlog(self, process: int) -> int:
        return len(self._processes[process].unanswered)

    def send(self, process: int, key: int, argument: Any) -> None:
        self._processes[process].call(Call(key, argument))

    def answers(self, timeout_seconds: float | None) -> Iterator[Answer]:
        """Those that have come, after waiting so long for the first."""
        readable = wait([process.connection for process in self._processes], timeout_seconds)
        for index, process in enumerate(self._processes):
            if process.connection not in readable:
                continue
            try:
                message = process.connection.recv()
            except (EOFError, ConnectionError):
                self._replace(index)
                continue
            match message:
                case Answer(key, AttemptRecord() as record):
                    if key in process.unanswered:
                        process.unanswered[key] = process.unanswered[key]._replace(earlier=record)
                case Answer(key):
                    del process.unanswered[key]
                    yield message
                case JobError():
                    raise message
                case Warning():
                    warnings.warn(message, stacklevel=1)
                case _:
                    process.is_ready = True

    def wait_until_one_is_ready(self) -> None:
        """Raises what keeps the processes from starting."""
        while not any(process.is_ready for process in self._processes):
            list(self.answers(None))

    def close(self) -> None:
        for process in self._processes:
            process.popen.kill()
        for process in self._processes:
            process.end()

    def _start_process(self) -> "_Process":
        process = _started_early.pop() if _started_early and not self._descriptors else _Process(self._descriptors)
        process.tell(list(map(os.path.abspath, sys.path)))  # the class of a user's processor may lie anywhere on it
        process.tell((self._setup, self._handler))
        return process

    def _replace(self, index: int) -> None:
        dead = self._processes[index]
        dead.end()
        if not dead.is_ready:
            raise JobError(f"a decoding process ended with status {dead.popen.returncode} as it started")
        self._processes[index] = self._start_process()
        for call in dead.unanswered.values():
            # A first attempt sends no record, which would double the messages.
            self._processes[index].call(call._replace(earlier=call.earlier or AttemptRecord()))


@contextmanager
def head_start(handler_name: str) -> Iterator[None]:
    """Start the first process of a pool that this block will make. It loads its modules while the caller does."""
    _started_early.append(_Process((), handler_name))
    try:
        yield
    finally:
        while _started_early:
            _started_early.pop().end()


class _Process:
    """A fresh interpreter. A fork could not use CUDA, and multiprocessing would run the user's script again."""

    def __init__(self, descriptors: tuple[int, ...], *early_names: str) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "vidray.worker.pool_process", str(theirs.fileno()), *early_names],
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *descriptors),
                env=os.environ | _ONE_THREAD | search_path_variables(),
                process_group=0,  # Ctrl-C is for the parent, which ends its processes itself
            )
        self.is_ready = False
        self.unanswered: dict[int, Call] = {}  # by key, the oldest first

    def call(self, call: Call) -> None:
        self.unanswered[call.key] = call
        self.tell(call)

    def end(self) -> None:
        self.popen.kill()
        self.popen.wait()
        self.connection.close()

    def tell(self, message: object) -> None:
        with suppress(ConnectionError):  # its death shows when its answer is read
            self.connection.send(message)
