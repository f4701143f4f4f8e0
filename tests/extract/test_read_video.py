import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageCms
from support.jobs import write_without_ray
from support.videos import encode, numbers_in, rewrite

import vidray
from vidray.video import tasks
from vidray.video.cpu import decoder as cpu_decoder
from vidray.video.demux import packet_log


@pytest.mark.parametrize(
    "options",
    [
        {"sequence_length": 7, "step": 2, "stride": 3, "pad": "loop"},
        {"sequence_length": 16, "fps": 60, "pad": "edge"},
        {"sequence_length": 4, "clips_per_video": 5, "seed": 1},
        {"frames_per_video": 50},
    ],
)
def test_it_gives_what_a_job_writes(options, kind, device, tmp_path):
    path = kind("hevc_open_gop.mp4")
    stored = write_without_ray(path, tmp_path, device, size=32, **options)
    for read, written in zip(vidray.read_video(path, size=32, device=device, **options), stored, strict=True):
        for name in (
            "frames",
            "frame_numbers",
            "timestamps",
            "sample_times",
            "clip_index",
            "source",
            "num_real_frames",
        ):
            assert np.array_equal(getattr(read, name), getattr(written, name)), name
        assert numbers_in(read.frames)[: read.num_real_frames] == read.frame_numbers[: read.num_real_frames].tolist()


def test_given_frames_come_in_the_given_order(kind, device):
    (clip,) = vidray.read_video(kind("h264.mp4"), frame_numbers=np.array([39, 0, 17, 17]), device=device)
    assert numbers_in(clip.frames) == clip.frame_numbers.tolist() == [39, 0, 17, 17]
    (clip,) = vidray.read_video(kind("h264.mp4"), timestamps=[1.16, 0.039, 0.04, 1.599], device=device)
    assert numbers_in(clip.frames) == [29, 0, 1, 39]
    assert clip.timestamps.tolist() == [1.16, 0, 0.04, 1.56]
    (clip,) = vidray.read_video(kind("h264.mp4"), start=1, end=-0.44, sequence_length=4, device=device)
    assert numbers_in(clip.frames) == [25, 26, 27, 28]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame_numbers": [40]}, "no frame 40: the video has frames 0 to 39"),
        ({"timestamps": [1.6]}, "lasts 1.6 s"),
        ({"frame_numbers": []}, "one or more whole numbers"),
        ({"frame_numbers": [1], "stride": 2}, "frame_numbers and --stride"),
        ({"frame_numbers": [1], "timestamps": [0]}, "cannot be used together"),
        ({"strde": 2}, "did you mean stride"),
        ({"batch_size": 2}, "does not apply here"),
        ({"keep_on_gpu": True, "device": "cpu"}, "keep_on_gpu"),
    ],
)
def test_bad_requests_are_refused_at_the_call(options, message, kind):
    with pytest.raises(vidray.UsageError, match=message):
        vidray.read_video(kind("h264.mp4"), **options)


def test_unreadable_and_damaged_videos_are_named(kind, device, tmp_path):
    with pytest.raises(vidray.VideoError, match=r"absent\.mp4: file not found"):
        vidray.read_video(tmp_path / "absent.mp4", device=device)
    with pytest.warns(UserWarning, match=r"cut_slice\.mp4: .*damage"):
        clips = list(vidray.read_video(kind("cut_slice.mp4"), sequence_length=4, device=device))
    assert np.concatenate([clip.frame_numbers for clip in clips]).tolist() == list(range(40))


