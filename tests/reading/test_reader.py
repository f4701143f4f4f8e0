import pickle
from html.parser import HTMLParser
from itertools import product

import numpy as np
import pyarrow.compute as pc
import pytest
from PIL import Image
from support.jobs import write_without_ray
from support.videos import number_in, numbers_in

import vidray
from vidray.cli import main

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.fixture(scope="module")
def dataset(folder, tmp_path_factory):
    place = tmp_path_factory.mktemp("reader")
    paths = [*sorted(folder.glob("*/*.mp4")), folder / f"{HOSTILE}.mp4"]
    rows = [f"{path},{path.parent.name},{HOSTILE} {index}\n" for index, path in enumerate(paths)]
    (place / "list.csv").write_text("path,label,caption\n" + "".join(rows))
    return write_without_ray(place / "list.csv", place / "out", size="32x24", sequence_length=8, batch_size=4)


def test_row_i_is_clip_i(dataset):
    assert len(dataset) == len(dataset.clips) == 29
    assert len(dataset.videos) == 8
    for row, clip in zip(dataset.clips.to_pylist(), dataset, strict=True):
        assert (row["video_id"], row["frame_numbers"]) == (clip.video_id, clip.frame_numbers.tolist())
    last = pickle.loads(pickle.dumps(dataset))[-1]
    assert numbers_in(last.frames[:4]) == [56, 57, 58, 59]
    assert last.frames.flags.writeable
    assert (last.label, dataset.classes[last.label_id], last.extra) == ("dog", "dog", {"caption": f"{HOSTILE} 5"})
    with pytest.raises(IndexError):
        dataset[29]


@pytest.mark.parametrize("count", [1, 2, 7, 16, 29])
def test_ranks_take_equal_steps_and_see_each_clip_once(count, dataset):
    some = dataset.filter(np.arange(len(dataset)) < count)
    expected = [(clip.video_id, clip.frame_numbers[0]) for clip in some]
    for ranks, size, shuffle in product((1, 2, 3, 8), (1, 3, 4, 32), (False, True)):
        by_rank = [list(some.batches(size, rank, ranks, shuffle=shuffle, seed=3)) for rank in range(ranks)]
        assert {len(batches) for batches in by_rank} == {-(-count // (ranks * size))}
        seen = []
        for batch in (batch for batches in by_rank for batch in batches):
            assert batch.frames.shape == (size, 8, 24, 32, 3)
            assert numbers_in(batch.frames[:, 0]) == batch.frame_numbers[:, 0].tolist()
            assert batch.extra["caption"] == [f"{HOSTILE} {video}" for video in batch.video_ids]
            assert batch.labels == [some.classes[index] for index in batch.label_ids]
            seen += zip(batch.video_ids[~batch.is_padding], batch.frame_numbers[~batch.is_padding, 0], strict=True)
        assert (sorted(seen) if shuffle else seen) == expected


def test_shuffling_follows_seed_and_epoch_and_crosses_ranks(dataset):
    def order(**options):
        return next(dataset.batches(14, 0, 2, False, shuffle=True, **options)).video_ids.tolist()

    assert order() == order()
    assert order() != order(epoch=1) != order(seed=1)
    assert 5 in order()
    assert [len(batch) for batch in dataset.batches(12, pad_last_batch=False)] == [12, 12, 5]
    with pytest.raises(vidray.UsageError, match="shard_id"):
        dataset.batches(1, 2, 2)


def test_frame_batches_hold_real_frames(folder, tmp_path):
    dataset = write_without_ray(folder / "cat", tmp_path, size="32x24", sequence_length=8, layout="CTHW")
    batches = list(dataset.frame_batches(16))
    assert {batch.frames.shape for batch in batches} == {(16, 24, 32, 3)}
    numbers = [*range(10), *range(20), *range(30), *[29] * 4]
    assert [number_in(frame) for batch in batches for frame in batch.frames] == numbers
    assert np.concatenate([batch.frame_numbers for batch in batches]).tolist() == numbers
    assert batches[-1].is_padding.tolist() == [False] * 12 + [True] * 4
    assert len(list(dataset.frame_batches(16, pad_last_batch=False))[-1]) == 12


def test_filters(dataset):
    chosen = dataset.filter(pc.field("num_real_frames") < 8, videos=pc.field("num_frames") >= 40)
    assert [(clip.video_id, clip.num_real_frames) for clip in chosen] == [(4, 2), (5, 4)]
    with pytest.raises(vidray.UsageError, match="filter"):
        dataset.filter(pc.field("nonsense") == 1)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_model_trains_with_two_workers(start_method, dataset):
    import torch

    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(
        dataset.to_torch(),
        8,
        shuffle=True,
        num_workers=2,
        multiprocessing_context=start_method,
        persistent_workers=True,
    )
    model = torch.nn.Linear(24 * 32 * 3, 1)
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(15):
        batches = list(loader)
        for batch in batches:  # learn to read one bit of the frame's number
            guess = model(batch["frames"][:, 0].flatten(1) / 255 - 0.5)[:, 0]
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                guess, (batch["frame_numbers"][:, 0] // 8 % 2).float()
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        assert sum(len(batch["extra"]["caption"]) for batch in batches) == len(dataset)
    assert np.mean(losses[-4:]) < np.mean(losses[:4]) / 3


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_clip_shows_as_a_strip_with_its_padding_marked(dataset):
    page = Page(dataset[-1]._repr_html_())
    assert [attributes["class"] for tag, attributes in page.tags if tag == "figure"] == [""] * 4 + ["padding"] * 4
    assert "#59  2.360 s" in page.text


def test_the_preview_is_self_contained_and_names_stay_text(dataset, tmp_path):
    for name in ("page.html", "sheet.png"):
        assert main(["preview", str(dataset._reader.location), "--output", str(tmp_path / name)]) == 0
    page = Page((tmp_path / "page.html").read_text())
    assert f"{HOSTILE} 0" in page.text
    assert f"{HOSTILE}.mp4" in page.text
    assert "file not found" in page.text
    assert "script" not in dict(page.tags)
    assert all(attributes["src"].startswith("data:") for tag, attributes in page.tags if tag == "img")
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 30
    assert main(["preview", str(dataset._reader.location), "--output", str(tmp_path / "a.pdf")]) == 2
