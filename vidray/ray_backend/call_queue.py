"""The queue in front of a model's process. It has a file of its own, so that its actor imports next to nothing."""

import asyncio
import heapq
from itertools import count
from typing import Any


class CallQueue:
    """Passes calls on, those of the oldest work unit first."""

    def __init__(self, process: Any, concurrency: int) -> None:
        self._process = process
        self._room = concurrency + 1  # one call waits in the process itself, so that the model never waits for this
        self._waiting: list[tuple[float, int, asyncio.Event]] = []
        self._arrivals = count()

    async def call(self, unit_started: float, arguments: list[Any]) -> Any:
        turn = asyncio.Event()
        heapq.heappush(self._waiting, (unit_started, next(self._arrivals), turn))
        self._give_turns()
        await turn.wait()
        try:
            return await self._process.call.remote(*arguments)
        finally:
            self._room += 1
            self._give_turns()

    def _give_turns(self) -> None:
        while self._room and self._waiting:
            self._room -= 1
            heapq.heappop(self._waiting)[-1].set()
