"""Plain tasks on a Ray that outlives them, as a notebook's does."""

import os
import time

import psutil
import pytest
from support.jobs import wait_until

import vidray
from vidray.errors import JobError
from vidray.job import cataloguing
from vidray.ray_backend.cluster import connect


@pytest.fixture
def cluster(ray_running):
    with connect(None) as cluster:
        yield cluster


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_run_that_is_left_early_ends_its_running_and_its_waiting_tasks(cluster, tmp_path):
    def work(path):
        is_first = not any(path.parent.iterdir())
        path.write_text(str(os.getpid()))
        time.sleep(0 if is_first else 600)

    def begun():
        return [int(pid) for path in tmp_path.iterdir() if (pid := path.read_text())]

    all_cores = int(cluster.nodes()[0].cores)  # so that one task runs at a time
    results = cluster.run_tasks(work, [tmp_path / name for name in "abcd"], all_cores, on_gpu=False)
    next(results)
    wait_until(lambda: len(begun()) == 2)
    sleeper = int(max(tmp_path.iterdir(), key=os.path.getmtime).read_text())
    assert is_running(sleeper)

    results.close()
    wait_until(lambda: not is_running(sleeper), seconds=60)
    assert list(cluster.run_tasks(abs, [-1], all_cores, on_gpu=False)) == [(0, 1)]
    assert len(begun()) == 2


def test_a_task_that_fails_gives_its_own_words(cluster):
    def work(item):
        raise JobError(f"cannot do {item}")

    with pytest.raises(JobError, match=r"^cannot do this$"):
        list(cluster.run_tasks(work, ["this"], 1, on_gpu=False))


@pytest.mark.usefixtures("ray_running")
def test_a_cluster_gives_the_same_catalog(folder, monkeypatch):
    expected = vidray.probe(folder, fingerprints=True, device="cpu")
    monkeypatch.setattr(cataloguing, "_ENTRIES_A_CHUNK", 4)
    monkeypatch.setattr(cataloguing, "CLUSTER_FROM_ENTRIES", 5)
    monkeypatch.setattr(cataloguing, "_on_this_machine", None)
    assert vidray.probe(folder, fingerprints=True, device="cpu") == expected
