"""Ask NVIDIA's own libraries about a card: what NVDEC can decode, how busy it is, and how much memory is free."""

import ctypes
import uuid
from contextlib import suppress
from functools import cache
from typing import Any

from .libraries import CUDA, CUVID, NVML, call, in_context

# By their numbers in the Video Codec SDK.
CODECS = {
    "h264": 4,
    "hevc": 8,
    "av1": 11,
    "vp9": 10,
    "vp8": 9,
    "mpeg4": 2,
    "mpeg2video": 1,
    "mpeg1video": 0,
    "mjpeg": 5,
}
CHROMA_FORMATS = {"420": 1, "422": 2, "444": 3}
# CUDA's numbers for a card's attributes.
_COMPUTE_MODE = 20
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


class Capabilities(ctypes.Structure):
    """The SDK's CUVIDDECODECAPS. The first three fields are the question."""

    _fields_ = (
        ("codec", ctypes.c_int),
        ("chroma_format", ctypes.c_int),
        ("bits_above_8", ctypes.c_uint),
        ("reserved", ctypes.c_uint * 3),
        ("is_supported", ctypes.c_ubyte),
        ("engines", ctypes.c_ubyte),
        ("output_formats", ctypes.c_ushort),
        ("max_width", ctypes.c_uint),
        ("max_height", ctypes.c_uint),
        ("max_macroblocks", ctypes.c_uint),
        ("min_width", ctypes.c_ushort),
        ("min_height", ctypes.c_ushort),
        ("unused", ctypes.c_uint * 11),
    )


@cache
def capabilities(gpu: int, codec: str, chroma: str, bits: int) -> Capabilities:
    answer = Capabilities(CODECS[codec], CHROMA_FORMATS[chroma], bits - 8)
    with in_context(gpu):
        call(CUVID, "cuvidGetDecoderCaps", ctypes.byref(answer))
    return answer


def count_engines(gpu: int) -> int:
    """None at all if the card cannot be asked."""
    with suppress(OSError):
        card = capabilities(gpu, "h264", "420", 8)
        return max(int(card.engines), 1) if card.is_supported else 0
    return 0


@cache
def compute_capability(gpu: int) -> tuple[int, int]:
    return _attribute(gpu, _CAPABILITY_MAJOR), _attribute(gpu, _CAPABILITY_MINOR)


def is_exclusive(gpu: int) -> bool:
    """Whether the card takes only one process at a time."""
    return bool(_attribute(gpu, _COMPUTE_MODE))


def _attribute(gpu: int, number: int) -> int:
    value = ctypes.c_int()
    call(CUDA, "cuInit", 0)
    call(CUDA, "cuDeviceGetAttribute", ctypes.byref(value), number, gpu)
    return value.value


def least_free_bytes() -> int | None:
    """On the fullest of the cards that this process sees, or None if the driver does not tell. It makes no context."""
    with suppress(OSError):
        count = ctypes.c_int()
        call(CUDA, "cuInit", 0)
        call(CUDA, "cuDeviceGetCount", ctypes.byref(count))
        return min(filter(None, map(free_bytes, range(count.value))), default=None)
    return None


def nvdec_busy_share(gpu: int) -> float | None:
    """Of the last moments, from 0 to 1, or None if the driver does not tell."""
    percent = ctypes.c_uint()
    period = ctypes.c_uint()
    with suppress(OSError):
        ask_nvml("nvmlDeviceGetDecoderUtilization", nvml_handle(gpu), ctypes.byref(percent), ctypes.byref(period))
        return percent.value / 100
    return None


def ask_nvml(function: str, *arguments: Any) -> None:
    call(NVML, function, *arguments)


@cache
def nvml_handle(gpu: int) -> ctypes.c_void_p:
    """CUDA and NVML number the cards differently, and agree on their UUIDs."""
    identity = ctypes.create_string_buffer(16)
    call(CUDA, "cuInit", 0)
    call(CUDA, "cuDeviceGetUuid_v2", identity, gpu)
    handle = ctypes.c_void_p()
    ask_nvml("nvmlInit_v2")
    ask_nvml("nvmlDeviceGetHandleByUUID", f"GPU-{uuid.UUID(bytes=identity.raw)}".encode(), ctypes.byref(handle))
    return handle


def free_bytes(gpu: int) -> int | None:
    """For a part of a card (MIG), of which NVML does not tell, all that the part has. None if CUDA does not either."""
    total_free_used = (ctypes.c_ulonglong * 3)()
    with suppress(OSError):
        ask_nvml("nvmlDeviceGetMemoryInfo", nvml_handle(gpu), total_free_used)
        return int(total_free_used[1])
    total = ctypes.c_size_t()
    with suppress(OSError):
        call(CUDA, "cuDeviceTotalMem_v2", ctypes.byref(total), gpu)
        return total.value
    return None
