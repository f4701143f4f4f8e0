"""A class's id does not depend on which rows happen to be there."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.jobs import write_without_ray

import vidray
from vidray.inputs.entries import Search
from vidray.inputs.table import read_inputs
from vidray.settings import parse_settings
from vidray.storage.location import Storage


def labelled(labels):
    return pa.table({"path": [f"{number}.mp4" for number in range(len(labels))], "label": labels})


def classified(inputs, stored=(), **options):
    """The labels, their ids and the classes."""
    read = read_inputs(inputs, parse_settings(options).lists, Storage(), search=Search(stored_classes=stored))
    classified.notes = read.notes
    return read.table["label"].to_pylist(), read.table["label_id"].to_pylist(), read.classes


def class_label_file(path, labels, names=("walk", "run", "jump")):
    import datasets

    table = datasets.Dataset.from_dict(labelled(labels).to_pydict())
    table.cast_column("label", datasets.ClassLabel(names=list(names))).to_parquet(path)
    return path


def test_small_integers_are_their_own_ids():
    assert classified(labelled([0, 2, 2, -1])) == ([0, 2, 2, None], [0, 2, 2, -1], [0, 1, 2])
    assert classified.notes == [
        "the label -1 is taken for no label, in 1 of 4 entries",
        "each label is its own id, and no entry has 1 of them, such as 1",
    ]
    assert classified(labelled([1_000_000, 5])) == ([1_000_000, 5], [1, 0], [5, 1_000_000])
    assert classified(labelled([-2, 5])) == ([-2, 5], [0, 1], [-2, 5])


def test_class_label_gives_names_and_ids(tmp_path):
    file = class_label_file(tmp_path / "a.parquet", [0, 2, -1])
    assert classified(file) == (["walk", "jump", None], [0, 2, -1], ["walk", "run", "jump"])
    assert classified(file, classes=["jump", "walk"])[1] == [1, 0, -1]
    assert classified(file, stored=[-1, 0, 2]) == ([0, 2, -1], [1, 2, 0], [-1, 0, 2])
    digits = class_label_file(tmp_path / "b.parquet", [0, 1], names=["1", "2"])
    assert classified(digits) == ([1, 2], [0, 1], [1, 2])
    with pytest.raises(vidray.UsageError, match=r"a\.parquet and .*b\.parquet declare different classes"):
        classified([file, digits])


@pytest.mark.parametrize(("ordered", "classes"), [(False, ["ant", "cat", "dog"]), (True, ["dog", "ant", "cat"])])
def test_a_categorical_column_declares_its_classes(ordered, classes):
    labels = pd.Categorical(["cat", "dog"], ["dog", "ant", "cat"], ordered)
    table = pd.DataFrame({"path": ["a.mp4", "b.mp4"], "label": labels})
    assert classified(table) == (["cat", "dog"], [classes.index("cat"), classes.index("dog")], classes)


def test_numbered_lines_take_a_number_or_a_name(tmp_path):
    (tmp_path / "classInd.txt").write_text("1 Apply Makeup\r\n2 Archery\r\n3 Bowling\r\n")
    assert classified(labelled(["3", "Archery"]), classes=tmp_path / "classInd.txt") == (
        ["Bowling", "Archery"],
        [2, 1],
        ["Apply Makeup", "Archery", "Bowling"],
    )
    assert classified(labelled(["3 pointer"]), classes=["2 pointer", "3 pointer"])[1] == [1]


def test_stored_classes_come_first():
    assert classified(labelled([5, 1]), stored=[0, 1, 2])[1:] == ([5, 1], [0, 1, 2, 3, 4, 5])
    assert classified(labelled([1, 7]), stored=[3, 7])[1:] == ([2, 1], [3, 7, 1])


def test_an_update_keeps_integers_as_their_own_ids(folder, tmp_path):
    def rows(labels):
        return pa.table({"path": [str(folder / f"cat/{label % 3}.mp4") for label in labels], "label": labels})

    write_without_ray(rows([0]), tmp_path, size=8)
    dataset = write_without_ray(rows([5, 1]), tmp_path, size=8, update=True)
    assert dataset.videos["label_id"].to_pylist() == [0, 5, 1]


@pytest.mark.parametrize("labels", [["ant", "bee", "cat"], [10**7, 3, 5], [0, 1, 4]])
def test_each_part_of_a_split_has_the_classes_of_the_whole(labels, tmp_path):
    whole = labelled([labels[0]] + [labels[1]] * 10 + [labels[2]])
    keys = pa.array([f"{number:016d}" for number in range(len(whole))])
    catalog = whole.append_column("source", whole["path"]).append_column("entry_key", keys)
    with pytest.warns(match="no fingerprints"):
        parts = vidray.split(catalog.append_column("video_id", [range(len(whole))]), {"train": 0.8, "val": 0.2})
    val = parts["val"]
    pq.write_table(val, tmp_path / "val.parquet")
    assert set(val["label"].to_pylist()) == {labels[1]}
    for form in (val, val.to_pandas(), tmp_path / "val.parquet"):
        assert classified(form)[2] == classified(whole)[2]
