"""`vidray doctor`: what this machine can do, and the fix for what it cannot."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

import av

from ..machine import usable_cores
from ..version import __version__
from ..video.cuda.card import CODECS, ask_nvml, capabilities, count_engines
from ..video.cuda.device import EXTRAS, find_lacks, library_lack, nvdec_lack
from ..video.cuda.nvdec.direct.parser import load_callbacks
from ..video.cuda.nvdec.paths import USUAL_FORMAT, has_been_run, takes_direct_path
from ..video.cuda.rules import HIDES_DAMAGE_IN
from ..video.lane import open_nvdec
from ..video.selftest import decode_test_video

_LIBRARIES = (
    *("av", "ray", "pyarrow", "numpy", "fsspec", "s3fs", "numba"),
    *("PyNvVideoCodec", "cupy-cuda12x", "cupy-cuda13x"),
)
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
    print(f"Cores: {usable_cores()}")
    healthy = _try_decode("CPU", None, "auto")
    if healthy:
        load_callbacks()  # that needs no GPU, so an image can be built without one
        print("The code for this processor is compiled and cached")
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
            healthy &= _try_card(device)
    except Exception as error:
        print(f"Broken: {error}. Fix: install the one extra, [cuda12] or [cuda13], that matches nvidia-smi's CUDA")
        return False
    return healthy


def _try_card(device: int) -> bool:
    print(*_describe_card(device), sep="\n")
    missing = nvdec_lack(device)
    if missing:
        print(
            f"Missing: {missing.what}. Fix: {missing.fix}", "Until then the cores decode, and the GPU resizes", sep="\n"
        )
        return False
    print(*_describe_nvdec(device), sep="\n")
    works = not takes_direct_path(device, "auto", USUAL_FORMAT) or _try_decode("NVDEC", device, "auto")
    if missing := library_lack():
        print(f"Missing: {missing.what}. Fix: {missing.fix}", "Until then the cores decode what it would", sep="\n")
        return False
    return _try_decode("NVDEC through PyNvVideoCodec", device, "library") and works


def _describe_card(device: int) -> Iterator[str]:
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(device)
    cuda = cupy.cuda.runtime.driverGetVersion()
    yield f"GPU {device}: {card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"
    yield f"  driver {_driver_version()}, CUDA {cuda // 1000}.{cuda % 1000 // 10}"


def _describe_nvdec(device: int) -> Iterator[str]:
    if takes_direct_path(device, "auto", USUAL_FORMAT):
        yield "  path: the driver is fed directly for H.264, HEVC, VP8 and VP9, and PyNvVideoCodec takes the rest"
    else:
        yield "  path: PyNvVideoCodec"
    if not has_been_run(device, USUAL_FORMAT):
        yield "  vidray has not been run on such a card, so each format's first passage is compared with FFmpeg's"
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


def _try_decode(decoder: str, gpu: int | None, nvdec: str) -> bool:
    try:
        decode_test_video(open_nvdec(gpu, nvdec, lanes=1))
    except Exception as error:
        fix = (
            "reinstall av" if gpu is None else "update the driver, and install the extra that matches its CUDA version"
        )
        print(f"{decoder}: a one-second test video FAILED: {error}. Fix: {fix}")
        return False
    print(f"{decoder}: a one-second test video decodes to the right pixels")
    return True
