"""Still images and folders of them: whole, upright and in sRGB, or refused by name."""

import struct

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps
from support.jobs import write_without_ray
from support.videos import encode, numbers_in, picture

import vidray
from vidray.plan import tone

RED = (200, 70, 50)


def photo(path, number=0, **options):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(picture(number)).save(path, quality=95, **options)
    return path


def frames_of(source, count=1, **options):
    (clip,) = vidray.read_video(source, frame_numbers=range(count), **{"size": "source", "device": "cpu"} | options)
    return clip.frames


def row_of(source, output, **options):
    (row,) = write_without_ray(source, output, size=8, **options).videos.to_pylist()
    return row


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


def wide_colour(primaries, gamma):
    """RED, as it is coded in these primaries."""
    light = np.linalg.solve(tone.to_bt709(primaries), (np.array(RED) / 255) ** gamma)
    return np.round(255 * light ** (1 / gamma)).astype(np.uint8)


def swapped_profile():
    """sRGB with its red and blue exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


def test_a_cut_jpeg_is_never_ok(tmp_path, device):
    for number in range(4):
        photo(tmp_path / f"frames/{number}.jpg", number)
    cut(tmp_path / "frames/2.jpg")
    with pytest.raises(vidray.VideoError, match="the image is damaged: the JPEG of frame 0 is cut short"):
        frames_of(tmp_path / "frames/2.jpg", device=device)
    row = row_of(tmp_path / "frames", tmp_path / "a", frame_folders=5, device=device)
    assert (row["status"], row["error"]) == ("partial", "the JPEG of frame 2 is cut short")

    with av.open(str(tmp_path / "camera.avi"), "w") as output:
        stream = output.add_stream("mjpeg", 5, width=192, height=160, pix_fmt="yuvj420p")
        for number in range(4):
            packet = av.Packet((tmp_path / f"frames/{number}.jpg").read_bytes())
            packet.stream, packet.pts, packet.dts = stream, number, number
            output.mux(packet)
    row = row_of(tmp_path / "camera.avi", tmp_path / "b", device=device)
    assert (row["status"], row["num_frames"]) == ("partial", 4)
    assert "near frame 2" in row["error"]


def test_a_gif_without_delays_has_all_its_frames(tmp_path):
    first, *others = (Image.fromarray(picture(number)) for number in range(6))
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, optimize=False)
    assert b"\x21\xf9\x04" not in (tmp_path / "a.gif").read_bytes()
    assert numbers_in(frames_of(tmp_path / "a.gif", 6)) == list(range(6))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_photos_pixels_are_square_whatever_its_density(name, tmp_path):
    path = photo(tmp_path / "frames" / name, dpi=(72, 1))
    assert frames_of(path).shape == (1, 160, 192, 3)
    assert frames_of(path.parent, frame_folders=5).shape == (1, 160, 192, 3)


def test_what_ffmpeg_would_show_only_in_part_is_refused(tmp_path):
    photo(tmp_path / "stack.tif", save_all=True, append_images=[Image.fromarray(picture(1))], compression="jpeg")
    with pytest.raises(vidray.VideoError, match="a TIFF of 2 pages"):
        frames_of(tmp_path / "stack.tif")

    stream = encode(tmp_path / "a.h264", frames=30).read_bytes()
    (tmp_path / "log.mcap").write_bytes(b"\x89MCAP0\r\n" + stream)
    with pytest.raises(vidray.VideoError, match="not a video"):
        frames_of(tmp_path / "log.mcap")
    assert numbers_in(frames_of(stream, 3)) == [0, 1, 2]

    data = photo(tmp_path / "a.avif").read_bytes()
    assert numbers_in(frames_of(data)) == [0]
    grid = struct.pack(">I4sIHH4s", 20, b"infe", 2 << 24, 9, 0, b"grid")
    with pytest.raises(vidray.VideoError, match="in tiles"):
        frames_of(data + struct.pack(">I4s", 28, b"free") + grid)


def test_a_search_counts_the_images_that_it_passes_over(tmp_path, read):
    for name in ("a.jpg", "b.tif", "c.tif"):
        photo(tmp_path / "photos" / name)
    (tmp_path / "photos/d.HEIC").touch()
    assert len(read("photos", images=True)) == 1
    assert "passed over 3 images in .heic, .tif" in read.inputs.notes[0]


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_each_frame_is_turned_by_its_own_tag(extension, tmp_path, device):
    expected = []
    for number, orientation in enumerate([3, 3, 1, 2, 3]):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        path = photo(tmp_path / f"frames/{number}.{extension}", number, exif=exif)
        expected.append(np.asarray(ImageOps.exif_transpose(Image.open(path))))
    frames = frames_of(tmp_path / "frames", 5, frame_folders=5, device=device)
    assert np.abs(frames - np.array(expected, float)).mean(axis=(1, 2, 3)).max() < 2


def test_a_frame_is_read_as_what_it_is_and_not_as_what_it_is_named(tmp_path):
    for number, kind in enumerate(["PNG", "JPEG", "WEBP", "PNG"]):
        photo(tmp_path / f"frames/{number}.jpg", number, format=kind)
    assert numbers_in(frames_of(tmp_path / "frames", 4, frame_folders=5)) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["town_0_0", "town_0_1", "town_1_0", "town_1_1"], "two numbers vary"),
        (["1700000000000", "1700000000033", "1700000000067", "1700000000133"], None),
        (["2024-05-01_12-00-58", "2024-05-01_12-00-59", "2024-05-01_12-01-00"], None),
        (["1_1000", "2_1033", "3_1067"], None),
        (["0.50", "0.75", "1.00"], None),
        (["5", "10", "20"], "frames are missing"),
    ],
)
def test_the_numbers_in_frames_names(names, cause, tmp_path):
    for name in names:
        photo(tmp_path / f"frames/{name}.jpg")
    (error,) = vidray.probe(tmp_path / "frames", frame_folders=5, quiet=True)["error"].to_pylist()
    assert cause in error if cause else error is None


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_a_photo_with_another_profile_goes_to_srgb(name, tmp_path, device):
    Image.new("RGB", (64, 64), RED[::-1]).save(tmp_path / name, icc_profile=swapped_profile(), quality=100)
    assert np.abs(frames_of(tmp_path / name, device=device) - np.array(RED)).max() <= 3
    assert np.abs(frames_of(tmp_path / name, hdr="keep") - np.array(RED[::-1])).max() <= 3
    assert row_of(tmp_path / name, tmp_path / "out")["corrections"] == ["gamut"]


def test_a_photo_in_srgb_keeps_its_pixels(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tagged = photo(tmp_path / "tagged.jpg", icc_profile=profile)
    assert np.array_equal(frames_of(tagged), frames_of(photo(tmp_path / "plain.jpg")))


@pytest.mark.parametrize(("primaries", "number"), [("bt2020", 9), ("display-p3", 12)])
def test_sdr_video_in_wide_primaries_goes_to_bt709(primaries, number, tmp_path, device):
    coded = wide_colour(primaries, 2.4)
    flat = np.full((160, 192, 3), coded)
    path = encode(tmp_path / "a.mp4", frames=2, draw=lambda _: flat, color_primaries=number)
    assert np.abs(frames_of(path, device=device) - np.array(RED)).max() <= 3
    assert np.abs(frames_of(path, device=device, hdr="keep") - coded.astype(int)).max() <= 2
    assert row_of(path, tmp_path / "out", device=device)["corrections"] == ["gamut"]
