"""Clips as loose MP4s with captions."""

import json
import shutil
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support.jobs import Killed, killed_at, modified_times, write_without_ray
from support.videos import encode, numbers_in

import vidray
from vidray.cli import main

CLIPS = {"fps": 16, "max_frames": 17, "overflow": "first", "size": (96, 64)}


@pytest.fixture(scope="module")
def captioned(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("captioned") / "list.csv"
    rows = [f"{folder}/cat/2.mp4,cat,Ein Kätzchen,a", f"{folder}/dog/5.mp4,dog,A dog,b"]
    path.write_text("\n".join(["path,label,caption,audio", *rows]))
    return path


def probe(path):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        assert frames[0].format.name == "yuv420p"
        assert frames[0].colorspace == 6
        assert frames[0].pts == 0
        assert [frame.pts * frame.time_base for frame in frames] == [
            n / stream.average_rate for n in range(len(frames))
        ]
        return stream.average_rate, [frame.to_ndarray(format="rgb24") for frame in frames]


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "h264"},
        {"compress": "jpeg", "color": "ycbcr", "format": "webdataset"},
        {"dtype": "float16", "normalize": True, "mean": 0.5, "std": 0.25, "layout": "CTHW"},
    ],
)
def test_any_dataset_gives_its_real_frames_at_the_asked_rate(options, captioned, tmp_path):
    dataset = write_without_ray(captioned, tmp_path / "dataset", **CLIPS, **options)
    assert main(["export", str(tmp_path / "dataset"), "--output", str(tmp_path / "out")]) == 0
    names = sorted(path.name for path in (tmp_path / "out/videos").iterdir())
    assert names == ["0-0.mp4", "0-0.txt", "1-0.mp4", "1-0.txt"]
    for clip in dataset:
        rate, frames = probe(tmp_path / f"out/videos/{clip.video_id}-0.mp4")
        (expected,) = vidray.read_video(clip.source, **CLIPS)
        assert rate == 16
        assert numbers_in(frames) == clip.frame_numbers.tolist()
        assert np.abs(frames - expected.frames.astype(int)).mean() < 4
    assert (tmp_path / "out/videos/0-0.txt").read_text() == "Ein Kätzchen"
    first = json.loads((tmp_path / "out/trainer.jsonl").read_text().splitlines()[0])
    path = f"{tmp_path}/out/videos/0-0.mp4"
    assert first == {"video": path, "video_path": path, "caption": "Ein Kätzchen", "prompt": "Ein Kätzchen"}


def test_a_job_stores_h264_at_the_rate_of_fps(captioned, tmp_path):
    write_without_ray(captioned, tmp_path, compress="h264", **CLIPS)
    for row in vidray.open(tmp_path).clips.to_pylist():
        data = (tmp_path / row["shard"]).read_bytes()[row["byte_offset"] :][: row["byte_length"]]
        (tmp_path / "README.md").write_bytes(data)
        assert probe(tmp_path / "README.md")[0] == 16
    assert main(["verify", str(tmp_path)]) == 0


def test_hugging_face_reads_it_and_a_view_gives_only_its_clips(captioned, tmp_path):
    import datasets

    dataset = write_without_ray(captioned, tmp_path / "dataset", size=32, sequence_length=8, stride=4)
    dataset[[0, 2]].export(tmp_path / "out")
    loaded = datasets.load_dataset("videofolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    rows = loaded["train"].cast_column("video", datasets.Video(decode=False)).to_list()
    assert [(row["caption"], row["label"], row["extra_audio"]) for row in rows] == [
        ("Ein Kätzchen", "cat", "a"),
        ("A dog", "dog", "b"),
    ]
    rate, frames = probe(rows[1]["video"]["path"])
    assert rate == Fraction(25, 4)
    assert len(frames) == 7


@pytest.mark.parametrize("sound_rate", [16000, 10000])
def test_a_clap_stays_with_its_flash(sound_rate, tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as output:
        video, audio = (
            output.add_stream("mjpeg", 25, width=32, height=32, pix_fmt="yuvj420p"),
            output.add_stream("pcm_f32le", 16000, layout="mono"),
        )
        for number in range(50):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 255 * (25 <= number < 28), np.uint8), "rgb24")
            output.mux(video.encode(frame))
        samples = np.zeros((1, 32000), np.float32)
        samples[0, 16000:16400] = np.sin(np.arange(400) / 3)
        sound = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        sound.sample_rate, sound.pts = 16000, 0
        output.mux([*video.encode(), *audio.encode(sound), *audio.encode()])
    options = {"fps": 16, "sequence_length": 40, "size": 32, "audio": sound_rate}
    write_without_ray(tmp_path / "a.mkv", tmp_path / "dataset", **options).export(tmp_path / "out")
    (clip,) = vidray.read_video(tmp_path / "out/videos/0-0.mp4", **options)
    flash = clip.timestamps[np.argmax(clip.frames.mean(axis=(1, 2, 3)) > 128)]
    assert clip.num_real_frames == 32
    assert flash == 1
    assert np.argmax(np.abs(clip.fields["audio"][0]) > 0.3) / sound_rate == pytest.approx(1, abs=0.005)


