"""The Python entry points. Each imports what it needs when called, so `import vidray` loads neither Ray nor CUDA."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .clip import Clip
from .dataset import Dataset
from .errors import UsageError
from .settings import CLIP_GROUPS, OPTIONS, parse_settings
from .store.inputs import InputNames
from .store.location import Storage
from .store.reader import Reader

if TYPE_CHECKING:
    import ray.data

_CLIP_OPTIONS = [name for name, option in OPTIONS.items() if option.group in CLIP_GROUPS] + ["device", "storage_option"]
_STREAM_OPTIONS = [name for name, option in OPTIONS.items() if option.group == "Lists"] + _CLIP_OPTIONS
_STREAM_OPTIONS += ["address", "actors", "video_timeout", "max_failures"]


def materialize(inputs: InputNames, output: str | os.PathLike[str], **options: Any) -> Dataset:
    """Write the inputs' clips to `output`, or finish the job that is there, and open the dataset.

    Options are the flags of `vidray run`, with underscores. With `dry_run=True` nothing is written, and None returned.
    """
    from .job import run_job

    settings = parse_settings(options)
    if not isinstance(output, str | os.PathLike) or not os.fspath(output):
        raise UsageError("the output must be a path or URI")
    run_job(inputs, output, settings)
    return None if settings.dry_run else open(output, storage_option=settings.storage_option)  # type: ignore[return-value]


def open(uri: str | os.PathLike[str], *, storage_option: Any = None) -> Dataset:
    """Open a finished dataset. No tensor is read until it is asked for."""
    settings = parse_settings({"storage_option": storage_option})
    return Dataset(Reader(Storage(settings.storage_option).locate(uri)))


def read_video(
    path: str | os.PathLike[str],
    keep_on_gpu: bool = False,
    *,
    frame_numbers: Sequence[int] | None = None,
    timestamps: Sequence[float] | None = None,
    start: float | None = None,
    end: float | None = None,
    **options: Any,
) -> Iterator[Clip]:
    """One video's clips, decoded in this process as they are asked for.

    With `frame_numbers`, or `timestamps` in seconds, there is one clip: those frames, in that order.
    With `keep_on_gpu`, frames are CuPy arrays that never touched the host.
    """
    from .streaming import read_one_video

    return read_one_video(path, keep_on_gpu, frame_numbers, timestamps, (start, end), options, _CLIP_OPTIONS)


def read_clips(inputs: InputNames, **options: Any) -> "ray.data.Dataset":
    """The inputs' clips as a streaming Ray dataset. Nothing is written."""
    from .job import stream_job

    return stream_job(inputs, parse_settings(options, _STREAM_OPTIONS))
