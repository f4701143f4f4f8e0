"""A model in the job."""

import asyncio
import re
import runpy
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from support.jobs import ROOT, content, write_without_ray
from support.models import Describer
from support.videos import SIZE, encode

import vidray
from vidray.cli import main
from vidray.ray_backend.call_queue import CallQueue
from vidray.reading.info import dataset_facts
from vidray.storage.location import Storage

OPTIONS = {"size": 32, "sequence_length": 8, "label_from_folder": True}


def returning(function):
    return type("Model", (), {"__call__": lambda _, batch: function(batch)})


@pytest.mark.parametrize("form", ["safetensors", "webdataset"])
@pytest.mark.parametrize("storing", [{}, {"frames": False}, {"compress": "jpeg"}])
def test_outputs_are_the_models_own(form, storing, folder, device, tmp_path):
    plain = write_without_ray(folder, tmp_path / "plain", device, pad="edge", **OPTIONS)
    dataset = write_without_ray(folder, tmp_path / "out", device, model=Describer, format=form, **storing, **OPTIONS)
    expected = Describer()(next(plain.batches(len(plain))))
    for index, clip in enumerate(dataset):
        assert (clip.frames is None) == ("frames" in storing)
        assert clip.fields.keys() == expected.keys()
        assert all(np.array_equal(value, expected[name][index]) for name, value in clip.fields.items())
    batch = next(vidray.open(tmp_path / "out", fields=["colour", "latent"]).batches(2))
    assert batch.frames is None
    assert batch.fields["colour"].dtype == np.float16
    assert len(batch.fields["latent"][1]) == 2
    assert (
        main(["verify", str(tmp_path / "out")])
        == main(["preview", str(tmp_path / "out"), "--sort-by", "level", "--output", f"{tmp_path}/p.png"])
        == 0
    )


@pytest.mark.parametrize("form", ["safetensors", "webdataset"])
def test_outputs_read_without_vidray(form, folder, tmp_path):
    import duckdb
    import webdataset

    last = write_without_ray(folder, tmp_path / "out", model=Describer, format=form, **OPTIONS)[-1].fields
    query = "select fields.caption, fields.colour, shard, row from read_parquet(?) order by video_id, clip_index"
    caption, colour, shard, row = duckdb.execute(query, [f"{tmp_path}/out/clips/*.parquet"]).fetchall()[-1]
    assert (caption, colour) == ("dog from 56", last["colour"].tolist())
    if form == "safetensors":
        with safe_open(tmp_path / "out" / shard, "pt") as file:
            assert np.array_equal(file.get_tensor(f"{row}.latent"), last["latent"])
    else:
        *_, sample = webdataset.WebDataset(str(tmp_path / "out" / shard), shardshuffle=False).decode()
        assert np.array_equal(sample["latent.npy"], last["latent"])
        assert sample["json"]["fields"]["caption"] == caption


def test_calls_have_one_shape_and_follow_from_the_plan(folder, tmp_path):
    def calls(name, lanes):
        seen = []
        model = returning(lambda batch: seen.append((batch.frames.shape, *batch.video_ids)) or {"n": [0] * len(batch)})
        options = {"max_frames": 8, "overflow": "split", "size": 8, "batch_size": 3, "frames": False}
        assert (
            write_without_ray(folder, tmp_path / name, lanes=lanes, one_unit=True, model=model, **options)
            .clips["shard"]
            .null_count
            == 29
        )
        return seen

    assert (first := calls("a", (0, 1, 0))) == calls("b", (0, 4, 0))
    assert max(shape[0] for shape, *_ in first) == 3


def test_keep_takes_a_models_numbers_and_nan_fails(folder, tmp_path):
    model = returning(
        lambda batch: {
            "start": torch.tensor(np.where(batch.video_ids == 5, np.nan, batch.frame_numbers[:, 0])).bfloat16()
        }
    )
    dataset = write_without_ray(folder, tmp_path, model=model, keep="start>=24", **OPTIONS)
    assert dataset.clips["clip_index"].to_pylist() == [3, 3, 4, 3, 4, 5, 6]
    assert dataset[0].fields["start"].dtype == np.float32
    assert dataset.videos["num_dropped_clips"].to_pylist() == [2, 3, 3, 3, 3, 8, 0]


