"""Which worker gets which order.

A worker remembers the files that it has probed, so a file should go to the same one in every epoch. But videos differ
in cost, and a batch waits for its slowest. So a worker is given only a little more than it can start on, and one that
has nothing of its own takes the oldest order of another.
"""

from collections import deque

import numpy as np

from ..storage.uris import protocol_of
from ..worker.crew import Crew
from .messages import Order

_NOBODY = -1
_WAITING_IN_A_WORKER = 2  # so that it need not wait for its next order
_ENTRIES_FOR_EACH_WORKER = 8  # with fewer, a worker for each remote file would leave some idle


class Dealer:
    def __init__(self, crew: Crew, orders_at_once: int, entries: int) -> None:
        self._crew = crew
        self._room = orders_at_once + _WAITING_IN_A_WORKER
        self._owners = np.full(entries, _NOBODY, np.int16)
        self._keeps_remote_files = entries >= _ENTRIES_FOR_EACH_WORKER * len(crew)
        # By owner, each the oldest first. The last, at the index _NOBODY, is for files that none has seen.
        self._waiting = [deque[Order]() for _ in range(len(crew) + 1)]

    def add(self, order: Order) -> None:
        self._waiting[self._owners[order.video_id]].append(order)

    def clear(self) -> None:
        """Drop the orders that are not sent yet."""
        for queue in self._waiting:
            queue.clear()

    def deal(self) -> None:
        """Send orders to the workers that have room, the idlest first."""
        for backlog in range(min(map(self._crew.backlog, range(len(self._crew)))), self._room):
            for worker in range(len(self._crew)):
                order = self._next_for(worker) if self._crew.backlog(worker) <= backlog else None
                if order:
                    if self._owners[order.video_id] == _NOBODY:
                        self._owners[order.video_id] = worker
                    self._crew.send(worker, order.position, order)

    def _next_for(self, worker: int) -> Order | None:
        queues = [queue for queue in (self._waiting[worker], self._waiting[_NOBODY]) if queue]
        queues = queues or [queue for queue in self._waiting if queue and self._may_move(queue[0])]
        return min(queues, key=lambda queue: queue[0].position).popleft() if queues else None

    def _may_move(self, order: Order) -> bool:
        """Probing a remote file again would cost more than the wait."""
        return protocol_of(order.uri) == "file" or not self._keeps_remote_files
