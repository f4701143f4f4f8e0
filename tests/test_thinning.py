"""H.264 reference pictures that no wanted frame depends on are dropped, and no byte changes."""

import random

import numpy as np
import pytest
from support.videos import encode

import vidray
from vidray.plan.geometry import plan_canvas
from vidray.plan.units import Entry
from vidray.settings import Settings
from vidray.video import tasks
from vidray.video.container import Source
from vidray.video.scan import scan

# x264's settings, and whether its pictures leave something to drop.
ENCODINGS = {
    "pyramid": ("", True),
    "strict_pyramid": ("b-pyramid=strict:ref=3", True),
    "temporal_direct": ("direct=temporal", True),
    "slices": ("slices=3", True),
    "long_pyramid": ("bframes=7", True),
    "no_deblocking": ("no-deblock=1:weightp=0:weightb=0", True),
    "repeated_headers": ("repeat-headers=1:aud=1", True),
    "open_gop": ("open-gop=1:keyint=16", True),
    "weighted_duplicates": ("b-pyramid=strict:ref=2:weightp=2", True),
    "many_references": ("ref=5:weightp=2", False),
    "cavlc": ("cabac=0", False),
    "interlaced": ("interlaced=1", False),
}


@pytest.fixture(autouse=True)
def thin_small_frames_too(monkeypatch):
    monkeypatch.setattr(tasks, "_THINNING_PIXELS", 0)


def decoded_frames(path, wanted):
    video = scan(Source(path.name, lambda: path.open("rb")))
    canvas = plan_canvas(video.stream.look.shape, Entry(""), Settings())
    runs = [task.run for task in tasks.plan_tasks(video, canvas, np.array(sorted(wanted)))]
    return sorted(number for run in runs for number in video.index.packets.numbers[run.packets].tolist())


def test_the_middle_of_a_pyramid_is_decoded_only_for_its_own_group(kind):
    assert decoded_frames(kind("h264.mp4"), [8]) == [0, 4, 8]
    assert decoded_frames(kind("h264.mp4"), [7]) == [0, 4, 6, 7, 8]
    assert decoded_frames(kind("h264.ts"), [1, 20]) == [0, 1, 2, 4, 12, 16, 20]


@pytest.mark.filterwarnings("error")  # a fall-back to the straight decode would hide a wrong stream
@pytest.mark.parametrize("name", ENCODINGS)
def test_a_thinned_stream_gives_the_plain_decodes_bytes(name, device, tmp_path, monkeypatch):
    params, has_needless = ENCODINGS[name]
    path = encode(tmp_path / "video.mp4", frames=150, params=f"keyint=100:{params}")  # the frame numbers wrap round
    options = {"size": "source", "device": device}
    everything = np.concatenate([clip.frames for clip in vidray.read_video(path, sequence_length=1, **options)])
    monkeypatch.setattr("vidray.selection.scan_straight", None)
    choices = random.Random(name)
    picks = [[96], *(choices.sample(range(150), count) for count in (1, 2, 3, 6, 20, 60) * 2)]
    for numbers in picks:
        (clip,) = vidray.read_video(path, frame_numbers=numbers, **options)
        assert np.array_equal(clip.frames, everything[numbers]), numbers

    thinned = len(decoded_frames(path, [96]))
    monkeypatch.setattr(tasks, "_THINNING_PIXELS", np.inf)
    assert (thinned < len(decoded_frames(path, [96]))) == has_needless


def test_a_run_too_large_for_memory_is_decoded_as_it_is(kind, monkeypatch):
    monkeypatch.setattr(tasks, "_RUN_BYTES_IN_MEMORY", 1)
    assert decoded_frames(kind("h264.mp4"), [8]) == [0, 2, 4, 8]