@pytest.mark.parametrize(
    ("result", "options", "message"),
    [
        (lambda batch: [1], {}, "returned a list, not a dict"),
        (lambda batch: {"x": [1] * 99}, {}, r"gave 99 items for x, where \d were expected"),
        (lambda batch: {"x": 1.0}, {}, "a single value for x"),
        (lambda batch: {"motion": batch.video_ids}, {}, "a field named 'motion'"),
        (lambda batch: {"x": [None] * len(batch)}, {}, "gave x as NoneType"),
        (
            lambda batch: {"x": batch.video_ids.astype("f4" if batch.video_ids[0] else "i8")},
            {},
            "x as float32, where int64",
        ),
        (lambda batch: {"xy"[bool(batch.video_ids[0])]: batch.video_ids}, {}, "left out x"),
        (lambda batch: {"x": batch.video_ids}, {"keep": "y>1"}, "no number named y"),
        (lambda batch: (_ for _ in ()).throw(torch.OutOfMemoryError()), {}, "lower --batch-size from 8"),
    ],
)
def test_a_bad_result_stops_the_job(result, options, message, folder, tmp_path):
    with pytest.raises(vidray.JobError, match=message):
        write_without_ray(folder, tmp_path, one_unit=True, model=returning(result), **options, **OPTIONS)


@pytest.mark.parametrize(
    "name", ["no_such_module:Model", "support.models:Nothing", "gone.py:Model", "support.models:on_host"]
)
def test_a_model_that_cannot_be_imported_is_refused_first(name, folder, tmp_path):
    with pytest.raises(vidray.UsageError, match="--model"):
        vidray.materialize(folder, tmp_path / "out", model=name)
    assert not (tmp_path / "out").exists()


def test_a_model_is_its_name_options_and_version(folder, tmp_path, monkeypatch):
    options = {"model": Describer, "model_option": {"api_token": "hush-hush", "pause": 0}, **OPTIONS}
    assert write_without_ray(folder, tmp_path, **options).settings["model_option"] == {"pause": 0}
    assert not any(b"hush-hush" in path.read_bytes() for path in tmp_path.rglob("*.json"))
    write_without_ray(
        folder,
        tmp_path,
        **options | {"model": f"{ROOT}/tests/support/models.py:Describer", "model_option": ["pause=0"]},
    )
    monkeypatch.setattr(Describer, "version", "2")
    with pytest.raises(vidray.UsageError, match="model version 1, not model version 2"):
        write_without_ray(folder, tmp_path, **options)


def raising(is_bad):
    """A model that raises on any call with a clip of which `is_bad(video_id, first frame)` holds."""

    def answer(batch):
        if any(map(is_bad, batch.video_ids, batch.frame_numbers[:, 0])):
            raise ZeroDivisionError("the model's own fault")
        return {"first": batch.frame_numbers[:, 0]}

    return returning(answer)


def test_a_clip_on_which_it_raises_is_left_out_and_retried_on_request(folder, tmp_path, capsys):
    whole = write_without_ray(folder, tmp_path / "whole", model=raising(lambda *_: False), **OPTIONS)
    model = raising(lambda video, first: video == 0 or (video, first) == (3, 8))
    dataset = write_without_ray(folder, tmp_path / "out", model=model, **OPTIONS)
    assert re.search(r"left out.*test_model\.py.*ZeroDivisionError", capsys.readouterr().err, re.S)
    rows = dataset.videos.select(["status", "num_clips", "num_unanswered_clips", "error"]).to_pylist()
    cause = "the model raised: ZeroDivisionError: the model's own fault"
    assert [list(rows[video].values()) for video in (0, 3)] == [["failed", 0, 2, cause], ["partial", 4, 1, cause]]
    assert len(dataset) == len(whole) - 3
    assert main(["verify", str(tmp_path / "out")]) == 0

    worse = write_without_ray(
        folder, tmp_path / "out", model=raising(lambda _, first: first < 16), retry_failed=True, **OPTIONS
    )
    assert len(worse) == len(dataset)
    mended = write_without_ray(folder, tmp_path / "out", model=raising(lambda *_: False), retry_failed=True, **OPTIONS)
    assert [clip.fields["first"] for clip in mended] == [clip.fields["first"] for clip in whole]
    assert mended._reader.manifest["totals"]["unanswered_clips"] == 0


