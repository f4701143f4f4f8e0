"""Images as videos of one frame, and folders of them as videos."""

import io
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.jobs import write_without_ray
from support.videos import encode, numbers_in, picture

import vidray


def save_frames(folder, numbers, extension="jpg", size=(96, 64)):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(picture(number, size)).save(folder / f"frame_{number}.{extension}", quality=95)
    return folder


@pytest.mark.parametrize("extension", ["jpg", "JPEG", "png", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_as_its_exif_says(extension, orientation, tmp_path, device):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(picture(0x1234, (96, 64))).save(tmp_path / f"a.{extension}", exif=exif, quality=98, subsampling=0)
    (clip,) = vidray.read_video(tmp_path / f"a.{extension}", size="source", sequence_length=1, device=device)
    with Image.open(tmp_path / f"a.{extension}") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert clip.frames[0].shape == expected.shape
    assert np.abs(clip.frames[0].astype(int) - expected).mean() < 2


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}], ids=str)
@pytest.mark.parametrize("appended", ["gain map", "film"])
def test_a_photo_is_one_frame_whatever_a_phone_appends(appended, options, tmp_path):
    gain_map = io.BytesIO()
    Image.new("L", (48, 32), 90).save(gain_map, "JPEG")
    with_thumbnail = b"Exif\0\0II*\0\x08" + bytes(9) + gain_map.getvalue()
    (tmp_path / "in").mkdir()
    plain = tmp_path / "in/plain.jpg"
    Image.fromarray(picture(7, (96, 64))).save(plain, quality=95, exif=with_thumbnail, **options)
    more = gain_map.getvalue() if appended == "gain map" else encode(tmp_path / "film.mp4", frames=40).read_bytes()
    (tmp_path / "in/photo.JPG").write_bytes(plain.read_bytes() + more)

    inputs = [tmp_path / "in", shutil.make_archive(tmp_path / "photos", "gztar", tmp_path / "in")]
    dataset = write_without_ray(inputs, tmp_path / "out", images=True, size=64, sequence_length=1)
    assert [numbers_in(clip.frames) for clip in dataset] == [[7]] * 4
    assert dataset.videos["status"].to_pylist() == ["ok"] * 4
    assert dataset.videos["file_size"][0].as_py() == plain.stat().st_size + len(more)


def test_images_share_a_dataset_with_videos_only_when_asked(tmp_path, capsys):
    encode(tmp_path / "in/a.mp4", frames=5)
    Image.new("RGBA", (40, 80), (200, 0, 0, 0)).save(tmp_path / "in/b.png")
    options = {"buckets": "32x16,16x32", "max_frames": 5, "overflow": "first"}
    assert len(write_without_ray(tmp_path / "in", tmp_path / "videos", **options)) == 1
    assert "passed over 1 image; --images" in capsys.readouterr().err
    video, image = write_without_ray(tmp_path / "in", tmp_path / "both", images=True, **options)
    assert video.frames.shape == (5, 16, 32, 3)
    assert image.frames.shape == (1, 32, 16, 3)
    assert not image.frames.any()


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_a_folder_of_frames_is_a_video_in_natural_order(extension, tmp_path, device):
    save_frames(tmp_path / "in/run/one", range(1, 13), extension)
    options = {"frame_folders": "30000/1001", "size": 64, "sequence_length": 12, "label_from_folder": True}
    dataset = write_without_ray(tmp_path / "in", tmp_path / "out", device, **options)
    (clip,) = dataset
    assert numbers_in(clip.frames) == list(range(1, 13))
    assert clip.label == "run"
    assert clip.timestamps == pytest.approx(np.arange(12) * 1001 / 30000)
    assert dataset.videos["status"][0].as_py() == "ok"


def test_a_folder_that_cannot_be_one_video_fails_by_name(tmp_path):
    save_frames(save_frames(tmp_path / "two", [1]), [2], "png")
    with pytest.raises(vidray.VideoError, match="several formats"):
        vidray.read_video(tmp_path / "two", frame_folders=5)


