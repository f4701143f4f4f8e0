"""The Python entry points. Each imports what it needs when called, so `import vidray` loads neither Ray nor CUDA."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .clip import Clip, Shot
from .errors import UsageError
from .format.reader import Reader
from .inputs.table import InputNames
from .reading import Dataset
from .settings import CLIP_GROUPS, OPTIONS, parse_settings
from .storage.location import Location, Storage

if TYPE_CHECKING:
    import ray.data

_CLIP_OPTIONS = [name for name, option in OPTIONS.items() if option.group in CLIP_GROUPS] + [
    "device",
    "scan",
    "storage_option",
]
_SHOT_OPTIONS = ["range_unit", "include_preceding_frame", "device", "scan", "storage_option"]
_STREAM_OPTIONS = [name for name, option in OPTIONS.items() if option.group == "Lists"] + _CLIP_OPTIONS
_STREAM_OPTIONS += ["address", "actors", "video_timeout", "max_failures"]


def materialize(inputs: InputNames, output: str | os.PathLike[str], **options: Any) -> Dataset:
    """Write the inputs' clips to `output`, or finish the job that is there, and open the dataset.

    Options are the flags of `vidray run`, with underscores. With `dry_run=True` nothing is written, and None returned.
    """
    from .job.driver import run_job

    settings = parse_settings(options)
    if not isinstance(output, str | os.PathLike) or not os.fspath(output):
        raise UsageError("the output must be a path or URI")
    run_job(inputs, output, settings)
    return None if settings.dry_run else open(output, storage_option=settings.storage_option)  # type: ignore[return-value]


def open(
    uri: str | os.PathLike[str], fields: str | Sequence[str] | None = None, *, storage_option: Any = None
) -> Dataset:
    """Open a finished dataset. No tensor is read until it is asked for, and with `fields` only those are."""
    reader = Reader(_locate(uri, storage_option))
    if fields is not None:
        fields = list(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else [fields]
        if unknown := [name for name in fields if not isinstance(name, str) or name not in reader.fields]:
            raise UsageError(f"{reader.location} has no field {unknown[0]!r}; it has {', '.join(reader.fields)}")
    return Dataset(reader, fields)


def remove(
    uri: str | os.PathLike[str],
    inputs: InputNames = None,
    video_ids: Sequence[int] | None = None,
    *,
    storage_option: Any = None,
) -> Dataset:
    """Take the named videos, and the entries with these ids, out of a finished dataset, and open it."""
    from .job.revise.removal import remove_videos

    remove_videos(_locate(uri, storage_option), inputs, video_ids)
    return open(uri, storage_option=storage_option)


def find_shots(
    path: str | os.PathLike[str], *, start: float | None = None, end: float | None = None, **options: Any
) -> list[Shot]:
    """The shots of a video, or of a range of it. The blended frames of a dissolve or fade belong to none."""
    from .extract.one_video import find_shots_in

    return find_shots_in(path, (start, end), parse_settings(options, _SHOT_OPTIONS))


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
    from .extract.one_video import read_one_video

    return read_one_video(path, keep_on_gpu, frame_numbers, timestamps, (start, end), options, _CLIP_OPTIONS)


def read_clips(inputs: InputNames, **options: Any) -> "ray.data.Dataset":
    """The inputs' clips as a streaming Ray dataset. Nothing is written."""
    from .job.driver import decode_to_ray

    return decode_to_ray(inputs, parse_settings(options, _STREAM_OPTIONS))


def _locate(uri: Any, storage_option: Any) -> Location:
    if not isinstance(uri, str | os.PathLike) or not os.fspath(uri):
        raise UsageError("the dataset must be a path or URI")
    return Storage(parse_settings({"storage_option": storage_option}).storage_option).locate(uri)
