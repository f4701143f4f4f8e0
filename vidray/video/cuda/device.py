"""Whether this machine's GPU can be used, found out without loading CuPy or making a CUDA context."""

import ctypes
import os
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import distributions
from importlib.util import find_spec
from math import ceil
from typing import Any

from ...errors import UsageError
from .card import capabilities, compute_capability
from .libraries import CUDA, CUVID, ENCODE, NvidiaError

_CONTAINER_FIX = "in a container set NVIDIA_DRIVER_CAPABILITIES=compute,utility,video, else install the whole driver"
CUDA_OUT_OF_MEMORY = 2
_NOT_INITIALIZED = 3
_NO_DEVICE = 100
_FORK_FIX = "CUDA does not survive a fork; start processes with spawn, as by multiprocessing_context='spawn'"
_ARRAY_LIBRARIES = ("torch", "numpy", "cupy")
_HIDDEN_CARDS_FIX = "a container that gets one card of several can cause this: give it all, or change the driver"
# CUDA's default for a process; about one for each lane.
_USUAL_WORK_QUEUES = 8
_WORK_QUEUES_ON_A_CARD = 32


@dataclass(frozen=True)
class Extra:
    """The oldest driver and card that one of vidray's CUDA extras works with."""

    name: str
    driver: int
    cuda_version: int  # as that driver reports it
    card: str
    capability: tuple[int, int]

    def __str__(self) -> str:
        return f"[{self.name}] needs driver {self.driver} or later, and a {self.card} card or later"

    def suits(self, cuda_version: int, capability: tuple[int, int]) -> bool:
        return cuda_version >= self.cuda_version and capability >= self.capability


# PyNvVideoCodec sets the oldest driver, and CUDA 13 compiles for nothing before Turing.
EXTRAS = (Extra("cuda13", 580, 13000, "Turing", (7, 5)), Extra("cuda12", 530, 12010, "Maxwell", (5, 0)))


@dataclass(frozen=True)
class Lack:
    """Something that is missing for the GPU's use, and how to get it."""

    what: str
    fix: str
    is_fault: bool = False  # the machine is meant to use its GPU, so going on without would hide a broken set-up

    def __str__(self) -> str:
        return f"{self.what} ({self.fix})"


def find_lacks() -> list[Lack]:
    """What keeps CUDA from being used."""
    lacks = []
    version = ctypes.c_int()
    count = ctypes.c_int()
    has_cupy = bool(find_spec("cupy"))
    try:
        cuda = ctypes.CDLL(CUDA)
    except OSError:
        lacks.append(Lack("no NVIDIA driver", "on a machine with an NVIDIA GPU, install it"))
    else:
        cuda.cuDriverGetVersion(ctypes.byref(version))
        status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
        if status not in (0, _NO_DEVICE):
            fix = _FORK_FIX if status == _NOT_INITIALIZED else "see nvidia-smi"
            lacks.append(Lack(f"the NVIDIA driver fails with CUDA error {status}", fix, has_cupy))
        elif not count.value:
            lacks.append(Lack("no GPU is visible", "see nvidia-smi and CUDA_VISIBLE_DEVICES"))
    if count.value:
        lacks += extra_lacks(has_cupy, _installed_extras() if has_cupy else [], version.value, compute_capability(0))
    elif not has_cupy:
        lacks += extra_lacks(has_cupy, [], EXTRAS[0].cuda_version, EXTRAS[0].capability)
    return lacks


@cache
def _installed_extras() -> list[Extra]:
    return [extra for extra in EXTRAS if any(distributions(name=f"cupy-{extra.name}x"))]


def nvdec_lack(gpu: int) -> Lack | None:
    """What keeps NVDEC from being used on a card where CUDA works. This one does make a context."""
    try:
        card = capabilities(gpu, "h264", "420", 8)
    except NvidiaError as error:
        return Lack(str(error), _HIDDEN_CARDS_FIX if error.status == _NO_DEVICE else _CONTAINER_FIX)
    except OSError:
        return Lack(f"the driver lacks {CUVID}", _CONTAINER_FIX)
    return None if card.is_supported else Lack("this card has no NVDEC engine", "on MIG, take a larger profile")


