"""What a job would write, from a sample of its entries."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ...extract.events import Request
from ...format.shards import ShardFormat
from ...inputs.disk_table import DiskTable
from ...inputs.table import entries_of
from ...plan.color import is_hd
from ...plan.sampling import spread
from ...settings import ClipSettings, StoredSettings
from ...storage.location import Storage
from ...storage.parallel import in_parallel
from ...video.facts import ProbedVideo
from ..bundling import bounds_of
from .samples import ClipSize, Probed, measure_clip, probe_all

_PROBED_VIDEOS = 256
_PROBED_VIDEOS_LEAST = 4
_PROBED_BYTES_MOST = 4e9
_SURVEYED_VIDEOS = 16
_DECODED_CLIPS = 32


@dataclass
class Estimate:
    """The counts and sizes that a dry run reports."""

    probed: int
    failures: list[str]
    without_clips: int
    stretched: int
    pictures: Counter[str]  # probed videos by correction, and as "untagged_hd"
    is_exact: bool
    # The rest is about the whole job.
    shapes: Counter[tuple[int, ...]] = field(default_factory=Counter)  # clips of each
    enlarged: float = 0
    frames: float = 0
    stored_frames: float = 0
    batch_padding_frames: float = 0
    frame_bytes: float = 0
    audio_bytes: float = 0
    kept_share: float = 1

    @property
    def total_bytes(self) -> float:
        return self.frame_bytes + self.audio_bytes


def estimate(entries: DiskTable, storage: Storage, shard_format: ShardFormat) -> Estimate:
    settings = shard_format.settings
    sizes = entries.numbers("size")
    # Batches are padded within a work unit, so there whole units are probed.
    pads = shard_format.stores_batches and settings.output.pad_last_batch
    bounds: Any = np.array(bounds_of(entries, shard_format)) if pads else np.arange(len(sizes) + 1)
    unit_videos = np.diff(bounds)
    units, weights = _sample_units(unit_videos, _videos_to_probe(sizes, settings.clips))
    rows = np.concatenate([np.arange(bounds[unit], bounds[unit + 1]) for unit in units])
    found = probe_all([Request(*entry) for entry in entries_of(entries.take(rows), storage)], settings.clips)

    read = [one for one in found if isinstance(one, Probed)]
    result = Estimate(
        probed=len(found),
        failures=[one for one in found if isinstance(one, str)],
        without_clips=sum(not len(one.selection.sample) for one in read),
        stretched=sum(one.selection.canvas.stretched for one in read),
        pictures=Counter(name for one in read for name in _picture_notes(one.selection.video)),
        is_exact=len(found) == len(entries) and all(one.share == 1 for one in read),
    )
    for weight, (first, stop) in zip(weights, pairwise([0, *np.cumsum(unit_videos[units])]), strict=True):
        unit = [one for one in found[first:stop] if isinstance(one, Probed)]
        _add_unit(result, unit, weight, settings.clips, settings.output.batch_size if pads else 1)
    contents = settings.clips.contents
    if result.shapes and (settings.output.compress or (contents.keep and contents.scores)):
        _apply_steps(result, read, settings)
    return result


def _videos_to_probe(sizes: np.ndarray, settings: ClipSettings) -> float:
    is_surveyed = settings.ranges.split_shots or settings.geometry.trim_bars
    affordable = _PROBED_BYTES_MOST // (sizes.mean() + 1)
    return max(min(_SURVEYED_VIDEOS if is_surveyed else _PROBED_VIDEOS, affordable), _PROBED_VIDEOS_LEAST)


def _sample_units(unit_videos: np.ndarray, videos: float) -> tuple[np.ndarray, np.ndarray]:
    """Some units, and how much each weighs. It stands in for those around it, so a full sample gives exact totals."""
    count = len(unit_videos)
    units = spread(count, int(np.clip(round(videos / unit_videos.mean()), 1, count)))
    nearest = np.searchsorted((units[:-1] + units[1:]) / 2, np.arange(count))
    return units, np.bincount(nearest, unit_videos) / unit_videos[units]


def _picture_notes(video: ProbedVideo) -> set[str]:
    is_open = video.stream.tags.is_untagged and is_hd(*video.stream.look.shape.cropped)
    return video.first_frames_corrections | ({"untagged_hd"} if is_open else set())


def _add_unit(result: Estimate, unit: list[Probed], weight: float, settings: ClipSettings, batch_size: int) -> None:
    pixels = settings.pixels
    contents = settings.contents
    shapes = Counter[tuple[int, ...]]()
    for one in unit:
        sample = one.selection.sample
        canvas = one.selection.canvas
        for length, count in Counter(sample.lengths.tolist()).items():
            shapes[pixels.clip_shape(canvas.size, length)] += round(count / one.share)
        result.frames += int((sample.frame_numbers >= 0).sum()) * weight / one.share
        if canvas.enlarged:
            result.enlarged += len(sample) * weight / one.share
        if contents.audio:
            seconds = float(sample.sound_seconds(one.selection.video.timeline, settings.sampling.fps).sum())
            result.audio_bytes += contents.sound_bytes(seconds) * weight / one.share
    for shape, count in shapes.items():
        padding = -count % batch_size
        length = shape[pixels.layout.index("T")]
        result.shapes[shape] += count * weight  # type: ignore[assignment]
        result.stored_frames += (count + padding) * length * weight
        result.batch_padding_frames += padding * length * weight
        if contents.frames:
            result.frame_bytes += (count + padding) * prod(shape) * pixels.item_bytes * weight


def _apply_steps(result: Estimate, read: list[Probed], settings: StoredSettings) -> None:
    """Decode a few clips, to learn how many are kept and how small they get."""
    starts = np.cumsum([0, *(len(one.selection.sample) for one in read)])
    count = min(int(starts[-1]), _DECODED_CLIPS)

    def measure(number: int) -> ClipSize | None:
        index = int(np.searchsorted(starts, number, side="right")) - 1
        return measure_clip(read[index], int(number - starts[index]), settings.clips, settings.output)

    numbers = (2 * np.arange(count) + 1) * starts[-1] // (2 * count)
    sizes = [size for size in in_parallel(measure, numbers.tolist()) if size]
    if sizes:
        result.is_exact = False
        result.kept_share = sum(size.stored_bytes > 0 for size in sizes) / len(sizes)
        result.frame_bytes *= sum(size.stored_bytes for size in sizes) / sum(size.raw_bytes for size in sizes)
        result.audio_bytes *= result.kept_share