def test_it_goes_on_after_a_kill_and_overwrite_deletes_only_its_own(captioned, tmp_path):
    dataset = write_without_ray(captioned, tmp_path / "dataset", size=32)
    with suppress(Killed), killed_at(6):
        dataset.export(tmp_path / "out")
    before = modified_times(tmp_path / "out/videos")
    dataset.export(tmp_path / "out")
    after = modified_times(tmp_path / "out/videos")
    assert 0 < len(before) < len(after) == 2 * len(dataset)
    assert before.items() <= after.items()

    (tmp_path / "out/videos/cache.npz").write_text("a trainer's")
    smaller = vidray.remove(tmp_path / "dataset", video_ids=[1])
    with pytest.raises(vidray.UsageError, match=r"differs in its dataset.*--overwrite"):
        smaller.export(tmp_path / "out")
    smaller.export(tmp_path / "out", caption="label", overwrite=True)
    assert sorted(modified_times(tmp_path / "out/videos")) == ["0-0.mp4", "0-0.txt", "0-1.mp4", "0-1.txt", "cache.npz"]
    assert (tmp_path / "out/videos/0-1.txt").read_text() == "cat"


def test_what_cannot_be_exported_is_refused_before_any_work(captioned, tmp_path):
    with pytest.raises(vidray.UsageError, match=r"33x32.*even"):
        write_without_ray(captioned, tmp_path / "odd", size=(33, 32)).export(tmp_path / "out")
    dataset = write_without_ray(captioned, tmp_path / "even", size=32)
    with pytest.raises(vidray.UsageError, match=r"no column title.*caption"):
        dataset.export(tmp_path / "out", caption="title")
    assert not (tmp_path / "out").exists()
    with pytest.raises(vidray.UsageError, match="holds other files"):
        dataset.export(shutil.copytree(captioned.parent, tmp_path / "mine"), overwrite=True)


def test_a_clip_of_one_frame_is_a_png_on_s3_too(tmp_path, s3):
    write_without_ray(encode(tmp_path / "a.mp4", frames=1), tmp_path / "dataset", size=33)
    dataset = vidray.open(tmp_path / "dataset", storage_option=s3.options())
    dataset.export("s3://bucket/export")
    with s3.fs.open("bucket/export/videos/0-0.png") as file:
        assert np.array_equal(Image.open(file), dataset[0].frames[0])


@pytest.mark.parametrize(
    ("name", "overwrite"),
    [("videos/0-0.txt", True), ("videos/0-0.mp4", True), ("metadata.jsonl", True), ("metadata.jsonl", False)],
)
@pytest.mark.parametrize("has_captions", [True, False])
def test_what_a_user_wrote_or_changed_is_never_replaced(name, overwrite, has_captions, folder, tmp_path):
    dataset = write_without_ray(folder / "cat/0.mp4", tmp_path / "dataset", size=32, label_from_folder=has_captions)
    dataset.export(tmp_path / "out")
    with open(tmp_path / "out" / name, "a") as file:
        file.write("my own words")
    before = modified_times(tmp_path / "out")
    with pytest.raises(vidray.UsageError, match=f"{name} is not vidray's own, or has been changed"):
        dataset.export(tmp_path / "out", overwrite=overwrite)
    assert modified_times(tmp_path / "out") == before
