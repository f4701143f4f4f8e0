"""Datasets that earlier releases wrote open whole, verify, update and take removals."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pyarrow as pa
import pytest
from support.datasets import assert_sound, clips_of, stored_bytes
from support.jobs import ROOT, modified_times, write_without_ray
from support.models import Describer
from support.videos import encode, numbers_in

import vidray
from vidray.cli import main

LIST = "memory://old/list.csv"
SMALL = {"size": 16, "sequence_length": 4, "batch_size": 2}
MODEL = {"model": Describer, "model_option": {"fail_on": "https://me:SECRET2@example.test/v1?api_key=SECRET3"}}
DATASETS = {
    "1.0/safetensors": {},
    "1.0/webdataset": {"format": "webdataset"},
    "1.1/webdataset": {"format": "webdataset"},
    "1.1/model": {"compress": "jpeg", **MODEL},
    "1.2/webdataset": {"format": "webdataset"},
    "1.2/model": {"compress": "jpeg", **MODEL},
}


@dataclass
class Old:
    output: Path
    options: dict

    def run(self, inputs=LIST, **more):
        return write_without_ray(inputs, self.output, **self.options, **more)


def unpack(name, folder):
    release, _, kind = name.partition("/")
    shutil.unpack_archive(ROOT / f"tests/data/release-{release}.zip", folder)
    for file in (folder / "videos").iterdir():
        fsspec.filesystem("memory").pipe_file(f"memory://old/{file.name}", file.read_bytes())
    return Old(folder / kind, SMALL | DATASETS.get(name, {}))


@pytest.fixture(params=DATASETS)
def old(request, tmp_path):
    return unpack(request.param, tmp_path)


def test_it_opens_whole_and_its_command_finds_it_finished(old, capsys):
    before = modified_times(old.output)
    dataset = old.run()
    assert modified_times(old.output) == before
    assert main(["verify", str(old.output)]) == main(["info", str(old.output)]) == 0
    assert "SECRET" not in capsys.readouterr().out + dataset._repr_html_()
    assert dataset.videos["num_clips"].to_pylist() in ([1, 2, 2, 3, 3, 0], [1, 2, 3, 2, 3, 0])
    assert dataset.classes == ["cat", "dog"]
    for clip in dataset:
        real = clip.num_real_frames
        assert numbers_in(clip.frames[:real]) == clip.frame_numbers[:real].tolist()


def test_other_inputs_are_still_refused(old, tmp_path):
    text = (tmp_path / "videos/list.csv").read_text()
    for changed in (text.replace("2.mp4,dog", "2.mp4,cat"), text.replace("2.mp4,dog", "#"), text + "hdr.mp4,cat,,\n"):
        fsspec.filesystem("memory").pipe_file(LIST, changed.encode())
        with pytest.raises(vidray.UsageError, match="other inputs"):
            old.run()


def test_an_update_gives_rows_their_versions_and_then_notices_changes(old, tmp_path):
    dataset = old.run(update=True)
    assert all(dataset.videos["file_version"].to_pylist()[:5])
    assert dataset.videos["revision"][2].as_py() == 0
    before = modified_times(old.output)
    old.run(update=True)
    assert modified_times(old.output) == before

    other = encode(tmp_path / "other.mp4", frames=20, size=(32, 24), first=64)
    fsspec.filesystem("memory").pipe_file("memory://old/0.mp4", other.read_bytes())
    dataset = old.run([LIST, other], update=True)
    assert dataset.videos["num_frames"].to_pylist()[::6] == [20, 20]
    assert_sound(dataset)
    assert b"SECRET" not in stored_bytes(old.output)


def test_a_removal_lasts_and_takes_stored_secrets_along(old):
    before = vidray.open(old.output)
    kept = [clip[:2] + clip[3:] for clip in clips_of(before.filter(before.clips["video_id"].to_numpy() != 1))]
    dataset = vidray.remove(old.output, "memory://old/1.mp4")
    assert [clip[:2] + clip[3:] for clip in clips_of(dataset)] == kept
    assert b"SECRET" not in stored_bytes(old.output)
    assert_sound(dataset)
    assert old.run(update=True).videos["status"].to_pylist() == ["ok", "removed", "ok", "ok", "ok", "failed"]


def test_removals_of_release_1_1_bar_what_they_meant(tmp_path):
    old = unpack("1.1/removed", tmp_path)
    paths = [f"memory://old/{index}.mp4" for index in (2, 3, 3)]
    dataset = old.run(pa.table({"path": paths, "end": [0.1, 0.2, 0.3]}), update=True)
    assert dataset.videos.select(["source", "end"]).to_pylist()[6:] == [{"source": paths[1], "end": 0.3}]


def test_added_videos_get_the_datasets_own_treatment(tmp_path):
    old, hdr = unpack("1.1/webdataset", tmp_path), "memory://old/hdr.mp4"
    (as_coded,) = vidray.read_video(hdr, hdr="keep", size=16, sequence_length=4, device="cpu")
    with pytest.raises(vidray.UsageError, match="written with --hdr keep, not --hdr tonemap"):
        old.run(hdr, update=True, hdr="tonemap")
    dataset = old.run(hdr, update=True)
    assert (dataset[-1].frames == as_coded.frames).all()
    assert dataset.videos["corrections"][-1].as_py() == []
    assert old.run(hdr, overwrite=True).videos["corrections"].to_pylist() == [["tone_map"]]


def test_an_unfinished_job_is_refused_with_the_way_out(old):
    (old.output / "dataset.json").unlink()
    with pytest.raises(vidray.UsageError, match=r"unfinished job of vidray 1\.[012]\.0; .* --overwrite"):
        old.run()
    assert_sound(old.run(overwrite=True))


def test_an_update_of_release_1_2_keeps_its_ids_its_removals_and_its_colours(tmp_path):
    old, wide = unpack("1.2/numbers", tmp_path), "memory://old/wide.mp4"
    dataset = old.run(["memory://old/numbers.csv", pa.table({"path": [wide], "label": [1]})], update=True)
    assert dataset.videos["status"].to_pylist() == ["removed", "ok", "ok", "removed", "ok"]
    assert dataset.classes == [-1, 0, 2, 1]
    assert dataset.videos["label_id"].to_pylist() == [None, 2, 0, None, 3]
    assert dataset.videos["corrections"][-1].as_py() == []
    assert old.run([wide, "memory://old/0.mp4"], overwrite=True).videos["corrections"].to_pylist() == [["gamut"]]


def test_an_export_leaves_out_a_column_of_keys_that_release_1_2_stored(tmp_path):
    vidray.open(unpack("1.2/webdataset", tmp_path).output).export(tmp_path / "export")
    assert b"SECRET" not in stored_bytes(tmp_path / "export")