@pytest.mark.parametrize(
    ("count", "first_bad", "message"), [(60, 10, "raised on 32 clips in a row"), (5, 0, "raised on every clip")]
)
def test_a_broken_model_stops_the_job_and_blames_no_video(count, first_bad, message, folder, tmp_path):
    inputs, options = [{"path": folder / "cat/0.mp4"}] * count, {"frames_per_video": 1, "size": 8, "frames": False}
    with pytest.raises(vidray.JobError, match=message) as raised:
        write_without_ray(inputs, tmp_path, model=raising(lambda video, _: video >= first_bad), **options)
    assert raised.value.resumable
    assert dataset_facts(Storage().locate(tmp_path))["totals"]["failed"] == 0
    mended = write_without_ray(inputs, tmp_path, model=raising(lambda *_: False), **options)
    assert mended.videos["status"].to_pylist() == ["ok"] * count


def test_one_video_on_which_it_always_raises_does_not_stop_the_job(folder, tmp_path):
    inputs = [folder / "dog/5.mp4", folder / "cat/0.mp4"]
    dataset = write_without_ray(inputs, tmp_path, model=raising(lambda video, _: not video), sequence_length=1, size=8)
    assert dataset.videos["num_unanswered_clips"].to_pylist() == [60, None]


def test_calls_at_once_change_no_call_and_no_row(folder, tmp_path):
    def run(concurrency):
        calls = []

        def answer(batch):
            calls.append(list(zip(batch.video_ids, batch.frame_numbers[:, 0], strict=True)))
            time.sleep(0.05 * (batch.video_ids[0] % 2))
            return {"level": batch.frames.mean(axis=(1, 2, 3, 4))}

        model = type("Model", (returning(answer),), {"concurrency": concurrency})
        dataset = write_without_ray(
            folder, tmp_path / str(concurrency), one_unit=True, model=model, batch_size=3, **OPTIONS
        )
        return sorted(calls), content(dataset)

    assert run(1) == run(5)


def test_a_model_that_is_not_on_the_gpu_gets_numpys_frames(device, folder, tmp_path):
    model = returning(lambda batch: {"library": [type(batch.frames).__module__] * len(batch)})
    model.on_gpu = False
    assert write_without_ray(folder, tmp_path, device, model=model, size=8)[0].fields["library"] == "numpy"


def test_the_oldest_units_calls_go_first():
    served = []

    async def serve(unit):
        served.append(unit)
        await asyncio.sleep(0)

    async def call_all():
        queue = CallQueue(SimpleNamespace(call=SimpleNamespace(remote=serve)), concurrency=1)
        await asyncio.gather(*(queue.call(unit, [unit]) for unit in (9, 8, 3, 7, 1, 3)))

    asyncio.run(call_all())
    assert served == [9, 8, 1, 3, 3, 7]


@pytest.mark.usefixtures("without_ray")
def test_the_embedding_example_finds_a_copy(tmp_path, monkeypatch, capsys):
    def scene(seed):
        blocks = np.random.default_rng(seed).integers(0, 256, (3 + 5 * seed, 4 + 5 * seed, 3), np.uint8)
        return lambda _: np.array(Image.fromarray(blocks).resize(SIZE, Image.Resampling(seed % 2 * 3)))

    for name, seed, codec in (
        ("a.mp4", 1, "libx264"),
        ("b.mp4", 0, "libx264"),
        ("c.avi", 1, "mpeg4"),
        ("d.mp4", 2, "libx264"),
    ):
        encode(tmp_path / "in" / name, codec, frames=4, draw=scene(seed))
    monkeypatch.setattr(sys, "argv", ["embed.py", f"{tmp_path}/in", f"--output={tmp_path}/out", "--frames=2"])
    runpy.run_path(f"{ROOT}/jobs/embed.py", run_name="__main__")
    assert [line[-5:] for line in capsys.readouterr().out.splitlines()[-4:-2]] == ["a.mp4", "c.avi"]
    assert vidray.open(tmp_path / "out")[0].fields["embedding"].shape == (384,)
