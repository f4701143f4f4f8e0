"""Real processes, really killed. VIDRAY_KILL_MOMENTS=20 runs the long sweep."""

import json
import os
import random
import re
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import compress

import pytest
from support.jobs import (
    ROOT,
    VIDRAY,
    VIDRAY_WITHOUT_RAY,
    OneWorker,
    actors_among,
    assert_session_ends,
    content,
    poisoned_environment,
    run_cli,
    running_in_session,
    session_of,
    started,
    wait_until,
    write_without_ray,
)
from support.videos import encode

import vidray
from vidray.cli import main
from vidray.format.verify import find_faults
from vidray.ledger import lease as leases
from vidray.storage.location import Storage
from vidray.worker.supervision import Attempt

OPTIONS = {"size": 48, "sequence_length": 8, "batch_size": 2, "shard_size": "500kB"}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
EVERY_STEP = ["--max-frames=5", "--overflow=split", "--fps=6", "--max-pixels=2500", "--audio=8000", "--split-shots"]
EVERY_STEP += ["--trim-bars", "--keep=brightness>70", "--shard-size=10kB"]
MOMENTS = range(int(os.environ.get("VIDRAY_KILL_MOMENTS", "1")))
UNITS = 17


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """A list of 100 ranges of about a second, which makes 17 work units."""
    place = tmp_path_factory.mktemp("many")
    encode(place / "video.mp4", frames=120, size=(96, 80))
    ranges = [(index / 32, index / 32 + 0.6 + index % 5 / 5) for index in range(100)]
    (place / "list.txt").write_text("".join(f"video.mp4 {n} {start} {end}\n" for n, (start, end) in enumerate(ranges)))
    return place / "list.txt"


@pytest.fixture(scope="module")
def uninterrupted(many, tmp_path_factory):
    results = {}

    def on(device):
        if device not in results:
            results[device] = content(write_without_ray(many, tmp_path_factory.mktemp("whole"), device, **OPTIONS))
        return results[device]

    return on


@contextmanager
def killed_job(many, output, moment, device="cpu", flags=FLAGS, program=VIDRAY):
    """Kills the driver alone, as the system would, after a seeded number of units and a little longer.

    Gives the job's command. What the driver left running lives until the block ends.
    """
    location = Storage().locate(output)
    draw = random.Random(f"{moment} {not location.is_local}")
    units = draw.randrange(1, UNITS - 4)
    command = list(map(str, ["run", many, "--output", output, "--device", device, "--actors", 1, *flags]))
    with started([*program, *command]) as driver:
        wait_until(lambda: len((location / "_job/done").children()) >= units, driver)
        time.sleep(draw.uniform(0, 0.1))
        driver.kill()
        driver.wait()
        with pytest.raises(vidray.DatasetError, match="unfinished"):
            vidray.open(output)
        yield command
    assert not find_faults(location)


@pytest.mark.every_ray
@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.usefixtures("without_ray")
@pytest.mark.ray
def test_a_job_that_is_killed_on_ray_resumes_while_its_actors_still_live(
    moment, device, many, uninterrupted, tmp_path, capsys
):
    with killed_job(many, tmp_path, moment, device) as command:
        assert main(command) == 0
    assert "Waiting" not in capsys.readouterr().err
    assert content(vidray.open(tmp_path)) == uninterrupted(device)


@pytest.mark.usefixtures("without_ray")
@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize(("compress", "store"), [(None, "s3"), ("h264", "disk")])
def test_a_killed_job_of_any_kind_resumes(moment, compress, store, s3, many, tmp_path, monkeypatch, capsys):
    for name, value in s3.variables().items():
        monkeypatch.setenv(name, value)
    output = f"s3://bucket/killed-{compress}-{moment}" if store == "s3" else tmp_path / "out"
    flags = [*EVERY_STEP, "--compress", compress] if compress else FLAGS
    assert main(["run", str(many), "--output", str(tmp_path / "whole"), "--device", "cpu", *flags]) == 0
    with killed_job(many, output, moment, flags=flags, program=VIDRAY_WITHOUT_RAY) as command:
        assert main(command) == 0
        assert "Waiting" not in capsys.readouterr().err
    dataset = vidray.open(output)
    assert content(dataset) == content(vidray.open(tmp_path / "whole"))
    if compress:
        assert len({clip.frames.shape for clip in dataset}) > 1
        assert any(dataset.videos["num_dropped_clips"].to_pylist())


