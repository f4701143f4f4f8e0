"""Where a clip lies in its source: `affine`, `source_size` and `video_metadata`."""

import random
from fractions import Fraction

import numpy as np
import pytest
from support.jobs import write_without_ray
from support.videos import encode, set_matrix

import vidray

TURNS = [(1, 0, 0, 1), (0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0), (-1, 0, 0, 1), (0, 1, 1, 0)]
GEOMETRIES = [
    {"size": (120, 90)},
    {"size": (100, 140), "fit": "crop"},
    {"size": (100, 140), "fit": "pad"},
    {"short_side": 110, "crop": (100, 96)},
    {"max_pixels": 9000, "size_multiple": 8},
    {"buckets": [(128, 64), (64, 128)]},
    {"size": 150, "roi": (0.2, 0.25, 0.6, 0.55)},
    {"size": 100, "trim_bars": True},
]


def marked(size=(192, 160), place=(90.3, 85.6), bars=16):
    """A soft spot on gray, between black bars."""
    y, x = np.ogrid[: size[1], : size[0]]
    levels = 60 + 170 * np.exp(-((x + 0.5 - place[0]) ** 2 + (y + 0.5 - place[1]) ** 2) / 32)
    levels[:bars] = 0
    return np.dstack([levels.round().astype(np.uint8)] * 3)


def spot_in(frame):
    weights = (np.asarray(frame, np.float64)[..., 1] - 90).clip(0)
    y, x = np.indices(weights.shape) + 0.5
    return np.array([np.average(x, weights=weights), np.average(y, weights=weights)])


def assert_spot_follows(affine, source_frame, frame):
    assert np.abs(np.asarray(affine) @ [*spot_in(source_frame), 1] - spot_in(frame)).max() < 0.25


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    folder, picture = tmp_path_factory.mktemp("turned"), marked()
    for number, matrix in enumerate(TURNS):
        aspect = Fraction(4, 3) if number % 2 else Fraction(1)
        path = encode(folder / f"{number}.mp4", frames=4, draw=lambda _: picture, sample_aspect_ratio=aspect)
        set_matrix(path, *matrix)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_a_marked_point_lands_where_affine_puts_it(geometry, turned, device, tmp_path):
    stored = write_without_ray(turned, tmp_path, device, sequence_length=4, **geometry)
    for path, kept in zip(turned, stored, strict=True):
        video = vidray.Video(path, device=device)
        clip = video.clip(sequence_length=4, **geometry)
        assert clip.source_size == kept.source_size == video[0].shape[1::-1]
        assert np.array_equal(clip.affine, kept.affine)
        assert_spot_follows(clip.affine, video[0], clip.frames[0])


def test_it_follows_drawn_crops_and_flips(turned, tmp_path):
    import torch

    sources = [vidray.Video(path)[0] for path in turned]
    augment = [vidray.RandomResizedCrop(scale=(0.6, 0.9)), vidray.RandomFlip()]
    with vidray.Loader(turned, 6, size=96, augment=augment, arrays="numpy", device="cpu", workers=1) as loader:
        (batch,) = loader
    assert len(set(batch.flipped)) == 2
    assert batch.source_sizes.tolist() == [list(source.shape[1::-1]) for source in sources]
    torch.manual_seed(0)
    items = write_without_ray(turned, tmp_path, short_side=128).to_torch(augment=augment, size=96)
    for number, source in enumerate(sources):
        assert_spot_follows(batch.affines[number], source, batch.frames[number, 0])
        item = items[number]
        assert_spot_follows(item["affine"], source, item["frames"][0])


def test_it_is_of_the_clips_own_first_frame_where_the_size_changes(tmp_path):
    parts = [((192, 160), (90, 85)), ((256, 96), (140, 50))]
    data = [
        encode(tmp_path / "a.ts", frames=4, size=size, draw=lambda _, p=(size, at): marked(*p)).read_bytes()
        for size, at in parts
    ]
    video = vidray.Video(b"".join(data))
    for clip in video.clips(sequence_length=4, size=100, fit="pad"):
        assert_spot_follows(clip.affine, video[clip.frame_numbers[0]], clip.frames[0])


@pytest.mark.parametrize(
    ("options", "total", "indices"),
    [
        ({"frames_per_video": 3}, 40, [0, 20, 39]),
        ({"frames_per_video": 2, "start": 0.4, "end": 1.2}, 20, [0, 19]),
        ({"sequence_length": 3, "stride": 4, "start": 0.4}, 12, [0, 4, 8]),
        ({"sequence_length": 3, "fps": 5}, 15, [0, 5, 10]),
        ({"sequence_length": 4, "stride": 3, "start": 1.44}, 4, [0, 3, 3, 3]),
        ({"frame_numbers": [9, 2]}, 40, [9, 2]),
    ],
)
def test_video_metadata_describes_the_clips_stretch(options, total, indices, kind):
    expected = {"total_num_frames": total, "fps": pytest.approx(25), "duration": pytest.approx(total / 25)}
    clip = vidray.Video(kind("h264.mp4"), size=8).clip(**options)
    assert clip.video_metadata == expected | {"frames_indices": indices}


@pytest.mark.parametrize("compress", [None, "jpeg"])
def test_indices_over_fps_give_the_true_times_at_any_rate(compress, kind, tmp_path):
    draw = random.Random(compress)
    options = {"sequence_length": draw.randint(3, 6), "stride": draw.randint(2, 4), "size": 16}
    dataset = write_without_ray(kind("variable_rate.mp4"), tmp_path, compress=compress, **options)
    read = vidray.read_video(kind("variable_rate.mp4"), **options)
    (batch,) = dataset.batches(len(dataset))
    assert batch.video_metadata == [clip.video_metadata for clip in read]
    assert 1000 in [metadata["fps"] for metadata in batch.video_metadata]
    for clip in dataset:
        metadata, real = clip.video_metadata, slice(clip.num_real_frames)
        times = np.array(metadata["frames_indices"]) / metadata["fps"]
        assert times[real] == pytest.approx(clip.timestamps[real] - clip.timestamps[0], abs=0.0015)
        assert max(metadata["frames_indices"]) < metadata["total_num_frames"]
