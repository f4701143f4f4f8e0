"""Hear NVDEC's reports of damage.

PyNvVideoCodec conceals a broken picture, and says so only through C's printf. While a decoder works, C's `stdout`
therefore points to a stream of ours, whose callback runs in the thread that printed. Other text is passed on, and
Python's own output never comes this way.
"""

import atexit
import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_REPORT = b"Decode Error occurred"
_UNBUFFERED = 2
_Write = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class _Callbacks(ctypes.Structure):
    _fields_ = (("read", ctypes.c_void_p), ("write", _Write), ("seek", ctypes.c_void_p), ("close", ctypes.c_void_p))


class _Reports(threading.local):
    heard = False


reports = _Reports()


def _write(_cookie: int, address: int, size: int) -> int:
    text = ctypes.string_at(address, size)
    if _REPORT in text:
        reports.heard = True
    else:
        with suppress(OSError):
            os.write(1, text)
    return size


_libc = ctypes.CDLL(None)
_libc.fopencookie.restype = ctypes.c_void_p
_libc.fopencookie.argtypes = (ctypes.c_void_p, ctypes.c_char_p, _Callbacks)
_callbacks = _Callbacks(write=_Write(_write))
_ours = _libc.fopencookie(None, b"w", _callbacks)
_libc.setvbuf(ctypes.c_void_p(_ours), None, _UNBUFFERED, 0)
_stdout = ctypes.c_void_p.in_dll(_libc, "stdout")
_theirs = _stdout.value
_lock = threading.Lock()
_listeners = 0
atexit.register(setattr, _stdout, "value", _theirs)


@contextmanager
def listening() -> Iterator[None]:
    _count_listeners(1)
    try:
        yield
    finally:
        _count_listeners(-1)


def _count_listeners(change: int) -> None:
    global _listeners
    with _lock:
        _listeners += change
        _stdout.value = _ours if _listeners else _theirs