@pytest.mark.ray
def test_sigterm_a_rival_and_a_killed_actor(many, uninterrupted, tmp_path):
    command = [sys.executable, ROOT / "jobs/materialize.py", many, "--output", tmp_path, "--device", "cpu", *FLAGS]
    command.append("--actors=1")
    with started(command) as driver:
        wait_until(lambda: list(tmp_path.glob("_job/plan.json")), driver)
        with pytest.raises(vidray.JobError, match="another job is writing"):
            vidray.materialize(many, tmp_path, device="cpu", overwrite=True, **OPTIONS)
        wait_until(lambda: list(tmp_path.glob("_job/done/*")), driver)
        assert not re.search(r"dashboard\.py", " ".join(running_in_session(driver.pid)))
        driver.send_signal(signal.SIGTERM)
        assert "run the same command again" in driver.communicate(timeout=60)[1]
        assert driver.returncode == 1
        assert_session_ends(driver.pid)

    with started(command) as driver:
        done = len(list(tmp_path.glob("_job/done/*")))
        wait_until(lambda: len(list(tmp_path.glob("_job/done/*"))) > done, driver)
        wait_until(lambda: actors_among(session_of(driver.pid)), driver)[0].kill()
        output, messages = driver.communicate(timeout=300)
    assert driver.returncode == 0, messages
    assert "100 ok" in output, messages
    assert all(
        line.startswith(("Device: cpu", "Resuming", str(many))) or " of 100 videos" in line
        for line in messages.splitlines()
    )
    assert content(vidray.open(tmp_path)) == uninterrupted("cpu")


@pytest.mark.parametrize(
    ("count", "poisons", "on"),
    [
        pytest.param(100, {27: ("CRASH", "crashed"), 70: ("SLEEP", "timed out")}, "cpu", id="crash and hang"),
        pytest.param(3, {1: ("SPOIL", "crashed")}, "gpu", id="CUDA error", marks=pytest.mark.gpu),
    ],
)
@pytest.mark.ray
def test_poisonous_videos_are_singled_out_and_one_copy_of_the_model_outlives_them(count, poisons, on, tmp_path):
    data = encode(tmp_path / "good.mp4", frames=8, size=(64, 48)).read_bytes()
    (tmp_path / "in").mkdir()
    for index in range(count):
        (tmp_path / f"in/{index:03d}.mp4").write_bytes(data + poisons.get(index, [""])[0].encode())
    flags = ["--output", tmp_path / "out", "--video-timeout", 3 if on == "cpu" else 60, "--device", on, *FLAGS]
    flags += ["--model", f"{ROOT}/tests/support/models.py:Describer", "--model-option", f"log={tmp_path}/log"]
    flags += ["--model-option", "pause=4"]  # a model that loads for longer than the timeout is no hang
    result = run_cli("run", tmp_path / "in", *flags, "--actors", 2, env=poisoned_environment())
    assert result.returncode == 0, result.stderr
    dataset = vidray.open(tmp_path / "out")
    errors = {row["video_id"]: row["error"] for row in dataset.videos.to_pylist() if row["status"] != "ok"}
    assert errors.keys() == poisons.keys()
    assert all(poisons[index][1] in errors[index] for index in errors)
    assert dataset.clips["video_id"].to_pylist() == [index for index in range(count) if index not in poisons]
    assert len({line.split()[0] for line in (tmp_path / "log").read_text().splitlines()}) == 1


