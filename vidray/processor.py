"""Ask a Hugging Face video processor which frames it wants, at what size and with which filter.

Models differ in their formulas, and change them between releases. So vidray copies none: it calls the processor's own
`sample_frames`, and watches how it resizes a video that has a shape and no pixels.
"""

import copy
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import xxhash

from .errors import UsageError, VideoError

Size = tuple[int, int]
_FILTERS = {"bilinear": "linear", "bicubic": "cubic", "lanczos": "lanczos", "nearest-exact": "nearest"}
# A video that any processor can sample, and that each will resize.
_TRIAL_FRAMES = 100_000
_TRIAL_SECONDS = 1000.0
_TRIAL_SIZE = (301, 203)
_TRIAL_LENGTH = 4


class _Resize(NamedTuple):
    """One call of PyTorch's `interpolate`."""

    before: Size
    after: Size
    mode: str
    antialias: bool


class Processor:
    """The value of the option `processor`. A name is loaded at its first use, and then travels with this object."""

    def __init__(self, name: str, video_processor: Any = None) -> None:
        self._name = name
        self._loaded = video_processor

    def __repr__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Processor) and other._name == self._name

    def __hash__(self) -> int:
        return hash(self._name)

    def check(self, fps: float | None, count: int | None) -> None:
        """Refuse what would fail on every video."""
        if not (fps or count or any(getattr(self._video_processor(), name, None) for name in ("fps", "num_frames"))):
            raise UsageError(f"--processor {self} has no rate or count of its own; add --fps or --frames-per-video")
        try:
            self.frames(_TRIAL_FRAMES, _TRIAL_SECONDS, _TRIAL_SIZE, fps, count)
        except VideoError as error:
            raise UsageError(f"--processor {self} cannot be used so: {error}") from None

    def frames(self, total: int, seconds: float, size: Size, fps: float | None, count: int | None) -> np.ndarray:
        """The indexes that it picks among so many frames."""
        processor = self._video_processor()
        metadata = _transformers().video_utils.VideoMetadata(total, total / seconds, *size, duration=seconds)
        asked = {name: value for name, value in (("fps", fps), ("num_frames", count)) if value}
        try:
            indexes = np.asarray(processor.sample_frames(metadata=metadata, **asked), np.int64)
        except Exception as error:
            raise VideoError(f"the processor cannot sample {total:,} frames: {error}") from None
        return indexes.clip(0, total - 1)  # steps that are added up as floats can pass the end

    @lru_cache(1024)  # noqa: B019
    def size_for(self, size: Size, length: int) -> Size | None:
        """To which it would resize so many frames, or None if frames of that size would not give the same."""
        resizes = self._resizes(size, length, "meta") if self.filter else []
        if not resizes:
            return None
        wanted = resizes[-1].after
        again = self._resizes(wanted, length, "meta")
        return wanted if not again or again[-1].after == wanted else None

    @cached_property
    def filter(self) -> dict[str, Any]:
        """As the options `interpolation` and `antialias`. Empty if vidray lacks it, or it cannot be learnt."""
        resizes = self._resizes(_TRIAL_SIZE, _TRIAL_LENGTH, "cpu")  # it may choose another filter on another device
        if not resizes or resizes[-1].mode not in _FILTERS:
            return {}
        return {"interpolation": _FILTERS[resizes[-1].mode], "antialias": resizes[-1].antialias}

    def _resizes(self, size: Size, length: int, device: str) -> list[_Resize]:
        """Those that it does on such a video. None at all if it crops or pads the picture before any of them."""
        torch = import_module("torch")
        resizes: list[_Resize] = []

        class Watching(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            """Notes each resize that this thread does."""

            def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
                result = function(*arguments, **options or {})
                if function is torch.nn.functional.interpolate:
                    sizes = _size_of(arguments[0]), _size_of(result)
                    resizes.append(_Resize(*sizes, options["mode"], bool(options["antialias"])))
                return result

        processor = self._video_processor()
        video = torch.zeros((length, 3, *size[::-1]), dtype=torch.uint8, device=device)
        with suppress(Exception), _quiet_transformers(), Watching():  # its later steps may need the pixels
            processor(videos=[video], do_sample_frames=False)
        expected = [size, *(resize.after for resize in resizes)]
        return resizes if [resize.before for resize in resizes] == expected[:-1] else []

    def _video_processor(self) -> Any:
        if self._loaded is None:
            transformers = _transformers()
            try:
                self._loaded = transformers.AutoVideoProcessor.from_pretrained(self._name)
            except (OSError, ValueError, ImportError) as error:
                raise UsageError(f"--processor {self} cannot be loaded: {' '.join(str(error).split())}") from None
        return self._loaded


def parse_processor(value: Any) -> Processor:
    if isinstance(value, Processor):
        return value
    if isinstance(value, str | os.PathLike) and os.fspath(value):
        return _shared(Processor(os.fspath(value)))
    video_processor = getattr(value, "video_processor", value)
    if not hasattr(video_processor, "sample_frames"):
        raise ValueError("a Hugging Face processor or video processor, or the name or folder of one")
    # An object is known by its settings, so that a dataset notices another one.
    settings = {name: item for name, item in vars(video_processor).items() if not name.startswith("_")}
    digest = xxhash.xxh3_64_hexdigest(json.dumps(settings, sort_keys=True, default=str).encode())
    return _shared(Processor(f"{type(video_processor).__name__}:{digest}", copy.copy(video_processor)))


@lru_cache(16)
def _shared(processor: Processor) -> Processor:
    """The first that was equal to this one, with all that it has learnt."""
    return processor


def _transformers() -> Any:
    try:
        import_module("transformers.video_utils")
    except ImportError:
        raise UsageError("--processor needs the packages transformers and torchvision") from None
    return import_module("transformers")


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """What it says of a video without pixels would only mislead."""
    logger = logging.getLogger("transformers")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _size_of(tensor: Any) -> Size:
    return tensor.shape[-1], tensor.shape[-2]
