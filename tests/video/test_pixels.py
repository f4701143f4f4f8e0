"""Geometry and Pixels options against Pillow, on both devices."""

import numpy as np
import pytest
from PIL import Image
from support import reference
from support.jobs import write_without_ray
from support.reference import mean_error, resize
from support.videos import encode

import vidray


@pytest.fixture
def first_frame(kind, device):
    def read(name="h264.mp4", **options):
        (clip,) = vidray.read_video(kind(name), frame_numbers=[5], device=device, **options)
        return clip.frames[0], reference.to_rgb(reference.decode(kind(name))[5])

    return read


def centre(pixels, width, height):
    top, left = (pixels.shape[0] - height + 1) // 2, (pixels.shape[1] - width + 1) // 2
    return pixels[top : top + height, left : left + width]


@pytest.mark.parametrize("size", [(70, 50), (20, 12), (500, 333), (192, 160), (1, 1)])
@pytest.mark.parametrize("interpolation", ["linear", "cubic", "lanczos"])
def test_filters_match_pillow(interpolation, size, first_frame):
    pixels, full = first_frame(size=size, interpolation=interpolation)
    assert mean_error(pixels, resize(full, size, interpolation).clip(0, 255)) < 0.7


def test_filters_can_be_told_apart(first_frame):
    for name in reference.FILTERS:
        pixels, full = first_frame("rgb.mov", size=(61, 47), interpolation=name)
        errors = {other: mean_error(pixels, resize(full, (61, 47), other).clip(0, 255)) for other in reference.FILTERS}
        assert min(errors, key=errors.get) == name
        assert errors[name] < 0.4


def test_without_antialiasing_only_neighbours_count(first_frame):
    pixels, full = first_frame("rgb.mov", size=(48, 40), antialias=False)
    assert mean_error(pixels, sum(full[row::4, column::4] for row in (1, 2) for column in (1, 2)) / 4) < 0.4


@pytest.mark.parametrize(
    ("name", "options", "expect"),
    [
        ("h264.mp4", {"size": "source"}, lambda full: full),
        ("h264.mp4", {"size": 60, "fit": "crop"}, lambda full: centre(resize(full, (72, 60)), 60, 60)),
        ("h264.mp4", {"size": 60, "fit": "pad"}, lambda full: np.pad(resize(full, (60, 50)), ((5, 5), (0, 0), (0, 0)))),
        ("h264.mp4", {"short_side": 64}, lambda full: resize(full, (77, 64))),
        ("h264.mp4", {"long_side": 64}, lambda full: resize(full, (64, 53))),
        ("h264.mp4", {"short_side": 100, "max_size": 96}, lambda full: resize(full, (96, 80))),
        ("h264.mp4", {"short_side": 64, "crop": "40x31"}, lambda full: centre(resize(full, (77, 64)), 40, 31)),
        ("h264.mp4", {"size": 40, "roi": "0.25,0.5,0.5,0.25"}, lambda full: resize(full[80:120, 48:144], (40, 40))),
        ("h264.mp4", {"size": "source", "roi": (0.125, 0, 0.5, 1)}, lambda full: full[:, 24:120]),
        ("wide_pixels.mp4", {"short_side": 50}, lambda full: resize(full, (120, 50))),
        ("turned_90.mp4", {"short_side": 50}, lambda full: resize(full, (50, 60))),
        ("turned_90.mp4", {"size": 60, "fit": "pad"}, lambda f: np.pad(resize(f, (50, 60)), ((0, 0), (5, 5), (0, 0)))),
        ("turned_270.mp4", {"size": "30x20", "roi": "0,0,0.5,0.25"}, lambda full: resize(full[:48, :80], (30, 20))),
        ("mirrored.mp4", {"size": 65, "crop": 40}, lambda full: centre(resize(full, (65, 65)), 40, 40)),
    ],
)
def test_geometry(name, options, expect, first_frame):
    pixels, full = first_frame(name, **options)
    assert mean_error(pixels, expect(full)) < 0.7


@pytest.mark.parametrize("name", ["h264.mp4", "bt709_full.mp4", "rgb.mov"])
@pytest.mark.parametrize(("color", "mode"), [("ycbcr", "YCbCr"), ("gray", "L")])
def test_colour_spaces_are_pillows(name, color, mode, first_frame):
    pixels, full = first_frame(name, size=64, color=color)
    expected = Image.fromarray(resize(full, (64, 64)).round().astype(np.uint8)).convert(mode)
    assert mean_error(pixels, np.atleast_3d(expected)) < 0.8


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_floats_are_normalized_and_padding_is_black(dtype, first_frame):
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    plain, full = first_frame(size=60, fit="pad", dtype=dtype)
    expected = np.pad(resize(full, (60, 50)), ((5, 5), (0, 0), (0, 0)))
    assert plain.dtype == dtype
    assert mean_error(plain, expected) < 0.5
    assert (plain != plain.round()).any()
    pixels, _ = first_frame(size=60, fit="pad", dtype=dtype, normalize=True, mean=mean, std=std)
    assert mean_error(pixels, (expected / 255 - mean) / std) < 0.01


def test_ten_bits_last_until_the_end(kind, device):
    options = {"size": "source", "color": "gray", "dtype": "float32", "frame_numbers": [0], "device": device}
    (clip,) = vidray.read_video(
        encode(kind("h264.mp4").with_name("deep.mp4"), "libx265", 10, pix_fmt="yuv420p10le"), **options
    )
    levels = clip.frames * 876 / 255
    assert np.abs(levels - levels.round()).max() < 0.01
    assert set(np.unique(levels.round() % 4)) == {0, 1, 2, 3}


@pytest.mark.parametrize("layout", ["TCHW", "CTHW"])
@pytest.mark.parametrize("options", [{}, {"color": "gray"}, {"dtype": "float16", "pad": "reflect", "step": 3}])
def test_layouts_only_move_axes(layout, options, kind, device, tmp_path):
    options = {"size": "40x24", "sequence_length": 6, **options}
    axes = ["THWC".index(axis) for axis in layout]
    expected = [clip.frames.transpose(axes) for clip in vidray.read_video(kind("h264.mp4"), device=device, **options)]
    stored = write_without_ray(kind("h264.mp4"), tmp_path, device, layout=layout, **options)
    assert stored.videos["decoder"][0].as_py() == {"gpu": "nvdec", "cpu": "cpu"}[device]
    for clips in (stored, vidray.read_video(kind("h264.mp4"), device=device, layout=layout, **options)):
        assert np.array_equal([clip.frames for clip in clips], expected)


def test_a_new_size_in_mid_stream_keeps_the_first_frames_output(kind, device):
    (clip,) = vidray.read_video(kind("size_change.h264"), frame_numbers=[0, 20], short_side=40, device=device)
    assert clip.frames.shape == (2, 40, 48, 3)
    assert (
        mean_error(clip.frames[1], resize(reference.to_rgb(reference.decode(kind("size_change.h264"))[20]), (48, 40)))
        < 0.7
    )


def test_a_crop_larger_than_one_videos_frame_is_named(kind):
    with pytest.raises(vidray.VideoError, match="--crop 200x200 is larger than the resized frame, 192x160"):
        vidray.read_video(kind("h264.mp4"), size="source", crop=200)
