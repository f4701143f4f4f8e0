"""`vidray.Video`."""

import gc
import io
import itertools
import os
import pickle
import random
import subprocess
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from support.kinds import KINDS
from support.stores import switchable
from support.videos import SIZE, encode, number_in, numbers_in

import vidray
from vidray.video import probe
from vidray.video.cpu import decoder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Two runs of 60 frames."""
    return encode(tmp_path_factory.mktemp("film") / "film.mkv", frames=120, options={"g": "60"})


@pytest.fixture
def packets_decoded(monkeypatch):
    packets, packet_of = [], decoder.packet_of
    monkeypatch.setattr(decoder, "packet_of", lambda *data: (packets.append(data), packet_of(*data))[1])
    return packets


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.status != "failed"])
def test_indexing_in_any_order_gives_the_frames_of_one_straight_decode(name, kind, device):
    draw = random.Random(name)
    video = vidray.Video(kind(name), device=device, size=48, threads=draw.choice([1, 4]))
    straight = np.array(list(vidray.Video(kind(name), device=device, size=48, threads=1)))
    video[:]  # any damage is found now
    assert len(video) == len(straight)
    position = 0
    for _ in range(6):
        position = draw.choice([position + draw.randrange(3), draw.randrange(len(video))]) % len(video)
        index = draw.choice([position, slice(position, position + 5, 2), [position, 0, position]])
        assert np.array_equal(video[index], straight[index]), index
        position += 1


def test_it_tells_its_facts(film):
    with vidray.Video(film, size=32) as video:
        assert (len(video), video.frame_rate, video.duration_seconds) == (120, 25, 4.8)
        assert (video.width, video.height) == SIZE
        assert video.timestamps.tolist() == pytest.approx(np.arange(120) / 25)
        assert [video.facts] == vidray.probe(film).to_pylist()
        assert video._repr_html_().count("<img") == 8


def test_each_form_of_index(film, device):
    import torch

    video = vidray.Video(film, device=device)
    assert video[0].shape == (*SIZE[::-1], 3)
    assert [number_in(video[index]) for index in (-1, np.int64(7), torch.tensor(8))] == [119, 7, 8]
    assert numbers_in(video[::-50]) == [119, 69, 19]
    for index in ([3, -1, 3], (3, 119, 3), np.array([3, 119, 3]), torch.tensor([3, 119, 3])):
        assert numbers_in(video[index]) == [3, 119, 3]
    assert numbers_in(video[range(58, 62)]) == [58, 59, 60, 61]
    assert numbers_in(video[video.timestamps > 4.7]) == [118, 119]
    assert video[5:5].shape == video[[]].shape == (0, *SIZE[::-1], 3)
    assert number_in(video.at(1.5)) == 37
    assert numbers_in(video.at(np.array([0.5, 0.0]))) == [12, 0]
    assert numbers_in(video) == list(range(120))
    assert vidray.Video(film, device=device, layout="CTHW", size=(8, 6))[3].shape == (3, 6, 8)


@pytest.mark.parametrize(
    ("read", "error", "message"),
    [
        (lambda video: video[120], IndexError, "frames 0 to 119"),
        (lambda video: video[[0, -121]], IndexError, "no frame -121"),
        (lambda video: video.at(4.8), IndexError, "lasts 4.8 s"),
        (lambda video: video[1.5], TypeError, "use at"),
        (lambda video: video[[True, False]], IndexError, "a mask of 2"),
        (lambda video: video.clip(start=9), vidray.VideoError, "film.mkv: the range holds no frame"),
        (lambda video: video.clips(strid=2), vidray.UsageError, "did you mean stride"),
        (lambda video: vidray.Video("missing.mp4"), vidray.VideoError, "missing.mp4: file not found"),
        (lambda video: vidray.Video(b"", stride=2), vidray.UsageError, "does not apply here"),
        (lambda video: vidray.Video(b"", arrays="cupy"), vidray.UsageError, "cannot be used together"),
    ],
)
def test_a_mistake_is_named(read, error, message, film):
    with pytest.raises(error, match=message):
        read(vidray.Video(film))


def test_a_clips_options_override_the_videos(film, device):
    video = vidray.Video(film, device=device, short_side=20, color="gray")
    assert video.clip(frames_per_video=3, size=8).frames.shape == (3, 8, 8, 1)
    assert video.clip(start=1, sequence_length=2, color="rgb").frames.shape[1::2] == (20, 3)
    assert vidray.Video(film).clip().frames.shape == (16, *SIZE[::-1], 3)
    assert [clip.frame_numbers[0] for clip in video.clips(sequence_length=16, stride=4)] == [0, 64]


@pytest.mark.parametrize("arrays", ["torch", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_frames_come_in_the_library_and_on_the_device_that_are_asked_for(arrays, film, device):
    if (arrays, device) == ("cupy", "cpu"):
        device = "gpu"
    video = vidray.Video(film, device=device, arrays=arrays)
    for frames in (video[4:6], video.clip(frame_numbers=[4, 5]).frames):
        assert type(frames).__module__.startswith(arrays)
        assert ("cuda" in str(frames.device).lower()) == (device == "gpu")
        assert numbers_in(frames.get() if arrays == "cupy" else frames.cpu().numpy()) == [4, 5]


def test_reading_on_decodes_no_packet_twice(film, packets_decoded):
    video = vidray.Video(film, size=32, threads=1)
    packets_decoded.clear()
    numbers = [number_in(video[30]), *numbers_in(video[31:40]), *(number_in(video[n]) for n in range(42, 120, 3))]
    assert numbers == [*range(30, 40), *range(42, 120, 3)]
    assert len(set(packets_decoded)) == len(packets_decoded)


def test_damage_that_one_thread_reports_is_reported_by_many(tmp_path):
    """H.264 marks a picture late, and most easily too late at a passage's end."""
    noise = np.random.default_rng(0).integers(0, 256, (160, 192, 3), np.uint8)
    data = encode(tmp_path / "a.mp4", frames=12, draw=lambda number: np.roll(noise, number**2)).read_bytes()
    draw, reported = random.Random(0), 0
    for _ in range(40):
        place = draw.randrange(len(data) // 2, data.rindex(b"moov") - 100)
        damaged = data[:place] + draw.randbytes(50) + data[place + 50 :]
        results = []
        for threads in (1, 6):
            with warnings.catch_warnings(record=True, action="always") as caught:
                results.append((vidray.Video(damaged, threads=threads)[:].tobytes(), bool(caught)))
        assert results[0] == results[1]
        reported += results[0][1]
    assert reported > 10


def test_a_wrong_probe_is_corrected_with_a_warning(kind, monkeypatch, tmp_path):
    real = probe._scan_packets

    def one_too_many(source, demuxer, corrections):
        video = real(source, demuxer, corrections)
        video.packet_map.packets.turns[[0, 1]] = 1, 0
        object.__setattr__(video.timeline, "ticks", video.timeline.ticks[:-1])
        return video

    monkeypatch.setattr(probe, "_scan_packets", one_too_many)
    video = vidray.Video(encode(tmp_path / "a.mp4", frames=8))
    assert len(video) == 7
    with pytest.warns(UserWarning, match="has 8 frames, and not 7"):
        assert number_in(video[-1]) == 7
    assert len(video) == 8


@pytest.mark.parametrize("source", [str, lambda path: path.read_bytes(), lambda path: path.open("rb")])
def test_it_can_be_pickled_and_shared_by_threads(source, film, device):
    held = source(film)
    video = vidray.Video(held, device=device, size=32, threads=2)
    video[3]
    numbers = random.Random(0).sample(range(120), 24)
    for one in (video, pickle.loads(pickle.dumps(video))):
        with ThreadPoolExecutor(4) as pool:
            assert numbers_in(pool.map(one.__getitem__, numbers)) == numbers
    if hasattr(held, "close"):
        held.close()


def test_a_dataloaders_forked_workers_read_what_the_parent_had_begun(film):
    import torch

    video = vidray.Video(film, size=32, threads=4)
    video[10]  # which leaves a decoder with threads
    frames = torch.utils.data.DataLoader(video, 30, num_workers=2, multiprocessing_context="fork", timeout=60)
    assert numbers_in(torch.cat(list(frames)).numpy()) == list(range(120))
    assert number_in(video[11]) == 11


@pytest.mark.gpu
def test_a_gpu_after_a_fork_names_spawn(film):
    code = f"""import os, vidray
video = vidray.Video({str(film)!r}, device="gpu")
for _ in range(2):
    if not os.fork():
        try:
            print(video[0].shape, flush=True)
        except vidray.UsageError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    video[0]"""
    before, after = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=200).splitlines()
    assert before == str((*SIZE[::-1], 3))
    assert "spawn" in after


