"""What is wanted of one entry: which frames, in which clips, at what size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..errors import VideoError
from ..plan.augment import WHOLE_PICTURE, CropAndFlip, Draw
from ..plan.entry import Entry
from ..plan.geometry import WHOLE, Canvas, Region, Shape, displayed_size, plan_affine, plan_canvas, source_size
from ..plan.ranges import resolve_range
from ..plan.sampling import (
    ClipFacts,
    Sample,
    held_to,
    is_image,
    no_clips,
    sample_clips,
    sample_for_processor,
    sample_jittered,
)
from ..settings import ClipSettings, Geometry, Pixels, Sampling
from ..settings.limits import oversized_clip, oversized_sound
from ..settings.rules import VIDEO_FACTS, Rule
from ..settings.values import exact
from ..video.facts import Depth, ProbedVideo
from ..video.tasks import OneCall, Rendering, Task, narrowed, plan_tasks
from .survey import Survey

_DENSE_STRIDE_MOST = 8  # with fewer frames wanted, decoding them again is cheaper than finishing all


@dataclass(frozen=True)
class Selection:
    """An entry's clips, as frame numbers and a canvas, before any is decoded."""

    video: ProbedVideo
    canvas: Canvas
    sample: Sample
    shots: list[tuple[int, int]] | None = None
    dropped: tuple[Rule, ...] = ()  # for each clip of a video that --keep refused, the rule
    is_surveyed: bool = False  # for black bars
    more_canvases: tuple[Canvas, ...] = ()  # further crops of the same frames, for a sink that takes them
    done_tasks: list[Task] = field(default_factory=list)  # those of the search for shots, if it finished the frames too

    def tasks(self, forms: Sequence[Pixels], wanted: np.ndarray, call: OneCall | None) -> Iterator[Task]:
        """Finished frames serve only once, so that their memory is soon free."""
        if self.done_tasks:
            tasks = list(narrowed(self.done_tasks, wanted))
            self.done_tasks.clear()
            return iter(tasks)
        outputs = [Rendering(canvas, form) for canvas in self.canvases for form in forms]
        return plan_tasks(self.video, outputs, wanted, call)

    @property
    def canvases(self) -> tuple[Canvas, ...]:
        return self.canvas, *self.more_canvases

    @property
    def reads_whole_file(self) -> bool:
        """Whether the probe has, or the wanted frames lie so close that few packets are skipped."""
        if self.video.depth > Depth.TABLES:
            return True
        gaps = np.diff(self.sample.wanted(), prepend=0, append=len(self.video.timeline))
        return bool(2 * gaps.max() <= max(self.video.keyframe_interval, 2))

    @cached_property
    def facts(self) -> ClipFacts:
        sample = self.sample
        timeline = self.video.timeline
        return ClipFacts(
            frame_numbers=sample.frame_numbers,
            timestamps=timeline.timestamps(sample.frame_numbers),
            sample_times=sample.sample_times,
            lengths=sample.lengths,
            shot_indexes=sample.shot_indexes,
            affines=self.affines(self.canvas),
            source_sizes=np.array([source_size(self.video.stream.look.shape)]).repeat(len(sample), axis=0),
            stretch_frames=sample.stretches,
            stretch_seconds=timeline.starts(sample.stretches),
        )

    def affines(self, canvas: Canvas) -> np.ndarray:
        """For each clip on this canvas, that of its first frame."""
        first_shape = self.video.stream.look.shape
        if not self.video.shape_changes:
            return np.broadcast_to(plan_affine(first_shape, first_shape, canvas), (len(self.sample), 2, 3))
        shapes = map(self.video.shape_of, self.sample.frame_numbers[:, 0])
        return np.reshape([plan_affine(first_shape, shape, canvas) for shape in shapes], (-1, 2, 3))


def select(
    video: ProbedVideo, entry: Entry, settings: ClipSettings, survey: Survey, draw: Draw | None = None
) -> Selection:
    """All of the entry's clips, or the one that is drawn."""
    refusal = _refusal(video, entry, settings) if settings.contents.keep else None
    if refusal:
        return refusal
    trims = settings.geometry.trim_bars
    content = survey.content(video) if trims else WHOLE
    if settings.sampling.processor:
        return _for_processor(video, entry, settings, content, draw)
    canvas, *more_canvases = _canvases(video.stream.look.shape, entry, settings.geometry, content, draw)
    shots = None
    done_tasks: list[Task] = []
    if settings.ranges.split_shots and not entry.picks_frames:
        span = resolve_range(video.timeline, entry, settings.ranges)
        is_dense = not draw and _takes_many_frames(video, settings.sampling)
        shots, done_tasks = survey.shots(video, span.first, span.stop, canvas if is_dense else None)
    sample = _sample(video, entry, settings, shots, draw)
    check_clip_size(sample, video, canvas, settings)
    return Selection(
        video, canvas, sample, shots, is_surveyed=trims, more_canvases=tuple(more_canvases), done_tasks=done_tasks
    )


