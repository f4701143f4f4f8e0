"""The job on a Ray that the caller started."""

import os
import shutil
from contextlib import suppress

import numpy as np
import psutil
import pytest
from support.jobs import content, write_without_ray

import vidray
from vidray.plan.resources import Pool
from vidray.ray_backend.pool import prepare_actor

pytestmark = pytest.mark.usefixtures("ray_running")
OPTIONS = {"size": "32x24", "sequence_length": 8, "batch_size": 2, "label_from_folder": True}


@pytest.mark.every_ray
def test_actors_write_what_one_worker_writes_and_ray_stays_up(folder, device, ray_running, tmp_path, capsys):
    dataset = vidray.materialize(folder, tmp_path / "ray", device=device, actors=2, cpu_decoders=0, **OPTIONS)
    assert content(dataset) == content(write_without_ray(folder, tmp_path / "plain", device, **OPTIONS))
    assert set(dataset.videos["decoder"].to_pylist()) == {"nvdec" if device == "gpu" else "cpu", None}
    assert ray_running.is_initialized()
    assert "6 ok, 0 partial, 1 failed" in capsys.readouterr().out


def test_all_of_an_actors_threads_get_the_batch_policy_where_it_is_allowed(ray_running):
    @ray_running.remote(max_calls=1)
    def policies():
        prepare_actor(Pool(1, 1, 1, 0), None)
        found = {os.sched_getscheduler(thread.id) for thread in psutil.Process().threads()}
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        return found, os.sched_getscheduler(0)

    found, allowed = ray_running.get(policies.remote())
    assert found == {allowed}


def test_a_job_warns_early_of_a_small_disk(folder, tmp_path, monkeypatch, capsys):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    write_without_ray([folder / "dog/5.mp4"] * 12, tmp_path, size=32)
    assert "has 1.0 kB free" in capsys.readouterr().err


@pytest.mark.every_ray
def test_read_clips_streams_what_a_job_writes(folder, device, tmp_path):
    options = {"sequence_length": 8, "size": "32x24", "label_from_folder": True}
    stored = write_without_ray(folder, tmp_path, device, **options)

    def rows(stream):
        return sorted(stream.take_all(), key=lambda row: (row["video_id"], row["clip_index"]))

    def brightness(batch):
        return {**batch, "seen": batch["frames"].mean(axis=(1, 2, 3, 4))}

    streamed = rows(vidray.read_clips(folder, device=device, **options).map_batches(brightness))
    for decoded, loaded, clip in zip(streamed, rows(stored.to_ray()), stored, strict=True):
        assert np.array_equal(decoded["frames"], clip.frames)
        assert np.array_equal(loaded["frames"], clip.frames)
        assert decoded["seen"] == clip.frames.mean()
        assert decoded["label"] == clip.label
        assert list(decoded["frame_numbers"]) == list(loaded["frame_numbers"]) == list(clip.frame_numbers)
        assert set(decoded) - {"seen"} == set(loaded)
        assert "shard" not in loaded


def test_read_clips_bounds_its_blocks_and_reports_failures(folder):
    stream = vidray.read_clips(
        [folder / "dog/5.mp4", folder / "cat/0.mp4"], size=512, step=2, sequence_length=8, device="cpu", actors=1
    )
    sizes = [batch["frames"].nbytes for batch in stream.iter_batches(batch_size=None)]
    assert sum(sizes) == 35 * 8 * 512 * 512 * 3
    assert max(sizes) <= 64 << 20
    with pytest.raises(Exception, match=r"max_failures.*broken\.mp4: not a video"):
        vidray.read_clips(folder / "dog", size=8, max_failures=0, device="cpu", actors=1).take_all()


def test_streams_carry_scores_sound_and_clips_of_many_lengths(folder, tmp_path):
    options = {
        "max_frames": 24,
        "overflow": "split",
        "size": 16,
        "audio": 8000,
        "keep": "motion>2",
        "split_shots": True,
    }
    stored = write_without_ray(folder / "dog", tmp_path, **options)
    for stream in (vidray.read_clips(folder / "dog", device="cpu", actors=1, **options), stored.to_ray()):
        rows = sorted(stream.take_all(), key=lambda row: (row["video_id"], row["clip_index"]))
        for row, clip in zip(rows, stored, strict=True):
            assert np.array_equal(row["frames"], clip.frames)
            assert row["audio"].shape == clip.fields["audio"].shape
            assert (row["scores"], row["shot_index"]) == (clip.scores, clip.shot_index)
    assert len({clip.frames.shape for clip in stored}) > 1


@pytest.mark.every_ray
def test_streams_join_clips_of_several_sizes_that_have_extra_columns(folder, tmp_path):
    (tmp_path / "list.csv").write_text(f"path,resize,note\n{folder}/cat/0.mp4,,a\n{folder}/cat/0.mp4,8x6,b\n")
    stored = write_without_ray(tmp_path / "list.csv", tmp_path / "out", size=16)
    for stream in (vidray.read_clips(tmp_path / "list.csv", size=16, device="cpu", actors=1), stored.to_ray()):
        batch = stream.take_batch(2)
        shapes = {extra["note"]: frames.shape for extra, frames in zip(batch["extra"], batch["frames"], strict=True)}
        assert shapes == {"a": (16, 16, 16, 3), "b": (16, 6, 8, 3)}
