"""Inputs are read a part at a time. Where the parts end must change nothing."""

import gzip
import json
import random
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

from vidray.errors import UsageError
from vidray.inputs import found, list_formats, listing, lists, text
from vidray.inputs.disk_table import PART_ROWS, DiskTable
from vidray.inputs.table import read_inputs
from vidray.settings import parse_settings
from vidray.storage.location import Storage


def in_parts_of(monkeypatch, rows):
    for module in (lists, listing):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", rows)
    monkeypatch.setattr(found, "_SORTED_AT_ONCE", rows + 1)
    monkeypatch.setattr(found, "_MERGED_AT_ONCE", 2)


def understood(name, storage=None, **options):
    inputs = read_inputs(name, parse_settings(options).lists, storage or Storage())
    return inputs.table.schema, inputs.table.to_pylist(), inputs.classes, inputs.readings, inputs.notes, inputs.checksum


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


TURNS = [[{"from": "human", "value": "?"}], [{"from": "human", "value": "?", "weight": 1}]]
LISTS = {
    "quotes.csv": '# by hand\npath,label,note\na.mp4,b,"one\ntwo, three"\n# x\n'
    'b.mp4,a,\npath,label,note\nc.mp4,c,"""q"""\nTotal,3,',
    "numbers.txt": "My videos\na.mp4 3 1 2\n\nb.mp4 -1\n# x\nc.mp4 1.0\nd.mp4 3",
    "late.jsonl": jsonl(
        [{"path": "a.mp4", "n": 1}, {"path": "b.mp4"}, {"path": "c.mp4", "n": 0.5, "label": "x", "z": [1]}]
    ),
    "chat.jsonl": jsonl({"id": [1, 2, "c"][n], "video": f"{n}.mp4", "conversations": TURNS[n == 1]} for n in range(3)),
    "column.csv": "a.mp4\nb.mp4\nc.mp4\n",
}


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("name", LISTS)
def test_a_text_list_in_parts_is_the_whole_list(name, rows, tmp_path, monkeypatch):
    (tmp_path / name).write_text(LISTS[name])
    whole = understood(tmp_path / name)
    in_parts_of(monkeypatch, rows)
    assert understood(tmp_path / name) == whole
    assert len(whole[1]) >= 3


def test_categories_and_rows_of_videos_count_across_a_parquet_files_parts(tmp_path, monkeypatch):
    schema = pa.schema({"video": pa.binary(), "label": pa.dictionary(pa.int32(), pa.string())})
    with pq.ParquetWriter(tmp_path / "a.parquet", schema) as writer:
        for labels in (["z", "y", "z"], ["b", "a"]):
            writer.write_table(pa.table([[b"."] * len(labels), pa.array(labels).dictionary_encode()], schema=schema))
    whole = understood(tmp_path / "a.parquet")
    in_parts_of(monkeypatch, 2)
    assert understood(tmp_path / "a.parquet") == whole
    assert [(row["source"][-5:], row["label_id"]) for row in whole[1]][2:4] == [("row=2", 3), ("row=3", 1)]


def test_a_folder_and_a_bucket_come_in_order_from_any_number_of_runs(s3, tmp_path, monkeypatch):
    draw = random.Random(0)
    names = {f"{draw.choice(['a', 'a/b', 'a.b', 'é'])}/{draw.randrange(10**6)}.mp4" for _ in range(1100)}  # over a page
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"12")
    s3.fs.pipe({f"bucket/many/{name}": b"12" for name in names} | {"bucket/many-more/a.mp4": b""})
    in_parts_of(monkeypatch, 70)
    for top in (str(tmp_path), "s3://bucket/many"):
        rows = understood(top, Storage(s3.options()))[1]
        assert [(row["source"], row["size"]) for row in rows] == [(f"{top}/{name}", 2) for name in sorted(names)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_encoding_shows_however_late_the_first_accent_comes(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 256)
    caption = "Un garçon très âgé déjeune à la fenêtre, près de la forêt où l'été s'achève"
    (tmp_path / "a.tsv").write_bytes(("path\tnote\n" + "a.mp4\tplain\n" * 40 + f"b.mp4\t{caption}\n").encode(encoding))
    assert understood(tmp_path / "a.tsv")[1][-1]["extra"] == {"note": caption}


def test_a_later_line_in_another_encoding_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 256)
    (tmp_path / "a.txt").write_bytes("été à Paris.mp4\n".encode() * 40 + "été.mp4\n".encode("cp1252"))
    with pytest.raises(UsageError, match="line 41: the text's encoding"):
        understood(tmp_path / "a.txt")


