"""Columns' roles, further list formats, and what the job says of a list."""

import gzip
import io
import json

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.jobs import write_without_ray
from support.videos import encode, numbers_in

from vidray import UsageError
from vidray.cli import main
from vidray.inputs.table import read_inputs
from vidray.settings import parse_settings
from vidray.storage.location import Storage

ROWS = [{"path": "a b.mp4", "label": "café", "caption": "one"}, {"path": "c.mp4", "label": "dog", "caption": "two"}]
CSV = "path,label,caption\na b.mp4,café,one\nc.mp4,dog,two\n"
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
ARRAY = json.dumps(ROWS, indent=1, ensure_ascii=False)


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def cells(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("l.json", ARRAY, {}),
        ("l.JSON", ARRAY.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        ("l.json", ARRAY.encode("utf-16"), {}),
        ("l.json", LINES, {}),
        ("l.ndjson", "\n" + LINES.replace("\n", "\n\n"), {}),
        # A fixed time, since the bytes may name the test, and the workers must agree on its name.
        ("l.jsonl.gz", gzip.compress(LINES.encode(), mtime=0), {}),
        ("l.csv.gz", gzip.compress(("Title\n\n" + CSV.replace(",", ";")).encode("utf-16"), mtime=0), {}),
        ("l.list", CSV.replace(",", "\t"), {}),
        ("l.csv", CSV.replace("path,label", "Clip Name,CLASS"), {"column": ["path=clip_name", "label=class"]}),
        *(("l.csv", CSV.partition("\n")[2].replace(",", sign), {"header": "path,label,caption"}) for sign in ",;\t"),
    ],
)
def test_each_format_reads_as_the_clean_list(name, content, options, read):
    assert read(name, content, **options) == read("clean.csv", CSV)


def test_folders_of_parquet_and_tables_from_python(read, tmp_path):
    expected, options = read("clean.csv", CSV), {"root": tmp_path}
    clean = read.inputs.table
    (tmp_path / "parts").mkdir()
    for index, row in enumerate(ROWS):
        (tmp_path / f"parts/{index}.parquet").write_bytes(parquet([row]))
    assert read("parts", **options) == read("parts/*.parquet", **options) == expected
    for table in (pa.Table.from_pylist(ROWS), pandas.DataFrame(ROWS, index=[7, 3])):
        assert read_inputs(table, parse_settings(options).lists, Storage()).table.to_pylist() == clean.to_pylist()


def test_roles_displace_their_namesakes(read):
    (row,) = read("l.csv", "path,start,begin,length\na.mp4,x,1.5,2\n", column={"start": "Begin", "duration": "length"})
    assert (row["start"], row["end"], row["extra"]) == (1.5, 3.5, {"start": "x"})
    assert read.inputs.readings[0].endswith("1 entry; path=path, start=begin, duration=length; 1 of 1 cut to a range")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("path,start_sec,stop_sec\na.mp4,1,2\n", "--column start=start_sec --column end=stop_sec"),
        ('path,timestamp\na.mp4,"[[1, 2], [3, 4]]"\n', "each range needs a row"),
        ("path,frames\na.mp4,1 5 9\n", "--column frame_numbers=frames"),
    ],
)
def test_what_looks_meant_and_is_unused_is_named(content, note, read):
    assert cells(read("l.csv", content), "start", "end") == [(None, None)]
    assert note in read.inputs.notes[0]


def test_no_row_vanishes(read, tmp_path):
    (tmp_path / "#1.mp4").touch()
    rows = read("l.csv", "path,label\n#1.mp4,x\n# a remark\n#gone.mp4,y\nb.mp4,z\n")
    assert cells(rows, "source") == [("#1.mp4",), ("b.mp4",)]
    assert read.inputs.readings[0].endswith("2 remarks")
    assert len(read("l.tsv", 'path\ttext\na.mp4\t"Stop\nb.mp4\tplain\nc.mp4\t27"\n')) == 3
    assert len(read("l.csv", "a.mp4,video\nb.mp4,film\n", header="path,label")) == 2
    with pytest.raises(UsageError, match="--header"):
        read("l.csv", "a.mp4,video\nb.mp4,film\n")
    assert cells(read("l.txt", "a.mp4 0 1 2\n", header="path,tags"), "start", "extra") == [(None, {"tags": "0 1 2"})]


def test_whole_labels_that_pandas_saved_as_floats(read, tmp_path):
    content = "path,label\na.mp4,1.0\nb.mp4,\nc.mp4,2.0\n"
    assert cells(read("l.csv", content), "label") == [(1,), (None,), (2,)]
    (tmp_path / "classes.txt").write_text("1.0\n2.0\n")
    assert cells(read("l.csv", content, classes=tmp_path / "classes.txt"), "label") == [("1.0",), (None,), ("2.0",)]


