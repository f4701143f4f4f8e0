"""Ways to run a job, and to compare what jobs wrote."""

import hashlib
import itertools
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import vidray
from vidray.extract.blame import INTERNAL
from vidray.job import connection, driver
from vidray.plan.resources import LaneCounts, Node
from vidray.storage.location import Location
from vidray.video.cuda.device import find_lacks
from vidray.video.scheduler import Scheduler
from vidray.worker.model import LoadedModel
from vidray.worker.unit import Worker

ROOT = Path(__file__).parents[2]
VIDRAY = [sys.executable, "-m", "vidray"]
_MAIN_WITHOUT_RAY = f"""import sys
sys.path.append({str(ROOT / "tests")!r})
from support.jobs import no_ray
from vidray.cli import main
with no_ray():
    sys.exit(main())"""
VIDRAY_WITHOUT_RAY = [sys.executable, "-c", _MAIN_WITHOUT_RAY]


class OneWorker:
    """Stands where the driver has its cluster, and runs the real worker on each unit in turn."""

    is_ours, addable = True, ()

    def __init__(self, lanes):
        self._lanes = lanes

    def nodes(self):
        return [Node(2, int(not find_lacks()))]

    def free_gpu_bytes(self):
        return float("inf")

    def node_without(self, path, on_gpu):
        return None

    def take_warnings(self):
        return {}

    def live_progress(self):
        return {}, Counter()

    def metrics(self, output):
        return lambda status: None

    def share(self, entries, saved_in):
        return SimpleNamespace(rows=entries.slice, close=lambda: None)

    def run_units(self, job, entries, bundles, pool, model):
        lanes = LaneCounts(*self._lanes or (2 if pool.gpus else 0, 2, 0))
        loaded = model and LoadedModel(
            model, job.format.settings, bool(pool.gpus), lambda fields: job.model_fields or fields
        )
        scheduler = Scheduler(0 if pool.gpus else None, lanes, job.actors.nvdec)
        with closing(Worker(job, scheduler, model and (lambda clips, _: loaded(clips)))) as worker:
            for unit, first, stop in chain.from_iterable(bundles):
                yield worker.run_unit(unit, entries.rows(first, stop), worker.attempt_at(unit, "here", bool))


@contextmanager
def no_ray(lanes=None):
    """Jobs in this block use the real driver and worker, and spare Ray's start-up. By default no core helps NVDEC."""
    with pytest.MonkeyPatch.context() as patch:
        connect = connection.connect
        patch.setattr(
            connection,
            "connect",
            lambda address, stay=False, moves_clips=False: (
                connect(address, stay) if stay else nullcontext(OneWorker(lanes))
            ),
        )
        yield patch


def write_without_ray(inputs, output, device="cpu", lanes=None, one_unit=False, **options):
    with no_ray(lanes) as patch:
        if one_unit:
            patch.setattr(driver, "bounds_of", lambda entries, _: [0, len(entries)])
        return vidray.materialize(inputs, output, device=device, **{"quiet": True, **options})


class Killed(BaseException):
    pass


@contextmanager
def killed_at(moment):
    """From this write on, nothing is written or deleted, as after a kill."""
    writes = itertools.count()

    def stopping(real):
        def act(place, *arguments, **options):
            is_upload_step = real.__name__ == "publish" and "/tensors/" not in place.uri
            if "/lease/" not in place.uri and not is_upload_step and next(writes) >= moment:
                raise Killed
            return real(place, *arguments, **options)

        return act

    with pytest.MonkeyPatch.context() as patch:
        for name in ("write", "written_alone", "publish", "remove"):
            patch.setattr(Location, name, stopping(getattr(Location, name)))
        yield


def run_cli(*arguments, **options):
    result = subprocess.run([*VIDRAY, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
    assert INTERNAL not in result.stdout + result.stderr, result.stderr
    return result


def poisoned_environment():
    return {**os.environ, "PYTHONPATH": f"{Path(__file__).parent}/poison{os.pathsep}{os.environ['PYTHONPATH']}"}


@contextmanager
def started(command, **options):
    """A process in its own session. Whatever is left of that session at the end is killed."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    process = psutil.Popen(list(map(str, command)), text=True, start_new_session=True, **options)
    try:
        yield process
    finally:
        kill_session(process.pid)
        process.communicate()


def session_of(leader):
    members = []
    for process in psutil.process_iter():
        with suppress(OSError):
            if os.getsid(process.pid) == leader:
                members.append(process)
    return members


def kill_session(leader):
    for process in session_of(leader):
        with suppress(psutil.Error):
            process.kill()


def actors_among(processes):
    actors = []
    for process in processes:
        with suppress(psutil.Error):
            if "UnitActor" in "".join(process.cmdline()[:1]):
                actors.append(process)
    return actors


def running_in_session(leader, named=""):
    """How each live process's command begins, if that has this text. Later words name the programs it will start."""
    commands = []
    for process in session_of(leader):
        with suppress(psutil.Error):
            command = " ".join(process.cmdline()[:3]).strip()
            if named in command and process.status() != psutil.STATUS_ZOMBIE:
                commands.append(command)
    return commands


def assert_session_ends(leader):
    """Ray's orphans would stay for a minute."""
    wait_until(
        lambda: not running_in_session(leader),
        seconds=20,
        complaint=lambda: f"still running: {running_in_session(leader)}",
    )


def wait_until(condition, process=None, seconds=180, complaint=lambda: "it did not happen"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.02)
    return result


def content(dataset):
    """All that must be the same when a job is repeated: the shards' bytes, the clip rows, each input's status."""
    location, index = dataset._reader.location, dataset._reader.manifest
    shards = {shard["path"]: hashlib.sha1((location / shard["path"]).read()).hexdigest() for shard in index["shards"]}
    return shards, dataset._reader.table("clips").to_pylist(), dataset.videos.select(["video_id", "status"]).to_pylist()


def modified_times(folder):
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
