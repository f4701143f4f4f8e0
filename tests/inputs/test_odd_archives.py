"""Archives and Parquet files that were joined, split, damaged or rewritten."""

import io
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.jobs import write_without_ray
from support.videos import encode, numbers_in

import vidray


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The bytes of two videos of one size, whose first frames have the numbers 0 and 1."""
    folder = tmp_path_factory.mktemp("raw")
    return [encode(folder / f"{n}.avi", "rawvideo", frames=2, size=(64, 64), first=n).read_bytes() for n in range(2)]


def tar_of(members, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as tar:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return file.getvalue()


def test_a_name_that_is_there_twice_is_refused(videos, read, tmp_path):
    joined = b"".join(tar_of({"0.avi": video, "README": b"hello"}) for video in videos)
    with pytest.raises(vidray.UsageError, match=r"0\.avi is there more than once"):
        read("joined.tar", joined)
    with pytest.raises(vidray.UsageError, match=r"0\.avi is there more than once"):
        read("list.txt", "0.avi\n", root=tmp_path / "joined.tar")
    with pytest.raises(vidray.VideoError, match="more than once"):
        vidray.read_video(f"tar://0.avi::{tmp_path}/joined.tar")
    with pytest.raises(vidray.UsageError, match=r"0\.txt is there more than once"):
        read("captions.tar", tar_of({"0.avi": videos[0], "0.txt": b"a"}) + tar_of({"0.mp4": videos[1], "0.txt": b"b"}))
    assert len(read("fine.tar", b"".join(tar_of({f"{n}.avi": videos[n], "README": b"hello"}) for n in range(2)))) == 2


def test_further_sidecars_go_to_extra_and_never_to_another_video(videos, read):
    members = {"k.avi": videos[0], "k.info.json": b'{"a": 1}', "p.1.avi": videos[0], "p.2.avi": videos[1]}
    rows = read("a.tar", tar_of(members | {"p.2.txt": b"second", "p.3.txt": b"of none", "p.2.en.txt": b"English"}))
    assert [{name: cell for name, cell in row["extra"].items() if cell} for row in rows] == [
        {"info.json": '{"a": 1}'},
        {},
        {"caption": "second", "en.txt": "English"},
    ]


@pytest.mark.parametrize("names", ["v.tar.gz.part_a{}", "v.tar.a{}", "part_a{}.tar", "part_a{}.tar.gz"])
@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_the_parts_of_an_archive_must_be_joined(names, mode, videos, read, tmp_path):
    whole = tar_of({f"{n}.avi": video for n, video in enumerate(videos)}, mode)
    (tmp_path / "parts").mkdir()
    for letter, part in zip("ab", (whole[: len(whole) // 3], whole[len(whole) // 3 :]), strict=True):
        (tmp_path / "parts" / names.format(letter)).write_bytes(part)
    with pytest.raises(vidray.UsageError, match="join the parts in order with `cat"):
        read("parts")


class Pipe(io.BytesIO):
    """A zip that is written to this has each CRC after its data."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("target", [io.BytesIO, Pipe])
def test_a_flipped_bit_in_a_zip_fails_for_its_crc(method, target, videos, tmp_path):
    file = target()
    with zipfile.ZipFile(file, "w", method, compresslevel=0) as archive:
        for number, video in enumerate(videos):
            archive.writestr(f"{number}.avi", video)
    data = bytearray(file.getvalue())
    data[len(videos[0]) - 500] ^= 1
    (tmp_path / "a.zip").write_bytes(data)
    rows = write_without_ray(tmp_path / "a.zip", tmp_path / "out", size=8).videos
    assert rows["status"].to_pylist() == ["failed", "ok"]
    assert "CRC" in rows["error"][0].as_py()
    with pytest.raises(vidray.VideoError, match="CRC"):
        vidray.read_video(f"zip://0.avi::{tmp_path}/a.zip", device="cpu")


def test_a_catalog_of_rows_that_have_moved_gives_no_wrong_label(videos, tmp_path):
    def save(order):
        rows = {"video": [videos[n] for n in order], "label": [f"first is {n}" for n in order]}
        pq.write_table(pa.table(rows), tmp_path / "rows.parquet")

    save([0, 1, 0])
    catalog = vidray.probe(tmp_path / "rows.parquet", quiet=True)
    save([1, 0, 0])
    dataset = write_without_ray(catalog, tmp_path / "out", size=64, sequence_length=2)
    assert [(clip.label, numbers_in(clip.frames)) for clip in dataset] == [("first is 0", [0, 1])]
    assert "has changed since its catalog or dataset was made" in dataset.videos["error"][0].as_py()
    with vidray.Loader(catalog, 3, device="cpu", workers=1, arrays="numpy") as loader, pytest.warns(match="changed"):
        assert next(iter(loader)).is_padding.tolist() == [True, True, False]
