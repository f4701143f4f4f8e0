"""What release 1.0 wrote, and the names that it exported."""

import importlib
import shutil

import fsspec
import pytest
from support.jobs import ROOT, content, modified_times, write_without_ray
from support.videos import numbers_in

import vidray
from vidray.cli import main

LIST = "memory://old/list.csv"


@pytest.fixture(params=["safetensors", "webdataset"])
def old(request, tmp_path):
    """The dataset's folder, and the options that wrote it."""
    shutil.unpack_archive(ROOT / "tests/data/release-1.0.zip", tmp_path)
    fsspec.filesystem("memory").put(f"{tmp_path}/videos/", "memory://old/", recursive=True)
    return tmp_path / request.param, {"size": 16, "sequence_length": 4, "batch_size": 2, "format": request.param}


def test_its_dataset_opens_whole_and_its_command_finds_it_finished(old):
    output, options = old
    before, dataset = modified_times(output), write_without_ray(LIST, output, **options)
    assert modified_times(output) == before and main(["verify", str(output)]) == main(["info", str(output)]) == 0
    assert dataset.videos["num_clips"].to_pylist() == [1, 2, 2, 3, 3, 0] and dataset.classes == ["cat", "dog"]
    for clip in dataset:
        real = clip.num_real_frames
        assert numbers_in(clip.frames[:real]) == clip.frame_numbers[:real].tolist()
        assert clip.extra == {"caption": f"caption {clip.video_id}"}


def test_its_unfinished_job_resumes_to_the_same_bytes(old):
    output, options = old
    expected, kept = content(vidray.open(output)), modified_times(output / "tensors")
    for path in [output / "dataset.json", *output.glob("**/00001*")]:
        path.unlink()
    assert content(write_without_ray(LIST, output, **options)) == expected and main(["verify", str(output)]) == 0
    assert [name[:5] for name, time in modified_times(output / "tensors").items() if time != kept[name]] == ["00001"]


def test_a_new_job_writes_the_same_bytes(old, tmp_path):
    assert content(write_without_ray(LIST, tmp_path / "new", **old[1])) == content(vidray.open(old[0]))


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("api", "materialize open read_video read_clips"),
        ("clip", "Clip Batch"),
        ("dataset", "Dataset"),
        ("errors", "VidrayError UsageError VideoError JobError DatasetError"),
        ("cli", "main shown_default"),
    ],
)
def test_its_modules_keep_their_names(module, names):
    assert all(callable(getattr(importlib.import_module(f"vidray.{module}"), name)) for name in names.split())