def test_what_lies_beside_the_videos(read, tmp_path):
    for name in ("v/one.mp4", "v/two.mp4", "v/metadata.csv", "images/0.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "v/one.txt").write_text(" Café.\r\n", "utf-16")
    assert "extra" not in read("v")[0]
    assert len(notes := read.inputs.notes) == 2
    assert "give it as the list" in notes[0]
    assert "--captions" in notes[1]
    assert cells(read("v", captions=True), "extra") == [({"caption": "Café."},), ({"caption": None},)]
    with pytest.raises(UsageError, match="it holds images"):
        read("images")
    with pytest.raises(UsageError, match="is a workbook; save its sheet as CSV"):
        read("l.xlsx", b"PK")


EPIC = (
    "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,stop_frame,"
    "narration,verb,verb_class,all_nouns\nP90_01_0,P90,P90_01,00:00:01.100,00:00:00.20,00:01:03.50,12,3810,lift lid,"
    "lift,4,\"['lid', 'pan']\"\n"
)
PUBLISHED = {
    "EPIC-Kitchens-100": (
        ("l.csv", EPIC),
        {
            "path_template": "{participant_id}/videos/{video_id}.MP4",
            "column": ["start=start_timestamp", "end=stop_timestamp", "label=verb_class"],
        },
        ("P90/videos/P90_01.MP4", 4, 0.2, 63.5),
    ),
    "Something-Something v2": (
        ("l.json", '[{"id":"12","label":"tipping a cup","template":"Tipping [something]","placeholders":["a cup"]}]'),
        {"path_template": "{id}.webm", "column": "label=template"},
        ("12.webm", "Tipping [something]", None, None),
    ),
    "WebVid": (
        ("l.csv", 'videoid,contentUrl,duration,page_dir,name\n77,http://localhost/7.mp4,PT00H00M09S,001_050,"A, b"\n'),
        {"path_template": "{page_dir}/{videoid}.mp4"},
        ("001_050/77.mp4", None, None, None),
    ),
    "Hugging Face": (("metadata.csv", "file_name,text\nday/1.mp4,A dog\n"), {}, ("day/1.mp4", None, None, None)),
    "Charades": (
        ("l.csv", "id,scene,script,actions,length\nAB1CD,Hall,Someone sits.,c001 1.00 2.50;c002 0.00 3.00,9.5\n"),
        {"path_template": "{id}.mp4"},
        ("AB1CD.mp4", None, None, None),
    ),
    "AVA": (
        ("l.csv", "abcDEF,0902,0.1,0.2,0.3,0.8,80,1\n"),
        {"header": "id,second,x1,y1,x2,y2,label,person", "path_template": "{id}.mp4", "column": "timestamps=second"},
        ("abcDEF.mp4", 80, None, None),
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_shapes_load(name, read):
    file, options, expected = PUBLISHED[name]
    assert cells(read(*file, **options), "source", "label", "start", "end") == [expected]


def test_msr_vtt_is_refused_with_what_to_do(read):
    with pytest.raises(UsageError, match=r"save one of its arrays \(videos, sentences\) alone"):
        read("l.json", '{"info": {}, "videos": [{"video_id": "v0"}], "sentences": [{"video_id": "v0"}]}')


def test_a_list_picks_frames_and_a_dataset_is_a_list(tmp_path):
    encode(tmp_path / "a.mp4")
    (tmp_path / "l.csv").write_text('path,at,text\na.mp4,"[30, 3, 3]",x\na.mp4,7 -1,y\na.mp4,99,z\n')
    first = write_without_ray(tmp_path / "l.csv", tmp_path / "1", size=32, column="frame_numbers=at")
    assert [numbers_in(clip.frames) for clip in first] == [[30, 3, 3], [7]]
    assert "there is no frame 99" in first.videos["error"][2].as_py()
    roles = {"path": "source", "frame_numbers": "frame_numbers"}
    second = write_without_ray(first.clips, tmp_path / "2", size=48, column=roles)
    assert [(numbers_in(clip.frames), clip.extra["text"]) for clip in second] == [([30, 3, 3], "x"), ([7], "y")]


def test_a_dry_run_fails_if_every_input_does(tmp_path, capsys):
    (tmp_path / "l.txt").write_text("gone.mp4\n")
    assert main(["run", str(tmp_path / "l.txt"), "--dry-run", "--dtype", "float32", "--mean", "0.45"]) == 1
    assert "every probed video failed" in (said := capsys.readouterr().err)
    assert "add --normalize" in said


@pytest.mark.parametrize(("other", "warnings"), [("Café", 1), ("cafe\u0301", 1), ("café.", 1), ("cafe", 0)])
def test_labels_that_look_like_one_stay_two_and_are_named(other, warnings, read):
    rows = read("list.csv", f"path,label\na.mp4,café\nb.mp4,{other}\n")
    assert [row["label"] for row in rows] == ["café", other]
    assert sum("look like one" in note for note in read.inputs.notes) == warnings


def test_a_range_beside_picked_frames_is_not_dropped_without_a_word(read):
    read("list.csv", 'path,start,end,n\na.mp4,1,2,"[25, 35]"\n', column={"frame_numbers": "n"})
    assert "the range in start and end is not used" in read.inputs.notes[0]
