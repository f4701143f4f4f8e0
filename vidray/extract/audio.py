"""Give each clip its sound. It runs on the stream's own thread, so that a crash in it is laid to the right video."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..errors import VideoError
from ..settings import Contents
from ..stages import timed
from ..video.sound import Sound
from .blame import assign_blame
from .events import Assembled, Began, Event, Settled


class _Stretch(NamedTuple):
    start_seconds: float
    real_samples: int  # those that belong to real frames
    samples: int


def with_audio(events: Iterable[Event], contents: Contents, fps: Fraction | None) -> Iterator[Event]:
    track = None
    try:
        for event in events:
            if isinstance(event, Began):
                track = _Sound(event, contents.audio or 0, contents.audio_channels)
            elif track and isinstance(event, Assembled):
                with timed("steps"):
                    event.fields["audio"] = track.samples_of(event, fps)
            elif track:
                if isinstance(event, Settled):
                    event = replace(event, sound_damage=track.damage)
                track.close()
                track = None
            yield event
    finally:
        if track:
            track.close()


class _Sound:
    """One entry's sound. It is silent where the file has none, and from the first damage on."""

    def __init__(self, began: Began, rate: int, channels: int) -> None:
        self._video = began.selection.video
        self._location = began.request.location
        self._rate = rate
        self._channels = channels
        self._sound: Sound | None = None
        self._failure: str | None = None

    @property
    def damage(self) -> str | None:
        return self._failure or (self._sound.damage if self._sound else None)

    def samples_of(self, clip: Assembled, fps: Fraction | None) -> np.ndarray:
        stretch = _stretch_of(clip, self._rate, fps)
        samples = np.zeros((self._channels, stretch.samples), np.float32)
        if self._video.sound and not self._failure:
            self._sound = self._sound or Sound(self._video, self._rate, self._channels)
            try:
                self._sound.fill(samples[:, : stretch.real_samples], stretch.start_seconds)
            except Exception as error:
                blamed = assign_blame(error, self._location)
                if not isinstance(blamed, VideoError):
                    raise blamed from error
                self._failure = str(blamed)
        return samples

    def close(self) -> None:
        if self._sound:
            self._sound.close()


def _stretch_of(clip: Assembled, rate: int, fps: Fraction | None) -> _Stretch:
    facts = clip.facts
    numbers = facts["frame_numbers"][: facts["num_real_frames"]]
    if fps and facts["sample_times"] is not None:
        slots = len(facts["frame_numbers"])
        return _Stretch(float(facts["sample_times"][0]), round(len(numbers) * rate / fps), round(slots * rate / fps))
    timeline = clip.selection.video.timeline
    start = timeline.time_of(int(numbers.min()))
    samples = round((timeline.time_of(int(numbers.max()) + 1) - start) * rate)
    return _Stretch(float(start), samples, samples)
