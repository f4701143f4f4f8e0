"""Give each clip its sound. It runs on the path's own thread, so that a crash in it is laid to the right video."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ..errors import VideoError
from ..settings import Settings
from ..storage.location import Location
from ..video.sound import Sound
from .assembly import Assembled
from .blame import assign_blame
from .path import Settled
from .steps import Event


def with_audio(events: Iterable[Event], locations: Sequence[Location], settings: Settings) -> Iterator[Event]:
    if not (rate := settings.audio):
        yield from events
        return
    sound, is_lost = None, False
    try:
        for event in events:
            if isinstance(event, Assembled):
                start, real, total = _stretch(event, rate, settings.fps)
                event.fields["audio"] = samples = np.zeros((settings.audio_channels, total), np.float32)
                if event.selection.video.sound and not is_lost:
                    sound = sound or Sound(event.selection.video, rate, settings.audio_channels)
                    try:
                        sound.fill(samples[:, :real], start)
                    except Exception as error:
                        if not isinstance(blamed := assign_blame(error, locations[event.position]), VideoError):
                            raise blamed from error
                        sound.damage, is_lost = str(blamed), True
            elif sound:
                event = replace(event, sound_damage=sound.damage) if isinstance(event, Settled) else event
                sound.close()
                sound, is_lost = None, False
            yield event
    finally:
        if sound:
            sound.close()


def _stretch(clip: Assembled, rate: int, fps: Fraction | None) -> tuple[float, int, int]:
    """When the sound starts, how many samples belong to real frames, and how many there are."""
    facts, timeline = clip.facts, clip.selection.video.timeline
    numbers = facts["frame_numbers"][: facts["num_real_frames"]]
    if fps and facts["sample_times"] is not None:
        real, total = (round(slots * rate / fps) for slots in (len(numbers), len(facts["frame_numbers"])))
        return float(facts["sample_times"][0]), real, total
    start, end = timeline.time_of(int(numbers.min())), timeline.time_of(int(numbers.max()) + 1)
    return float(start), round((end - start) * rate), round((end - start) * rate)
