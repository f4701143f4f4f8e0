"""The first GPU's facts, from the driver's own library. Starting nvidia-smi again and again would disturb a job."""

import ctypes
from functools import cache
from typing import Any


def name() -> str:
    text = ctypes.create_string_buffer(96)
    _ask("nvmlDeviceGetName", _handle(), text, len(text))
    return text.value.decode()


def used_bytes() -> int:
    total_free_used = (ctypes.c_ulonglong * 3)()
    _ask("nvmlDeviceGetMemoryInfo", _handle(), total_free_used)
    return int(total_free_used[2])


def decoder_percent() -> int:
    percent = ctypes.c_uint()
    period = ctypes.c_uint()
    _ask("nvmlDeviceGetDecoderUtilization", _handle(), ctypes.byref(percent), ctypes.byref(period))
    return percent.value


@cache
def _handle() -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _ask("nvmlInit_v2")
    _ask("nvmlDeviceGetHandleByIndex_v2", 0, ctypes.byref(handle))
    return handle


def _ask(function: str, *arguments: Any) -> None:
    status = ctypes.CDLL("libnvidia-ml.so.1")[function](*arguments)
    if status:
        raise RuntimeError(f"{function} failed with status {status}")
