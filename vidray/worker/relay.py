"""A worker's output is out of the user's sight, so its warnings are passed to the process that started it."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

OUTAGE_TOPIC = "outage"  # each thread that meets one names its own file, and one warning is enough
_PACKAGE = str(Path(__file__).parents[1])


class _Sender(logging.Handler):
    def __init__(self, send: Callable[[str], object]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(record.getMessage())


def relay_warnings(send: Callable[[str], object]) -> None:
    """From now on, vidray's own warnings go to `send`. Those of other libraries are shown as before."""
    show = warnings.showwarning

    def show_or_send(message: Warning | str, category: type[Warning], filename: str, *more: Any) -> None:
        if category is UserWarning and filename.startswith(_PACKAGE):
            send(str(message))
        else:
            show(message, category, filename, *more)

    warnings.showwarning = show_or_send  # type: ignore[assignment]
    logging.getLogger("vidray").addHandler(_Sender(send))
