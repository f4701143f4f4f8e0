"""Shots, black bars, scores and --keep."""

from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
import pytest
from PIL import Image
from support.datasets import listed
from support.jobs import content, write_without_ray
from support.videos import encode

import vidray
from vidray.cli import main
from vidray.plan.shots import split_into_shots
from vidray.video.lane import Lane

SIZE = (256, 144)
SHOTS = [(0, 40), (40, 80), (92, 130), (150, 190), (190, 230)]


@cache
def scenery(seed):
    layers = (np.random.default_rng([seed, n]).integers(0, 256, (n, 4 * n, 3), np.uint8) for n in (3, 9, 30))
    return np.average([np.asarray(Image.fromarray(x).resize((1024, 200), Image.BICUBIC)) for x in layers], 0, (3, 3, 1))


def view(seed, left, size=SIZE):
    return scenery(seed)[: size[1], left : left + size[0]]


def film(number):
    """A cut, a dissolve, a fade and a cut, with a flash in the first shot and a fast pan in the second."""
    if number < 40:
        pixels = view(0, number) + 110 * (number in (20, 21))
    elif number < 130:
        pan = view(1, 16 * min(max(number - 50, 0), 16))
        pixels = pan + (view(2, number) - pan) * np.clip((number - 79) / 13, 0, 1)
    elif number < 190:
        pixels = view(2 + (number >= 140), number) * np.clip((abs(number - 139.5) - 2.5) / 8, 0, 1)
    else:
        pixels = view(4, number)
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("edited") / "film.mp4", frames=230, size=SIZE, draw=film)


def test_shots_are_found(edited, device):
    shots = vidray.find_shots(edited, device=device)
    assert np.array(shots)[:, :2] == pytest.approx(np.array(SHOTS), abs=1)
    assert shots[0] == (0, 40, 0, 1.6)
    assert shots[-1] == (190, 230, 7.6, 9.2)
    assert [shot[:2] for shot in vidray.find_shots(edited, start=1, end=2, device=device)] == [(25, 40), (40, 50)]


def test_long_films_are_searched_in_windows_however_their_chunks_fall():
    lengths = np.random.default_rng(0).integers(5, 90, 60)
    bounds = [0, *np.cumsum(lengths).tolist()]
    frames = np.stack([view(i % 7, n)[2:137:5, 2:242:5] for i, count in enumerate(lengths) for n in range(count)])
    for size in (7, 1024, 9999):
        chunks = (frames[first : first + size].astype(np.uint8) for first in range(0, len(frames), size))
        assert split_into_shots(chunks) == list(pairwise(bounds))
    assert split_into_shots([np.zeros((1, 27, 48, 3), np.uint8)]) == [(0, 1)]


@pytest.mark.parametrize(
    "sampling",
    [
        {},
        {"fps": 10, "pad": "drop"},
        {"frames_per_video": 4},
        {"clips_per_video": 2, "seed": 1},
        {"max_frames": 33, "overflow": "split"},
    ],
)
def test_no_clip_crosses_a_cut(sampling, edited, device, tmp_path):
    dataset = write_without_ray(edited, tmp_path, device, size=16, split_shots=True, **sampling)
    shots = dataset.videos["shots"][0].as_py()
    assert len(shots) == 5
    assert {clip.shot_index for clip in dataset} >= {0, 1, 3, 4}
    assert main(["verify", str(tmp_path)]) == 0
    for clip, live in zip(
        dataset, vidray.read_video(edited, size=16, split_shots=True, device=device, **sampling), strict=True
    ):
        real, shot = clip.frame_numbers[: clip.num_real_frames], shots[clip.shot_index]
        assert shot["start_frame"] <= real.min() <= real.max() < shot["end_frame"]
        assert np.array_equal(clip.frames, live.frames)
        assert clip.shot_index == live.shot_index


def boxed(x, y, light=1):
    def draw(number):
        frame = np.zeros((SIZE[1], SIZE[0], 3), np.uint8)
        frame[y : SIZE[1] - y, x : SIZE[0] - x] = view(0, number, (SIZE[0] - 2 * x, SIZE[1] - 2 * y)) * light
        return frame

    return draw


def night(number):
    glow = np.exp(-(np.linspace(-3, 3, SIZE[1])[:, None, None] ** 2) - np.linspace(-3, 3, SIZE[0])[:, None] ** 2)
    return (view(0, number) * glow).astype(np.uint8)


