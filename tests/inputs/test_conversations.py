"""Lists as people hold them: dicts, Hugging Face datasets, and conversation files."""

import json
import shutil

import pytest
from support.jobs import write_without_ray

import vidray
from vidray.inputs.table import read_inputs
from vidray.settings import ListOptions
from vidray.storage.location import Storage

LLAVA = [{"from": "human", "value": "<video>\nWhat is it?"}, {"from": "gpt", "value": "A grid.", "weight": 1}]


def test_a_list_of_dicts_and_a_shuffled_dataset_are_lists(folder):
    import datasets

    rows = [{"path": folder / "cat/0.mp4", "label": "cat"}, {"path": str(folder / "dog/3.mp4"), "label": "dog"}]
    features = datasets.Features(
        {"video": datasets.Video(decode=False), "label": datasets.ClassLabel(names=["dog", "cat"])}
    )
    cells = {"video": [{"path": str(row["path"]), "bytes": None} for row in rows[::-1]], "label": [0, 1]}
    dataset = datasets.Dataset(datasets.table.InMemoryTable.from_pydict(cells, features.arrow_schema)).select([1, 0])
    for given, classes in ((rows, ["cat", "dog"]), (dataset, ["dog", "cat"])):
        inputs = read_inputs(given, ListOptions(), Storage())
        assert inputs.table.select(["source", "label"]).to_pylist() == [
            {"source": str(row["path"]), "label": row["label"]} for row in rows
        ]
        assert inputs.classes == classes


def test_conversations_come_back_as_they_were_written(folder, tmp_path, capsys):
    videos = [str(folder / f"cat/{number}.mp4") for number in range(3)]
    chat = [
        {"role": "user", "content": [{"type": "video", "video": videos[2]}]},
        {"role": "assistant", "content": "Hm."},
    ]
    rows = [
        {"id": 7, "video": videos[0], "conversations": LLAVA},
        {"id": "only text", "conversations": LLAVA},
        {"id": "two", "videos": videos[:2], "conversations": LLAVA},
        {"id": "x", "image": videos[1], "conversations": LLAVA[:1]},
        {"id": 9, "conversations": chat},
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    (tmp_path / "b.jsonl").write_text(
        json.dumps({"id": 1, "videos": [str(folder / "dog/3.mp4")], "conversations": LLAVA[:1]})
    )
    options = {"frames_per_video": 2, "size": 16}
    write_without_ray(tmp_path / "a.json", tmp_path / "out", **options)
    warnings = capsys.readouterr().err
    assert "1 row with no video or image, such as line 2" in warnings
    assert "1 row with several media, such as line 3" in warnings
    dataset = write_without_ray([tmp_path / "a.json", tmp_path / "b.jsonl"], tmp_path / "out", update=True, **options)
    assert [clip.source for clip in dataset][:3] == videos
    expected = [{"id": row["id"], "conversations": row["conversations"]} for row in (rows[0], *rows[3:])]
    assert [clip.extra for clip in dataset] == [*expected, {"id": 1, "conversations": LLAVA[:1]}]
    assert json.loads(dataset.to_torch()[2]["extra"]["conversations"]) == chat


def test_a_dataset_without_frames_shows_its_sources_or_says_that_they_are_gone(folder, tmp_path):
    shutil.copytree(folder / "cat", tmp_path / "in")
    dataset = write_without_ray(tmp_path / "in", tmp_path / "out", frames=False, audio=8000, frames_per_video=2)
    assert dataset._repr_html_().count("<img") == 6
    (tmp_path / "in/0.mp4").unlink()
    shutil.copy(folder / "dog/3.mp4", tmp_path / "in/1.mp4")
    page = dataset._repr_html_()
    assert page.count("<img") == 2
    assert "0.mp4: file not found" in page
    assert "1.mp4: the file has changed" in page


def test_a_dict_of_splits_is_refused(folder):
    with pytest.raises(vidray.UsageError, match="the inputs must be"):
        vidray.Loader({"train": [{"path": "a.mp4"}]})
