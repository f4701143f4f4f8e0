"""Times are rounded, by containers and by people. Each still means its own frame."""

import random
from fractions import Fraction

import numpy as np
import pytest
from support.videos import encode, numbers_in

import vidray
from vidray.plan.entry import Entry
from vidray.plan.sampling import sample_clips, sample_timestamps
from vidray.plan.timeline import build_timeline
from vidray.settings import parse_settings

RATES = [Fraction(rate) for rate in "12 15 24 25 30 48 50 60 120 24000/1001 30000/1001 60000/1001".split()]  # noqa: SIM905
TICKS = [Fraction(1, ticks) for ticks in (600, 1000, 12800, 15360, 90000, 1_000_000)]


def timelines(seed):
    draw = random.Random(seed)
    for _ in range(25):
        rate, tick, count = draw.choice(RATES), draw.choice(TICKS), draw.randrange(2, 400)
        pts = [round(number / rate / tick) for number in range(count)]
        yield draw, rate, build_timeline(pts, int(1 / rate / tick), tick, rate)


def frames_of(timeline, entry, **options):
    clips = parse_settings(options).clips
    numbers = sample_clips(timeline, entry, clips.sampling, clips.ranges).frame_numbers
    return numbers[numbers >= 0].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_a_videos_own_rate_gives_each_frame_once(seed):
    for draw, rate, timeline in timelines(seed):
        step = draw.choice([1, 1, 2, 3])
        assert frames_of(timeline, Entry(""), fps=rate / step) == list(range(0, len(timeline), step))


@pytest.mark.parametrize("seed", range(4))
def test_times_written_to_the_millisecond_mean_their_frames(seed):
    for draw, rate, timeline in timelines(seed):
        written = [round(float(number / rate), 3) for number in range(len(timeline) + 1)]
        assert sample_timestamps(written[:-1], timeline).frame_numbers[0].tolist() == list(range(len(timeline)))
        first, stop = sorted(draw.sample(range(len(timeline) + 1), 2))
        assert frames_of(timeline, Entry("", written[first], written[stop])) == list(range(first, stop))


def test_the_slack_ends_where_it_should():
    timeline = build_timeline(np.arange(90) * 512, 512, Fraction(1, 15360), None)
    assert frames_of(timeline, Entry("", 0.333, 0.667), fps=30) == list(range(10, 20))
    assert sample_timestamps([0.0995, 0.0994], timeline).frame_numbers.tolist() == [[3, 2]]
    single = (np.arange(90, dtype="f4") / 30).tolist()
    assert sample_timestamps(single, timeline).frame_numbers[0].tolist() == list(range(90))


def test_a_real_file_with_whole_milliseconds(tmp_path):
    clip = next(vidray.read_video(encode(tmp_path / "a.mkv", rate=30), fps=30, size=32, device="cpu"))
    assert numbers_in(clip.frames) == list(range(16))
    assert clip.timestamps[2] == 0.067


@pytest.mark.parametrize("number", ["1e999999999", "1e-999999999", "1e7", "nan"])
def test_absurd_rates_are_refused(number):
    with pytest.raises(vidray.UsageError, match="--fps takes"):
        parse_settings({"fps": number})