@cache
def library_lack() -> Lack | None:
    """What keeps PyNvVideoCodec from being imported."""
    if not find_spec("PyNvVideoCodec"):
        return Lack("PyNvVideoCodec is not installed", "install vidray with the extra [cuda13] or [cuda12]")
    try:
        ctypes.CDLL(ENCODE)
    except OSError:
        return Lack(f"the driver lacks {ENCODE}, which PyNvVideoCodec loads", _CONTAINER_FIX)
    return None


def extra_lacks(has_cupy: bool, installed: list[Extra], cuda_version: int, capability: tuple[int, int]) -> list[Lack]:
    suitable = [extra for extra in EXTRAS if extra.suits(cuda_version, capability)]
    if not suitable:
        return [Lack("the driver or the card is too old", str(EXTRAS[-1]), has_cupy)]
    fix = f"install vidray with the extra [{suitable[0].name}]"
    if not has_cupy:
        return [Lack("cupy is not installed", fix)]
    return [Lack(str(extra), f"{fix} in its place", True) for extra in installed if extra not in suitable]


def choose_device(asked: str) -> tuple[str, str]:
    """ "gpu" or "cpu" for this machine, and why."""
    if asked == "cpu":
        return "cpu", "as asked"
    lacks = find_lacks()
    if not lacks:
        return "gpu", "as asked" if asked == "gpu" else "an NVIDIA GPU is ready"
    if asked == "gpu":
        raise UsageError(f"--device gpu cannot be used: {lacks[0]}")
    if lacks[0].is_fault:
        raise UsageError(f"the GPU set-up is broken: {lacks[0]}; mend it, or pass --device cpu")
    return "cpu", str(lacks[0]) if len(lacks) == 1 else lacks[0].what


def array_library(asked: Any, device: str) -> str:
    """The checked value of `arrays`."""
    if asked is None:
        return "torch" if "torch" in sys.modules else "numpy"
    if asked not in _ARRAY_LIBRARIES:
        raise UsageError(f"arrays takes one of {', '.join(_ARRAY_LIBRARIES)}, not {asked!r}")
    if asked == "cupy" and device == "cpu":
        raise UsageError("arrays='cupy' and device='cpu' cannot be used together")
    return str(asked)


def current_gpu(device: str, library: str = "numpy") -> int | None:
    """The card that this library is using, or None for the CPU. This one does load CuPy or PyTorch, for a card."""
    if choose_device("gpu" if library == "cupy" else device)[0] == "cpu":
        return None
    if library != "torch":
        return int(import_module("cupy").cuda.runtime.getDevice())
    torch = import_module("torch")
    if not torch.cuda.is_available():
        raise UsageError("this PyTorch cannot use the GPU; install one with CUDA, or pass arrays='numpy'")
    return int(torch.cuda.current_device())


def limit_work_queues(share_of_card: float) -> None:
    """Before CUDA starts. The driver makes all processes' queues one at a time, which delays a job by seconds."""
    queues = min(ceil(_WORK_QUEUES_ON_A_CARD * share_of_card), _USUAL_WORK_QUEUES)
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(queues))


def sleep_while_waiting(gpu: int = 0) -> None:
    """Make this process's threads sleep, not spin, while they wait for the GPU: the cores have decoding to do."""
    cuda = ctypes.CDLL(CUDA)
    blocking_sync = 4
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxSetFlags_v2(gpu, blocking_sync)


def shrink_context() -> None:
    """Give back the stack that CUDA sets aside for every thread of the card. A kernel that needs one regrows it."""
    from cupy.cuda import runtime

    runtime.deviceSetLimit(runtime.cudaLimitStackSize, 0)
