"""Check a loader's options, and work out what follows from them."""

import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import UsageError
from ..plan.augment import WHOLE_PICTURE, Augmentation, CropAndFlip
from ..settings import ClipSettings, Corrections, Geometry, ListOptions, Pixels, options_of
from ..settings.bundles import some_options
from ..settings.values import Size
from ..storage.uris import streamed_archive
from .messages import DecodedSample

LOADER_OPTIONS = (
    options_of(ListOptions)
    | some_options("sequence_length", "stride", "fps", "frames_per_video", "clips_per_video", "pad")
    | some_options("range_unit", "include_preceding_frame")
    | options_of(Geometry, Pixels, Corrections)
    | some_options("audio", "audio_channels", "device", "nvdec", "storage_option", "video_timeout", "max_failures")
)
LOADER_OPTIONS["pad"] = LOADER_OPTIONS["pad"].with_default("edge")


def output_size(geometry: Geometry, entries: pa.Table) -> Size:
    if geometry.crop:
        return geometry.crop
    if entries["resize"].null_count < len(entries):
        raise UsageError("a loader's clips must have one shape, so a list with a resize column needs crop")
    size = geometry.buckets[0] if geometry.buckets and len(geometry.buckets) == 1 else geometry.size
    if not isinstance(size, tuple):
        raise UsageError("a loader's clips must have one shape: give size as a width and height, or add crop")
    return size


def require_random_access(entries: pa.Table) -> None:
    sources = entries["source"].filter(pc.starts_with(entries["source"], "tar://")).to_pylist()
    archive = next(filter(None, map(streamed_archive, sources)), None)
    if archive:
        raise UsageError(
            f"{archive} is a compressed tar, which cannot be entered in the middle, as a loader must; "
            "unpack it to a plain tar with gunzip, or make a dataset with materialize"
        )


def require_plain_geometry(geometry: Geometry, augmentation: Augmentation) -> None:
    """A drawn box is resized to `size` as it is."""
    if augmentation.crop and (geometry.crop or geometry.fit != "stretch" or not isinstance(geometry.size, tuple)):
        name = type(augmentation.crop).__name__
        raise UsageError(
            f"{name} chooses the crop itself, so it takes size, and no crop, fit or other rule for the size"
        )


def clip_length(clips: ClipSettings, entries: pa.Table, picks_role: str | None) -> int:
    if not picks_role:
        return clips.sampling.sequence_length
    lengths = pc.list_value_length(entries[picks_role]).fill_null(clips.sampling.sequence_length)
    distinct = sorted(set(pc.unique(lengths).to_pylist()) - {0})
    if len(distinct) != 1:
        raise UsageError(f"a loader's clips must have one shape, and the list picks {distinct or 0} frames for a clip")
    return int(distinct[0])


def blank_sample(clips: ClipSettings, size: Size, length: int) -> DecodedSample:
    """One that stands for nothing: it has no real frame, and is silent."""
    fields = {}
    if clips.contents.audio:
        samples = round(length * clips.contents.audio / clips.sampling.fps) if clips.sampling.fps else 0
        fields["audio"] = np.zeros((clips.contents.audio_channels, samples), np.float32)
    facts = {
        "frame_numbers": np.full(length, -1),
        "timestamps": np.full(length, -1.0),
        "num_real_frames": 0,
        "clip_index": 0,
        "affine": np.eye(2, 3),
        "source_size": size,
        "fields": fields,
    }
    return DecodedSample(facts, clips.pixels.clip_shape(size, length), CropAndFlip(WHOLE_PICTURE, False))


def distributed_place() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, from torch.distributed or its launcher. None if neither says."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, ranks = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
    return (int(rank), int(ranks)) if rank.isdecimal() and ranks.isdecimal() else None
