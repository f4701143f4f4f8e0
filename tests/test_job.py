"""The job on a Ray that the caller started."""

import os
import shutil
from contextlib import suppress

import numpy as np
import psutil
import pytest
from support.jobs import content, write_without_ray

import vidray
from vidray.cli import main
from vidray.pipeline.pool import prepare_actor
from vidray.plan.resources import Pool

pytestmark = pytest.mark.usefixtures("ray_running")
OPTIONS = {"size": "32x24", "sequence_length": 8, "batch_size": 2, "label_from_folder": True}


def modified_times(folder):
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_actors_write_what_one_worker_writes_and_ray_stays_up(folder, device, ray_running, tmp_path, capsys):
    dataset = vidray.materialize(folder, tmp_path / "ray", device=device, actors=2, cpu_decoders=0, **OPTIONS)
    assert content(dataset) == content(write_without_ray(folder, tmp_path / "plain", device, **OPTIONS))
    assert set(dataset.videos["decoder"].to_pylist()) == {"nvdec" if device == "gpu" else "cpu", None}
    assert ray_running.is_initialized() and "6 ok, 0 partial, 1 failed" in capsys.readouterr().out


def test_all_of_an_actors_threads_get_the_batch_policy_where_it_is_allowed(ray_running):
    @ray_running.remote(max_calls=1)
    def policies():
        prepare_actor(Pool(1, 1, 1, 0))
        found = {os.sched_getscheduler(thread.id) for thread in psutil.Process().threads()}
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        return found, os.sched_getscheduler(0)

    found, allowed = ray_running.get(policies.remote())
    assert found == {allowed}


@pytest.fixture
def job(folder, tmp_path):
    inputs, output = shutil.copytree(folder, tmp_path / "in"), tmp_path / "out"
    write_without_ray(inputs, output, **OPTIONS)
    return (
        inputs,
        output,
        lambda **changes: vidray.materialize(inputs, output, **{"device": "cpu", **OPTIONS, **changes}),
    )


def test_a_finished_dataset_is_left_and_another_job_refused(job):
    inputs, output, run = job
    before = modified_times(output)
    assert len(run()) == 29
    with pytest.raises(vidray.UsageError, match="written with --stride 1, not --stride 2"):
        run(stride=2)
    (inputs / "cat/0.mp4").rename(inputs / "cat/00.mp4")
    with pytest.raises(vidray.UsageError, match=r"the source of video 0 was .*/0\.mp4' and is now .*/00\.mp4"):
        run()
    assert modified_times(output) == before


def test_a_resume_redoes_only_what_is_unfinished_and_clears_leftovers(job):
    _, output, run = job
    expected, before = content(vidray.open(output)), modified_times(output)
    for name in ("dataset.json", "_job/done/00001.json", "tensors/00002-00000.safetensors"):
        (output / name).unlink()
    (output / "tensors/00001-00007.safetensors").write_text("left by a killed attempt")
    assert content(run()) == expected and main(["verify", str(output)]) == 0
    redone = {
        name for name, time in modified_times(output).items() if name.startswith("clips") and before[name] != time
    }
    assert redone == {"clips/00001.parquet", "clips/00002.parquet"}


def test_retry_failed_redoes_units_with_failures_and_loses_nothing(folder, tmp_path, capsys):
    inputs, output, listed = shutil.copytree(folder, tmp_path / "in"), tmp_path / "out", tmp_path / "in/list.txt"
    listed.write_text("cat/0.mp4\nlate.mp4\ncat/1.mp4\ncat/1.mp4\ncat/2.mp4\nnever.mp4\n")
    write_without_ray(listed, output, size=8)
    before = modified_times(output)
    (inputs / "cat/2.mp4").rename(inputs / "late.mp4")
    dataset = vidray.materialize(listed, output, size=8, retry_failed=True, device="cpu")
    assert dataset.videos["num_clips"].to_pylist() == [1, 2, 2, 2, 2, 0] and main(["verify", str(output)]) == 0
    assert "cat/2.mp4 is gone" in capsys.readouterr().err
    assert modified_times(output)["clips/00001.parquet"] == before["clips/00001.parquet"]