@pytest.mark.parametrize(
    ("draw", "x", "y"),
    [
        (boxed(0, 19), 0, 19),
        (boxed(87, 0), 87, 0),
        (boxed(30, 13), 30, 13),
        (boxed(0, 20, 0.15), 0, 20),
        (night, 0, 0),
        (lambda number: (view(0, number) * max(number - 30, 0) / 10).astype(np.uint8), 0, 0),
        (boxed(0, 0, 0), 0, 0),
    ],
    ids=["letterbox", "pillarbox", "both", "dark letterbox", "night", "fade", "black"],
)
def test_bars(draw, x, y, device, tmp_path):
    video = encode(tmp_path / "a.mp4", size=SIZE, draw=draw)
    dataset = write_without_ray(video, tmp_path / "out", device, size="source", trim_bars=True, roi=(0, 0, 0.5, 1))
    box = dataset.videos["content_box"][0].as_py()
    assert [box["x"], box["y"], SIZE[0] - box["x"] - box["width"], SIZE[1] - box["y"] - box["height"]] == pytest.approx(
        [x, y, x, y], abs=1
    )
    assert dataset[0].frames.shape[1:3] == (box["height"], (box["width"] + 1) // 2)


@pytest.mark.parametrize(
    "options", [{}, {"color": "gray"}, {"dtype": "float16", "normalize": True, "layout": "CTHW", "compress": "jpeg"}]
)
def test_scores_are_what_numpy_gives(options, edited, device, tmp_path):
    shape = {"size": "80x45", "sequence_length": 229, "device": device}
    dataset = write_without_ray(edited, tmp_path, scores=True, **shape, **options)
    for clip, gray in zip(dataset, vidray.read_video(edited, color="gray", **shape), strict=True):
        g = gray.frames[: gray.num_real_frames, ..., 0].astype(float)
        laplacian = g[:, :-2, 1:-1] + g[:, 2:, 1:-1] + g[:, 1:-1, :-2] + g[:, 1:-1, 2:] - 4 * g[:, 1:-1, 1:-1]
        motion = np.abs(np.diff(g, axis=0)).mean() if len(g) > 1 else 0
        assert clip.scores == pytest.approx(
            {"brightness": g.mean(), "sharpness": laplacian.var(axis=(1, 2)).mean(), "motion": motion}, rel=1e-4
        )


def test_keep_drops_clips_and_says_why(edited, folder, tmp_path, capsys):
    still = encode(tmp_path / "still.mp4", size=SIZE, draw=lambda _: film(0))
    inputs, options = [edited, still, folder / "cat/1.mp4"], {"size": 32, "split_shots": True, "trim_bars": True}
    scored = write_without_ray(edited, tmp_path / "all", scores=True, **options).filter(
        pc.field("scores", "motion") > 1
    )
    options["keep"] = ["motion > 1", "width>=200"]
    dataset = write_without_ray(inputs, tmp_path / "out", **options)
    assert dataset.clips["clip_index"] == scored.clips["clip_index"]
    assert len(dataset) <= dataset[-1].clip_index
    assert dataset.videos.select(["status", "num_dropped_clips", "error"]).to_pylist()[1:] == [
        {"status": "ok", "num_dropped_clips": 3, "error": "--keep dropped every clip: motion>1"},
        {"status": "ok", "num_dropped_clips": 2, "error": "--keep width>=200 dropped the video, whose width is 192"},
    ]
    assert main(["info", str(tmp_path / "out")]) == 0
    assert "2 did not pass: width>=200" in (said := capsys.readouterr().out)
    assert "sharpness  0%: " in said
    assert content(write_without_ray(inputs, tmp_path / "again", lanes=(0, 5, 0), **options)) == content(dataset)


def test_pages_to_look_at(edited, tmp_path, capsys):
    assert main(["shots", str(edited), "--output", str(tmp_path / "shots.html")]) == 0
    assert capsys.readouterr().out.startswith("shot 0: frames 0 to 39, 0.000 to 1.600 s\nshot 1: frames 40")
    assert (tmp_path / "shots.html").read_text().count("<figure") == 15
    motions = sorted(
        clip.scores["motion"] for clip in write_without_ray(edited, tmp_path / "out", size=32, scores=True)
    )
    command = ["preview", str(tmp_path / "out"), "--output", str(tmp_path / "p.html"), "--sort-by"]
    assert main([*command, "motion"]) == 0
    assert main([*command, "speed"]) == 2
    shown = [
        float(part.split()[0].partition("<")[0]) for part in (tmp_path / "p.html").read_text().split("motion: ")[1:]
    ]
    assert shown == pytest.approx(motions, rel=1e-3)


def test_the_summary_counts_captions_that_stand_on_several_shots(tmp_path, capsys):
    scenes = np.random.default_rng(0).integers(0, 256, (3, 6, 8, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    edited = encode(tmp_path / "edited.mp4", frames=60, size=(64, 48), draw=lambda number: scenes[number // 20])
    single = encode(tmp_path / "single.mp4", frames=20, size=(64, 48), draw=lambda number: scenes[0])
    inputs = listed([edited, single, edited], caption=["a dog runs", "a cat sits", None])
    write_without_ray(inputs, tmp_path / "out", size=8, split_shots=True, quiet=False)
    assert "3 shots of 1 video each carry their whole video's caption" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options", [{}, {"stride": 3, "scores": True}, {"sequence_length": 8, "step": 2, "compress": "jpeg"}]
)
def test_a_short_video_is_decoded_once_for_shots_and_frames(options, edited, device, tmp_path, monkeypatch):
    decodes = []
    real = Lane._chunks
    monkeypatch.setattr(Lane, "_chunks", lambda *given: decodes.extend(given[1].wanted.tolist()) or real(*given))
    options = {"size": 32, "split_shots": True, **options}
    once = write_without_ray(edited, tmp_path / "once", device, **options)
    assert sorted(decodes) == list(range(SHOTS[-1][1]))

    monkeypatch.setattr("vidray.extract.survey._KEPT_BYTES_MOST", 0)
    twice = write_without_ray(edited, tmp_path / "twice", device, **options)
    assert len(decodes) > 2 * SHOTS[-1][1]
    assert content(once) == content(twice)
    assert once.videos["decoder"] == twice.videos["decoder"]
