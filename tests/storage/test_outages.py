"""A disk or a store that goes away blames no video, in a job or in a loader."""

import shutil
import threading
import warnings
from contextlib import contextmanager

import pyarrow as pa
import pytest
from support.jobs import OneWorker, content, write_without_ray
from support.stores import answering, switchable
from support.videos import encode

import vidray
from vidray.job import driver
from vidray.storage import location

SMALL = {"size": 8, "sequence_length": 2}
COUNT = 12


@pytest.fixture
def disk(tmp_path):
    video = encode(tmp_path / "disk/0.mp4", frames=2, size=(32, 32))
    for number in range(1, COUNT):
        shutil.copy(video, video.with_stem(str(number)))
    return video.parent


def listed(folder, names=range(COUNT)):
    return pa.table({"path": [f"{folder}/{name}.mp4" for name in names]})


def loader_of(inputs, **options):
    return vidray.Loader(inputs, 2, arrays="numpy", device="cpu", workers=1, **SMALL, **options)


@contextmanager
def web_server(disk, trouble):
    """It answers with the status in `trouble`, while there is one."""

    def answer(path):
        return (trouble[0], b"") if trouble else (200, (disk / path[1:]).read_bytes())

    with answering(answer) as address:
        yield address


@pytest.fixture
def after_first_unit(monkeypatch):
    """Jobs have three units, and call what is put in this list after the first."""
    actions = []
    run_units = OneWorker.run_units

    def interrupted(*arguments):
        for marker in run_units(*arguments):
            yield marker
            while actions:
                actions.pop()()

    monkeypatch.setattr(OneWorker, "run_units", interrupted)
    monkeypatch.setattr(driver, "bounds_of", lambda entries, _: [0, 4, 8, len(entries)])
    monkeypatch.setattr(location, "_OUTAGE_POLL_SECONDS", 0.05)
    monkeypatch.setattr(location, "_MOST_TRIES", 1)
    return actions


def test_a_job_waits_for_its_disk_and_says_so(disk, tmp_path, after_first_unit, capsys):
    def unmount_for_a_moment():
        disk.rename(tmp_path / "away")
        threading.Timer(1, (tmp_path / "away").rename, [disk]).start()

    after_first_unit.append(unmount_for_a_moment)
    dataset = write_without_ray(listed(disk), tmp_path / "out", **SMALL)
    assert dataset.videos["status"].to_pylist() == ["ok"] * COUNT
    assert capsys.readouterr().err.count("Waiting up to 10 minutes") == 1


@pytest.mark.parametrize("status", [None, 401, 403, 404, 503])
def test_a_job_stops_on_a_lasting_outage_also_after_a_resume(status, disk, tmp_path, after_first_unit, monkeypatch):
    monkeypatch.setattr(location, "OUTAGE_SECONDS", 0.2)
    trouble = []
    with web_server(disk, trouble) as address:
        inputs = listed(address if status else disk)
        after_first_unit.append(lambda: trouble.append(status) if status else disk.rename(tmp_path / "away"))
        for _ in range(2):
            with pytest.raises(vidray.JobError, match="the disk or store is away") as caught:
                write_without_ray(inputs, tmp_path / "out", **SMALL)
            assert caught.value.resumable
        trouble.clear() if status else (tmp_path / "away").rename(disk)
        assert write_without_ray(inputs, tmp_path / "out", **SMALL).videos["status"].to_pylist() == ["ok"] * COUNT


def test_max_failures_lets_a_job_end_whose_sources_are_gone_for_good(disk, tmp_path, after_first_unit, monkeypatch):
    monkeypatch.setattr(location, "OUTAGE_SECONDS", 0)
    after_first_unit.append(lambda: shutil.rmtree(disk))
    with pytest.raises(vidray.JobError, match="is away"):
        write_without_ray(listed(disk), tmp_path / "out", **SMALL)
    dataset = write_without_ray(listed(disk), tmp_path / "out", max_failures=8, **SMALL)
    assert dataset.videos["status"].to_pylist() == ["ok"] * 4 + ["failed"] * 8


def test_a_job_waits_for_the_store_of_its_output(disk, s3, tmp_path, after_first_unit, capsys):
    with switchable(s3.port) as (port, is_away):
        after_first_unit.append(lambda: (is_away.set(), threading.Timer(4, is_away.clear).start()))
        options = s3.options(port) | {"config_kwargs": {"retries": {"total_max_attempts": 1}}}
        dataset = write_without_ray(listed(disk), "s3://bucket/outage", storage_option=options, **SMALL)
        assert content(dataset) == content(write_without_ray(listed(disk), tmp_path / "out", **SMALL))
    assert "Waiting up to 10 minutes" in capsys.readouterr().err


def test_files_that_are_deleted_or_never_were_there_are_no_outage(disk, tmp_path, after_first_unit):
    after_first_unit.append(lambda: [(disk / f"{number}.mp4").unlink() for number in range(COUNT - 1)])
    inputs = listed(disk, [*range(COUNT), *(f"absent/{number}" for number in range(200))])
    statuses = write_without_ray(inputs, tmp_path / "out", **SMALL).videos["status"].to_pylist()
    assert statuses == ["ok"] * 4 + ["failed"] * 7 + ["ok"] + ["failed"] * 200


@pytest.mark.parametrize("status", [None, 403, 404])
def test_a_loader_raises_on_an_outage_and_its_state_is_still_good(status, disk, tmp_path):
    trouble = []
    with web_server(disk, trouble) as address, loader_of(listed(address if status else disk)) as loader:
        assert len(list(loader)) == len(loader)
        trouble.append(status) if status else disk.rename(tmp_path / "away")
        with pytest.raises(vidray.JobError, match="the disk or store is away"):
            next(iter(loader))
        assert not loader.failures

        resumed = loader_of(listed(address if status else disk))
        resumed.load_state_dict(loader.state_dict())
        with pytest.raises(vidray.JobError, match="none of 12 videos"):
            next(iter(resumed))
        trouble.clear() if status else (tmp_path / "away").rename(disk)
        with resumed:
            assert [batch.is_padding.any() for batch in resumed] == [False] * 6
        assert resumed.state_dict()["epoch"] == 2


def test_a_loader_goes_past_missing_files_until_a_hundred_come_in_a_row(disk):
    absent = [f"absent/{number}" for number in range(100)]
    with warnings.catch_warnings(action="ignore"):
        with loader_of(listed(disk, [*absent[1:], 0, *absent[1:], 1])) as loader:
            assert sum((~batch.is_padding).sum() for batch in loader) == 2
        with pytest.raises(vidray.JobError, match="100 files in a row failed"):
            list(loader_of(listed(disk, [0, *absent, 1])))
