"""A loader's worker process. It takes orders from a socket, and answers each when its samples are in their slots."""

import gc
import os
import sys
import threading
import traceback
from importlib import import_module
from multiprocessing.connection import Connection
from queue import Queue

from ..errors import JobError, VidrayError
from ..extract.blame import SpoiltGpu
from ..extract.events import Assembled, Request, Settled
from ..extract.stream import clip_stream
from ..extract.tools import Tools
from ..storage.location import Location
from ..video.cuda.device import limit_work_queues, shrink_context, sleep_while_waiting
from ..video.scheduler import OnThisThread
from ..worker.supervision import Supervisor, end_with_parent
from ..worker.tuning import tune_process
from .draws import Choice
from .memory import ProbeMemory
from .messages import READY, Decoded, Order, Reply, WorkerSetup
from .slot_sink import SlotSink


class _Worker:
    def __init__(self, connection: Connection, setup: WorkerSetup) -> None:
        self._connection = connection
        self._setup = setup
        if setup.gpu is not None:
            limit_work_queues(setup.share_of_card)
            sleep_while_waiting(setup.gpu)
            import_module("cupy").cuda.runtime.setDevice(setup.gpu)
            shrink_context()
        self._ring = setup.ring.open()
        self._memory = ProbeMemory(setup.rules.clips.corrections, setup.remembered_bytes)
        self._orders = Queue[Order]()
        self._sending = threading.Lock()
        for _ in range(setup.threads):
            decoders = OnThisThread(setup.gpu, keep_on_gpu=setup.ring.is_on_gpu)
            threading.Thread(target=self._serve, args=(decoders,), daemon=True).start()

    def take_orders(self) -> None:
        while True:
            order = self._connection.recv()
            if order.alone:
                self._orders.join()
            self._orders.put(order)
            if order.alone:
                self._orders.join()

    def _serve(self, decoders: OnThisThread) -> None:
        if self._setup.gpu is not None:
            import_module("cupy").cuda.runtime.setDevice(self._setup.gpu)
        while True:
            order = self._orders.get()
            answer: Reply | VidrayError
            try:
                answer = self._decode(order, decoders)
            except SpoiltGpu:
                traceback.print_exc()
                os._exit(1)  # the loader starts a new process
            except Exception as error:
                answer = self._as_failure(error)
            with self._sending:
                self._connection.send(answer)
            self._orders.task_done()

    def _decode(self, order: Order, decoders: OnThisThread) -> Reply:
        settings = self._setup.rules.clips
        location = Location(self._setup.storage, order.uri, order.detail)
        choice = Choice(self._setup.rules, order)
        slots = [self._ring[(order.position + index) % len(self._ring)] for index in range(len(order.crops))]
        known = self._memory.take(location)
        request = Request(order.entry, location, select=choice.select)
        *events, settled = clip_stream(
            [request], settings, Tools(decoders, known.probes), SlotSink(slots, settings.pixels)
        )
        assert isinstance(settled, Settled)
        if not settled.selection:
            return Reply(order.position, [], str(settled.error))
        self._memory.keep(location, known, len(settled.selection.video.timeline))
        clip = next(event for event in reversed(events) if isinstance(event, Assembled))
        facts = clip.facts
        samples = [Decoded(facts["frame_numbers"], facts["timestamps"], draw, clip.fields) for draw in choice.draws]
        return Reply(order.position, samples, settled.damage)

    def _as_failure(self, error: Exception) -> JobError:
        if isinstance(error, VidrayError):
            return JobError(str(error))
        return JobError(
            self._setup.storage.scrub(f"a loader's worker failed: {''.join(traceback.format_exception(error))}")
        )


def main() -> None:
    end_with_parent()
    tune_process()
    connection = Connection(int(sys.argv[1]))
    try:
        setup: WorkerSetup = connection.recv()
        setup.storage.export_variables()
        worker = _Worker(connection, setup)
        Supervisor(setup.video_timeout)
        gc.freeze()
        connection.send(READY)
        worker.take_orders()
    except (EOFError, ConnectionError):  # the loader is gone
        os._exit(0)


if __name__ == "__main__":
    main()
