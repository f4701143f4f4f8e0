"""Calls into the libraries that come with NVIDIA's driver."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

CUDA = "libcuda.so.1"
CUVID = "libnvcuvid.so.1"
ENCODE = "libnvidia-encode.so.1"
NVML = "libnvidia-ml.so.1"


class NvidiaError(OSError):
    """One of those calls has failed."""

    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} failed with status {status}")
        self.status = status


def call(library: str, function: str, *arguments: Any) -> None:
    status = find_function(library, function)(*arguments)
    if status:
        raise NvidiaError(function, status)


@cache
def find_function(library: str, function: str) -> Any:
    return ctypes.CDLL(library)[function]


@contextmanager
def in_context(gpu: int) -> Iterator[None]:
    """On any thread, use the card's one CUDA context, which CuPy and PyTorch use too."""
    call(CUDA, "cuCtxPushCurrent_v2", _primary_context(gpu))
    try:
        yield
    finally:
        call(CUDA, "cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


@cache
def _primary_context(gpu: int) -> ctypes.c_void_p:
    context = ctypes.c_void_p()
    call(CUDA, "cuInit", 0)
    call(CUDA, "cuDevicePrimaryCtxRetain", ctypes.byref(context), gpu)
    return context
