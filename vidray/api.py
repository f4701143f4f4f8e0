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
from .inputs.one_entry import locate_video, picking_entry, ranged_entry
from .inputs.table import InputNames
from .reading import Dataset
from .reading.arguments import whole
from .reading.view import whole_view
from .settings import CHOOSE_FRAMES, OPTIONS, Corrections, ListOptions, doubts, flag, options_of, parse_settings
from .settings.bundles import CLIP_GROUPS, some_options
from .settings.signatures import shows_options
from .storage.location import Location, Storage

if TYPE_CHECKING:
    from .ray_backend.blocks import RayDataset

_DECODING = some_options("frame_folders", "device", "nvdec", "scan", "storage_option")
_SHOT_OPTIONS = some_options("range_unit", "include_preceding_frame") | _DECODING
_CLIP_OPTIONS = options_of(*CLIP_GROUPS) | _DECODING
_STREAM_OPTIONS = (
    options_of(ListOptions) | _CLIP_OPTIONS | some_options("address", "actors", "video_timeout", "max_failures")
)


PROBE_OPTIONS = options_of(ListOptions, Corrections) | some_options(
    "range_unit", "device", "nvdec", "address", "actors", "scan", "video_timeout", "storage_option", "quiet"
)


@shows_options(OPTIONS)
def materialize(inputs: InputNames, output: str | PathLike[str], **options: Any) -> Dataset:
    """Write the inputs' clips to a dataset, or finish the job that is there, and open it.

    The keywords are the flags of `vidray run`. With `dry_run=True` nothing is written, and None is returned.

    Args:
        inputs: A video, a folder, a glob, a list's file or a table, or several of them.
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


@shows_options(_SHOT_OPTIONS)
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
    from .extract.events import Request
    from .extract.one_video import shots_of

    settings = parse_settings(options, _SHOT_OPTIONS)
    location = locate_video(path, Storage(settings.running.storage_option), settings.lists.frame_folders)
    entry = ranged_entry(location, start, end, settings.clips.ranges.range_unit)
    return shots_of(Request(entry, location), settings.clips, settings.running.device, settings.actors)


@shows_options(_CLIP_OPTIONS)
def read_video(
    path: str | PathLike[str] | bytes | IO[bytes],
    keep_on_gpu: bool = False,
    *,
    frame_numbers: Sequence[int] | None = None,
    timestamps: Sequence[float] | None = None,
    start: float | None = None,
    end: float | None = None,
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
    """
    from .extract.events import Request
    from .extract.one_video import clips_of, warn

    settings = parse_settings(options, _CLIP_OPTIONS)
    clips = settings.clips
    device = settings.running.device
    if keep_on_gpu and device == "cpu":
        raise UsageError("keep_on_gpu and device='cpu' cannot be used together")
    location = locate_video(path, Storage(settings.running.storage_option), settings.lists.frame_folders)
    if frame_numbers is None and timestamps is None:
        entry = ranged_entry(location, start, end, clips.ranges.range_unit)
    else:
        _refuse_other_choices(frame_numbers, timestamps, bool(start or end), options)
        entry = picking_entry(location, frame_numbers, timestamps)
    for doubt in doubts(clips.pixels):
        warn(doubt)
    return clips_of(Request(entry, location), clips, device, settings.actors, keep_on_gpu)


@shows_options(_STREAM_OPTIONS)
def read_clips(inputs: InputNames, **options: Any) -> RayDataset:
    """The inputs' clips as a streaming Ray dataset. Nothing is written.

    Args:
        inputs: A video, a folder, a glob, a list's file or a table, or several of them.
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
    return probe_collection(inputs, bool(fingerprints), settings, Console(settings.running.quiet))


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


def _refuse_other_choices(frame_numbers: Any, timestamps: Any, has_range: bool, options: Mapping[str, Any]) -> None:
    """Frames that are picked one by one leave nothing else to choose."""
    name = "frame_numbers" if timestamps is None else "timestamps"
    others = [flag(key) for key, value in options.items() if key in CHOOSE_FRAMES and value]
    if frame_numbers is not None and timestamps is not None:
        others.append("frame_numbers")
    if has_range:
        others.append("a range")
    if others:
        raise UsageError(f"{name} and {others[0]} cannot be used together")
