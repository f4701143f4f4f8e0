"""One process of a crew. It takes orders from a socket, and answers each from one of its threads."""

import gc
import os
import sys
import threading
import traceback
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from queue import Queue

from ..errors import JobError, VidrayError
from ..extract.blame import SpoiltGpu
from ..plan.resources import plan_crew_lanes
from ..video.scheduler import Decoders, OnThisThread
from .crew import READY, CrewSetup, Envelope, Handler
from .preparation import lanes_on_card
from .relay import relay_warnings
from .supervision import Supervisor, end_with_parent
from .tuning import tune_process


class _Member:
    def __init__(self, connection: Connection, setup: CrewSetup, handler: Handler) -> None:
        self._connection = connection
        self._setup = setup
        self._sending = threading.Lock()
        setup.storage.export_variables()
        relay_warnings(lambda text: self.send(UserWarning(text)))
        self._decoders = _decoders_for(setup)
        self._handler = resolve_name(handler.name)(*handler.arguments)
        self._orders = Queue[Envelope]()
        for _ in range(setup.threads):
            threading.Thread(target=self._serve, daemon=True).start()
        Supervisor(setup.options.video_timeout)
        gc.freeze()

    def take_orders(self) -> None:
        while True:
            order = self._connection.recv()
            if order.alone:
                self._orders.join()
            self._orders.put(order)
            if order.alone:
                self._orders.join()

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
            self.send(self._answer(self._orders.get()))
            self._orders.task_done()

    def _answer(self, order: Envelope) -> Envelope | JobError:
        try:
            return Envelope(order.key, self._handler(order.content, self._decoders))
        except SpoiltGpu:
            traceback.print_exc()
            os._exit(1)  # the crew starts a new process
        except VidrayError as error:
            return JobError(str(error))
        except Exception:
            return JobError(self._setup.storage.scrub(f"a decoding process failed: {traceback.format_exc()}"))


def _decoders_for(setup: CrewSetup) -> Decoders:
    if setup.gpu is None:
        return OnThisThread(None)
    plan = partial(plan_crew_lanes, setup.cores, setup.processes, fills_batches=setup.fills_batches)
    return lanes_on_card(setup.gpu, 1 / setup.processes, plan, setup.options.nvdec, setup.keep_on_gpu)


def main() -> None:
    end_with_parent()
    tune_process()
    descriptor, *early_names = sys.argv[1:]
    for name in early_names:
        resolve_name(name)
    connection = Connection(int(descriptor))
    try:
        member = _Member(connection, *connection.recv())
        member.send(READY)
        member.take_orders()
    except JobError as error:
        connection.send(error)
    except (EOFError, ConnectionError):  # the parent is gone
        os._exit(0)


if __name__ == "__main__":
    main()