def test_a_folder_of_webp_frames_is_a_video(tmp_path):
    (clip,) = vidray.read_video(save_frames(tmp_path / "web", [1, 2], "webp"), frame_folders=5, sequence_length=2)
    assert numbers_in(clip.frames) == [1, 2]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("img_1 img_2 flow_x_1 flow_x_2", "img_1.png is not named like flow_x_1.png"),
        ("1 2 thumbnail", "thumbnail.png is not named like 1.png"),
        ("1.0 1.25 1.5", "give 1.5.png and 1.25.png equally many digits"),
        ("first second third", None),
        ("1.00 1.25 10.50", None),
        ("s1_f9 s1_f10 s1_f11", None),
        ("s1_f9 s1_f10 s2_f1", "two numbers vary"),
    ],
)
def test_a_folders_names_must_leave_no_doubt_of_its_frames(names, cause, tmp_path):
    for number, name in enumerate(names.split()):
        Image.fromarray(picture(number, (96, 64))).save(tmp_path / f"{name}.png")
    with pytest.raises(vidray.VideoError, match=cause) if cause else nullcontext():
        (clip,) = vidray.read_video(tmp_path, frame_folders=5, size=64, sequence_length=3)
        assert numbers_in(clip.frames) == [0, 1, 2]


def test_frames_that_are_given_without_their_flag_name_it(tmp_path):
    save_frames(tmp_path / "frames", [1, 2])
    with pytest.raises(vidray.UsageError, match=r"--images.*--frame-folders it must be unpacked"):
        write_without_ray(shutil.make_archive(tmp_path / "a", "tar", tmp_path / "frames"), tmp_path / "out")
    with pytest.raises(vidray.VideoError, match="it is a folder, which --frame-folders"):
        vidray.read_video(tmp_path / "frames")


def test_a_list_of_frame_folders_with_counts_captions_and_an_image(read, tmp_path):
    for name in ("take.1", "take.2"):
        save_frames(tmp_path / name, [1, 2])
        (tmp_path / f"{name}.txt").write_text(f"of {name}")
    with pytest.raises(vidray.UsageError, match="line 1: 2 could be the count of frames or the label"):
        read("list.txt", "take.1 2 7\ntake.2 2 8\ntake.1/frame_1.jpg 1 9\n", frame_folders=5)
    rows = read("list.txt", frame_folders=5, header="path,count,label", captions=True)
    assert [(row["label"], row["extra"]["caption"], row["frame_rate"]) for row in rows] == [
        (7, "of take.1", "5"),
        (8, "of take.2", "5"),
        (9, None, None),
    ]


def test_an_empty_frame_is_named(tmp_path):
    (save_frames(tmp_path, [1, 3]) / "frame_2.jpg").touch()
    with pytest.warns(UserWarning, match="frame_2.jpg is empty"):
        assert next(vidray.read_video(tmp_path, frame_folders=5)).num_real_frames == 2


def test_mixed_sizes_gaps_lists_and_updates_of_frame_folders(tmp_path):
    save_frames(tmp_path / "mixed", range(3))
    save_frames(tmp_path / "mixed", range(3, 6), size=(48, 120))
    save_frames(tmp_path / "gap", [1, 2, 4])
    save_frames(tmp_path / "fifths", [0, 5, 10])
    (tmp_path / "list.txt").write_text("mixed\ngap\nfifths\nnowhere")
    options = {"frame_folders": 10, "size": 64, "max_frames": 8, "overflow": "first"}
    dataset = write_without_ray(tmp_path / "list.txt", tmp_path / "out", **options)
    assert [numbers_in(clip.frames) for clip in dataset] == [list(range(6)), [1, 2, 4], [0, 5, 10]]
    assert dataset.videos["status"].to_pylist() == ["ok", "partial", "ok", "failed"]
    assert "frame_4.jpg follows frame_2.jpg" in dataset.videos["error"][1].as_py()

    save_frames(tmp_path / "gap", [3])
    updated = write_without_ray(tmp_path / "list.txt", tmp_path / "out", update=True, **options)
    assert numbers_in(updated[1].frames) == [1, 2, 3, 4]
    assert updated.videos["revision"].to_pylist() == [0, 1, 0, 0]
    (clip,) = vidray.read_video(tmp_path / "gap", frame_folders=2, timestamps=[1.0], size=64)
    assert numbers_in(clip.frames) == [3]
