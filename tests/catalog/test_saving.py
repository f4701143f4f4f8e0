"""The catalog's commands replace their own earlier results, and nothing else."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.jobs import Killed, killed_at, write_without_ray

from vidray.cli import main

SPLIT = "split all.parquet --parts train=0.5,val=0.5 --output"


@pytest.fixture(autouse=True)
def beside_a_catalog(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw = random.Random(0)
    rows = [
        {"video_id": number, "label": "ab"[number % 2], "fingerprint": draw.randbytes(640)}
        | dict.fromkeys(("source", "path", "entry_key", "file_hash"), f"{number:04d}.mp4")
        | {"fingerprint_start": 0.0, "rotation": 0, "file_size": 1, "duration_seconds": 2.5}
        for number in range(20)
    ]
    pq.write_table(pa.Table.from_pylist(rows), "all.parquet")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def ids_in(file):
    return set(pq.read_table(file)["video_id"].to_pylist())


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("probe videos.parquet --output videos.parquet", "is not a catalog"),
        ("probe list.csv --output broken.parquet", "is not a catalog"),
        ("duplicates all.parquet --output all.parquet", "is not a table of pairs"),
        ("duplicates all.parquet --output list.csv", "is not vidray's own"),
        ("split all.parquet --parts all=0.5,val=0.5 --output .", "a part of itself"),
        ("split parts/train.parquet --parts train=0.5,val=0.5 --output link", "a part of itself"),
        ("split all.parquet --parts videos=0.5,val=0.5 --output .", "is not a part of a split"),
        ("split all.parquet --parts train=0.5,test=0.5 --output parts", "val.parquet of another split"),
        (f"{SPLIT} .", "classes.txt exists"),
    ],
)
def test_inputs_and_other_tables_are_never_replaced(command, complaint, capsys):
    pq.write_table(pa.table({"video": [b"the only copy"]}), "videos.parquet")
    Path("broken.parquet").write_text("no table")
    Path("list.csv").write_text("path,label\na.mp4,cat\n")
    Path("classes.txt").write_text("b\na\n")
    Path("link").symlink_to("parts")
    assert main(f"{SPLIT} parts".split()) == 0
    before = files()
    assert main(command.split()) == 2
    assert complaint in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize("output", ["pairs.csv", "pairs.parquet"])
def test_pairs_replace_earlier_pairs(output):
    command = ["duplicates", "all.parquet", "--output", output]
    assert main(command) == 0
    without_pairs = Path(output).stat().st_size
    assert main([*command, "--against", "all.parquet"]) == 0
    assert Path(output).stat().st_size > without_pairs


def test_a_split_beside_its_catalog_can_be_made_again():
    assert main(f"{SPLIT} .".split()) == 0
    first = ids_in("train.parquet")
    assert main(f"{SPLIT} . --seed 1".split()) == 0
    assert ids_in("train.parquet") != first
    assert len(ids_in("all.parquet")) == 20


@pytest.mark.parametrize("moment", range(5))
def test_a_stopped_split_leaves_no_parts_that_overlap(moment):
    assert main(f"{SPLIT} parts".split()) == 0
    again = f"{SPLIT} parts --seed 1".split()
    with pytest.raises(Killed), killed_at(moment):
        main(again)
    parts = list(map(ids_in, Path("parts").glob("*.parquet")))
    assert len(set().union(*parts)) == sum(map(len, parts))
    assert main(again) == 0


def test_the_same_holds_in_a_store(s3, monkeypatch, capsys):
    for name, value in s3.variables().items():
        monkeypatch.setenv(name, value)
    for command in (f"{SPLIT} s3://bucket/parts", "duplicates all.parquet --output s3://bucket/parts/pairs.csv") * 2:
        assert main(command.split()) == 0
    assert main(["duplicates", "all.parquet", "--output", "s3://bucket/parts/val.parquet"]) == 2
    assert (
        main(["split", "s3://bucket/parts/val.parquet", "--parts=train=0.5,val=0.5", "--output=s3://bucket/parts/"])
        == 2
    )
    complaints = capsys.readouterr().err
    assert "not a table of pairs" in complaints
    assert "a part of itself" in complaints


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("probe {videos} --output", "catalog.parquet"),
        ("duplicates all.parquet --against all.parquet --output", "pairs.parquet"),
        ("duplicates all.parquet --against all.parquet --output", "pairs.csv"),
        ("duplicates all.parquet --output", "pairs.html"),
        ("preview dataset --output", "preview.html"),
        ("preview dataset --output", "preview.png"),
        (SPLIT, "parts/val.parquet"),
        (SPLIT, "parts/classes.txt"),
    ],
)
def test_an_own_file_is_replaced_until_somebody_changes_it(command, output, folder, capsys):
    write_without_ray(folder / "cat/0.mp4", "dataset", size=8)
    words = [*command.format(videos=folder / "cat/0.mp4").split(), output.partition("/")[0]]
    assert [main(words), main(words)] == [0, 0]
    if output.endswith(".parquet"):
        table = pq.read_table(output)
        pq.write_table(table.append_column("checked", pa.nulls(len(table))), output)
    else:
        Path(output).write_bytes(Path(output).read_bytes() + b"mine\n")
    before = files()
    assert main(words) == 2
    assert "move it away" in capsys.readouterr().err
    assert files() == before
