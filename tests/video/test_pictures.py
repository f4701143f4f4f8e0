"""By default a frame is what a good player shows: tone-mapped, deinterlaced and blended."""

import numpy as np
import pytest
from PIL import Image
from support import pictures
from support.jobs import write_without_ray
from support.pictures import psnr, scene, write_hdr, write_interlaced
from support.videos import encode

import vidray

PATCH = 16


def frames_of(path, device="cpu", **options):
    options = {"size": "source", "max_frames": 999, "overflow": "first"} | options
    if "frame_numbers" in options:
        del options["max_frames"], options["overflow"]
    return next(vidray.read_video(path, device=device, **options)).frames


def as_patches(colours):
    """A picture of 16 by 12 flat squares."""
    return np.reshape(colours, (12, 16, 3)).repeat(PATCH, 0).repeat(PATCH, 1)


def patch_colours(frame):
    return frame[PATCH // 2 :: PATCH, PATCH // 2 :: PATCH].reshape(-1, 3).astype(float)


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
def test_an_sdr_picture_comes_back_from_hdr(transfer, device, tmp_path):
    colours = np.random.default_rng(0).integers(32, 171, (192, 3))
    colours[:3] = [(255, 255, 255), (160, 32, 32), (32, 170, 32)]
    nits = 203 * (colours / 255) ** 2.4 @ pictures.BT709_TO_BT2020.T
    signal = pictures.pq_signal(nits) if transfer == "pq" else pictures.hlg_signal(nits)
    path = write_hdr(tmp_path / "a.mp4", as_patches(signal), transfer)
    white, *others = patch_colours(frames_of(path, device)[0])
    assert np.abs(others - colours[1:]).max() <= 4
    assert 228 <= white.min() <= white.max() <= 232
    assert np.abs(patch_colours(frames_of(path, device, hdr="keep")[0]) - 255 * signal).max() < 1.5
    gray = frames_of(path, device, color="gray")[0, PATCH // 2, PATCH + PATCH // 2, 0]
    assert gray == pytest.approx(others[0] @ (0.299, 0.587, 0.114), abs=1)


MASTERING = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L({}0000,1)"


@pytest.mark.parametrize(
    ("peak", "params"),
    [
        (1000, ""),
        (1000, "max-cll=400,100"),
        (4000, "max-cll=4000,400:" + MASTERING.format(1000)),
        (4000, MASTERING.format(4000)),
        (10_000, "max-cll=10000,400"),
    ],
)
def test_a_grey_ramp_follows_bt2390(peak, params, device, tmp_path):
    signal = np.linspace(0, 876, 192).round() / 876
    path = write_hdr(tmp_path / "a.mp4", as_patches(np.repeat(signal, 3)), "pq", params)
    expected = pictures.tone_mapped_grey(pictures.pq_nits(signal), peak)
    assert np.abs(patch_colours(frames_of(path, device)[0]) - expected[:, None]).max() <= 1


INTERLACED = {
    "h264.ts": {},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"qmin": "1", "qmax": "1", "flags": "+ilme+ildct+qscale"}},
    "prores.mov": {"codec": "prores_ks", "pix_fmt": "yuv422p10le", "options": {"profile": "3", "flags": "+ildct"}},
}


@pytest.mark.parametrize("top_first", [True, False])
@pytest.mark.parametrize("name", INTERLACED)
def test_an_interlaced_frame_shows_its_first_fields_moment(name, top_first, device, tmp_path):
    moving = write_interlaced(tmp_path / name, 6, top_first, **INTERLACED[name])
    truth = np.stack([scene(2 * number, 6) for number in range(30)])
    frames = frames_of(moving, device)
    assert psnr(frames, truth) >= psnr(frames_of(moving, device, deinterlace="off"), truth) + 12
    for wanted in ([0], [29], [5, 6, 17], [12, 24], range(1, 30, 3)):
        assert np.array_equal(frames_of(moving, device, frame_numbers=wanted), frames[wanted])

    still = frames_of(write_interlaced(tmp_path / name, 0, top_first, frames=6, **INTERLACED[name]), device)
    assert min(psnr(frame, scene(0, 0)) for frame in still) > 42


