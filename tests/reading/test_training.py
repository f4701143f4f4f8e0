"""Reading for training: steps of one shape, resumed epochs, windows, and a reader that stays small."""

import json
import os
import pickle
import random
import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch
from support.jobs import write_without_ray
from support.videos import encode, numbers_in

import vidray
from vidray.plan.batches import plain_epoch, same_shape_epoch


@pytest.fixture(scope="module", params=[None, "jpeg", "h264"])
def dataset(request, folder, tmp_path_factory):
    options = {"max_frames": 12, "overflow": "split", "size": 32, "compress": request.param, "layout": "CTHW"}
    return write_without_ray(folder, tmp_path_factory.mktemp("mixed"), **options)


@pytest.mark.parametrize("seed", range(30))
def test_steps_of_one_shape(seed):
    draw = random.Random(seed)
    shapes = np.unique([draw.randrange(5) for _ in range(draw.randrange(1, 90))], return_inverse=True)[1]
    size, ranks, key = draw.randrange(1, 6), draw.randrange(1, 5), draw.choice([None, (seed, 1)])
    epochs = [same_shape_epoch(shapes, size, rank, ranks, key) for rank in range(ranks)]
    assert sorted(np.concatenate([e.clips[~e.is_padding] for e in epochs])) == list(range(len(shapes)))
    assert not np.ptp(np.hstack([shapes[e.clips].reshape(-1, size) for e in epochs]), axis=1).any()
    for some in (epochs, [plain_epoch(len(shapes), size, rank, ranks, True, key) for rank in range(ranks)]):
        padded = np.hstack([e.is_padding.reshape(-1, size) for e in some]).any(axis=1)
        assert all((e.whole_steps == ~padded).all() for e in some)


@pytest.mark.filterwarnings("ignore:drop_last")
@pytest.mark.parametrize("seed", range(4))
def test_start_step_gives_the_epochs_tail(seed, dataset):
    options = {
        "shard_id": 1,
        "num_shards": 2,
        "shuffle": True,
        "seed": seed,
        "same_shape": seed % 2,
        "drop_last": seed > 1,
    }
    whole, tail = dataset.batches(2, **options), dataset.batches(2, start_step=2, **options)
    assert tail.indices == whole.indices[2:]
    assert len(tail) == len(whole) - 2 > 0
    for batch, indexes in zip(tail, tail.indices, strict=True):
        assert all(
            np.array_equal(frames, dataset[index].frames) for frames, index in zip(batch.frames, indexes, strict=True)
        )
        assert isinstance(batch.frames, list) == (len({dataset[index].frames.shape for index in indexes}) > 1)


def test_a_lost_shape_is_named(dataset):
    with pytest.warns(UserWarning, match=r"every clip of 5 shapes \(\[3, 10, 32, 32\]"):
        assert len(dataset.batches(4, same_shape=True, drop_last=True)) == 3


def test_windows_and_views(dataset):
    def numbers(item):
        assert (
            numbers_in(item["frames"].permute(1, 2, 3, 0).numpy())
            == np.maximum.accumulate(item["frame_numbers"].numpy()).tolist()
        )
        return item["frame_numbers"].tolist(), item.get("view")

    views = dataset.to_torch(numbers, window=4, views=3)
    assert [views[i] for i in range(3)] == [([0, 1, 2, 3], 0), ([3, 4, 5, 6], 1), ([6, 7, 8, 9], 2)]
    assert len(views) == 3 * len(dataset)
    assert dataset.to_torch(numbers, window=12)[0][0][-3:] == [9, -1, -1]
    torch.manual_seed(0)
    assert {dataset.to_torch(numbers, window=8)[0][0][0] for _ in range(20)} == {0, 1, 2}


@pytest.mark.parametrize(
    "misuse",
    [
        lambda ds: ds.batches(2, shuffle=True, seed=None),
        lambda ds: ds.batches(2, same_shape=True, pad_last_batch=False),
        lambda ds: ds["0"],
        lambda ds: ds.to_torch(views=2),
        lambda ds: vidray.open(ds._reader.location.uri, fields=["audio"]),
        lambda ds: vidray.open(os.devnull.encode()),
    ],
)
def test_wrong_arguments_are_usage_errors(misuse, folder, tmp_path_factory):
    with pytest.raises(vidray.UsageError):
        misuse(write_without_ray(folder, tmp_path_factory.getbasetemp() / "misused", size=8))


def test_the_reader_holds_no_files_and_pickles_small(dataset):
    before = len(os.listdir("/proc/self/fd"))
    with vidray.open(dataset._reader.location.uri) as opened:
        assert len(list(opened)) == len(opened.clips)
        assert len(os.listdir("/proc/self/fd")) <= before
        assert len(data := pickle.dumps(opened[2:5].to_torch())) < 3000
        assert pickle.loads(data)[0]["frame_numbers"].tolist() == opened[2].frame_numbers.tolist()


def test_every_flipped_bit_in_a_table_is_seen(folder, tmp_path):
    write_without_ray(folder / "cat/0.mp4", tmp_path, size=8)
    data, draw = (table := tmp_path / "clips/00000.parquet").read_bytes(), random.Random(0)
    for _ in range(50):
        (flipped := bytearray(data))[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
        table.write_bytes(flipped)
        with pytest.raises(vidray.DatasetError, match="checksum"):
            vidray.open(tmp_path)[0]


def test_a_truncated_remote_shard(folder, s3):
    dataset = write_without_ray(folder / "cat/2.mp4", "s3://bucket/cut", size=32, storage_option=s3.options())
    shard = f"bucket/cut/{dataset.clips['shard'][0]}"
    s3.fs.pipe_file(shard, s3.fs.cat_file(shard)[:10_000])
    for index in (0, 1):
        with pytest.raises(vidray.DatasetError, match="is truncated"):
            dataset[index]


def test_a_tars_json_has_no_nan(tmp_path):
    table = pa.table({"path": [str(encode(tmp_path / "a.mp4", frames=4))], "score": [float("nan")]})
    write_without_ray(table, tmp_path / "out", size=8, format="webdataset")
    shutil.unpack_archive(next(tmp_path.glob("out/tensors/*")), tmp_path)
    facts = json.loads((tmp_path / "000000000_000000.json").read_text(), parse_constant=pytest.fail)
    assert facts["extra"] == {"score": None}
