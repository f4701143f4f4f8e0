"""Parts that do not leak."""

import random
from collections import Counter, defaultdict

import pyarrow as pa
import pytest
from support.jobs import write_without_ray

import vidray
from vidray.cli import main
from vidray.inputs.keys import entry_key

PARTS = {"train": 0.7, "val": 0.2, "test": 0.1}
STEP_BYTES = 64  # of a fingerprint


def made_up(draw, count):
    """Each file has a few entries. Some files share a channel, and some share footage."""
    rows, footage = [], b""
    for file in range(count):
        footage = footage if file and draw.random() < 0.1 else draw.randbytes(STEP_BYTES * 12)
        channel = f"channel {draw.randrange(count)}" if draw.random() < 0.2 else None
        facts = {
            "fingerprint": draw.randbytes(STEP_BYTES) + footage,
            "footage": footage,
            "label": draw.choice("aabc"),
            "file": file,
        }
        for entry in range(draw.choice([1, 1, 2, 3])):
            key = f"{file:016x}{entry:016x}"
            rows.append(facts | {"entry_key": key, "source": key, "video_id": len(rows), "extra": {"channel": channel}})
    constants = {"fingerprint_start": 0.0, "rotation": 0, "file_size": 1, "duration_seconds": 3.0, "file_hash": None}
    return [row | constants for row in rows]


def homes_of(rows, **options):
    parts = vidray.split(pa.Table.from_pylist(rows), PARTS, group_by="channel", **options)
    return {key: name for name, table in parts.items() for key in table["entry_key"].to_pylist()}


@pytest.mark.parametrize("seed", range(5))
def test_nothing_that_belongs_together_lies_in_two_parts(seed):
    draw = random.Random(seed)
    rows = made_up(draw, 600)
    homes = homes_of(rows)
    assert len(homes) == len(rows)
    parts_of = defaultdict(set)
    for row in rows:
        for tie in (row["file"], row["footage"], row["extra"]["channel"] or row["file"]):
            parts_of[tie].add(homes[row["entry_key"]])
    assert set(map(len, parts_of.values())) == {1}
    for label in "abc":
        counts = Counter(homes[row["entry_key"]] for row in rows if row["label"] == label)
        assert {name: counts[name] / counts.total() for name in PARTS} == pytest.approx(PARTS, abs=0.02)
    assert homes == homes_of(draw.sample(rows, len(rows))) != homes_of(rows, seed=1)


def test_a_group_that_is_too_large_is_named():
    rows = [row | {"extra": {"channel": "one" if row["file"] < 90 else None}} for row in made_up(random.Random(0), 100)]
    with pytest.warns(UserWarning, match=r"train got \d\d\.\d%.*one group of 1\d\d must stay together"):
        homes_of(rows)


@pytest.mark.parametrize("parts", ["train=0.9", "train=90,val=10", "a=0.5,a=0.5", "../a=1", "train", {"a": -1, "b": 2}])
def test_bad_parts_are_refused(parts):
    with pytest.raises(vidray.UsageError, match="parts takes"):
        vidray.split(pa.Table.from_pylist(made_up(random.Random(0), 2)), parts)


def test_the_command_writes_lists_that_number_their_labels_alike(folder, tmp_path, capsys):
    assert main(["probe", str(folder), "--label-from-folder", "--output", str(tmp_path / "all.parquet")]) == 0
    assert (
        main(["split", str(tmp_path / "all.parquet"), "--parts=train=0.7,val=0.3", "--output", str(tmp_path / "parts")])
        == 0
    )
    output = capsys.readouterr()
    assert "train: 5 entries" in output.out
    assert "cat: train 66.7%, val 33.3%" in output.out
    assert "not looked for" in output.err
    val = write_without_ray(
        tmp_path / "parts/val.parquet", tmp_path / "val", classes=tmp_path / "parts/classes.txt", size=8
    )
    assert val.classes == ["cat", "dog"]
    assert len(val.videos) == 2


def catalog_in(folder, labels, files=None):
    paths = [f"{folder}/{label}/{file}.mp4" for label, file in zip(labels, files or range(len(labels)), strict=True)]
    keys = list(map(entry_key, paths))
    return pa.table({"video_id": range(len(paths)), "source": paths, "path": paths, "entry_key": keys, "label": labels})


@pytest.mark.filterwarnings("ignore:.*no fingerprints")
@pytest.mark.parametrize(("classes", "files", "entries", "expected"), [(6, 4, 1, 2), (100, 2, 5, 100), (50, 1, 1, 5)])
def test_small_classes_are_rounded_together(classes, files, entries, expected):
    labels = [f"class {number}" for number in range(classes) for _ in range(files * entries)]
    catalog = catalog_in("/data", labels, [row // entries for row in range(len(labels))])
    val = vidray.split(catalog, {"train": 0.9, "val": 0.1})["val"]
    assert len(val) == expected
    assert max(Counter(val["label"].to_pylist()).values()) == entries


def test_a_missed_share_is_warned_of():
    with pytest.warns() as caught:
        vidray.split(catalog_in("/data", ["a"] * 3), {"train": 0.9, "val": 0.1})
    assert str(caught[-1].message) == "val got 0.0% of the entries, and not 10.0%, since there are too few entries"


@pytest.mark.filterwarnings("ignore:.*no fingerprints")
def test_the_same_files_split_alike_under_another_folder():
    here, there = (vidray.split(catalog_in(folder, list("ab" * 20)), PARTS) for folder in ("/data", "s3://bucket/a/b"))
    assert [here[name]["video_id"] for name in PARTS] == [there[name]["video_id"] for name in PARTS]
