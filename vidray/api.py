"""The Python entry points. Each imports what it needs when called, so `import vidray` loads neither Ray nor CUDA."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike, fspath
from typing import IO, TYPE_CHECKING, Any

import pyarrow

from .catalog.table import read_catalog
from .clip import Clip, Shot
from .display.console import Console
from .errors import UsageError
from .inputs.table import InputNames
from .reading import Dataset
from .reading.arguments import whole
from .reading.view import whole_view
from .settings import OPTIONS, Corrections, ListOptions, options_of, parse_settings
from .settings.bundles import ONE_CLIP_OPTIONS, SHOT_OPTIONS, some_options
from .settings.parsing import overridden
from .settings.signatures import shows_options
from .storage.location import Location, Storage

if TYPE_CHECKING:
    from .open_video import Video
    from .ray_backend.blocks import RayDataset

_STREAM_OPTIONS = (
    options_of(ListOptions) | ONE_CLIP_OPTIONS | some_options("address", "actors", "video_timeout", "max_failures")
)


PROBE_OPTIONS = options_of(ListOptions, Corrections) | some_options(
    "range_unit", "device", "nvdec", "address", "actors", "scan", "video_timeout", "storage_option", "quiet"
)


@shows_options(OPTIONS)
def materialize(inputs: InputNames, output: str | PathLike[str], **options: Any) -> Dataset:
    """Write the inputs' clips to a dataset, or finish the job that is there, and open it.

    The keywords are the flags of `vidray run`. With `dry_run=True` nothing is written, and None is returned.

    Args:
        inputs: A video, a folder, a glob, a list's file, a table or a dataset, or several of them.
        output: The dataset's folder, as a path or URI.
    """
    from .job.driver import run_job

    settings = parse_settings(options)
    _require_uri("the output", output)
    run_job(inputs, output, settings)
    if settings.running.dry_run:
        return None  # type: ignore[return-value]
    return open(output, storage_option=settings.running.storage_option)


@shows_options(some_options("storage_option"))
def open(uri: str | PathLike[str], fields: str | Sequence[str] | None = None, **options: Any) -> Dataset:
    """Open a finished dataset. No tensor is read until it is asked for.

    Args:
        uri: The dataset's folder.
        fields: Read only these of a clip's fields, such as "frames", "audio" or a model's output.
    """
    return Dataset(whole_view(locate_dataset(uri, options), fields))


@shows_options(some_options("storage_option"))
def remove(
    uri: str | PathLike[str], inputs: InputNames = None, video_ids: Sequence[int] | None = None, **options: Any
) -> Dataset:
    """Take videos out of a finished dataset, and open it.

    Args:
        uri: The dataset's folder.
        inputs: The videos to remove with all their entries, named as for `materialize`.
        video_ids: Single entries to remove.
    """
    from .job.revise.removal import remove_videos

    remove_videos(locate_dataset(uri, options), inputs, video_ids)
    return open(uri, **options)


@shows_options(SHOT_OPTIONS)
def find_shots(
    path: str | PathLike[str] | bytes | IO[bytes],
    *,
    start: float | None = None,
    end: float | None = None,
    **options: Any,
) -> list[Shot]:
    """The shots of a video. The blended frames of a dissolve or fade belong to none.

    Args:
        path: The video's path or URI.
        start: Look only from here on, in seconds or as `range_unit` says.
        end: Look only up to here.
    """
    parse_settings(options, SHOT_OPTIONS)
    return _opened(path, options)._shots(start, end, options)


@shows_options(ONE_CLIP_OPTIONS)
def read_video(
    path: str | PathLike[str] | bytes | IO[bytes],
    keep_on_gpu: bool = False,
    *,
    frame_numbers: Sequence[int] | None = None,
    timestamps: Sequence[float] | None = None,
    start: float | None = None,
    end: float | None = None,
    threads: int | None = None,
    **options: Any,
) -> Iterator[Clip]:
    """One video's clips, decoded in this process as they are asked for.

    Args:
        path: The video's path or URI.
        keep_on_gpu: Give the frames as CuPy arrays that never touched the host.
        frame_numbers: Give one clip, of these frames in this order.
        timestamps: Give one clip, of the frames that are on display at these seconds.
        start: Take clips only from here on, in seconds or as `range_unit` says.
        end: Take clips only up to here.
        threads: How many cores to use. By default this process's share, and 1 in a DataLoader's worker.
    """
    parse_settings(options, ONE_CLIP_OPTIONS)
    choice = {"frame_numbers": frame_numbers, "timestamps": timestamps, "start": start, "end": end}
    options = overridden({}, options, size=OPTIONS["size"].default)
    return _opened(path, options).clips(keep_on_gpu=keep_on_gpu, threads=threads, **choice, **options)


@shows_options(_STREAM_OPTIONS)
def read_clips(inputs: InputNames, **options: Any) -> RayDataset:
    """The inputs' clips as a streaming Ray dataset. Nothing is written.

    Args:
        inputs: A video, a folder, a glob, a list's file, a table or a dataset, or several of them.
    """
    from .job.streaming import decode_to_ray

    return decode_to_ray(inputs, parse_settings(options, _STREAM_OPTIONS))


@shows_options(PROBE_OPTIONS)
def probe(inputs: InputNames, fingerprints: bool = False, **options: Any) -> pyarrow.Table:
    """A catalog of the inputs: a row of facts for each entry. Filtered or not, it is a list for a job or a loader.

    Args:
        inputs: A video, a folder, a glob, an archive, a list's file or a table, or several of them.
        fingerprints: Also decode each video, and add the hashes that `find_duplicates` needs.
    """
    from .job.cataloguing import probe_collection

    settings = parse_settings(options, PROBE_OPTIONS)
    return probe_collection(inputs, bool(fingerprints), settings, Console(settings.running.quiet)).whole()


@shows_options(some_options("storage_option"))
def find_duplicates(catalog: Any, against: Any = None, **options: Any) -> pyarrow.Table:
    """A row for each pair of entries that share footage, with where it starts in each, and its length.

    Args:
        catalog: From `probe` with fingerprints: a table, a DataFrame or a Parquet file's name.
        against: Another such catalog. Each pair then has one entry of each.
    """
    from .catalog.duplicates import duplicates_table

    storage = storage_for(options)
    return duplicates_table(read_catalog(catalog, storage), None if against is None else read_catalog(against, storage))


@shows_options(some_options("storage_option"))
def split(
    catalog: Any, parts: Mapping[str, float] | str, seed: int = 0, group_by: str | None = None, **options: Any
) -> dict[str, pyarrow.Table]:
    """Share a catalog out into parts, label by label. A file's entries, a group and duplicates each stay together.

    Args:
        catalog: From `probe`: a table, a DataFrame or a Parquet file's name.
        parts: Each part's name and share, such as {"train": 0.9, "val": 0.1}.
        seed: Another gives other parts.
        group_by: Keep together the entries that have the same value in this column, which may be one of `extra`.
    """
    from .catalog.split import split_catalog

    result = split_catalog(read_catalog(catalog, storage_for(options)), parts, whole("seed", seed), group_by)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result.parts


def storage_for(options: Mapping[str, Any]) -> Storage:
    return Storage(parse_settings(options, ["storage_option"]).running.storage_option)


def locate_dataset(uri: Any, options: Mapping[str, Any]) -> Location:
    _require_uri("the dataset", uri)
    return storage_for(options).locate(uri)


def _require_uri(what: str, uri: Any) -> None:
    if not isinstance(uri, str | PathLike) or not fspath(uri):
        raise UsageError(f"{what} must be a path or URI")


def _opened(path: Any, options: Mapping[str, Any]) -> Video:
    """With the options that decide how it is found and probed."""
    from .open_video import Video

    names = ("frame_folders", "scan", "storage_option", *options_of(Corrections))
    return Video(path, device="auto", **{name: options[name] for name in names if name in options})
