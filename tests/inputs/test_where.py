"""--where, on lists and catalogs."""

import pyarrow as pa
import pytest

import vidray

LIST = """path,label,split,views,id,Is Good
a.mp4,cat,train,10,9007199254740993,TRUE
b.mp4,dog,val,9,9007199254740992,false
c.mp4,eel,train,,007,true
d.mp4,dog,,n/a,7,
"""


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("views>=9.5", "a"),
        (" views > 2 ", "ab"),
        ("views!=10", "b"),
        ("split==train", "ac"),
        ("split!=train", "bd"),
        ("split==", "d"),
        (["split==train", "label!=cat"], "c"),
        ("label_id==1", "bd"),
        ("id==9007199254740993", "a"),
        ("id==7", "cd"),
        ("id=='007'", "c"),
        ("is good==True", "ac"),
        ("extra.views<10", "b"),
        ("path==b.mp4", "b"),
    ],
)
def test_rows_pass_as_numbers_or_as_text_and_keep_the_classes_of_all(where, names, read):
    rows = read("list.csv", LIST, where=where)
    assert [row["source"][0] for row in rows] == list(names)
    assert [row["video_id"] for row in rows] == list(range(len(names)))
    assert read.inputs.classes == ["cat", "dog", "eel"]
    assert [read.inputs.classes[row["label_id"]] for row in rows] == [row["label"] for row in rows]


def test_cells_without_a_number_are_counted_and_a_decimal_comma_is_a_number(read):
    assert len(read("list.csv", "path;score\na.mp4;2,5\nb.mp4;1,5\nc.mp4;high\nd.mp4;\n", where="score>2")) == 1
    assert read.inputs.notes == ["--where score>2 fails for 1 cell without a number, such as 'high'"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("vews>1", "no column vews; did you mean views"),
        ("views>99", "none of the 4 entries passes"),
        ("views=9", "takes a name, one of"),
        ("split>train", "takes a name, one of"),
        ("split==a and views>1", "takes a name, one of"),
    ],
)
def test_a_mistake_is_refused_by_name(where, message, read):
    with pytest.raises(vidray.UsageError, match=message):
        read("list.csv", LIST, where=where)


def test_a_catalogs_facts_count_and_a_name_in_two_places_is_ambiguous(folder):
    paths = [str(folder / name) for name in ("cat/0.mp4", "dog/5.mp4", "dog/broken.mp4")]
    catalog = vidray.probe(pa.table({"path": paths, "width": [1, 2, 3], "tags": [["a"]] * 3}))

    def taken(where):
        with vidray.Loader(catalog, 1, where=where) as loader:
            return len(loader)

    assert [taken(where) for where in ("num_frames>20", "status==ok", "extra.width>1", "videos.width>9")] == [
        1,
        2,
        2,
        2,
    ]
    with pytest.raises(vidray.UsageError, match=r"ambiguous: write videos\.width or extra\.width"):
        taken("width>1")
    with pytest.raises(vidray.UsageError, match="several values"):
        taken("tags==a")
