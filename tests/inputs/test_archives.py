"""Videos inside tars, zips and Parquet files."""

import gzip
import io
import os
import random
import shutil
import tarfile
import zipfile
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.archives import NAMES, collection, hugging_face_parquet, tar, webdataset_tar, zipped
from support.jobs import Killed, content, killed_at, write_without_ray
from support.stores import counting

import vidray
from vidray.inputs.table import read_inputs
from vidray.settings import ListOptions
from vidray.storage import members, plain_files
from vidray.storage.location import Storage

SMALL = {"size": 16, "frames_per_video": 3}
PACKERS = {
    "a.tar": tar,
    "a.tar.gz": tar,
    "a.tgz": tar,
    "deflated.zip": zipped,
    "stored.zip": lambda path, folder: zipped(path, folder, zipfile.ZIP_STORED),
    "bzip2.zip": lambda path, folder: zipped(path, folder, zipfile.ZIP_BZIP2),
    "web.tar": webdataset_tar,
    "rows.parquet": hugging_face_parquet,
}


@pytest.fixture(scope="module")
def loose(tmp_path_factory):
    return collection(tmp_path_factory.mktemp("loose"))


def by_caption(dataset):
    return {clip.extra["caption"]: (clip.label, clip.frame_numbers.tolist(), clip.frames.tobytes()) for clip in dataset}


@pytest.mark.parametrize("name", PACKERS)
def test_every_packing_gives_the_folders_frames_labels_and_captions(name, loose, tmp_path, s3):
    beside = {"label_from_folder": True, "captions": True}
    expected = write_without_ray(loose, tmp_path / "expected", **SMALL, **beside)
    path = PACKERS[name](tmp_path / name, loose)
    options = SMALL | ({} if name.endswith(".parquet") else beside)
    dataset = write_without_ray(path, tmp_path / "out", **options)
    assert by_caption(dataset) == by_caption(expected)
    in_order = NAMES if name.endswith("gz") else sorted(NAMES)
    assert [clip.extra["caption"] for clip in dataset] == [f"a caption of {name}" for name in in_order]
    assert np.array_equal(next(vidray.read_video(dataset[2].source, device="cpu", **SMALL)).frames, dataset[2].frames)

    s3.fs.put_file(str(path), f"bucket/packed/{name}")
    remote = write_without_ray(f"s3://bucket/packed/{name}", tmp_path / "s3", storage_option=s3.options(), **options)
    assert by_caption(remote) == by_caption(expected)
    assert len(vidray.remove(tmp_path / "out", dataset[2].source)) == 3
    assert len(vidray.remove(tmp_path / "out", path)) == 0


def test_webdatasets_sidecars_and_ranges_of_names(loose, tmp_path):
    for index in (8, 9, 10):
        webdataset_tar(tmp_path / f"shard-{index:03d}.tar", loose)
    dataset = write_without_ray(tmp_path / "shard-{009..010}.tar", tmp_path / "out", **SMALL)
    assert dataset.videos["label"].to_pylist() == [0, 0, 1, 1] * 2
    assert dataset[7].extra == {"animal": "dog", "tags": "{}", "caption": "a caption of dog/c"}
    assert dataset[7].source == f"tar://dog/c.mp4::{tmp_path}/shard-010.tar"
    with pytest.raises(vidray.UsageError, match=r"nothing matches .*shard-011"):
        write_without_ray(tmp_path / "shard-{009..011}.tar", tmp_path / "other")


@pytest.mark.filterwarnings("ignore:.*looks like a caption")
def test_the_loader_reads_members_in_place_and_refuses_a_compressed_tar(loose, tmp_path):
    inputs = [PACKERS[name](tmp_path / name, loose) for name in ("a.tar", "deflated.zip", "rows.parquet")]
    with vidray.Loader([loose, *inputs], 4, arrays="numpy", device="cpu", workers=1, **SMALL) as loader:
        first, *others = [*loader, *loader]
    assert len(others) == 7
    assert all(np.array_equal(batch.frames, first.frames) for batch in others)
    with pytest.raises(vidray.UsageError, match=r"a\.tgz is a compressed tar.*gunzip"):
        vidray.Loader(tar(tmp_path / "a.tgz", loose))


