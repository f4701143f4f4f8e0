"""Every kind of video against a straight decode, on both devices."""

import shutil
from functools import partial
from itertools import pairwise
from tempfile import mkdtemp

import av
import numpy as np
import pytest
from support import reference
from support.jobs import write_without_ray
from support.kinds import KINDS, write_streams
from support.videos import encode, numbers_in

from vidray.settings import Corrections
from vidray.video.bitstream.vpx import Vp9
from vidray.video.cuda.rules import obstacle
from vidray.video.demux.container import Source, open_video
from vidray.video.probe import probe

SIZE = (64, 48)
AS_CODED = {"size": SIZE, "batch_size": 1, "hdr": "keep", "deinterlace": "off", "alpha": "ignore"}


@pytest.mark.parametrize("name", KINDS)
def test_frames_are_those_of_a_straight_decode(name, kind, device, tmp_path):
    path, expected = kind(name), KINDS[name]
    frames = reference.decode(path)
    dataset = write_without_ray(path, tmp_path / "all", device, sequence_length=len(frames), **AS_CODED)
    (video,), (clip,) = dataset.videos.to_pylist(), dataset

    assert video["status"] == expected.status or not expected.status, video["error"]
    assert bool(video["error"]) == (video["status"] == "partial")
    assert video["num_frames"] == len(frames)
    if expected.nvdec is not None:
        assert video["decoder"] == ("nvdec" if expected.nvdec and device == "gpu" else "cpu"), video["decoder_reason"]
    assert clip.frame_numbers.tolist() == list(range(len(frames)))
    pixels = np.stack([reference.resize(reference.to_rgb(frame), SIZE) for frame in frames])
    assert max(map(reference.mean_error, clip.frames, pixels)) < 0.8

    times = [frame.time for frame in frames]
    assert clip.timestamps[0] == 0
    assert (np.diff(clip.timestamps) > 0).all()
    if None not in times and all(a < b for a, b in pairwise(times)):
        assert clip.timestamps == pytest.approx(np.array(times) - times[0], abs=1e-9)
        assert video["first_pts_seconds"] == pytest.approx(times[0])

    # Skipping changes no byte.
    for stride in (3, 11, 26) if expected.status == "ok" else ():
        (sparse,) = write_without_ray(path, tmp_path / str(stride), device, stride=stride, **AS_CODED)
        assert np.array_equal(sparse.frames[: sparse.num_real_frames], clip.frames[::stride])


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("h264.avi", range(40)),
        ("edit_list.mp4", range(17, 40)),
        ("mid_gop.ts", range(12, 40)),
        ("fields.h264", range(6)),
    ],
)
def test_frames_carry_the_expected_numbers(name, numbers, kind, device, tmp_path):
    (clip,) = write_without_ray(kind(name), tmp_path, device, size=SIZE, sequence_length=len(numbers))
    assert numbers_in(clip.frames) == list(numbers)


@pytest.mark.parametrize("name", ["zeroed.mp4", "cut_slice.mp4"])
def test_damage_shows_in_a_picture_that_is_decoded_only_for_others(name, kind, device, tmp_path):
    """It is in frame 16, which 15 and 18 refer to."""
    (video,) = write_without_ray(kind(name), tmp_path, device, size=SIZE, stride=3).videos.to_pylist()
    assert video["status"] == "partial"


def test_reused_decoders_leak_nothing(kind, device, tmp_path):
    """All kinds through one lane, in one unit, forwards and backwards, give what each gives in a job of its own."""

    def results(*jobs):
        decoders, clips, lanes = {}, {}, (int(device == "gpu"), 1, 0)
        for paths in jobs:
            dataset = write_without_ray(paths, mkdtemp(dir=tmp_path), device, lanes, one_unit=True, size=SIZE)
            decoders |= {row["source"]: row["decoder"] for row in dataset.videos.to_pylist()}
            clips |= {(clip.source, clip.clip_index): clip.frames.tobytes() for clip in dataset}
        return decoders, clips

    paths = [kind(name) for name in KINDS]
    decoders, clips = results(*([path] for path in paths))
    assert results(paths) == (decoders, clips)
    assert results(paths[::-1]) == (decoders, clips)
    assert all(decoders[str(kind(name))] == "nvdec" for name in KINDS if KINDS[name].nvdec and device == "gpu")


