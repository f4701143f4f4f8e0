"""What a job would write, from a sample of its entries."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import prod

import numpy as np
import pyarrow as pa

from ...errors import VideoError
from ...extract.assembly import Assembled, Assembler
from ...extract.blame import assign_blame
from ...extract.path import Extraction, Tools
from ...extract.probes import Probes
from ...extract.selection import Selection, select
from ...extract.steps import forms_for, through_steps
from ...extract.survey import Survey
from ...format.tables import take_rows
from ...inputs.table import entries_of
from ...plan.color import is_hd
from ...plan.sampling import resolve_range, spread
from ...plan.units import Entry, unit_bounds
from ...settings import Settings
from ...storage.location import Location, Storage
from ...storage.parallel import in_parallel
from ...video.cpu.decoder import Mismatch
from ...video.facts import Depth, Video
from ...video.scheduler import OnThisThread

_PROBED_BYTES_MOST, _SURVEYED_VIDEOS, _SURVEYED_FRAMES, _DECODED_CLIPS = 4e9, 16, 3000, 32
Shape = tuple[int, ...]


@dataclass(frozen=True)
class _Probed:
    entry: Entry
    location: Location
    selection: Selection
    share: float  # of the entry's range that was looked at


@dataclass
class Estimate:
    probed: int
    failures: list[str]
    without_clips: int
    stretched: int
    pictures: Counter[str]  # probed videos by correction, and as "untagged_hd"
    shapes: Counter[Shape] = field(default_factory=Counter)  # clips of each
    enlarged: float = 0
    frames: float = 0
    stored_frames: float = 0
    batch_padding_frames: float = 0
    frame_bytes: float = 0
    audio_bytes: float = 0
    kept_share: float = 1
    is_exact: bool = True


def estimate(entries: pa.Table, storage: Storage, settings: Settings, format_version: int, videos: int) -> Estimate:
    """Version 1 pads each shape within a work unit, so there whole units are probed."""
    sizes, is_surveyed = entries["size"].to_numpy(), settings.split_shots or settings.trim_bars
    pads = format_version == 1 and settings.pad_last_batch
    bounds = np.array(unit_bounds(sizes, settings.batch_size) if pads else range(len(sizes) + 1))
    counts, most = (
        np.diff(bounds),
        min(_SURVEYED_VIDEOS if is_surveyed else videos, _PROBED_BYTES_MOST // (sizes.mean() + 1)),
    )
    picks = spread(len(counts), int(np.clip(round(max(most, 4) / counts.mean()), 1, len(counts))))
    # Each unit stands in for the unprobed ones around it, so the totals are exact when all were probed.
    weights = np.bincount(np.searchsorted((picks[:-1] + picks[1:]) / 2, np.arange(len(counts))), counts) / counts[picks]
    rows = np.concatenate([np.arange(bounds[unit], bounds[unit + 1]) for unit in picks])
    chosen, probes = list(entries_of(take_rows(entries, rows), storage)), Probes(settings.corrections)
    with probes.expecting(location for _, location in chosen) as files:
        found = in_parallel(lambda item: _probe(*item, probes, files, settings), chosen)

    read = [one for one in found if not isinstance(one, str)]
    result = Estimate(
        len(found),
        [one for one in found if isinstance(one, str)],
        sum(not len(one.selection.sample) for one in read),
        sum(one.selection.canvas.stretched for one in read),
        Counter(name for one in read for name in _picture_notes(one.selection.video)),
        is_exact=len(found) == len(entries) and all(one.share == 1 for one in read),
    )
    for weight, (first, stop) in zip(weights, pairwise([0, *np.cumsum(counts[picks])]), strict=True):
        _add_unit(result, [one for one in found[first:stop] if not isinstance(one, str)], weight, settings, pads)
    if result.shapes and (settings.compress or (settings.keep and settings.scores)):
        _apply_steps(result, read, settings)
    return result


def _picture_notes(video: Video) -> set[str]:
    is_open = video.stream.tags.is_untagged and is_hd(*video.stream.look.shape.cropped)
    return video.first_frames_corrections | ({"untagged_hd"} if is_open else set())


def _probe(entry: Entry, location: Location, probes: Probes, files: deque[str], settings: Settings) -> _Probed | str:
    try:
        try:
            return _select(entry, location, probes, settings, Depth.TABLES)
        except Mismatch:
            return _select(entry, location, probes, settings, Depth.FRAMES)
    except Exception as error:
        if isinstance(blamed := assign_blame(error, location), VideoError):
            return f"{entry.source}: {blamed}"
        raise blamed from None
    finally:
        probes.release(files)


def _select(entry: Entry, location: Location, probes: Probes, settings: Settings, depth: Depth) -> _Probed:
    video, share, part = probes.get(entry.source, location, depth), 1.0, entry
    span = resolve_range(video.timeline, entry, settings)
    if settings.split_shots and span.stop - span.first > _SURVEYED_FRAMES:
        first, share = (span.first + span.stop - _SURVEYED_FRAMES) // 2, _SURVEYED_FRAMES / (span.stop - span.first)
        part, settings = (
            replace(entry, start=first, end=first + _SURVEYED_FRAMES),
            replace(settings, range_unit="frames"),
        )
    selection = select(video, part, settings, Survey(OnThisThread(None)))
    # Its packets and frames would fill the memory.
    return _Probed(entry, location, replace(selection, video=replace(video, packet_map=None, kept_frames=None)), share)


def _add_unit(result: Estimate, unit: list[_Probed], weight: float, settings: Settings, pads: bool) -> None:
    shapes = Counter[Shape]()
    for one in unit:
        sample, canvas, timeline = one.selection.sample, one.selection.canvas, one.selection.video.timeline
        for length, count in Counter(sample.lengths.tolist()).items():
            shapes[settings.clip_shape(*canvas.size, length)] += round(count / one.share)
        result.frames += int((sample.frame_numbers >= 0).sum()) * weight / one.share
        result.enlarged += len(sample) * canvas.enlarged * weight / one.share
        if settings.audio:
            seconds = float(sample.sound_seconds(timeline, settings.fps).sum())
            result.audio_bytes += settings.sound_bytes(seconds) * weight / one.share
    for shape, count in shapes.items():
        padding, length = -count % settings.batch_size * pads, shape[settings.layout.index("T")]
        result.shapes[shape] += count * weight  # type: ignore[assignment]
        result.stored_frames += (count + padding) * length * weight
        result.batch_padding_frames += padding * length * weight
        result.frame_bytes += (count + padding) * prod(shape) * settings.item_bytes * weight * settings.frames


def _apply_steps(result: Estimate, read: list[_Probed], settings: Settings) -> None:
    """Decode a few clips on the CPU, to learn how many are kept and how small they get."""
    ends = np.cumsum([len(one.selection.sample) for one in read])
    settings, count = replace(settings, model=None), min(int(ends[-1]), _DECODED_CLIPS)

    def measure(number: int) -> tuple[int, int, bool] | None:
        one = read[index := int(np.searchsorted(ends, number, side="right"))]
        facts = one.selection.facts.of(int(number - ends[index] + len(one.selection.sample)))
        entry = replace(one.entry, frame_numbers=tuple(facts["frame_numbers"][: facts["num_real_frames"]].tolist()))
        tools, raw = (
            Tools(OnThisThread(None), Probes(settings.corrections)),
            len(facts["frame_numbers"]) * settings.frame_bytes(*one.selection.canvas.size),
        )
        events = Extraction([(entry, one.location)], settings, tools, Assembler(forms_for(settings))).events()
        for clip in [event for event in through_steps(events, settings) if isinstance(event, Assembled)][-1:]:
            return raw, 0 if clip.failed_rule else sum(map(len, clip.compressed or ())) or raw, not clip.failed_rule
        return None

    numbers = ((2 * np.arange(count) + 1) * ends[-1] // (2 * count)).tolist()
    if measures := list(filter(None, in_parallel(measure, numbers))):
        raw, stored, kept = map(sum, zip(*measures, strict=True))
        result.kept_share, result.is_exact = kept / len(measures), False
        result.frame_bytes *= stored / raw
        result.audio_bytes *= result.kept_share