def test_deinterlacing_does_not_depend_on_how_a_video_is_cut_up(tmp_path, monkeypatch, device):
    path = write_interlaced(tmp_path / "a.ts", 6, True, options={"crf": "20"})
    whole = frames_of(path, device)
    monkeypatch.setattr("vidray.video.tasks._PASSAGE_PACKETS_MOST", 1)
    assert np.array_equal(frames_of(path, device), whole)
    monkeypatch.setattr("vidray.video.probe.needs_alpha_decoder", lambda *_: True)  # so it is decoded straight through
    assert np.array_equal(frames_of(path, device, frame_numbers=[0, 7, 29]), whole[[0, 7, 29]])


@pytest.mark.parametrize("name", ["h264.mp4", "hevc_open_gop.mp4", "size_change.h264", "one_frame.mp4", "rgb.mov"])
def test_frames_that_are_not_flagged_are_deinterlaced_only_when_asked(name, kind, device):
    plain, forced = (frames_of(kind(name), device, deinterlace=choice) for choice in ("off", "on"))
    assert np.array_equal(frames_of(kind(name), device), plain)
    assert plain.shape == forced.shape
    assert (plain != forced).any()
    assert psnr(forced, plain) > 20
    wanted = list(range(0, len(plain), 11))
    assert np.array_equal(frames_of(kind(name), device, deinterlace="on", frame_numbers=wanted), forced[wanted])


def thirds(opacities=(0, 128, 255)):
    """Red, in three upright bands."""
    picture = np.zeros((48, 96, 4), np.uint8)
    picture[..., 0], picture[..., 3] = 255, np.repeat(opacities, 32)
    return picture


def write_still(path, mode="RGBA", **options):
    Image.fromarray(thirds()).convert(mode).save(path, **options)
    return path


def moving_thirds(codec, pixel_format, **options):
    return lambda path: encode(path, codec, 3, (96, 48), pixel_format, draw=lambda _: thirds(), options=options)


TRANSPARENT = {
    "prores.mov": moving_thirds("prores_ks", "yuva444p10le", profile="4444"),
    "qtrle.mov": moving_thirds("qtrle", "argb"),
    "png.mov": moving_thirds("png", "rgba64be"),
    "vp9.webm": moving_thirds("libvpx-vp9", "yuva420p"),
    "vp8.webm": moving_thirds("libvpx", "yuva420p", **{"auto-alt-ref": "0"}),
    "a.png": write_still,
    "palette.png": lambda path: write_still(path, "P"),
    "lossless.webp": lambda path: write_still(path, lossless=True, exact=True),
    "lossy.webp": lambda path: write_still(path, quality=95, exact=True),
}


@pytest.mark.parametrize("name", TRANSPARENT)
def test_transparent_areas_show_the_background(name, device, tmp_path):
    path = TRANSPARENT[name](tmp_path / name)
    expected = {
        "black": [(0, 0, 0), (128, 0, 0), (255, 0, 0)],
        "white": [(255, 255, 255), (255, 127, 127), (255, 0, 0)],
        "ignore": [(255, 0, 0)] * 3,
    }
    for alpha, colours in expected.items():
        bands = frames_of(path, device, alpha=None if alpha == "black" else alpha)[-1, 24, 16::32]
        first = int(alpha == "ignore" and name == "palette.png")  # Pillow's palette keeps no hidden colour
        assert np.abs(bands.astype(int) - colours)[first:].max() <= 3, alpha


def test_gif_gray_and_an_avis_unused_byte(device, tmp_path):
    Image.fromarray(thirds((0, 255, 255))).save(tmp_path / "a.gif")
    assert frames_of(tmp_path / "a.gif", device)[0, 24, 16:80:32].tolist() == [[0, 0, 0], [255, 0, 0]]
    assert frames_of(write_still(tmp_path / "a.png", "LA"), device)[0, 24, 16::32, 0].tolist() == [0, 38, 76]
    padded = encode(tmp_path / "a.avi", "rawvideo", 2, (96, 48), "bgra", draw=lambda _: thirds((0, 0, 0)))
    assert frames_of(padded, device)[0, 0, 0].tolist() == [255, 0, 0]