def test_a_shuffled_list_reads_each_compressed_tar_twice(tmp_path, monkeypatch):
    draw, names = random.Random(0), [f"{part}/{index:02d}" for part in range(10) for index in range(12)]
    collection(tmp_path / "loose", ["one"])
    (tmp_path / "parts").mkdir()
    for part in range(10):
        with tarfile.open(tmp_path / f"parts/{part}.tar.gz", "w:gz") as archive:
            for name in draw.sample(names[12 * part : 12 * part + 12], 12):
                archive.add(tmp_path / "loose/one.mp4", f"train/{name}.mp4")
    rows = [f"{name}.mp4,{name}" for name in draw.sample(names, len(names))]
    (tmp_path / "list.csv").write_text("\n".join(["path,name", *rows, "lost.mp4,lost"]))

    read, real_open = [], plain_files._LocalFile.open

    class Counted(io.FileIO):
        def read(self, count=-1):
            read.append(len(data := super().read(count)))
            return data

    monkeypatch.setattr(
        plain_files._LocalFile, "open", lambda file: Counted(file._path) if ".gz" in file._path else real_open(file)
    )
    dataset = write_without_ray(tmp_path / "list.csv", tmp_path / "out", root=tmp_path / "parts", **SMALL)
    videos = dataset.videos.to_pylist()
    assert all(f"/{row['extra']['name']}.mp4::" in row["source"] for row in videos)
    assert [row["status"] for row in videos] == ["ok"] * 120 + ["failed"]
    assert "not found" in videos[-1]["error"]
    gzip_mark = 2  # each pass looks at these bytes first
    assert sum(read) <= 2 * sum(gzip_mark + path.stat().st_size for path in tmp_path.glob("parts/*"))


@pytest.mark.parametrize(("extension", "makes_room"), [(".tar", False), (".tar", True), (".tar.gz", True)])
def test_a_lists_videos_keep_their_rows_as_archives_come_and_go(extension, makes_room, loose, tmp_path):
    names = ["cat/b", "cat/d", "dog/a"]
    (tmp_path / "list.txt").write_text("b.mp4 x\ncat/d.mp4 y\na.mp4 z\n")
    for arrived, number in enumerate([1, 0, 2], 1):
        if makes_room:
            shutil.rmtree(tmp_path / "parts", ignore_errors=True)
        (tmp_path / "parts").mkdir(exist_ok=True)
        tar(tmp_path / f"parts/{number}{extension}", loose, [names[number]])
        options = {"root": tmp_path / "parts", "update": True, **SMALL}
        dataset = write_without_ray(tmp_path / "list.txt", tmp_path / "out", **options)
        assert (len(dataset), len(dataset.videos)) == (arrived, 3)
    assert {clip.label: clip.source for clip in dataset} == {
        label: f"tar://{names[number]}.mp4::{tmp_path}/parts/{number}{extension}" for number, label in enumerate("xyz")
    }
    assert content(write_without_ray(tmp_path / "list.txt", tmp_path / "out", **options)) == content(dataset)


def test_a_list_of_archives_is_named_as_an_input_and_serves_a_removal(read, loose, tmp_path):
    read("parts.txt", "0.tar\n")
    assert any("lists archives, and not videos" in note for note in read.inputs.notes)
    archives = [tar(tmp_path / f"{number}.tar", loose, NAMES[:1]) for number in range(2)]
    write_without_ray(archives, tmp_path / "out", **SMALL)
    vidray.remove(tmp_path / "out", tmp_path / "parts.txt")
    assert vidray.open(tmp_path / "out").videos["status"].to_pylist() == ["removed", "ok"]


