"""Turn video files into training data with Ray Data, NVDEC and CUDA."""

from importlib import import_module
from typing import Any

from .version import __version__ as __version__

# A name is imported when it is first used, since every actor and every decoding process imports this file too.
_NAMES_BY_MODULE = {
    ".api": "find_duplicates find_shots materialize open probe read_clips read_video remove split",
    ".clip": "Batch Clip Shot",
    ".errors": "DatasetError JobError UsageError VideoError VidrayError",
    ".loader.loader": "Loader",
    ".open_video": "Video",
    ".plan.augment": "RandomCrop RandomFlip RandomResizedCrop ThreeCrop",
    ".reading": "Dataset",
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'vidray' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
