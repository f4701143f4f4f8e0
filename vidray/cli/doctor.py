"""`vidray doctor`: what this machine can do, and the fix for what it cannot."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

import av

from ..version import __version__
from ..video.cuda.card import CODECS, ask_nvml, capabilities, count_engines
from ..video.cuda.device import EXTRAS, find_lacks
from ..video.cuda.rules import HIDES_DAMAGE_IN
from ..video.lane import open_nvdec
from ..video.selftest import decode_test_video

_LIBRARIES = ("av", "ray", "pyarrow", "numpy", "fsspec", "s3fs", "numba", "cupy-cuda12x", "cupy-cuda13x")
_FORMATS = [(chroma, bits) for chroma in ("420", "422", "444") for bits in (8, 10, 12)]


def doctor() -> bool:
    """Print the findings. False if something is broken; a machine without a GPU is not."""
    versions = []
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    print(f"vidray {__version__}, Python {platform.python_version()}, FFmpeg {av.ffmpeg_version_info}")
    print(f"Libraries: {', '.join(versions)}")
    print(f"For a GPU: {'; '.join(map(str, EXTRAS))}")
    healthy = _try_decode("CPU", None)
    lacks = find_lacks()
    if lacks:
        for lack in lacks:
            print(f"Missing: {lack.what}. Fix: {lack.fix}")
        print(
            "Jobs on this machine " + ("need --device cpu until then" if lacks[0].is_fault else "will run on the CPU")
        )
        return healthy and not lacks[0].is_fault
    try:
        import cupy

        for device in range(cupy.cuda.runtime.getDeviceCount()):
            cupy.cuda.runtime.setDevice(device)
            print(*_describe_card(device), sep="\n")
            healthy &= _try_decode("NVDEC", device)
    except Exception as error:
        print(f"Broken: {error}. Fix: install the one extra, [cuda12] or [cuda13], that matches nvidia-smi's CUDA")
        return False
    return healthy


def _describe_card(device: int) -> Iterator[str]:
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(device)
    cuda = cupy.cuda.runtime.driverGetVersion()
    yield f"GPU {device}: {card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"
    yield f"  driver {_driver_version()}, CUDA {cuda // 1000}.{cuda % 1000 // 10}"
    yield f"  {count_engines(device)} NVDEC engines, which decode:"
    for codec in CODECS:
        if codec in HIDES_DAMAGE_IN:
            yield f"  {codec:<11}left to the CPU, since NVDEC reports no damage in it"
            continue
        found = [kind for kind in _FORMATS if capabilities(device, codec, *kind).is_supported]
        if not found:
            yield f"  {codec:<11}not on this card; the CPU decodes it"
            continue
        limits = capabilities(device, codec, *found[0])
        sizes = f"{limits.min_width}x{limits.min_height} to {limits.max_width}x{limits.max_height}"
        yield f"  {codec:<11}{sizes}; " + ", ".join(f"{':'.join(chroma)} {bits}-bit" for chroma, bits in found)


def _driver_version() -> str:
    version = ctypes.create_string_buffer(b"unknown", 80)
    with suppress(OSError):
        ask_nvml("nvmlInit_v2")
        ask_nvml("nvmlSystemGetDriverVersion", version, len(version))
    return version.value.decode()


def _try_decode(decoder: str, gpu: int | None) -> bool:
    try:
        decode_test_video(open_nvdec(gpu, 1))
    except Exception as error:
        fix = (
            "reinstall av" if gpu is None else "update the driver, and install the extra that matches its CUDA version"
        )
        print(f"{decoder}: a one-second test video FAILED: {error}. Fix: {fix}")
        return False
    print(f"{decoder}: a one-second test video decodes to the right pixels")
    return True
