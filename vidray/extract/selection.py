"""What is wanted of one entry: which frames, in which clips, at what size."""

from dataclasses import dataclass
from functools import cached_property

from ..errors import VideoError
from ..format.tables import ClipFacts
from ..plan.geometry import WHOLE, Canvas, plan_canvas
from ..plan.sampling import Sample, no_clips, resolve_range, sample_clips
from ..plan.units import Entry
from ..settings import Settings, oversized_clip, oversized_sound
from ..settings.rules import VIDEO_FACTS, Rule
from ..video.facts import Video
from .survey import Survey


@dataclass(frozen=True)
class Selection:
    video: Video
    canvas: Canvas
    sample: Sample
    shots: list[tuple[int, int]] | None = None
    dropped: tuple[Rule, ...] = ()  # for each clip of a video that --keep refused, the rule
    is_surveyed: bool = False  # for black bars

    @cached_property
    def facts(self) -> ClipFacts:
        sample, times = self.sample, self.video.timeline.timestamps(self.sample.frame_numbers)
        return ClipFacts(sample.frame_numbers, times, sample.sample_times, sample.lengths, sample.shot_indexes)


def select(video: Video, entry: Entry, settings: Settings, survey: Survey) -> Selection:
    shape, timeline, facts = video.stream.look.shape, video.timeline, video_facts(video)
    for rule in settings.keep or ():
        if rule.name in facts and not rule.passes(facts[rule.name]):
            why = f"--keep {rule} dropped the video, whose {rule.name} is {facts[rule.name]:g}"
            count = len(sample_clips(timeline, entry, settings))
            return Selection(video, Canvas((1, 1), (1, 1), "stretch", False), no_clips(why), None, (rule,) * count)
    canvas, shots = plan_canvas(shape, entry, settings, survey.content(video) if settings.trim_bars else WHOLE), None
    if settings.split_shots and entry.frame_numbers is None and entry.timestamps is None:
        span = resolve_range(timeline, entry, settings)
        shots = survey.shots(video, span.first, span.stop)
    sample = sample_clips(timeline, entry, settings, shots)
    if problem := oversized_clip(settings, *canvas.size, int(sample.lengths.max(initial=0))):
        raise VideoError(problem)
    longest_sound = sample.sound_seconds(timeline, settings.fps).max(initial=0) if settings.audio else 0
    if problem := oversized_sound(settings, longest_sound):
        raise VideoError(problem)
    return Selection(video, canvas, sample, shots, is_surveyed=settings.trim_bars)


def video_facts(video: Video) -> dict[str, float]:
    """Those that --keep can test."""
    duration, size = video.timeline.duration, video.stream.look.shape.cropped
    return dict(zip(VIDEO_FACTS, (*size, float(len(video.timeline) / duration), float(duration)), strict=True))