def test_a_path_that_ends_two_members_is_refused(loose, tmp_path):
    for name in ("a.tar", "b.tar"):
        tar(tmp_path / name, loose)
    (tmp_path / "list.txt").write_text("b.mp4")
    assert len(write_without_ray(tmp_path / "list.txt", tmp_path / "one", root=tmp_path / "a.tar", **SMALL)) == 1
    with pytest.raises(vidray.UsageError, match=r"b\.mp4 is ambiguous.*a\.tar.*b\.tar"):
        write_without_ray(tmp_path / "list.txt", tmp_path / "out", root=tmp_path / "*.tar")


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_cut_archive_gives_its_whole_members_and_names_the_rest(name, loose, tmp_path, capsys):
    path = tar(tmp_path / name, loose)
    with tarfile.open(path) as archive:
        third = archive.getmember("./dog/a.mp4")
    plain = tar(tmp_path / "plain.tar", loose).read_bytes()[: third.offset_data + 100]
    path.write_bytes(gzip.compress(plain)[:-8] if name.endswith("gz") else plain)
    videos = write_without_ray(path, tmp_path / "out", **SMALL).videos.sort_by("source")
    assert videos["status"].to_pylist() == ["ok", "failed", "ok"]
    assert "archive" in videos["error"][1].as_py()
    assert "what follows dog/a.mp4 is lost" in capsys.readouterr().err


@pytest.mark.parametrize("bytes_left", [-tarfile.BLOCKSIZE, 2], ids=["before it", "inside it"])
@pytest.mark.parametrize("captions", [False, True])
def test_a_cut_at_a_caption_stores_no_half_of_it_and_loses_no_stored_one(bytes_left, captions, loose, tmp_path):
    def stored_captions(output, **options):
        videos = write_without_ray(path, tmp_path / output, captions=captions, **options, **SMALL).videos
        return [extra["caption"] for extra in videos["extra"].to_pylist()]

    path = tar(tmp_path / "a.tar", loose, sorted(NAMES)[:2])
    whole = stored_captions("out")
    with tarfile.open(path) as archive:
        last_caption = archive.getmembers()[-1]
    path.write_bytes(path.read_bytes()[: last_caption.offset_data + bytes_left])
    assert all(whole)
    assert stored_captions("out", update=True) == whole
    assert stored_captions("new") == [whole[0], None]


def test_litter_links_and_climbing_names_are_harmless(loose, tmp_path, capsys):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ("__MACOSX/a.mp4", "x/._a.mp4", "../../escaped.mp4", "/absolute.mp4"):
            info = tarfile.TarInfo(name)
            info.size = (loose / "cat/b.mp4").stat().st_size
            archive.addfile(info, io.BytesIO((loose / "cat/b.mp4").read_bytes()))
        link = tarfile.TarInfo("link.mp4")
        link.type, link.linkname = tarfile.SYMTYPE, str(loose / "cat/b.mp4")
        archive.addfile(link)
    dataset = write_without_ray(tmp_path / "a.tar", tmp_path / "out", **SMALL)
    assert [clip.source.partition("::")[0] for clip in dataset] == ["tar://../../escaped.mp4", "tar://absolute.mp4"]
    assert sorted(os.listdir(tmp_path)) == ["a.tar", "out"]
    assert "passed over 1 video that the archive holds only as a link" in capsys.readouterr().err


@pytest.mark.parametrize("extension", [".tar", ".tar.gz"])
def test_tars_that_were_joined_with_cat_give_all_their_videos(extension, loose, tmp_path, capsys):
    parts = [tar(tmp_path / f"{number}{extension}", loose, [name]) for number, name in enumerate(sorted(NAMES))]
    (tmp_path / f"joined{extension}").write_bytes(b"".join(part.read_bytes() for part in parts))
    joined = write_without_ray(tmp_path / f"joined{extension}", tmp_path / "out", **SMALL)
    assert not capsys.readouterr().err
    expected = write_without_ray(loose, tmp_path / "expected", **SMALL)
    assert np.array_equal([clip.frames for clip in joined], [clip.frames for clip in expected])