def test_deaths_of_nodes_and_of_earlier_runs_blame_no_video():
    records = [None]

    def die_on_video_3(run, node, alive):
        attempt = Attempt(records[-1], records.append, run, node, lambda _: alive)
        attempt.begin()
        attempt.suspect(3)
        return attempt.is_careful, "3" in records[-1].verdicts

    assert [die_on_video_3(1, node, False) for node in "abcd"] == [(False, False)] * 4
    assert [die_on_video_3(run, "a", True) for run in (2, 3, 4)] == [(False, False)] * 3
    assert [die_on_video_3(4, node, True) for node in "bcd"] == [(True, False), (True, False), (True, True)]


def test_a_job_says_that_it_waits_once_its_last_node_is_lost(folder, tmp_path, monkeypatch, capsys):
    run_units, messages = OneWorker.run_units, []

    def has_warned():
        messages.append(capsys.readouterr().err)
        return "lost its last node with cores; the job waits for another" in "".join(messages)

    def after_a_time_without_nodes(cluster, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(cluster, "nodes", list)
            wait_until(has_warned, seconds=30)
        yield from run_units(cluster, *arguments)

    monkeypatch.setattr(OneWorker, "run_units", after_a_time_without_nodes)
    assert write_without_ray(folder / "cat", tmp_path, size=8).videos["status"].to_pylist() == ["ok"] * 3


def test_a_full_disk_stops_the_job_and_it_resumes(many, uninterrupted, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))  # the kernel then refuses writes, as on a full disk
    try:
        with pytest.raises(vidray.JobError, match=r"cannot write .*tensors.*: File too large"):
            write_without_ray(many, tmp_path, **OPTIONS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in tmp_path.glob("*/**/*") if path.suffix in (".part", ".safetensors")]
    assert content(write_without_ray(many, tmp_path, **OPTIONS)) == uninterrupted("cpu")


@pytest.fixture(params=["disk", "s3"])
def output(request, tmp_path):
    if request.param == "disk":
        return Storage().locate(tmp_path)
    return Storage(request.getfixturevalue("s3").options()).locate(f"s3://bucket/{tmp_path.name}")


def test_another_hosts_lease_holds_while_it_beats_and_then_lapses(output, monkeypatch):
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 2)
    theirs, told = leases.Claim(output, 1), []

    def beat(number):
        theirs.file.write(json.dumps({"host": "far", "token": "0" * 32, "beat": number}).encode(), output / "staging")

    beat(1)
    with pytest.raises(vidray.JobError, match="on far"), leases.lease(output, lambda _: beat(2)):
        pass
    theirs.check()
    with leases.lease(output, told.append) as ours:
        ours.check()
        with pytest.raises(vidray.JobError, match="taken over"):
            theirs.check()
    assert "Waiting" in told[0]


def test_of_jobs_that_start_together_one_gets_the_lease(output):
    ready, decided, outcomes = threading.Barrier(6), threading.Barrier(6), []

    def contend():
        ready.wait()
        try:
            with leases.lease(output, print):
                outcomes.append("held")
                decided.wait(60)
        except vidray.JobError:
            outcomes.append("refused")
            decided.wait(60)

    threads = [threading.Thread(target=contend) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(outcomes) == ["held"] + ["refused"] * 5


def test_of_writers_that_create_a_local_file_together_one_succeeds(tmp_path):
    output, ready = Storage().locate(tmp_path), threading.Barrier(6)

    def create(file, data):
        ready.wait(60)
        return file.create(data)

    with ThreadPoolExecutor(6) as pool:
        for turn in range(2000):  # the race is microseconds long
            file, contents = output / f"{turn}.json", [bytes([writer]) for writer in range(6)]
            assert list(compress(contents, pool.map(create, [file] * 6, contents))) == [file.read()]


@pytest.mark.ray
def test_a_stream_names_the_video_that_kills_its_actor(tmp_path):
    data = encode(tmp_path / "a.mp4", frames=8).read_bytes()
    (tmp_path / "b.mp4").write_bytes(data + b"CRASH")
    code = f"import vidray; vidray.read_clips({str(tmp_path)!r}, device='cpu', actors=1).take_all()"
    with started([sys.executable, "-c", code], env=poisoned_environment()) as process:
        assert "b.mp4: crashed or froze its decoder" in process.communicate(timeout=300)[1]
