"""Set up a process that does nothing but decode."""

import ctypes
import os
from contextlib import suppress

import psutil

# Parameters of glibc's mallopt.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3


def tune_process() -> None:
    _keep_freed_memory()
    _let_threads_finish_their_turns()


def _keep_freed_memory() -> None:
    """Each passage's decoder frees its frames. Given back to the kernel, they cost the next a fault for each page."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(_MMAP_THRESHOLD, 16 << 20)
        mallopt(_TRIM_THRESHOLD, 48 << 20)


def _let_threads_finish_their_turns() -> None:
    """Lanes wake for every picture. Each time they could push aside a thread that holds the interpreter's lock."""
    for thread in psutil.Process().threads() if hasattr(os, "SCHED_BATCH") else ():
        with suppress(OSError):  # a sandbox may refuse, or the thread is gone
            if os.sched_getscheduler(thread.id) == os.SCHED_OTHER:
                os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))  # new threads inherit it
