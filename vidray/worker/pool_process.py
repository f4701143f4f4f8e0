"""One process of a pool. It takes calls from a socket, and answers each from one of its threads."""

import gc
import os
import sys
import threading
import traceback
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from queue import SimpleQueue

from ..errors import JobError, VidrayError
from ..extract.blame import SpoiltGpu
from ..plan.resources import plan_process_lanes
from ..video.scheduler import Decoders, OnThisThread
from .preparation import lanes_on_card, tune_process
from .process_pool import READY, Answer, Call, Handler, ProcessSetup
from .relay import relay_warnings
from .supervision import Attempt, AttemptRecord, Supervisor, end_with_parent


class _Server:
    """Answers the parent's calls with one handler."""

    def __init__(self, connection: Connection, setup: ProcessSetup, handler: Handler) -> None:
        self._connection = connection
        self._setup = setup
        self._sending = threading.Lock()
        setup.storage.export_variables()
        relay_warnings(lambda text: self.send(UserWarning(text)))
        self._decoders = _decoders_for(setup)
        self._handler = resolve_name(handler.name)(*handler.arguments)
        self._calls = SimpleQueue[Call]()
        self._supervisor = Supervisor(setup.options.video_timeout)
        for _ in range(setup.threads):
            threading.Thread(target=self._serve, daemon=True).start()
        gc.freeze()

    def take_calls(self) -> None:
        while True:
            self._calls.put(self._connection.recv())

    def send(self, message: object) -> None:
        try:
            with self._sending:
                self._connection.send(message)
        except ConnectionError:  # the parent is gone
            os._exit(0)

    def _serve(self) -> None:
        if self._setup.gpu is not None:
            import_module("cupy").cuda.runtime.setDevice(self._setup.gpu)
        while True:
            self.send(self._answer(self._calls.get()))

    def _answer(self, call: Call) -> Answer | JobError:
        def save(record: AttemptRecord) -> None:
            if call.earlier:
                self.send(Answer(call.key, record))

        try:
            attempt = Attempt(call.earlier, save)
            with self._supervisor.admit(attempt):
                value = self._handler(call.argument, self._decoders, attempt)
                attempt.suspect(None)
            return Answer(call.key, value)
        except SpoiltGpu:
            traceback.print_exc()
            os._exit(1)  # the pool starts a new process
        except VidrayError as error:
            return JobError(str(error))
        except Exception:
            return JobError(self._setup.storage.scrub(f"a decoding process failed: {traceback.format_exc()}"))


def _decoders_for(setup: ProcessSetup) -> Decoders:
    if setup.gpu is None:
        return OnThisThread(None)
    plan = partial(plan_process_lanes, setup.cores, setup.processes, fills_batches=setup.fills_batches)
    return lanes_on_card(setup.gpu, 1 / setup.processes, plan, setup.options.nvdec, setup.keep_on_gpu)


def _received_setup(connection: Connection) -> tuple[ProcessSetup, Handler]:
    sys.path += [folder for folder in connection.recv() if folder not in sys.path]
    try:
        setup, handler = connection.recv()
    except (ImportError, AttributeError) as error:
        raise JobError(
            f"a worker cannot load a class ({error}); put it in a module of its own", resumable=False
        ) from None
    return setup, handler


def main() -> None:
    end_with_parent()
    tune_process()
    descriptor, *early_names = sys.argv[1:]
    for name in early_names:
        resolve_name(name)
    connection = Connection(int(descriptor))
    try:
        server = _Server(connection, *_received_setup(connection))
        server.send(READY)
        server.take_calls()
    except JobError as error:
        connection.send(error)
    except (EOFError, ConnectionError):  # the parent is gone
        os._exit(0)


if __name__ == "__main__":
    main()
