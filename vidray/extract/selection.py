"""What is wanted of one entry: which frames, in which clips, at what size."""

from dataclasses import dataclass
from functools import cached_property

from ..errors import VideoError
from ..plan.entry import Entry
from ..plan.geometry import WHOLE, Canvas, plan_canvas
from ..plan.sampling import ClipFacts, Sample, no_clips, resolve_range, sample_clips
from ..settings import ClipSettings
from ..settings.limits import oversized_clip, oversized_sound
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
    more_canvases: tuple[Canvas, ...] = ()  # further crops of the same frames, for a sink that takes them

    @property
    def canvases(self) -> tuple[Canvas, ...]:
        return self.canvas, *self.more_canvases

    @cached_property
    def facts(self) -> ClipFacts:
        sample = self.sample
        times = self.video.timeline.timestamps(sample.frame_numbers)
        return ClipFacts(sample.frame_numbers, times, sample.sample_times, sample.lengths, sample.shot_indexes)


def select(video: Video, entry: Entry, settings: ClipSettings, survey: Survey) -> Selection:
    refusal = _refusal(video, entry, settings)
    if refusal:
        return refusal
    trims = settings.geometry.trim_bars
    canvas = plan_canvas(video.stream.look.shape, entry, settings.geometry, survey.content(video) if trims else WHOLE)
    shots = None
    if settings.ranges.split_shots and not entry.picks_frames:
        span = resolve_range(video.timeline, entry, settings.ranges)
        shots = survey.shots(video, span.first, span.stop)
    sample = sample_clips(video.timeline, entry, settings.sampling, settings.ranges, shots)
    require_bearable(sample, video, canvas, settings)
    return Selection(video, canvas, sample, shots, is_surveyed=trims)


def require_bearable(sample: Sample, video: Video, canvas: Canvas, settings: ClipSettings) -> None:
    """Refuse a clip whose frames or sound are past the limit on memory."""
    problem = oversized_clip(settings.pixels, canvas.size, int(sample.lengths.max(initial=0)))
    if not problem and settings.contents.audio:
        longest_sound = sample.sound_seconds(video.timeline, settings.sampling.fps).max(initial=0)
        problem = oversized_sound(settings.contents, longest_sound)
    if problem:
        raise VideoError(problem)


def video_facts(video: Video) -> dict[str, float]:
    """Those that --keep can test."""
    width, height = video.stream.look.shape.cropped
    duration = video.timeline.duration
    return dict(zip(VIDEO_FACTS, (width, height, float(len(video.timeline) / duration), float(duration)), strict=True))


def _refusal(video: Video, entry: Entry, settings: ClipSettings) -> Selection | None:
    """An empty selection, if --keep drops the whole video."""
    facts = video_facts(video)
    for rule in settings.contents.keep or ():
        if rule.name in facts and not rule.passes(facts[rule.name]):
            why = f"--keep {rule} dropped the video, whose {rule.name} is {facts[rule.name]:g}"
            count = len(sample_clips(video.timeline, entry, settings.sampling, settings.ranges))
            return Selection(video, Canvas((1, 1), (1, 1), "stretch", False), no_clips(why), dropped=(rule,) * count)
    return None