def test_alpha_is_blended_before_resizing(device, tmp_path):
    picture = np.zeros((32, 32, 4), np.uint8)
    picture[::2], picture[1::2] = (0, 200, 0, 255), (255, 0, 0, 0)
    Image.fromarray(picture).save(tmp_path / "a.png")
    assert frames_of(tmp_path / "a.png", device, size=4)[0, 1, 1].tolist() == [0, 100, 0]


@pytest.mark.parametrize(
    ("size", "untagged", "matrix"),
    [
        ((1280, 16), None, "bt601"),
        ((1280, 16), "by-size", "bt709"),
        ((1024, 576), "by-size", "bt601"),
        ((64, 48), "bt709", "bt709"),
    ],
)
def test_an_untagged_videos_matrix(size, untagged, matrix, tmp_path, capsys):
    path = encode(
        tmp_path / "a.mp4", frames=1, size=size, draw=lambda _: np.full((*size[::-1], 3), (32, 192, 64), np.uint8)
    )
    dataset = write_without_ray(path, tmp_path / "out", size=8, untagged=untagged, quiet=False)
    assert dataset.videos["color_matrix"][0].as_py() == matrix
    assert dataset[0].frames[0, 0, 0] == pytest.approx((32, 192, 64) if matrix == "bt601" else (21, 169, 60), abs=3)
    assert ("--untagged" in capsys.readouterr().out) == (size[0] == 1280)


def test_colours_that_cannot_be_made_right_fail_by_name(tmp_path):
    paths = [encode(tmp_path / f"{number}.mp4", frames=2, colorspace=number) for number in (14, 10, 1)]
    dolby = encode(tmp_path / "dolby.mp4", "libx265", 3)
    dolby.write_bytes(dolby.read_bytes().replace(b"hev1", b"dvhe"))
    errors = write_without_ray([*paths, dolby], tmp_path / "out", size=8).videos["error"].to_pylist()
    assert "ICtCp" in errors[0]
    assert "constant luminance" in errors[1]
    assert not errors[2]
    assert "profile 5" in errors[3]


def test_corrections_are_recorded_counted_and_seen_by_every_step(kind, device, tmp_path, capsys):
    opaque = encode(tmp_path / "opaque.mov", "qtrle", 2, (96, 48), "argb", draw=lambda _: thirds((255, 255, 255)))
    transparent = TRANSPARENT["vp9.webm"](tmp_path / "a.webm")
    paths = [kind("bt2020_10bit.mp4"), kind("interlaced_h264.ts"), transparent, opaque, kind("h264.mp4")]
    options = {"size": 48, "frames_per_video": 2, "scores": True, "compress": "jpeg", "quiet": False}
    vidray.materialize(paths, tmp_path / "out", dry_run=True, **options)
    dataset = write_without_ray(paths, tmp_path / "out", device, **options)
    assert dataset.videos["corrections"].to_pylist() == [["tone_map"], ["deinterlace"], ["alpha"], [], []]
    line = "corrected 1 tone-mapped (tone_map), 1 deinterlaced (deinterlace), 1 blended (alpha)"
    assert capsys.readouterr().out.count(line) == 2
    assert dataset[2].frames[0, 24, 4].max() < 8
    assert dataset[2].scores["brightness"] == pytest.approx(38, abs=2)


def test_a_correction_that_is_left_out_takes_the_stored_value(kind, tmp_path):
    write_without_ray(kind("h264.mp4"), tmp_path, size=8, hdr="keep")
    dataset = write_without_ray(kind("bt2020_10bit.mp4"), tmp_path, size=8, update=True)
    assert dataset.settings["hdr"] == "keep"
    assert dataset.videos["corrections"].to_pylist() == [[], []]
    with pytest.raises(vidray.UsageError, match="written with --alpha black, not --alpha white"):
        write_without_ray(kind("h264.mp4"), tmp_path, size=8, update=True, alpha="white")
