"""The first GPU's facts, from the driver's own library. Starting nvidia-smi again and again would disturb a job."""

import ctypes
from functools import cache

from vidray.video.cuda.card import ask_nvml


def name() -> str:
    text = ctypes.create_string_buffer(96)
    ask_nvml("nvmlDeviceGetName", _handle(), text, len(text))
    return text.value.decode()


def used_bytes() -> int:
    total_free_used = (ctypes.c_ulonglong * 3)()
    ask_nvml("nvmlDeviceGetMemoryInfo", _handle(), total_free_used)
    return int(total_free_used[2])


def decoder_percent() -> int:
    percent = ctypes.c_uint()
    period = ctypes.c_uint()
    ask_nvml("nvmlDeviceGetDecoderUtilization", _handle(), ctypes.byref(percent), ctypes.byref(period))
    return percent.value


@cache
def _handle() -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    ask_nvml("nvmlInit_v2")
    ask_nvml("nvmlDeviceGetHandleByIndex_v2", 0, ctypes.byref(handle))
    return handle
