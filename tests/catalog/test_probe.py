"""A catalog's facts, and a catalog as a list."""

import shutil
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.archives import collection, tar, zipped
from support.jobs import Killed, content, killed_at, poisoned_environment, write_without_ray

import vidray
from vidray.catalog.table import facts_schema
from vidray.cli import main
from vidray.inputs.catalogs import OWN_COLUMNS
from vidray.job import cataloguing

SMALL = {"size": 16, "frames_per_video": 2}


def test_its_facts_are_those_of_a_jobs_videos_table(kind, folder, tmp_path):
    names = ["hevc.mp4", "variable_rate.mp4", "turned_90.mp4", "wide_pixels.mp4", "truncated.mkv", "packed_b.avi"]
    inputs = [*map(kind, names), folder / "dog/broken.mp4"]
    catalog, videos = vidray.probe(inputs), write_without_ray(inputs, tmp_path, **SMALL).videos
    shared = [name for name in catalog.column_names if name in videos.column_names]
    assert len(shared) > 25
    assert catalog.select(shared).to_pylist() == videos.select(shared).to_pylist()
    hevc, variable, turned, wide = catalog.to_pylist()[:4]
    assert (hevc["keyframe_interval"], hevc["variable_rate"], variable["variable_rate"]) == (12, False, True)
    assert hevc["bit_rate"] == round(8 * inputs[0].stat().st_size / 1.6)
    assert hevc["has_audio"] is False
    assert (turned["display_width"], turned["display_height"]) == (turned["height"], turned["width"])
    assert wide["display_width"] == round(wide["width"] * wide["pixel_aspect"]) > wide["width"]
    assert set(facts_schema(True).names) <= set(OWN_COLUMNS)


def test_a_filtered_catalog_is_the_list_that_it_was_made_from(folder, tmp_path):
    archive = tar(tmp_path / "a.tar.gz", collection(tmp_path / "loose"))
    paths = [str(folder / "cat/2.mp4"), str(folder / "dog/broken.mp4"), str(folder / "dog/5.mp4")]
    listed = pa.table({"path": paths, "label": ["b", "x", "a"], "start": [0.2, None, None], "width": [1, 2, 3]})
    catalog = vidray.probe([listed, archive]).filter(pc.field("status") == "ok")
    expected = write_without_ray([listed.take([0, 2]), archive], tmp_path / "expected", **SMALL)
    assert content(write_without_ray(catalog.to_pandas(), tmp_path / "out", **SMALL)) == content(expected)
    mine = write_without_ray(catalog.append_column("mine", [list(range(6))]), tmp_path / "mine", **SMALL)
    assert mine[1].extra == {"width": 3, "caption": None, "mine": 1}

    picks = pa.table({"path": paths[:1], "wanted": [[3, 1]]})
    catalog = vidray.probe(picks, column={"frame_numbers": "wanted"})
    assert write_without_ray(catalog, tmp_path / "picks", size=16)[0].frame_numbers.tolist() == [3, 1]
    with pytest.raises(vidray.UsageError, match="--range-unit frames"):
        vidray.Loader(vidray.probe(pa.table({"path": paths[:1], "start": [5]}), range_unit="frames"))


def test_captions_are_found_beside_the_members_that_a_catalog_names(tmp_path):
    archive = tar(tmp_path / "a.tar.gz", collection(tmp_path / "loose"))
    expected = vidray.probe(archive)
    catalog = expected.drop_columns("extra")
    assert None not in expected.flatten()["extra.caption"].to_pylist()
    assert vidray.probe(catalog, captions=True)["extra"] == expected["extra"]


def test_a_catalog_saved_as_csv_is_its_list_unless_that_would_lose_columns(folder, tmp_path):
    listed = pa.table({"path": [str(folder / "cat/2.mp4")] * 2, "label": ["b", "a"], "start": [0.2, None]})
    inputs = [listed, zipped(tmp_path / "a.zip", collection(tmp_path / "loose"))]
    catalog = vidray.probe(inputs).to_pandas()
    catalog.to_csv(tmp_path / "catalog.csv", index=False)
    expected = write_without_ray(inputs, tmp_path / "expected", **SMALL)
    assert content(write_without_ray(tmp_path / "catalog.csv", tmp_path / "out", **SMALL)) == content(expected)

    catalog.assign(extra=[{"caption": "text"}] * len(catalog)).to_csv(tmp_path / "catalog.csv", index=False)
    with pytest.raises(vidray.UsageError, match="save the catalog as Parquet"):
        vidray.Loader(tmp_path / "catalog.csv")


def test_a_catalog_may_come_back_with_the_views_that_polars_gives(folder, tmp_path):
    text = pa.string_view()
    listed = {"path": [str(folder / "cat/2.mp4")] * 2, "tags": [["a"], []], "kind": ["x", "y"]}
    views = pa.schema({"path": text, "tags": pa.large_list(text), "kind": text})
    catalog = vidray.probe(pa.table(listed, views), fingerprints=True, device="cpu")
    as_view = {pa.string(): text, pa.large_binary(): pa.binary_view()}
    kinds = {field.name: as_view.get(field.type, field.type) for field in catalog.schema}
    kinds["extra"] = pa.struct(views.remove(0))
    catalog = catalog.cast(pa.schema(kinds))
    assert len(vidray.find_duplicates(catalog)) == 1
    assert len(vidray.split(catalog, {"all": 1})["all"]) == 2
    assert write_without_ray(catalog, tmp_path, **SMALL)[0].extra == {"tags": ["a"], "kind": "x"}


def test_a_file_that_crashes_the_probe_is_a_row_and_the_summary_counts_it(folder, tmp_path, monkeypatch, capsys):
    for index in range(9):
        shutil.copy(folder / "cat/1.mp4", tmp_path / f"{index}.mp4")
    (tmp_path / "4.mp4").write_bytes((folder / "cat/1.mp4").read_bytes() + b"CRASH")
    monkeypatch.setenv("PYTHONPATH", poisoned_environment()["PYTHONPATH"])
    assert main(["probe", str(tmp_path), "--actors", "1"]) == 0
    summary = capsys.readouterr().out
    assert "9 videos" in summary
    assert "160 frames" in summary
    assert "1 broken: crashed or froze its decoder" in summary
    assert main(["probe", str(tmp_path / "0.mp4")]) == 0
    assert "keyframe_interval 12" in capsys.readouterr().out


def test_a_stopped_probe_goes_on(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cataloguing, "_ENTRIES_A_CHUNK", 2)
    videos = shutil.copytree(folder, tmp_path / "videos")
    command = ["probe", str(videos), "--output", str(tmp_path / "out/catalog.parquet"), "--actors", "1"]
    with suppress(Killed), killed_at(2):
        main(command)
    assert not (tmp_path / "out/catalog.parquet").exists()
    (videos / "cat/0.mp4").write_bytes(bytes((videos / "cat/0.mp4").stat().st_size))  # it must not be read again
    assert main(command) == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["catalog.parquet"]
    dataset = write_without_ray(tmp_path / "out/catalog.parquet", tmp_path / "dataset", **SMALL)
    assert pq.read_table(tmp_path / "out/catalog.parquet")["status"].to_pylist() == ["ok"] * 6 + ["failed"]
    assert len(dataset) == 5
    assert dataset[0].extra == {}
