"""Clips of many shapes, repeats and processors, through real workers."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from support.jobs import write_without_ray
from support.processors import SmallProcessor
from support.videos import encode, numbers_in, picture

import vidray

LENGTHS = {"max_frames": 13, "min_frames": 5, "frame_multiple": "4+1", "overflow": "first"}
BUCKETS = {"buckets": [(64, 32), (48, 48), (32, 64)]}
QUICK = {"device": "cpu", "workers": 1}
pytestmark = pytest.mark.filterwarnings("ignore:.*short.mp4. too short")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Three aspects, each in three lengths and as an image, and a video that is too short."""
    root = tmp_path_factory.mktemp("mixed")
    for size in ((128, 64), (96, 96), (64, 128)):
        for frames in (6, 10, 30):
            encode(root / f"{size[0]}-{frames}.mp4", frames=frames, size=size)
        Image.fromarray(picture(0, size)).save(root / f"{size[0]}.png")
    encode(root / "short.mp4", frames=3)
    return root


@pytest.fixture(scope="module")
def catalog(mixed):
    return vidray.probe(mixed, images=True, actors=1)


@pytest.mark.parametrize(
    "options", [LENGTHS | BUCKETS, {"max_frames": 8, "overflow": "spread", "fps": 10, "short_side": 20}], ids=str
)
def test_clips_of_any_shape_are_those_of_a_job(options, mixed, device, tmp_path):
    stored = {clip.source: clip for clip in write_without_ray(mixed, tmp_path, device, images=True, **options)}
    with vidray.Loader(mixed, 13, images=True, arrays="torch", device=device, workers=1, **options) as loader:
        (batch,) = loader
    assert {source for source, padding in zip(batch.sources, batch.is_padding, strict=True) if not padding} == set(
        stored
    )
    for source, frames in zip(batch.sources, batch.frames, strict=True):
        assert np.array_equal(frames.cpu().numpy(), stored[source].frames)
    assert len(stored[str(mixed / "96.png")].frames) == 1
    assert batch._repr_html_().count('class="strip"') == 13


def test_a_clip_that_is_too_large_for_its_slot_still_comes(tmp_path, device):
    paths = [encode(tmp_path / f"{width}.mp4", frames=3, size=(width, 32)) for width in (32, 256)]
    with vidray.Loader(paths, 2, short_side=32, sequence_length=3, arrays="torch", device=device, workers=1) as loader:
        (batch,) = loader
    for path, frames in zip(paths, batch.frames, strict=True):
        assert np.array_equal(frames.cpu().numpy(), vidray.Video(path, device=device)[:])


def test_one_loader_feeds_a_diffusion_model_with_one_shape_on_all_ranks(catalog):
    model = torch.nn.Conv3d(3, 3, 3, padding=1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    options = LENGTHS | BUCKETS | QUICK | {"dtype": "float32", "normalize": True, "layout": "CTHW"}
    shapes, sources = ([], []), []
    for rank in (0, 1):
        with pytest.warns(UserWarning, match="left out 1 video too short for a clip, such as .*short.mp4"):
            loader = vidray.Loader(
                catalog, 2, same_shape=True, shuffle=True, jitter=True, shard_id=rank, num_shards=2, **options
            )
        with loader:
            for batch in loader:
                noise = torch.randn_like(batch.frames)
                loss = ((model(batch.frames + noise) - noise).square().mean((1, 2, 3, 4)) * ~batch.is_padding).sum()
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                assert (batch.frame_numbers >= 0).all()
                shapes[rank].append(tuple(batch.frames.shape[2:]))
                sources += [
                    source for source, padding in zip(batch.sources, batch.is_padding, strict=True) if not padding
                ]
    assert shapes[0] == shapes[1]
    assert set(shapes[0]) == {(length, *size[::-1]) for length in (1, 5, 9, 13) for size in BUCKETS["buckets"]}
    assert sorted(sources) == [source for source in catalog["source"].to_pylist() if "short" not in source[-10:]]
    assert model.weight.isfinite().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"same_shape": True}, "vidray probe INPUTS --output catalog.parquet"),
        ({"same_shape": True, "trim_bars": True}, "same_shape and trim_bars"),
        ({"max_frames": 8, "overflow": "split"}, "cannot take overflow='split'"),
        ({"processor": SmallProcessor(fps=1), "jitter": True}, "processor and jitter"),
        ({"repeats": 3}, "batch_size must be a multiple of repeats"),
        ({"weights": "balanced"}, "needs classes"),
        ({"weights": [1, 2]}, "2 shares for 1 input"),
        ({"weights": "wieght"}, "which the inputs lack"),
        ({"weights": [0]}, "no entry has a weight above 0"),
    ],
)
def test_what_cannot_work_is_refused(options, message, folder):
    with pytest.raises(vidray.UsageError, match=message):
        vidray.Loader(folder, **options)


def test_repeats_share_their_frames_and_differ_in_their_crops(folder, device):
    options = {"size": 32, "sequence_length": 4, "jitter": True, "augment": [vidray.RandomResizedCrop()]}
    with vidray.Loader(folder / "cat", 6, repeats=3, arrays="numpy", device=device, workers=1, **options) as loader:
        first, second = loader
    assert [*first.video_ids, *second.video_ids] == [0] * 3 + [1] * 3 + [2] * 6
    assert second.is_padding.tolist() == [False] * 3 + [True] * 3
    assert len({tuple(numbers) for numbers in first.frame_numbers[:3]}) == 1
    assert len({tuple(box) for box in first.boxes}) == 6
    for frames, source, numbers, box in zip(first.frames, first.sources, first.frame_numbers, first.boxes, strict=True):
        assert np.array_equal(frames, vidray.Video(source, device=device, size=32, roi=box.tolist())[numbers])


def test_a_sample_that_comes_again_has_draws_of_its_own(folder):
    with vidray.Loader(folder / "dog/5.mp4", 6, samples_per_epoch=6, jitter=True, size=32, **QUICK) as loader:
        (batch,) = loader
    assert len({int(numbers[0]) for numbers in batch.frame_numbers}) > 3


def test_a_conversation_file_feeds_a_step_of_a_language_model(folder, tmp_path):
    turns = [{"role": "user", "content": [{"type": "video"}]}, {"role": "assistant", "content": "a grid"}]
    rows = [
        {"id": name, "videos": [str(folder / path)], "messages": turns}
        for name, path in ((1, "cat/2.mp4"), ("b", "dog/5.mp4"))
    ]
    (tmp_path / "chat.json").write_text(json.dumps(rows))
    processor = SmallProcessor(fps=3)
    with vidray.Loader(tmp_path / "chat.json", 2, processor=processor, **QUICK) as loader:
        (batch,) = loader
    assert batch.extra == {"id": [1, "b"], "messages": [turns, turns]}
    assert [frames.shape[:2] for frames in batch.frames] == [(3, 64), (7, 32)]
    patches, head = torch.nn.Conv2d(3, 8, 16, 16), torch.nn.Linear(8, 128)
    for frames, metadata, messages in zip(batch.frames, batch.video_metadata, batch.extra["messages"], strict=True):
        assert numbers_in(frames.numpy()) == metadata["frames_indices"]
        seen = patches(processor([frames.permute(0, 3, 1, 2)], do_sample_frames=False) / 255).mean((0, 2, 3))
        answer = torch.tensor(list(messages[1]["content"].encode()))
        torch.nn.functional.cross_entropy(head(seen).expand(len(answer), -1), answer).backward()
    assert patches.weight.grad.abs().sum() > 0
