"""Shard files. All that differs between format versions 1 and 2 is here, behind `ShardFormat`."""

from ...settings import StoredSettings
from .fixed import FixedShards
from .interface import FinishedClip, FramePlace, ShardFormat, UnitWriter
from .packed import PackedShards

__all__ = ["NEWEST_VERSION", "FinishedClip", "FramePlace", "ShardFormat", "UnitWriter", "format_for", "format_of"]

_BY_VERSION: dict[int, type[ShardFormat]] = {1: FixedShards, 2: PackedShards}
NEWEST_VERSION = max(_BY_VERSION)
_NEED_VERSION_2 = ("compress", "max_frames", "max_pixels", "buckets", "keep", "model", "audio", "processor")


def format_for(settings: StoredSettings, picks_frames: bool) -> ShardFormat:
    """The format of a new job: the oldest version that can hold its clips."""
    values = settings.values()
    needs_fields = picks_frames or not values["frames"] or any(values[name] for name in _NEED_VERSION_2)
    return PackedShards(settings) if needs_fields else FixedShards(settings)


def format_of(version: int, settings: StoredSettings) -> ShardFormat:
    """The format of an existing dataset or job."""
    return _BY_VERSION[version](settings)
