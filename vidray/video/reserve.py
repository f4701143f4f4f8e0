"""The right to open all reserve lanes. Few actors on a card hold it at once, which bounds the job's GPU memory."""

import os
import socket
from contextlib import suppress

HOLDERS_MOST = 4


class Permit:
    """An abstract socket's name: only one process can bind it, it is free once that dies, and it leaves no file."""

    def __init__(self, gpu: int | None) -> None:
        self._card = f"{os.environ.get('CUDA_VISIBLE_DEVICES', '')[:50]}/{gpu}"
        self._held: socket.socket | None = None

    def try_to_take(self) -> bool:
        if self._held:
            return True
        holder = socket.socket(socket.AF_UNIX)
        for number in range(HOLDERS_MOST):
            with suppress(OSError):
                holder.bind(f"\0vidray/reserve/{self._card}/{number}")
                self._held = holder
                return True
        holder.close()
        return False

    def give_back(self) -> None:
        if self._held:
            self._held.close()
            self._held = None