@pytest.mark.parametrize("scan", ["auto", "full"])
def test_a_long_video_is_decoded_lazily_once_in_flat_memory(scan, tmp_path, monkeypatch):
    path, decoded, make_packet = encode(tmp_path / "long.mp4", frames=1500, size=(64, 48)), [], cpu_decoder.packet_of
    monkeypatch.setattr(cpu_decoder, "packet_of", lambda data, tag: decoded.append(tag) or make_packet(data, tag))
    clips = vidray.read_video(path, size=128, step=8, device="cpu", scan=scan, threads=1)
    tracemalloc.start()
    next(clips)
    assert len(decoded) < 100
    assert sum(1 for _ in clips) == 187
    assert len(decoded) == 1500
    assert scan == "auto" or decoded == list(range(1500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # all clips would take 148 MB


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_each_further_frame_of_a_file_takes_little_memory(suffix, tmp_path, monkeypatch, forget_probes):
    def peak_bytes(path):
        forget_probes()
        tracemalloc.start()
        next(vidray.read_video(path, size=8, device="cpu", threads=1))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    def least_peak_bytes(frames):
        """A first reading fills caches, and other tests' threads allocate too. Both can only add."""
        path = encode(tmp_path / f"{frames}.{suffix}", frames=frames, size=(32, 32), params="keyint=60")
        return min(peak_bytes(path) for _ in range(3))

    monkeypatch.setattr(packet_log, "KEPT_PACKET_BYTES", 0)
    assert (least_peak_bytes(6000) - least_peak_bytes(1500)) / 4500 < 180


@pytest.mark.parametrize("name", ["hevc_open_gop.ts", "hevc_open_gop.mp4", "mpeg2.mpg", "wmv2.wmv"])
def test_files_too_large_to_keep_give_the_same_frames(name, kind, device, monkeypatch, forget_probes):
    def read():
        forget_probes()
        return [clip.frames for clip in vidray.read_video(kind(name), size=32, stride=2, device=device)]

    expected = read()
    for limit in ("demux.packet_log.KEPT_PACKET_BYTES", "probe.KEPT_FRAME_BYTES", "tasks._PASSAGE_BYTES_IN_MEMORY"):
        monkeypatch.setattr(f"vidray.video.{limit}", 3000)
    monkeypatch.setattr(tasks, "_PASSAGE_PACKETS_MOST", 1)
    assert np.array_equal(read(), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["hevc_open_gop.mp4", "vp9_hidden.webm", "mpeg4.avi"])
def test_a_large_file_is_demuxed_once_where_its_packets_lie_whole(name, kind, monkeypatch):
    monkeypatch.setattr(packet_log, "KEPT_PACKET_BYTES", 0)
    monkeypatch.setattr(packet_log, "_READ_BYTES", 3000)
    monkeypatch.setattr(packet_log, "open_video", None)
    monkeypatch.setattr(tasks, "_PASSAGE_PACKETS_MOST", 1)
    (clip,) = vidray.read_video(kind(name), sequence_length=14, stride=3, size=32)
    assert numbers_in(clip.frames) == list(range(0, 40, 3))


@pytest.mark.parametrize("name", ["video.mp4", "video.ts"])
def test_a_file_replaced_after_its_scan_is_scanned_again(name, tmp_path, monkeypatch):
    monkeypatch.setattr(packet_log, "KEPT_PACKET_BYTES", 0)
    clips = vidray.read_video(encode(tmp_path / name), frames_per_video=2, size=32)
    encode(tmp_path / name, frames=60, first=100)
    (clip,) = clips
    assert (clip.frame_numbers.tolist(), numbers_in(clip.frames)) == ([0, 59], [100, 159])


@pytest.mark.gpu
def test_frames_kept_on_the_gpu_are_the_callers(kind):
    import torch

    options = {"sequence_length": 6, "step": 4, "layout": "CTHW", "dtype": "float16"}
    clips = vidray.read_video(kind("h264.mp4"), keep_on_gpu=True, **options)
    first = next(clips)
    tensor = torch.from_dlpack(first.frames)
    assert tensor.is_cuda
    assert tensor.data_ptr() == first.frames.data.ptr
    kept = [tensor, *(torch.from_dlpack(clip.frames) for clip in clips)]
    list(vidray.read_video(kind("hevc.mp4"), keep_on_gpu=True, **options))
    expected = [clip.frames for clip in vidray.read_video(kind("h264.mp4"), device="gpu", **options)]
    assert np.array_equal(torch.stack(kept).cpu().numpy(), expected)


def test_neither_the_import_nor_reading_loads_ray(kind):
    code = f"""import sys, vidray
assert not {{"ray", "cupy", "PyNvVideoCodec", "torch"}} & set(sys.modules)
next(vidray.read_video({str(kind("h264.mp4"))!r}))
assert "ray" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_png_with_an_icc_profile_does_not_crash(tmp_path):
    """In a process of its own, since the crash came when the frame was freed."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (32, 32), (32, 192, 64)).save(tmp_path / "a.png", icc_profile=profile)
    picture = (tmp_path / "a.png").read_bytes()
    rewrite(
        tmp_path / "a.mov",
        lambda packets: [(picture, *rest) for _, *rest in packets],
        codec="png",
        pix_fmt="rgb24",
        size=(32, 32),
    )
    code = """import sys, vidray
for path in sys.argv[1:] * 5:
    assert next(vidray.read_video(path, sequence_length=1, device="cpu")).frames[0, 0, 0].tolist() == [32, 192, 64]
vidray.materialize(sys.argv[1:], "unused", dry_run=True)"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.png", tmp_path / "a.mov"], check=True, cwd=tmp_path)


def test_many_threads_decode_only_so_far_ahead(tmp_path):
    path = encode(tmp_path / "long.mp4", frames=600, size=(64, 48))
    tracemalloc.start()
    for _ in vidray.read_video(path, size=(1024, 768), interpolation="nearest", device="cpu", threads=8):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600e6  # all clips would take 1.4 GB
