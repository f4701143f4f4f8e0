"""Format version 2: compression, and clips of many lengths and shapes."""

import io
import json
import re
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from support.jobs import content, write_without_ray
from support.videos import encode, numbers_in

import vidray
from vidray.cli import main
from vidray.plan.entry import Entry
from vidray.plan.geometry import Shape, plan_canvas
from vidray.plan.sampling import sample_clips
from vidray.plan.timeline import build_timeline
from vidray.settings import parse_settings

MIXED = {"max_frames": 17, "frame_multiple": "4+1", "overflow": "split", "buckets": "64x48,48x64"}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    place = tmp_path_factory.mktemp("shapes")
    for index in range(6):
        encode(place / f"{index}.mp4", frames=12 + 9 * index, size=((128, 96), (96, 128))[index % 2])
    return place


@pytest.mark.parametrize(
    ("frames", "least", "split", "others"),
    [(100, 9, [33] * 3, [33]), (50, 9, [33, 17], [33]), (20, 1, [17], [17]), (8, 9, [], [])],
)
def test_lengths(frames, least, split, others):
    timeline = build_timeline(np.arange(frames), 1, Fraction(1, 25), None)
    for overflow, lengths in (("split", split), ("first", others), ("spread", others)):
        settings = parse_settings(
            {"max_frames": 33, "frame_multiple": "4+1", "min_frames": least, "overflow": overflow}
        )
        sample = sample_clips(timeline, Entry(""), settings.clips.sampling, settings.clips.ranges)
        assert sample.lengths.tolist() == lengths
        assert bool(sample.why_empty) == (not lengths)
        assert not lengths or sample.frame_numbers.max() == (frames if overflow == "spread" else sum(lengths)) - 1


@pytest.mark.parametrize(
    ("source", "options", "size"),
    [
        ((320, 240), {"max_pixels": 20000, "size_multiple": 16}, (160, 112)),
        ((1280, 720), {"max_pixels": 112896}, (448, 252)),
        ((100, 100), {"buckets": "64x32,32x64"}, (64, 32)),
        ((720, 1280), {"buckets": "832x480,640x640,480x832"}, (480, 832)),
    ],
)
def test_sizes(source, options, size):
    assert plan_canvas(Shape(*source), Entry(""), parse_settings(options).clips.geometry).size == size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_frames": 9}, "needs --overflow"),
        ({"max_frames": 9, "overflow": "first", "pad": "edge"}, "--max-frames and --pad"),
        ({"max_frames": 4, "overflow": "first", "frame_multiple": 8}, "leave no length"),
        ({"buckets": "8x8", "size": 8}, "--buckets and --size"),
        ({"crf": 20, "compress": "jpeg"}, "--crf needs --compress h264"),
        ({"keep": "motion=>1"}, "--keep takes"),
        ({"keep": "moton>1"}, "did you mean motion"),
    ],
)
def test_clashing_options_are_refused(options, message):
    with pytest.raises(vidray.UsageError, match=message):
        parse_settings(options)


@pytest.mark.parametrize("compress", ["jpeg", "h264"])
@pytest.mark.parametrize(
    "options",
    [
        {"size": "67x49", "pad": "reflect"},
        {"size": 64, "dtype": "float16", "normalize": True, "mean": 0.5, "std": 0.25, "layout": "CTHW"},
        {"size": 64, "color": "gray", "layout": "TCHW"},
    ],
)
def test_compressed_clips_read_as_raw_ones(compress, options, shapes, device, tmp_path):
    raw = write_without_ray(shapes / "1.mp4", tmp_path / "raw", device, **options)
    small = write_without_ray(shapes / "1.mp4", tmp_path / "small", device, compress=compress, **options)
    assert raw.clips["timestamps"] == small.clips["timestamps"]
    assert small.clips["shape"][0].as_py() == [*raw[0].frames.shape]
    assert sum(small.clips["byte_length"].to_pylist()) < sum(raw.clips["byte_length"].to_pylist()) / 2
    for ours, theirs in zip(small, raw, strict=True):
        assert ours.frames.dtype == theirs.frames.dtype
        assert np.abs(ours.frames.astype(float) - theirs.frames).mean() * (64 if "std" in options else 1) < 3