def test_the_streams_facts_are_recorded(kind, tmp_path):
    facts = {
        "bt2020_10bit.mp4": {"codec": "hevc", "bit_depth": 10, "color_matrix": "bt2020", "color_transfer": "pq"},
        "bt709_full.mp4": {"color_matrix": "bt709", "color_range": "full", "frame_rate": 25, "duration_seconds": 1.6},
        "turned_90.mp4": {"rotation": 90, "mirrored": False, "width": 192, "height": 160},
        "mirrored.mp4": {"rotation": 0, "mirrored": True},
        "wide_pixels.mp4": {"pixel_aspect": 2},
        "interlaced_mpeg2.ts": {"interlaced": True},
        "two_streams.mkv": {"width": 192},
    }
    rows = write_without_ray(map(kind, facts), tmp_path, size=8).videos.to_pylist()
    assert [{name: row[name] for name in some} for row, some in zip(rows, facts.values(), strict=True)] == [
        *facts.values()
    ]


def test_unreadable_files_fail_with_their_cause(tmp_path):
    good = encode(tmp_path / "good.mp4")
    data = good.read_bytes()
    huge = encode(tmp_path / "huge.y4m", "wrapped_avframe", frames=1).read_bytes().replace(b"W192", b"W20000")
    unknown = encode(tmp_path / "x.avi", "mjpeg", pix_fmt="yuvj420p").read_bytes().replace(b"MJPG", b"ZZZZ")
    write_streams(tmp_path / "song.mp4", cover=True, audio=True)
    files = {
        "empty": b"",
        "HTML": b"<!DOCTYPE html><title>Not found</title>",
        "no moov box": data[: data.index(b"moov") - 4],
        "unknown codec": unknown,
        "only audio and a cover picture": (tmp_path / "song.mp4").read_bytes(),
        "too large": huge,
        "concat": b"ffconcat version 1.0\nfile good.mp4\n",
        "playlist": f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{good}\n#EXT-X-ENDLIST\n".encode(),
        "FFmpeg can open": b"plain words\n" * 500,
    }
    paths = [tmp_path / f"{index}.mp4" for index in range(len(files))] + [tmp_path / "list.m3u8"]
    for path, content in zip(paths, [*files.values(), files["playlist"]], strict=True):
        path.write_bytes(content)
    *failed, last = write_without_ray([*paths, good], tmp_path / "out").videos.to_pylist()
    for row, cause in zip(failed, [*files, "playlist"], strict=True):
        assert row["status"] == "failed"
        assert cause in row["error"]
    assert last["status"] == "ok"


def test_any_file_name_works(kind, tmp_path):
    names = ["-dash.mp4", "LOUD.MP4", "a [1] (b).mp4", "c:d?e#f%20*.mp4", "caf\udce9.mp4", "видео 動画.mp4"]
    (tmp_path / "in").mkdir()
    for name in names:
        shutil.copy(kind("one_frame.mp4"), tmp_path / "in" / name)
    for index, inputs in enumerate((tmp_path / "in", [tmp_path / "in" / name for name in names])):
        videos = write_without_ray(inputs, tmp_path / str(index), size=8).videos
        assert videos["status"].to_pylist() == ["ok"] * 6
        assert videos["source"][5].as_py().endswith(names[5])


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p", "gbrp"])
@pytest.mark.parametrize(("size", "options"), [((427, 240), {}), ((450, 64), {"error-resilient": "default"})])
def test_vp9_is_described_from_a_blank_keyframe_as_from_its_own(pixel_format, size, options, tmp_path, monkeypatch):
    path = tmp_path / "video.webm"
    with av.open(path, "w") as container:
        stream = container.add_stream("libvpx-vp9", 25, {"deadline": "realtime", "colorspace": "bt709", **options})
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = pixel_format
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 90, np.uint8), "rgb24")))
        container.mux(stream.encode())
    source = Source(path.name, partial(open, path, "rb"))
    from_blank = probe(source, Corrections())
    monkeypatch.setattr(Vp9, "blank", lambda self, data: None)
    assert from_blank.packet_map
    assert from_blank.stream == probe(source, Corrections()).stream


@pytest.mark.parametrize("name", [name for name in KINDS if name.endswith((".mp4", ".mov"))])
def test_an_mp4_is_described_as_if_ffmpeg_had_decoded_its_first_frames(name, kind, monkeypatch):
    def facts():
        video = probe(Source(name, partial(open, kind(name), "rb")), Corrections())
        reorder_depth = video.packet_map and video.packet_map.setup.reorder_depth
        timeline = video.timeline
        return video.stream, video.sound, video.why_straight, reorder_depth, timeline.ticks.tolist(), timeline.duration

    quick = facts()
    monkeypatch.setattr("vidray.video.probe.open_to_scan", open_video)
    assert quick == facts()


@pytest.mark.parametrize("name", ["mpeg1.mpg", "mpeg2.mpg", "mpeg4.mp4"])
def test_no_card_gets_a_codec_whose_damage_it_would_hide(name, kind):
    video = probe(Source(name, partial(open, kind(name), "rb")), Corrections())
    assert "does not report damage" in obstacle(0, video)
