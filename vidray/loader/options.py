"""Check a loader's options, and work out what follows from them."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import UsageError
from ..plan.augment import Augmentation
from ..settings import ClipSettings, Corrections, Geometry, ListOptions, Pixels, options_of
from ..settings.bundles import some_options
from ..storage.uris import streamed_archive

LOADER_OPTIONS = (
    options_of(ListOptions)
    | some_options("sequence_length", "stride", "fps", "frames_per_video", "clips_per_video", "pad")
    | some_options("max_frames", "min_frames", "frame_multiple", "overflow", "processor")
    | some_options("range_unit", "include_preceding_frame")
    | options_of(Geometry, Pixels, Corrections)
    | some_options("audio", "audio_channels", "device", "nvdec", "storage_option", "video_timeout", "max_failures")
)
LOADER_OPTIONS["pad"] = LOADER_OPTIONS["pad"].with_default("edge")
_EXCLUSIVE = [("same_shape", "trim_bars"), *(("processor", name) for name in ("same_shape", "jitter", "augment"))]


def refuse_combinations(clips: ClipSettings, keywords: Mapping[str, Any]) -> None:
    """`keywords` are the loader's own."""
    sampling = clips.sampling
    for name, value in (("pad", "drop"), ("overflow", "split")):
        if getattr(sampling, name) == value:
            raise UsageError(
                f"a loader cannot take {name}={value!r}, since it counts its samples before it opens a video"
            )
    given = {name for name, value in keywords.items() if value} | {
        name for name, value in clips.values().items() if value
    }
    for first, second in _EXCLUSIVE:
        if {first, second} <= given:
            raise UsageError(f"{first} and {second} cannot be used together")
    if keywords["same_shape"] and not keywords["pad_last_batch"]:
        raise UsageError("same_shape and pad_last_batch=False cannot be used together; use drop_last=True")


def require_random_access(entries: pa.Table) -> None:
    sources = entries["source"].filter(pc.starts_with(entries["source"], "tar://")).to_pylist()
    archive = next(filter(None, map(streamed_archive, sources)), None)
    if archive:
        raise UsageError(
            f"{archive} is a compressed tar, which cannot be entered in the middle, as a loader must; "
            "unpack it to a plain tar with gunzip, or make a dataset with materialize"
        )


def require_plain_geometry(geometry: Geometry, augmentation: Augmentation) -> None:
    """A drawn box is resized as it is, to the size that the whole picture would get."""
    if augmentation.crop and (geometry.crop or (geometry.fit != "stretch" and not geometry.buckets)):
        raise UsageError(f"{type(augmentation.crop).__name__} chooses the crop itself, so it takes no crop or fit")


def distributed_place() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, from torch.distributed or its launcher. None if neither says."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, ranks = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
    return (int(rank), int(ranks)) if rank.isdecimal() and ranks.isdecimal() else None