def test_many_videos_hold_few_files_and_threads(kind, tmp_path):
    process = psutil.Process()
    paths = [tmp_path / f"{number}.gif" for number in range(40)]
    for path in paths:
        os.link(kind("palette.gif"), path)
    before = process.num_fds()
    videos = list(map(vidray.Video, paths))
    for number in (1, 2):
        assert numbers_in(video[number] for video in videos) == [number] * 40
    assert before < process.num_fds() <= before + 16
    for video in videos:
        video.close()
    assert process.num_fds() <= before


def test_a_remote_video_is_asked_for_nothing_more_once_it_is_open(film, s3):
    s3.fs.put_file(str(film), "bucket/open_video.mkv")
    with switchable(s3.port) as (port, is_away):
        video = vidray.Video("s3://bucket/open_video.mkv", storage_option=s3.options(port))
        is_away.set()
        assert numbers_in([video[70], video[3]]) == [70, 3]


def test_the_callers_bytes_go_with_the_video(film):
    file = io.BytesIO(film.read_bytes())
    vidray.Video(file)[5]
    list(itertools.islice(vidray.read_video(file), 1))
    reference = weakref.ref(file)
    del file
    gc.collect()
    assert reference() is None


def test_a_program_ends_while_a_loop_over_a_video_is_half_done(film):
    code = f"import vidray; frames = iter(vidray.Video({str(film)!r}, size=1500, threads=4)); next(frames)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0
