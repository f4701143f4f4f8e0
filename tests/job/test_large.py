"""What only large jobs meet, at a small size: a plan in parts, and merged tables."""

import json
import shutil

import pyarrow as pa
import pytest
from support.jobs import Killed, content, killed_at, write_without_ray
from support.videos import encode

import vidray
from vidray.format.verify import find_faults
from vidray.inputs.disk_table import PART_ROWS
from vidray.job import bundling
from vidray.ledger import conclusion
from vidray.ledger.ledger import Ledger, Marker
from vidray.storage.location import Storage
from vidray.worker.unit import Worker

OPTIONS = {"size": 8, "sequence_length": 4, "batch_size": 2}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    place = tmp_path_factory.mktemp("small")
    return [
        encode(place / f"{number:02d}.mp4", frames=3 + number % 4, first=number, size=(32, 32)) for number in range(20)
    ]


@pytest.fixture
def merging(monkeypatch):
    """Units of two videos, and tables of three units."""
    monkeypatch.setattr(bundling, "MOST_VIDEOS", 2)
    monkeypatch.setattr(conclusion, "MERGED_FROM_UNITS", 3)
    monkeypatch.setattr(conclusion, "_MERGED_VIDEOS_MOST", 6)


def clips(dataset):
    return [(clip.source, clip.frame_numbers.tolist(), clip.frames.tobytes()) for clip in dataset]


@pytest.mark.usefixtures("merging")
def test_merged_tables_hold_the_same_rows_whenever_the_job_is_killed(videos, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(conclusion, "MERGED_FROM_UNITS", 99)
        expected = content(write_without_ray(videos[:8], tmp_path / "plain", **OPTIONS))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(conclusion, "merged_if_many", lambda *_: (_ for _ in ()).throw(Killed))
        write_without_ray(videos[:8], tmp_path / "decoded", **OPTIONS)

    monkeypatch.delattr(Worker, "run_unit")  # nothing may be decoded twice
    for moment in range(99):
        output = shutil.copytree(tmp_path / "decoded", tmp_path / str(moment))
        try:
            with killed_at(moment):
                write_without_ray(videos[:8], output, **OPTIONS)
            break
        except Killed:
            assert content(write_without_ray(videos[:8], output, **OPTIONS)) == expected
            assert sorted(path.name for path in output.glob("videos/*")) == ["00000-00002.parquet", "00003.parquet"]
    assert 10 < moment < 98


@pytest.mark.usefixtures("merging")
def test_a_dataset_with_merged_tables_is_updated_in_small_units(videos, tmp_path, monkeypatch):
    sizes = []
    run_unit = Worker.run_unit
    monkeypatch.setattr(Worker, "run_unit", lambda *given: sizes.append(len(given[2])) or run_unit(*given))
    output = tmp_path / "out"
    write_without_ray(videos[:11], output, **OPTIONS)
    next(output.glob("tensors/00004-*")).unlink()
    assert len(write_without_ray(videos, output, update=True, **OPTIONS)._reader.table_files("videos")) == 4
    write_without_ray(videos[3:], output, redo=True, **OPTIONS)
    dataset = vidray.remove(output, [videos[4], videos[15]])

    assert max(sizes) == 2
    assert not find_faults(Storage().locate(output))
    kept = [video for video in videos if video not in (videos[4], videos[15])]
    assert clips(dataset) == clips(write_without_ray(kept, tmp_path / "plain", **OPTIONS))
    write_without_ray(videos[:1], output, overwrite=True, **OPTIONS)
    assert not find_faults(Storage().locate(output))


def test_a_plan_in_several_parts_is_saved_without_secrets_and_compared_on_a_resume(tmp_path):
    paths = [f"http://127.0.0.1:1/{number}.mp4?token=hush" for number in range(PART_ROWS + 2)]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr("vidray.job.session.Session.decode", lambda *_: (_ for _ in ()).throw(Killed))
        write_without_ray(pa.table({"path": paths}), tmp_path)
    ledger = Ledger(Storage().locate(tmp_path))
    assert ledger.saved_inputs(1)["source"].to_pylist() == [path.partition("?")[0] for path in paths[-2:]]
    assert "hush" not in str(ledger.saved_inputs(0).to_pylist()) + json.dumps(vars(ledger.plan()))
    with pytest.raises(vidray.UsageError, match=f"the source of video {PART_ROWS + 1} was"):
        write_without_ray(pa.table({"path": [*paths[:-1], "other.mp4"]}), tmp_path)


def test_markers_are_found_past_the_five_digits_of_their_names(tmp_path):
    ledger = Ledger(Storage().locate(tmp_path))
    for unit in (12_345, 123_456):
        ledger.mark(Marker(unit, [], [], 0, 0, {}, {}, {}))
    assert list(ledger.markers()) == [12_345, 123_456]
