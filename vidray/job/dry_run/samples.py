"""Look at single entries, and decode single clips, for the dry run's estimate."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ...errors import Mismatch, VideoError
from ...extract.assembly import Assembler
from ...extract.blame import assign_blame
from ...extract.events import Assembled, Request
from ...extract.probes import ProbeCache
from ...extract.resources import DecodeResources
from ...extract.selection import Selection, select
from ...extract.steps import Steps, forms_for
from ...extract.stream import clip_stream
from ...extract.survey import Survey
from ...plan.ranges import resolve_range
from ...settings import ClipSettings, Output
from ...storage.parallel import in_parallel
from ...video.facts import Depth
from ...video.scheduler import OnThisThread

_SURVEYED_FRAMES = 3000


@dataclass(frozen=True)
class Probed:
    """An entry whose clips are chosen, and not decoded."""

    request: Request
    selection: Selection
    share: float  # of the entry's range that was looked at


class ClipSize(NamedTuple):
    """One clip's bytes, before and after compression."""

    raw_bytes: int
    stored_bytes: int  # 0 if --keep drops it


def probe_all(requests: list[Request], settings: ClipSettings) -> list[Probed | str]:
    """For an entry that fails, its source and the cause."""
    probes = ProbeCache(most_bytes=0, warm_files=0)
    for request in requests:
        probes.hold(request.location)
    return in_parallel(lambda request: _probe(request, probes, settings), requests)


def measure_clip(probed: Probed, clip_index: int, settings: ClipSettings, output: Output) -> ClipSize | None:
    """Decode one clip on the CPU, and take it through the steps. None if that fails."""
    facts = probed.selection.facts.of(clip_index)
    entry = replace(
        probed.request.entry, frame_numbers=tuple(facts["frame_numbers"][: facts["num_real_frames"]].tolist())
    )
    settings = settings.changed(audio=None)
    resources = DecodeResources(OnThisThread(None))
    sink = Assembler(forms_for(settings, compresses=bool(output.compress)))
    events = clip_stream([replace(probed.request, entry=entry)], settings, resources, sink, Steps(output=output))
    clips = [event for event in events if isinstance(event, Assembled)]
    if not clips:
        return None
    raw_bytes = len(facts["frame_numbers"]) * settings.pixels.frame_bytes(*probed.selection.canvas.size)
    if clips[-1].failed_rule:
        return ClipSize(raw_bytes, 0)
    return ClipSize(raw_bytes, sum(map(len, clips[-1].compressed or ())) or raw_bytes)


def _probe(request: Request, probes: ProbeCache, settings: ClipSettings) -> Probed | str:
    try:
        try:
            return _select(request, probes, settings, Depth.TABLES)
        except Mismatch:
            return _select(request, probes, settings, Depth.FRAMES)
    except Exception as error:
        blamed = assign_blame(error, request.location)
        if isinstance(blamed, VideoError):
            return f"{request.entry.source}: {blamed}"
        raise blamed from None
    finally:
        probes.release(request.location)


def _select(request: Request, probes: ProbeCache, settings: ClipSettings, depth: Depth) -> Probed:
    """Of a long range, only the middle is searched for shots."""
    entry = request.entry
    video = probes.get(entry, request.location, settings.corrections, depth)
    span = resolve_range(video.timeline, entry, settings.ranges)
    share = 1.0
    if settings.ranges.split_shots and span.stop - span.first > _SURVEYED_FRAMES:
        share = _SURVEYED_FRAMES / (span.stop - span.first)
        first = (span.first + span.stop - _SURVEYED_FRAMES) // 2
        entry = replace(entry, start=first, end=first + _SURVEYED_FRAMES)
        settings = settings.changed(range_unit="frames")
    selection = select(video, entry, settings, Survey(OnThisThread(None)))
    light_video = replace(video, packet_map=None, kept_frames=None)  # those of all entries would fill the memory
    return Probed(request, replace(selection, video=light_video), share)