def test_a_list_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(list_formats, "MAX_UNPACKED_BYTES", 100)
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"a.mp4\n" * 100))
    with pytest.raises(UsageError, match="unpacks to over"):
        understood(tmp_path / "a.txt.gz")


def test_memory_does_not_grow_with_the_list(tmp_path, monkeypatch):
    def peak_bytes(count):
        (tmp_path / "a.csv").write_text("path,note\n" + "".join(f'{n}.mp4,"a, b"\n' for n in range(count)))
        tracemalloc.start()
        try:
            assert len(read_inputs(tmp_path / "a.csv", parse_settings({}).lists, Storage()).entries) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    in_parts_of(monkeypatch, 500)
    monkeypatch.setattr(text, "_PASTED_LINES_MOST", 500)
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 1000)
    peak_bytes(10)  # what is loaded once
    assert peak_bytes(10_000) - peak_bytes(2000) < 8000 * 150  # a Python object for each cell would be 600 bytes a row


@pytest.mark.parametrize("captions", [False, True])
def test_files_that_are_named_one_by_one_keep_their_order_and_share_parts(captions, tmp_path):
    paths = [tmp_path / f"{number}.mp4" for number in random.Random(0).sample(range(300), 300)]
    for path in paths:
        path.write_bytes(b"." * int(path.stem))
        path.with_suffix(".txt").write_text(path.stem)
    (tmp_path / "list.csv").write_text("path,label\n0.mp4,cat\n1.mp4,dog\n")
    names = [*paths[:200], tmp_path / "list.csv", *paths[200:]]
    inputs = read_inputs(names, parse_settings({"captions": captions}).lists, Storage())
    rows = inputs.table.to_pylist()
    assert [row["label"] for row in rows] == [None] * 200 + ["cat", "dog"] + [None] * 100
    del rows[200:202]
    assert [(row["source"], row["size"]) for row in rows] == [(str(path), int(path.stem)) for path in paths]
    assert [row.get("extra") for row in rows] == [{"caption": path.stem} if captions else None for path in paths]
    assert inputs.entries_by_input == [1] * 200 + [2] + [1] * 100
    assert [(count, "label" in given) for count, given in inputs.given] == [(200, False), (2, True), (100, False)]


def test_a_disk_table_of_many_small_tables_joins_each_row_once(monkeypatch):
    whole, joined, concat_tables = pa.table({"n": range(PART_ROWS + 100)}), [], pa.concat_tables
    with monkeypatch.context() as patch:
        patch.setattr(pa, "concat_tables", lambda tables: joined.append(concat_tables(tables)) or joined[-1])
        table = DiskTable(whole[first : first + 4] for first in range(0, len(whole), 4))
    assert sum(map(len, joined)) == len(whole)
    assert table.whole() == whole


def test_the_checksum_is_the_one_that_datasets_have_recorded():
    table = pa.table({"path": [f"http://host/a.mp4?v={number}" for number in range(PART_ROWS + 1)]})
    inputs = read_inputs(table, parse_settings({}).lists, Storage())
    rows = "".join(map(repr, inputs.table.drop_columns(["uri", "entry_key"]).to_pylist()))
    plain = "xxh3_64:" + xxhash.xxh3_64_hexdigest(f"[]{rows}".encode())
    with_keys = repr([plain, inputs.table["entry_key"].to_pylist()])
    assert inputs.checksum == "xxh3_64:" + xxhash.xxh3_64_hexdigest(with_keys.encode())


def test_a_disk_table_gives_any_rows():
    whole = pa.table({"n": range(2 * PART_ROWS + 5)})
    table = DiskTable([whole[:3], whole[3:3], whole[3 : PART_ROWS + 9], whole[PART_ROWS + 9 :]])
    assert list(map(len, table.parts)) == [PART_ROWS, PART_ROWS, 5]
    assert table.whole() == whole
    assert table.slice(PART_ROWS - 2, 3 * PART_ROWS) == whole[PART_ROWS - 2 :]
    assert table.take([1, PART_ROWS, 2 * PART_ROWS + 4])["n"].to_pylist() == [1, PART_ROWS, 2 * PART_ROWS + 4]