def test_retry_failed_takes_a_file_that_was_fetched_again(job):
    inputs, _, run = job
    shutil.copy(inputs / "cat/0.mp4", inputs / "dog/broken.mp4")
    with pytest.raises(vidray.UsageError, match=r"the size of video 6 .* use --retry-failed"):
        run()
    assert set(run(retry_failed=True).videos["status"].to_pylist()) == {"ok"} and len(run()) == 31
    shutil.copy(inputs / "cat/0.mp4", inputs / "cat/1.mp4")
    with pytest.raises(vidray.UsageError, match="the size of video 1"):
        run(retry_failed=True)


def test_a_job_warns_early_of_a_small_disk(folder, tmp_path, monkeypatch, capsys):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr("vidray.progress._BAR_SECONDS", 0.01)
    vidray.materialize([folder / "dog/5.mp4"] * 12, tmp_path, size=32, device="cpu", quiet=True)
    assert "has 1.0 kB free" in capsys.readouterr().err


def test_overwrite_removes_only_what_vidray_wrote(job):
    _, output, run = job
    for name in ("notes.txt", "tensors/mine.safetensors"):
        (output / name).write_text("mine")
    assert run(overwrite=True, frames_per_video=2, sequence_length=None, format="webdataset")[0].frames.shape[0] == 2
    assert [path.name for path in output.glob("tensors/*.safetensors")] == ["mine.safetensors"]
    assert (output / "notes.txt").exists()


def test_failures_set_the_exit_status(folder, tmp_path, capsys):
    assert main(["run", str(folder / "dog/broken.mp4"), "--output", str(tmp_path / "a"), "--device", "cpu"]) == 1
    assert "every video failed, most often with: not a video" in capsys.readouterr().err
    command = ["run", str(folder), "--output", str(tmp_path / "b"), "--size", "8", "--device", "cpu"]
    assert main([*command, "--max-failures", "0"]) == 1
    assert "more than --max-failures 0" in capsys.readouterr().err and not (tmp_path / "b/dataset.json").exists()
    assert main(command) == 0


def test_read_clips_streams_what_a_job_writes(folder, device, tmp_path):
    options = {"sequence_length": 8, "size": "32x24", "label_from_folder": True}
    stored = write_without_ray(folder, tmp_path, device, **options)

    def rows(stream):
        return sorted(stream.take_all(), key=lambda row: (row["video_id"], row["clip_index"]))

    def brightness(batch):
        return {**batch, "seen": batch["frames"].mean(axis=(1, 2, 3, 4))}

    streamed = rows(vidray.read_clips(folder, device=device, **options).map_batches(brightness))
    for decoded, loaded, clip in zip(streamed, rows(stored.to_ray()), stored, strict=True):
        assert np.array_equal(decoded["frames"], clip.frames) and np.array_equal(loaded["frames"], clip.frames)
        assert decoded["seen"] == clip.frames.mean() and decoded["label"] == clip.label
        assert list(decoded["frame_numbers"]) == list(loaded["frame_numbers"]) == list(clip.frame_numbers)
        assert set(decoded) - {"seen"} == set(loaded) and "shard" not in loaded


def test_read_clips_bounds_its_blocks_and_reports_failures(folder):
    stream = vidray.read_clips(
        [folder / "dog/5.mp4", folder / "cat/0.mp4"], size=512, step=2, sequence_length=8, device="cpu"
    )
    sizes = [batch["frames"].nbytes for batch in stream.iter_batches(batch_size=None)]
    assert sum(sizes) == 35 * 8 * 512 * 512 * 3 and max(sizes) <= 64 << 20
    with pytest.raises(Exception, match=r"max_failures.*broken\.mp4: not a video"):
        vidray.read_clips(folder / "dog", size=8, max_failures=0, device="cpu").take_all()