@pytest.mark.parametrize("compress", [None, "jpeg", "h264"])
@pytest.mark.parametrize("form", ["safetensors", "webdataset"])
def test_other_readers_need_no_vidray(form, compress, shapes, tmp_path):
    import webdataset

    dataset = write_without_ray(
        shapes, tmp_path, one_unit=True, format=form, compress=compress, shard_size="300kB", **MIXED
    )
    assert main(["verify", str(tmp_path)]) == 0
    assert len({tuple(shape) for shape in dataset.clips["shape"].to_pylist()}) > 4
    tars = sorted(map(str, tmp_path.glob("tensors/*.tar")))
    samples = iter(webdataset.WebDataset(tars, shardshuffle=False)) if tars else None
    for row in dataset.clips.to_pylist():
        if samples:
            data = (sample := next(samples))[f"frames.{ {None: 'npy', 'jpeg': 'mjpeg', 'h264': 'mp4'}[compress] }"]
            assert json.loads(sample["json"])["frame_numbers"] == row["frame_numbers"]
            data = data if compress else np.load(io.BytesIO(data))
        else:
            with safe_open(tmp_path / row["shard"], "numpy") as shard:
                data = shard.get_tensor(f"{row['row']}.frames")
        assert bytes(data) == (tmp_path / row["shard"]).read_bytes()[row["byte_offset"] :][: row["byte_length"]]
        if compress == "jpeg":
            starts = np.cumsum([0, *row["frame_byte_lengths"][:-1]])
            data = [np.asarray(Image.open(io.BytesIO(bytes(data)[start:]))) for start in starts]
        elif compress:
            data = [frame.to_ndarray(format="rgb24") for frame in av.open(io.BytesIO(bytes(data))).decode(video=0)]
        assert numbers_in(data) == row["frame_numbers"]


@pytest.mark.parametrize("compress", ["jpeg", "h264"])
def test_damage_is_found(compress, shapes, tmp_path, capsys):
    row = write_without_ray(shapes / "0.mp4", tmp_path, size=64, compress=compress).clips.to_pylist()[0]
    data = bytearray((shard := tmp_path / row["shard"]).read_bytes())
    data[-900] ^= 1
    shard.write_bytes(data)
    assert main(["verify", str(tmp_path)]) == 1
    assert "delete it and run the job's command with --update" in capsys.readouterr().out
    shard.write_bytes(data[: row["byte_offset"]] + bytes(row["byte_length"]))
    with pytest.raises(vidray.DatasetError, match="does not decode"):
        vidray.open(tmp_path)[0]


def test_a_video_that_is_taken_back_leaves_no_trace(kind, shapes, tmp_path):
    inputs, options = (
        [shapes / "1.mp4", kind("cut_slice.mp4"), shapes / "2.mp4"],
        {"size": 32, "sequence_length": 4, "keep": "motion>=0"},
    )
    together = write_without_ray(inputs, tmp_path / "all", one_unit=True, shard_size="30kB", **options)
    apart = write_without_ray(inputs, tmp_path / "plain", size=32, sequence_length=4)
    assert together.videos["status"].to_pylist() == ["ok", "partial", "ok"]
    assert main(["verify", str(tmp_path / "all")]) == 0
    assert all(np.array_equal(a.frames, b.frames) for a, b in zip(together, apart, strict=True))


def test_a_resume_may_change_the_batch_size(shapes, tmp_path):
    expected = content(write_without_ray(shapes, tmp_path, compress="jpeg", **MIXED))
    for name in ("dataset.json", "_job/done/00001.json"):
        (tmp_path / name).unlink()
    with pytest.raises(vidray.UsageError, match="written with --quality 90, not --quality 50"):
        write_without_ray(shapes, tmp_path, compress="jpeg", quality=50, **MIXED)
    assert content(write_without_ray(shapes, tmp_path, compress="jpeg", batch_size=3, **MIXED)) == expected


@pytest.mark.parametrize(
    "options", [{"compress": "jpeg", **MIXED}, {"compress": "h264", **MIXED}, {"short_side": 64, "batch_size": 32}]
)
def test_a_dry_run_foretells_the_size_and_shapes(options, shapes, tmp_path, capsys):
    for index in range(280 if "short_side" in options else 30):
        shutil.copy(shapes / f"{index * 7 % 11 % 6}.mp4", tmp_path / f"{index:03d}.mp4")
    vidray.materialize(tmp_path, tmp_path / "out", dry_run=True, **options)
    number, unit = re.search(r"expected .* ([\d.]+) ([kM])B", foretold := capsys.readouterr().out).groups()
    write_without_ray(tmp_path, tmp_path / "out", **options)
    size = sum(path.stat().st_size for path in tmp_path.glob("out/tensors/*"))
    assert float(number) * {"k": 1e3, "M": 1e6}[unit] == pytest.approx(size, rel=0.15)
    assert main(["info", str(tmp_path / "out")]) == 0
    shapes_of = re.compile(r"(\[[\d, ]+\]): \d+ clip").findall
    assert set(shapes_of(foretold)) == set(shapes_of(capsys.readouterr().out)) != set()
    assert ("padding is most of the bytes" in foretold) == ("short_side" in options)


def test_a_job_that_would_fill_the_disk_warns_once_at_its_first_unit(shapes, tmp_path, capsys, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100_000))
    write_without_ray([shapes] * 4, tmp_path, size=64)
    assert len(re.findall(r"about .* is still to be written.*--compress jpeg", capsys.readouterr().err)) == 1


def test_a_dry_run_warns_of_a_huge_raw_job(shapes, tmp_path, capsys, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**15))
    vidray.materialize([shapes] * 10, tmp_path, size=4096, dtype="float32", dry_run=True)
    assert re.search(r"would write about [\d.]+ [GT]B.*--compress jpeg", capsys.readouterr().out)
