"""Decoding less, and on several lanes, changes no byte."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.jobs import content, write_without_ray
from support.videos import encode, numbers_in

import vidray
from vidray.plan.passages import plan_passages
from vidray.settings import Corrections
from vidray.video import tasks
from vidray.video.demux.container import Source
from vidray.video.probe import probe

STRUCTURES = [
    *("h264.ts", "open_gop.mp4", "intra_refresh.mp4", "edit_list.mp4", "false_keyframes.mp4", "hevc_open_gop.mp4"),
    *("hevc_decodable_leading.mp4", "hevc_temporal_layers.mp4", "vp9_hidden.webm", "av1.mkv", "mpeg2.mpg", "mpeg4.avi"),
    *("mpeg4.mp4", "mjpeg.avi"),
]


def passages_for(path, wanted):
    video = probe(Source(path.name, lambda: path.open("rb")), Corrections())
    return [list(passage.packets) for passage in plan_passages(video.packet_map.packets, np.array(wanted), 1000)]


def packets_for(path, wanted):
    return [packet for passage in passages_for(path, wanted) for packet in passage]


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4"])
def test_only_needed_packets_are_decoded(name, kind):
    assert packets_for(kind(name), [24]) == [24]
    assert packets_for(kind(name), [28]) == [24, 25]
    assert packets_for(kind(name), range(40)) == list(range(40))
    assert len(packets_for(kind(name), range(0, 40, 4))) <= 14


def test_a_recovery_point_is_no_start_point(kind):
    assert packets_for(kind("open_gop.mp4"), [24])[0] == 0


def test_mpeg4_jumps_to_a_keyframe_without_draining_unless_it_has_b_pictures(kind):
    assert passages_for(kind("mpeg4.mp4"), [1, 25]) == [[0, 1, 24, 25]]
    assert len(passages_for(kind("mpeg4.avi"), [3, 27])) == 2


@pytest.mark.filterwarnings("error")  # a fall-back to the straight decode would hide a wrong plan
@pytest.mark.parametrize("name", STRUCTURES)
def test_any_choice_of_frames_gives_the_plain_decodes_bytes(name, kind, device, monkeypatch):
    monkeypatch.setattr("vidray.video.probe._decode_all", None)
    options = {"size": 32, "device": device}
    everything = np.concatenate([clip.frames for clip in vidray.read_video(kind(name), sequence_length=1, **options)])
    choices = random.Random(name)
    for _ in range(25):
        monkeypatch.setattr(tasks, "_PASSAGE_PACKETS_MOST", choices.choice([1, 15, 200]))
        numbers = choices.sample(range(len(everything)), choices.choice([1, 2, 3, 6, 20]))
        (clip,) = vidray.read_video(kind(name), frame_numbers=numbers, **options)
        assert np.array_equal(clip.frames, everything[numbers]), numbers


@pytest.mark.parametrize("encoding", [{}, {"codec": "libx265", "params": "open-gop=1", "pix_fmt": "yuv420p10le"}])
def test_a_split_file_and_spare_cores_give_the_same_bytes(encoding, device, tmp_path, monkeypatch):
    path, on_gpu = encode(tmp_path / "long.mp4", frames=300, **encoding), device == "gpu"
    options = {
        "size": 40,
        "sequence_length": 25,
        "step": 20,
        "batch_size": 2,
        "shard_size": "500kB",
        "dtype": "float32",
    }
    monkeypatch.setattr(tasks, "_PASSAGE_PACKETS_MOST", 10_000)
    whole = write_without_ray(path, tmp_path / "whole", device, (int(on_gpu), 1, 0), **options)
    monkeypatch.setattr(tasks, "_PASSAGE_PACKETS_MOST", 1)
    split = write_without_ray(path, tmp_path / "split", device, (2 * on_gpu, 4, 4), **options)
    assert content(split) == content(whole)
    assert numbers_in(split[7].frames) == list(range(140, 165))
    decoders = [dataset.videos["decoder"][0].as_py() for dataset in (whole, split)]
    assert decoders == (["nvdec", "mixed"] if on_gpu else ["cpu", "cpu"])


@pytest.mark.gpu
def test_cores_never_help_with_codecs_that_round_differently(kind, tmp_path):
    paths = [kind("mjpeg.avi")] * 12
    dataset = write_without_ray(paths, tmp_path, "gpu", (1, 4, 4), one_unit=True)
    assert set(dataset.videos["decoder"].to_pylist()) == {"nvdec"}


@pytest.mark.gpu
def test_processes_that_share_the_card_get_the_right_frames(kind):
    code = f"""import vidray
from support.videos import numbers_in
for path in {[str(kind(name)) for name in ("mjpeg.avi", "h264.mp4")]!r}:
    for turn in range(300):
        numbers = [turn % 40, turn * 7 % 40]
        (clip,) = vidray.read_video(path, frame_numbers=numbers, size=32, device="gpu")
        assert numbers_in(clip.frames) == numbers, path"""
    readers = [subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[1]) for _ in range(4)]
    assert [reader.wait() for reader in readers] == [0] * 4
