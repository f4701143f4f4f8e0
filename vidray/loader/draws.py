"""Choose a sample's frames and crop. Every draw is a function of the seed, the epoch and the sample alone."""

import random
from dataclasses import replace

from ..errors import VideoError
from ..extract.selection import Selection, require_bearable
from ..extract.survey import Survey
from ..plan.augment import WHOLE_PICTURE, CropAndFlip, Draw
from ..plan.geometry import WHOLE, displayed_size, plan_canvas
from ..plan.sampling import Sample, sample_clips, sample_jittered
from ..video.facts import Video
from .messages import Order, SampleRules


class Choice:
    """The selection of one order. `draws` then has the crop and flip of each of its samples."""

    def __init__(self, rules: SampleRules, order: Order) -> None:
        self._rules = rules
        self._order = order
        self.draws: list[CropAndFlip] = []
        self.has_seen_video = False

    def select(self, video: Video, survey: Survey) -> Selection:
        self.has_seen_video = True
        rules = self._rules
        order = self._order
        geometry = rules.clips.geometry
        shape = video.stream.look.shape
        content = survey.content(video) if geometry.trim_bars else WHOLE
        picture = displayed_size(shape, content, geometry.roi)
        all_draws = rules.augmentation.draw(picture, rules.size, self._draw("crop"), geometry.roi or WHOLE_PICTURE)
        self.draws = [all_draws[crop] for crop in order.crops]
        first, *more = (
            plan_canvas(shape, replace(order.entry, roi=draw.roi, flipped=draw.flipped), geometry, content)
            for draw in self.draws
        )
        sample = self._frames(video)
        require_bearable(sample, video, first, rules.clips)
        return Selection(video, first, sample, more_canvases=tuple(more))

    def _frames(self, video: Video) -> Sample:
        entry = self._order.entry
        clips = self._rules.clips
        if self._rules.jitter and not entry.picks_frames:
            sample = sample_jittered(video.timeline, entry, clips.sampling, clips.ranges, self._draw("frames"))
        else:
            sample = sample_clips(video.timeline, entry, clips.sampling, clips.ranges)
        if not len(sample):
            raise VideoError(sample.why_empty)
        return sample.only(self._order.clip % len(sample))

    def _draw(self, purpose: str) -> Draw:
        """Python keeps `random()` from a text seed the same in all its versions."""
        order = self._order
        return random.Random(f"{purpose} {self._rules.seed} {order.epoch} {order.video_id} {order.clip}").random