def test_what_an_archive_holds_and_does_not_give_is_named(loose, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    shutil.copy(loose / "cat/b.mp4", tmp_path / "in/two\nlines.mp4")
    (tmp_path / "in/two\nlines.json").write_bytes(bytes(5 << 20))
    zipped(tmp_path / "in/inner.zip", loose)
    archive = shutil.make_archive(tmp_path / "a", "tar", tmp_path / "in")
    assert len(write_without_ray(archive, tmp_path / "out", **SMALL)) == 1
    warnings = capsys.readouterr().err
    assert "lines.json is not used" in warnings
    assert "1 archive inside it, such as inner.zip" in warnings


@pytest.mark.parametrize(("system", "stored"), [(3, "é".encode()), (0, "é".encode("cp437"))], ids=["Unix", "DOS"])
def test_a_zips_names_need_no_mark_of_their_encoding(system, stored, loose, tmp_path):
    stand_in = "?" * len(stored) + "/b.mp4"  # zipfile would mark any name but one in ASCII
    info = zipfile.ZipInfo(stand_in)
    info.create_system = system
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(info, (loose / "cat/b.mp4").read_bytes())
    (tmp_path / "a.zip").write_bytes(file.getvalue().replace(stand_in.encode(), stored + b"/b.mp4"))
    (clip,) = write_without_ray(tmp_path / "a.zip", tmp_path / "out", label_from_folder=True, **SMALL)
    assert clip.label == "é"


def test_a_zip_with_the_backslashes_of_windows_has_folders(loose, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("cat\\b.mp4", (loose / "cat/b.mp4").read_bytes())
    (clip,) = write_without_ray(tmp_path / "a.zip", tmp_path / "out", label_from_folder=True, **SMALL)
    assert (clip.label, clip.source) == ("cat", f"zip://cat/b.mp4::{tmp_path}/a.zip")


def test_a_zip_in_several_volumes_is_refused_by_name(loose, tmp_path):
    data = bytearray(zipped(tmp_path / "a.zip", loose).read_bytes())
    data[data.rindex(b"PK\1\2") + 34] = 1  # the volume in which the last member starts
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(vidray.UsageError, match="last of several volumes"):
        write_without_ray(tmp_path / "a.zip", tmp_path / "out")


@pytest.mark.parametrize("given", ["UCF101.rar", "*.rar", ""])
def test_other_kinds_of_archive_are_refused_by_name(given, tmp_path):
    (tmp_path / "UCF101.rar").write_bytes(b"Rar!")
    with pytest.raises(vidray.UsageError, match=r"UCF101\.rar must be unpacked first"):
        write_without_ray(tmp_path / given, tmp_path / "out")


def test_a_member_past_the_limit_is_refused_before_it_is_unpacked(loose, tmp_path, monkeypatch):
    monkeypatch.setattr(members, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(vidray.VideoError, match="which is the limit"):
        vidray.read_video(f"zip://cat/b.mp4::{zipped(tmp_path / 'a.zip', loose)}")


@pytest.mark.parametrize("extension", [".tar", ".tar.gz"])
def test_resume_and_update_decode_only_what_is_new(extension, loose, tmp_path):
    (tmp_path / "in").mkdir()
    tar(tmp_path / f"in/0{extension}", loose, NAMES[:2])
    tar(tmp_path / f"in/1{extension}", loose, NAMES[2:3])
    with suppress(Killed), killed_at(9):
        write_without_ray(tmp_path / "in", tmp_path / "out", **SMALL)
    assert not (tmp_path / "out/dataset.json").exists()
    resumed = write_without_ray(tmp_path / "in", tmp_path / "out", **SMALL)
    assert content(resumed) == content(write_without_ray(tmp_path / "in", tmp_path / "whole", **SMALL))

    other = shutil.copytree(loose, tmp_path / "other")
    shutil.copy(loose / "cat/d.mp4", other / "dog/a.mp4")
    tar(tmp_path / f"in/1{extension}", other, NAMES[2:3])
    tar(tmp_path / f"in/2{extension}", loose, NAMES[3:])
    updated = write_without_ray(tmp_path / "in", tmp_path / "out", update=True, **SMALL)
    assert updated.videos["revision"].to_pylist() == [0, 0, 1, 1]
    assert np.array_equal(updated[2].frames, updated[3].frames)


@pytest.mark.parametrize(("name", "given"), [("a.tar", ""), ("a.tar", "**/*.tar"), ("rows.parquet", "")])
def test_an_output_inside_the_searched_folder_is_no_input(name, given, loose, tmp_path):
    PACKERS[name](tmp_path / name, loose)
    options = {**SMALL, "format": "webdataset", "compress": "h264"}
    first = content(write_without_ray(tmp_path / given, tmp_path / "out", **options))
    assert content(write_without_ray(tmp_path / given, tmp_path / "out", update=True, **options)) == first


@pytest.mark.parametrize("given", ["out/tensors", "out/tensors/*.tar", "link/tensors/00000-00000.tar"])
def test_a_dataset_is_not_overwritten_from_its_own_shards(given, loose, tmp_path):
    first = content(write_without_ray(loose, tmp_path / "out", format="webdataset", compress="h264", **SMALL))
    (tmp_path / "link").symlink_to("out")
    with pytest.raises(vidray.UsageError, match="name another --output"):
        write_without_ray(tmp_path / given, tmp_path / "out", overwrite=True, **SMALL)
    assert content(vidray.open(tmp_path / "out")) == first
    assert len(write_without_ray(tmp_path / given, tmp_path / "smaller", **SMALL)) > 0


def test_an_update_takes_new_rows_of_a_parquet_file_and_refuses_moved_ones(loose, tmp_path):
    def update_with(*numbers):
        videos = [(loose / f"{NAMES[number]}.mp4").read_bytes() for number in numbers]
        pq.write_table(pa.table({"video": videos}), tmp_path / "a.parquet")
        return write_without_ray(tmp_path / "a.parquet", tmp_path / "out", update=True, **SMALL)

    update_with(0, 1, 2)
    assert update_with(0, 1, 2, 3).videos["revision"].to_pylist() == [0, 0, 0, 1]
    vidray.remove(tmp_path / "out", f"{tmp_path}/a.parquet#row=1")
    before = content(vidray.open(tmp_path / "out"))
    with pytest.raises(vidray.UsageError, match="row 2 holds the video that was in row 3"):
        update_with(0, 2, 3)
    assert content(vidray.open(tmp_path / "out")) == before


def test_the_driver_fetches_none_of_a_parquet_files_videos(tmp_path, s3):
    table = pa.table({"mp4": [os.urandom(4 << 20) for _ in range(4)], "caption": list("abcd")})
    pq.write_table(table, tmp_path / "a.parquet", write_statistics=False)
    s3.fs.put_file(str(tmp_path / "a.parquet"), "bucket/packed/large.parquet")
    with counting(s3.port) as (port, fetched):
        inputs = read_inputs("s3://bucket/packed/large.parquet", ListOptions(), Storage(s3.options(port)))
    assert inputs.table["source"][3].as_py().endswith("#row=3")
    assert inputs.table["extra"].type.names == ["caption"]
    assert sum(fetched) < 1 << 20


def test_read_video_takes_bytes_and_an_open_file(loose):
    path = loose / "cat/b.mp4"
    (expected,) = vidray.read_video(path, **SMALL)
    with path.open("rb") as file:
        for given in (path.read_bytes(), file):
            assert np.array_equal(next(vidray.read_video(given, **SMALL)).frames, expected.frames)
    assert vidray.find_shots(path.read_bytes()) == vidray.find_shots(path)
    with path.open() as file, pytest.raises(vidray.UsageError, match="binary file"):
        vidray.read_video(file)
