"""One process of a crew. It takes orders from a socket, and answers each from one of its threads."""

import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable
from importlib import import_module
from multiprocessing.connection import Connection
from queue import Queue
from typing import Any

from ..errors import JobError, VidrayError
from ..extract.blame import SpoiltGpu
from ..video.cuda.device import limit_work_queues, shrink_context, sleep_while_waiting
from ..video.scheduler import OnThisThread
from .crew import READY, CrewSetup, Envelope
from .supervision import Supervisor, end_with_parent
from .tuning import tune_process


class _Member:
    def __init__(self, connection: Connection, setup: CrewSetup, make_handler: Callable[[], Any]) -> None:
        self._connection = connection
        self._setup = setup
        setup.storage.export_variables()
        if setup.gpu is not None:
            limit_work_queues(1 / setup.processes)
            sleep_while_waiting(setup.gpu)
            self._bind_thread()
            shrink_context()
        self._handler = make_handler()
        self._orders = Queue[Envelope]()
        self._sending = threading.Lock()
        for _ in range(setup.threads):
            decoders = OnThisThread(setup.gpu, setup.keep_on_gpu)
            threading.Thread(target=self._serve, args=(decoders,), daemon=True).start()
        Supervisor(setup.video_timeout)
        gc.freeze()

    def take_orders(self) -> None:
        while True:
            order = self._connection.recv()
            if order.alone:
                self._orders.join()
            self._orders.put(order)
            if order.alone:
                self._orders.join()

    def _bind_thread(self) -> None:
        if self._setup.gpu is not None:
            import_module("cupy").cuda.runtime.setDevice(self._setup.gpu)

    def _serve(self, decoders: OnThisThread) -> None:
        self._bind_thread()
        while True:
            message = self._answer(self._orders.get(), decoders)
            try:
                with self._sending:
                    self._connection.send(message)
            except ConnectionError:  # the parent is gone
                os._exit(0)
            self._orders.task_done()

    def _answer(self, order: Envelope, decoders: OnThisThread) -> Envelope | JobError:
        try:
            return Envelope(order.key, self._handler(order.content, decoders))
        except SpoiltGpu:
            traceback.print_exc()
            os._exit(1)  # the crew starts a new process
        except VidrayError as error:
            return JobError(str(error))
        except Exception:
            return JobError(self._setup.storage.scrub(f"a decoding process failed: {traceback.format_exc()}"))


def main() -> None:
    end_with_parent()
    tune_process()
    connection = Connection(int(sys.argv[1]))
    try:
        member = _Member(connection, *connection.recv())
        connection.send(READY)
        member.take_orders()
    except (EOFError, ConnectionError):  # the parent is gone
        os._exit(0)


if __name__ == "__main__":
    main()
