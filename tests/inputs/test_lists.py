"""Inputs, and lists as people really save them."""

import json
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.jobs import write_without_ray

from vidray import UsageError


def brief(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


CLEAN = 'path,label,start,end,caption,id\na b.mp4,café,62.5,70,"one, two",007\nsub/c.MOV,dog,,,#1 dog,8\n'


def divided_by(delimiter):
    return CLEAN.replace(",", delimiter).replace(f'"one{delimiter} two"', "one, two")


SAVED_AS = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "code page": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + divided_by(";").replace("62.5", "62,5"),
    "tabs": divided_by("\t"),
    "loud headers": CLEAN.replace("path,label,start,end,caption,id", "Video Path, LABEL ,Start,End,Caption,ID"),
    **{name: CLEAN.replace("path", name) for name in ("file", "filename", "video", "video_path", "url")},
    "blank rows": "\n\n" + CLEAN.replace("\nsub", "\n\n,,,,,\n  \nsub") + "\n\n",
    "comments": '# a "path, label\n' + CLEAN.replace("\nsub", "\n# it's \"odd\n#x.mp4,1,2,3,4,5\nsub"),
    "title": "Video,,,,,\nExported in 2026, by hand\n" + CLEAN,
    "quotes": CLEAN.replace("a b.mp4", '"a b.mp4"').replace("path,", '"path",'),
    "clock times": CLEAN.replace("62.5,70", "00:01:02.5,1:10"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "backslashes": CLEAN.replace("/", "\\"),
    "two lists joined": CLEAN.replace("\nsub", "\npath,label,start,end,caption,id\nsub"),
}


def test_a_clean_list(read):
    assert brief(read("list.csv", CLEAN), "source", "label", "label_id", "start", "end", "extra") == [
        ("a b.mp4", "café", 0, 62.5, 70, {"caption": "one, two", "id": "007"}),
        ("sub/c.MOV", "dog", 1, None, None, {"caption": "#1 dog", "id": "8"}),
    ]


@pytest.mark.parametrize("how", SAVED_AS)
def test_lists_as_saved_read_like_the_clean_one(how, read):
    assert read("saved.CSV", SAVED_AS[how]) == read("list.csv", CLEAN)


def test_other_code_pages_and_exports(read):
    russian = "path,caption\na.mp4,Собака бежит по улице и ловит мяч\nb.mp4,Человек играет на гитаре в парке\n"
    assert read("a.csv", russian.encode("cp1251")) == read("b.csv", russian)
    assert read("a.txt", SAVED_AS["tabs"].encode("utf-16")) == read("a.tsv", SAVED_AS["tabs"]) == read("a.csv", CLEAN)
    assert read("a.tsv", 'path\tcaption\na.mp4\t"Hi" she said\n')[0]["extra"] == {"caption": '"Hi" she said'}
    assert (
        read("a.csv", 'caption,path\n"two\n\n# lines",a.mp4\n#tag,b.mp4\n')[0]["extra"]["caption"] == "two\n\n# lines"
    )
    assert len(read("a.csv")) == 2


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        ("cp1252", "Müller’s Hund läuft – schnell"),
        ("cp1250", "Pies biegnie przez łąkę i łapie piłkę"),
        ("cp1253", "Ένας σκύλος τρέχει στο πάρκο"),
        ("cp1254", "Bir köpek parkta koşuyor ve topu yakalıyor"),
        ("cp1255", "כלב רץ בפארק ותופס כדור"),
        ("cp1256", "كلب يركض في الحديقة"),
        ("cp932", "犬が公園を走っている"),
        ("gbk", "一只狗在公园里跑步"),
        ("cp949", "개가 공원에서 달리고 있다"),
        ("cp950", "一隻狗在公園裡跑步"),
    ],
)  # fmt: skip
def test_a_code_page_is_read_and_the_guess_is_named(encoding, caption, read):
    assert read("a.csv", f"path,caption\na.mp4,{caption}\n".encode(encoding))[0]["extra"] == {"caption": caption}
    assert "is not UTF-8, and was read as" in read.inputs.notes[0]