def _for_processor(
    video: ProbedVideo, entry: Entry, settings: ClipSettings, content: Region, draw: Draw | None
) -> Selection:
    """The size may depend on how many frames there are, so here the frames come first."""
    processor = settings.sampling.processor
    assert processor
    shape = video.stream.look.shape
    own_size = plan_canvas(shape, entry, settings.geometry, content).size
    if entry.picks_frames:
        sample = _sample(video, entry, settings, None, draw)
    else:
        sample = _drawn(sample_for_processor(video.timeline, entry, settings.sampling, settings.ranges, own_size), draw)
    size = processor.size_for(own_size, int(sample.lengths[0])) if len(sample) else None
    canvases = _canvases(shape, replace(entry, resize=size), settings.geometry, content, draw)
    # The processor would stretch and enlarge them just so, which leaves nothing to warn of.
    canvas, *more = (replace(canvas, stretched=False, enlarged=False) for canvas in canvases)
    check_clip_size(sample, video, canvas, settings)
    return Selection(video, canvas, sample, is_surveyed=settings.geometry.trim_bars, more_canvases=tuple(more))


def _canvases(shape: Shape, entry: Entry, geometry: Geometry, content: Region, draw: Draw | None) -> list[Canvas]:
    """One for each crop that is drawn. A crop comes in the size that the whole picture would have."""
    whole = plan_canvas(shape, entry, geometry, content)
    if not draw or not (draw.augmentation.crop or draw.augmentation.flip):
        return [whole] * (len(draw.crops) if draw else 1)
    picture = displayed_size(shape, content, geometry.roi)
    numbers = draw.numbers("crop")
    drawn: list[CropAndFlip] = []
    while len(drawn) <= max(draw.crops):
        drawn += draw.augmentation.draw(picture, whole.size, numbers, geometry.roi or WHOLE_PICTURE)
    if draw.augmentation.crop:  # its box is shown whole
        whole = replace(whole, fit="stretch")
    return [replace(whole, roi=tuple(map(exact, drawn[crop].roi)), flipped=drawn[crop].flipped) for crop in draw.crops]


def _sample(
    video: ProbedVideo, entry: Entry, settings: ClipSettings, shots: list[tuple[int, int]] | None, draw: Draw | None
) -> Sample:
    sampling = settings.sampling
    if sampling.max_frames and draw and draw.length:
        sampling = held_to(draw.length, sampling)
    elif sampling.max_frames and is_image(video.stream.codec, len(video.timeline)):
        sampling = held_to(1, sampling)
    if draw and draw.jitter and not entry.picks_frames:
        sample = sample_jittered(video.timeline, entry, sampling, settings.ranges, draw.numbers("frames"))
    else:
        sample = sample_clips(video.timeline, entry, sampling, settings.ranges, shots)
    return _drawn(sample, draw)


def _drawn(sample: Sample, draw: Draw | None) -> Sample:
    if not draw:
        return sample
    if not len(sample):
        raise VideoError(sample.why_empty)
    return sample.only(draw.clip % len(sample))


def check_clip_size(sample: Sample, video: ProbedVideo, canvas: Canvas, settings: ClipSettings) -> None:
    """Refuse a clip whose frames or sound are past the limit on memory."""
    problem = oversized_clip(settings.pixels, canvas.size, int(sample.lengths.max(initial=0)))
    if not problem and settings.contents.audio:
        longest_sound = sample.sound_seconds(video.timeline, settings.sampling.fps).max(initial=0)
        problem = oversized_sound(settings.contents, longest_sound)
    if problem:
        raise VideoError(problem)


def video_facts(video: ProbedVideo) -> dict[str, float]:
    """Those that --keep can test."""
    width, height = video.stream.look.shape.cropped
    duration = video.timeline.duration
    return dict(zip(VIDEO_FACTS, (width, height, float(len(video.timeline) / duration), float(duration)), strict=True))


def _takes_many_frames(video: ProbedVideo, sampling: Sampling) -> bool:
    if sampling.frames_per_video or sampling.clips_per_video:
        return False
    stride = video_facts(video)["frame_rate"] / sampling.fps if sampling.fps else sampling.stride
    return stride <= _DENSE_STRIDE_MOST


def _refusal(video: ProbedVideo, entry: Entry, settings: ClipSettings) -> Selection | None:
    """An empty selection, if --keep drops the whole video."""
    facts = video_facts(video)
    for rule in settings.contents.keep or ():
        if rule.name in facts and not rule.passes(facts[rule.name]):
            why = f"--keep {rule} dropped the video, whose {rule.name} is {facts[rule.name]:g}"
            sampling = settings.sampling
            count = 1 if sampling.processor else len(sample_clips(video.timeline, entry, sampling, settings.ranges))
            return Selection(video, Canvas((1, 1), (1, 1), "stretch", False), no_clips(why), dropped=(rule,) * count)
    return None
