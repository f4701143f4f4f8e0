"""Going on with a stopped job, and refusing another one."""

import shutil

import pytest
from support.jobs import content, modified_times, write_without_ray

import vidray
from vidray.cli import main

pytestmark = pytest.mark.usefixtures("without_ray")
OPTIONS = {"size": "32x24", "sequence_length": 8, "batch_size": 2, "label_from_folder": True}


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
    assert content(run()) == expected
    assert main(["verify", str(output)]) == 0
    redone = {
        name for name, time in modified_times(output).items() if name.startswith("clips") and before[name] != time
    }
    assert redone == {"clips/00001.parquet", "clips/00002.parquet"}


def test_retry_failed_redoes_only_the_failures_and_loses_nothing(folder, tmp_path, capsys):
    inputs, output, listed = shutil.copytree(folder, tmp_path / "in"), tmp_path / "out", tmp_path / "in/list.txt"
    listed.write_text("cat/0.mp4\nlate.mp4\ncat/1.mp4\ncat/1.mp4\ncat/2.mp4\nnever.mp4\n")
    write_without_ray(listed, output, size=8)
    before = modified_times(output)
    (inputs / "cat/2.mp4").rename(inputs / "late.mp4")
    dataset = vidray.materialize(listed, output, size=8, retry_failed=True, device="cpu")
    assert dataset.videos["num_clips"].to_pylist() == [1, 2, 2, 2, 2, 0]
    assert main(["verify", str(output)]) == 0
    assert dataset.videos["revision"].to_pylist() == [0, 1, 0, 0, 0, 0]
    assert "2 redone" in capsys.readouterr().out
    assert modified_times(output)["clips/00001.parquet"] == before["clips/00001.parquet"]


def test_retry_failed_takes_a_file_that_was_fetched_again(job):
    inputs, _, run = job
    shutil.copy(inputs / "cat/0.mp4", inputs / "dog/broken.mp4")
    with pytest.raises(vidray.UsageError, match=r"the size of video 6 .* use --retry-failed"):
        run()
    assert set(run(retry_failed=True).videos["status"].to_pylist()) == {"ok"}
    assert len(run()) == 31
    shutil.copy(inputs / "cat/0.mp4", inputs / "cat/1.mp4")
    with pytest.raises(vidray.UsageError, match="the size of video 1"):
        run(retry_failed=True)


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
    assert "more than --max-failures 0" in capsys.readouterr().err
    assert not (tmp_path / "b/dataset.json").exists()
    assert main(command) == 0