def test_dali_lines(read):
    text = (
        'My videos\n# comment\na.mp4\nb c 2.mp4 3\n\n"d e.mp4" 1 0:05 -2.5\r\nf.avi\t2\t1,5\t0\nno_extension 4 # why\n'
    )
    assert brief(read("list.txt", text), "source", "label", "start", "end") == [
        ("a.mp4", None, None, None),
        ("b c 2.mp4", 3, None, None),
        ("d e.mp4", 1, 5, -2.5),
        ("f.avi", 2, 1.5, 0),
        ("no_extension", 4, None, None),
    ]


def test_typed_lists_keep_their_types(read, tmp_path):
    rows = [{"video": "a.mp4", "label": 10, "Score": 0.5, "tags": ["x"]}, {"video": "b.mp4", "label": 9, "end": 2}]
    pq.write_table(pa.Table.from_struct_array(pa.array(rows)), tmp_path / "list.parquet")
    for listed in (read("list.jsonl", "\n".join(map(json.dumps, rows))), read("list.parquet")):
        assert brief(listed, "label", "label_id", "end", "extra") == [
            (10, 10, None, {"Score": 0.5, "tags": ["x"]}),
            (9, 9, 2, {"Score": None, "tags": None}),
        ]


def test_kinetics_and_ucf101(read):
    kinetics = "label,youtube_id,time_start,time_end,split\nair drumming,-3B32lodo2M,59,69,train\n"
    (row,) = read(
        "train.csv", kinetics, path_template="{label}/{youtube_id}_{time_start:06d}.mp4", root="memory://b/k400/"
    )
    assert (row["source"], row["start"]) == ("memory://b/k400/air drumming/-3B32lodo2M_000059.mp4", None)
    assert row["extra"]["time_start"] == "59"
    ucf = "Archery/v_Archery_g08_c01.avi 3\r\n"
    assert brief(read("trainlist01.txt", ucf, root="/ucf"), "source", "label") == [
        ("/ucf/Archery/v_Archery_g08_c01.avi", 3)
    ]
    assert read("trainlist01.txt", label_from_folder=True)[0]["label"] == "Archery"


def test_labels_and_classes(read, tmp_path):
    assert brief(read("a.txt", "a.mp4 007\nb.mp4 10\nc.mp4\n"), "label", "label_id") == [
        ("007", 0),
        ("10", 1),
        (None, -1),
    ]
    (tmp_path / "classes.txt").write_text("zebra\ndog\n\ncat\n")
    rows = read("a.txt", "a.mp4 cat\nb.mp4 fish\n", classes=tmp_path / "classes.txt")
    assert brief(rows, "label_id") == [(2,), (-1,)]
    assert read.inputs.classes == ["zebra", "dog", "cat"]
    assert "'fish'" in read.inputs.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "path,caption\na.mp4,one, two\n", {}, "line 2: 3 cells under a header of 2"),
        ("a.csv", 'path,caption\na.mp4,"open\nb.mp4,x\n', {}, "line 2: a quote is not closed"),
        ("a.csv", "a.mp4,1\nb.mp4,2\n", {}, "line 1: no header names a path column"),
        ("a.csv", "video,url\na,b\n", {}, "both video and url"),
        ("a.csv", "path,Label,label\na.mp4,1,2\n", {}, "line 1: two columns are named label"),
        ("a.csv", "path,label\na.mp4,1\n,2\n", {}, "line 3: the path is empty"),
        ("a.csv", "path,label\na.mp4;1\n", {}, "line 2: the header divides"),
        ("a.csv", 'path,end\na.mp4,"1,500"\n', {}, "line 2: end '1,500' could be thousands"),
        ("a.csv", "path,start\na.mp4,soon\n", {}, "line 2: start must be seconds"),
        ("a.csv", "path,start\na.mp4,1.5\n", {"range_unit": "frames"}, "line 2: start must be a whole number"),
        ("a.csv", "path,resize\na.mp4,big\n", {}, "line 2: resize must be"),
        ("a.csv", "id\nx\n", {"path_template": "{id:03d}.mp4"}, "line 2: the template cannot write 'x'"),
        ("a.csv", "id\n1\n", {"path_template": "{id.__class__}"}, "no header has the template's columns"),
        ("a.csv", "path\n", {}, "lists no videos"),
        ("a.csv", "path\né.mp4\nb.mp4".encode("utf-16")[:-1], {}, "line 3: the text's encoding"),
        ("a.txt", "a.mp4 playing guitar\n", {}, "line 1: start must be seconds"),
        ("a.txt", "a.mp4 b.mp4\n", {}, "line 1: the line names more than one video"),
        ("a.txt", "a.mp4,3\n", {}, "line 1: cells are divided by something other"),
        ("a.txt", "path start end\na.mp4 1 2\n", {}, "line 1: a .txt list's columns are"),
        pytest.param("a.txt", "a" * 1_000_001, {}, "line 1: the line is longer", id="long"),
        ("a.jsonl", '{"path": "a.mp4"}\n{"path": \n', {}, "line 2: not valid JSON"),
        ("a.jsonl", '{"path": "a", "id": 1}\n{"path": "b", "id": "x"}\n', {}, "line 2: the values of 'id'"),
        ("a.parquet", "text", {}, "not a Parquet file"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(name, content, options, message, read):
    with pytest.raises(UsageError, match=message) as refusal:
        read(name, content, **options)
    assert name in str(refusal.value)


def test_folders_and_globs_are_sorted_and_follow_links(read, tmp_path):
    for name in ("in/b.MKV", "in/a/z.mp4", "in/._b.MKV", "in/notes.txt", "in/[x].mp4", "elsewhere/c.mp4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    os.symlink(tmp_path / "elsewhere", tmp_path / "in/linked")
    os.symlink(tmp_path / "in", tmp_path / "in/a/loop")
    assert [row["source"] for row in read("in")] == ["in/[x].mp4", "in/a/z.mp4", "in/b.MKV", "in/linked/c.mp4"]
    assert [row["source"] for row in read("in/*/*.mp4")] == ["in/a/z.mp4", "in/linked/c.mp4"]
    assert len(read("in/[x].mp4")) == 1


def test_ranges_captions_and_missing_files_reach_the_dataset(folder, tmp_path):
    text = (
        "path,start,end,caption\ndog/5.mp4,1,1.2,first\nabsent.mp4,,,second\ndog/5.mp4,-0.1,,third\ndog/5.mp4,9,,late\n"
    )
    (tmp_path / "list.csv").write_text(text)
    dataset = write_without_ray(tmp_path / "list.csv", tmp_path / "out", root=folder, sequence_length=5, size=8)
    assert [(clip.video_id, clip.extra["caption"], clip.frame_numbers.tolist()) for clip in dataset] == [
        (0, "first", [25, 26, 27, 28, 29]),
        (2, "third", [58, 59, -1, -1, -1]),
    ]
    assert brief(dataset.videos.to_pylist(), "status", "num_frames") == [
        ("ok", 60),
        ("failed", None),
        ("ok", 60),
        ("ok", 60),
    ]
    assert dataset.videos["error"][1].as_py() == "file not found"


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.csv", "path,seconds\na.mp4,1\nTotal,1\n", {}),
        ("a.csv", "label,path,end\ncat,a.mp4,1\nGrand total:,,1\n", {}),
        ("a.csv", "id,seconds\na,1\nTOTAL,1\n", {"path_template": "{id}.mp4"}),
        ("a.txt", "a.mp4 1\n\nTotal 1\n", {}),
        ("a.csv", "```csv\npath,label\na.mp4,cat\n```\n", {}),
        ("a.txt", "Here is the list:\n\n~~~\na.mp4\n~~~", {}),
        ("a.json", '```json\n[{"path": "a.mp4"}]\n```\n', {}),
        ("a.jsonl", '\n\n```\n{"path": "a.mp4"}\n', {}),
    ],
)
def test_totals_and_fences_are_passed_over_and_named(name, text, options, read):
    assert [row["source"] for row in read(name, text, **options)] == ["a.mp4"]
    assert any(re.search(r"line [\d and]+: passed over", note) for note in read.inputs.notes)


def test_a_video_or_a_label_may_be_called_total(read, tmp_path):
    (tmp_path / "Total").write_bytes(b"")
    assert len(read("a.csv", "label,path\nsum,a.mp4\ntotal,b\n,Total\n")) == 3
