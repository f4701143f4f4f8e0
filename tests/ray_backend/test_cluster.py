"""A real head and worker nodes on loopback, and the files in cluster/."""

import json
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.request import Request, urlopen

import psutil
import pytest
import yaml
from packaging.requirements import Requirement
from prometheus_client.parser import text_string_to_metric_families
from support.archives import collection, tar, webdataset_tar
from support.jobs import (
    ROOT,
    VIDRAY,
    content,
    poisoned_environment,
    run_cli,
    started,
    wait_until,
    write_without_ray,
)
from support.models import Describer, Picky
from support.stores import free_ports, switchable

import vidray
from vidray.cli import main
from vidray.cli.parser import parse
from vidray.display.summary import info_lines
from vidray.reading.info import dataset_facts
from vidray.storage.location import Storage
from vidray.video.cuda.device import find_lacks

pytestmark = pytest.mark.ray
VIDEOS, BAD_VIDEO = 160, 70
RAY = [sys.executable, "-m", "ray.scripts.scripts"]


class Nodes:
    """Worker nodes whose Python cannot import vidray unless a job brings it."""

    def __init__(self, cluster, place):
        self._cluster, self._place = cluster, place
        self.address, self.dashboard = cluster.address, f"http://{cluster.webui_url}"
        token = {"Authorization": f"Bearer {(Path.home() / '.ray/auth_token').read_text()}"}
        self.metrics = Request(f"http://127.0.0.1:{cluster.head_node.metrics_export_port}", headers=token)
        self.env = {**os.environ, "RAY_AUTH_MODE": "token"}

    @contextmanager
    def added(self, variables=(), ends_by=signal.SIGTERM, **resources):
        """After a SIGKILL, the head takes the node for alive a while longer, and so would the next test's job."""
        with without_vidray(self._place), mock.patch.dict(os.environ, variables):
            node = self._cluster.add_node(**resources)
        raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
        try:
            yield raylet
        finally:
            children = raylet.children(recursive=True)
            raylet.send_signal(ends_by)
            raylet.wait(60)
            for process in children:
                with suppress(psutil.Error):
                    process.kill()
            self._cluster.remove_node(node, allow_graceful=False)


@contextmanager
def without_vidray(place):
    (place / "vidray.py").write_text("raise ImportError('vidray is not installed on this node')")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].replace(str(ROOT), str(place)))
        patch.chdir(place)
        yield


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    place, local_head = tmp_path_factory.mktemp("cluster"), runpy.run_path(ROOT / "cluster/local.py")["local_head"]
    with ExitStack() as stack:
        with without_vidray(place):
            head = stack.enter_context(local_head(*free_ports(1)))
        nodes = Nodes(head, place)
        nodes.first = stack.enter_context(nodes.added(num_cpus=2))
        yield nodes


def submit(cluster, inputs, output, *flags):
    """The command in the docs."""
    documented = re.search(r"^ray (job submit .*?[^\\])$", (ROOT / "docs/clusters.md").read_text(), re.M | re.S)[1]
    ours = {"http://HEAD:8265": cluster.dashboard, "s3://bucket/videos": inputs, "s3://bucket/dataset": output}
    words = [ours.get(word, word) for word in shlex.split(documented.replace("\\\n", ""))]
    with started([*RAY, *words, *flags], cwd=ROOT, env=cluster.env) as client:
        return "".join(client.communicate(timeout=300)), client.returncode


@pytest.fixture(scope="module")
def tars(tmp_path_factory):
    """So many that the nodes list them."""
    place = tmp_path_factory.mktemp("tars")
    loose = collection(place / "loose")
    for number in range(8):
        webdataset_tar(place / f"{number}.tar", loose)
    return place


def test_ray_job_submit(cluster, tars, folder, tmp_path):
    output = tmp_path / "out"
    log, status = submit(cluster, tars / "*.tar", output, "--size", "16", "--model", "tests.support.models:Describer")
    assert status == 0, log
    assert "Device: cpu (the cluster has no GPU)" in log, log
    assert "32 ok, 0 partial, 0 failed" in log, log
    assert main(["verify", str(output)]) == 0
    plain = write_without_ray(tars / "*.tar", tmp_path / "plain", size=16, model=Describer)
    assert content(vidray.open(output)) == content(plain)
    log, status = submit(cluster, folder, "relative")
    assert status != 0
    assert "temporary working directory" in log


def test_an_output_that_the_nodes_do_not_share_is_refused(cluster, folder, tmp_path):
    private = "/proc/self/cwd/out"  # another folder for each node
    result = run_cli("run", folder, "--output", private, "--address", cluster.address, cwd=tmp_path, env=cluster.env)
    assert result.returncode == 2
    assert "does not see the output" in result.stderr
    assert not (tmp_path / "out/_job/plan.json").exists()


def test_the_nodes_list_the_archives_that_they_see_and_the_driver_the_others(cluster, tars, tmp_path):
    tar(tmp_path / "private.tar.gz", tars / "loose")
    names = [*map(str, sorted(tars.glob("*.tar"))), "/proc/self/cwd/private.tar.gz"]  # another folder for each node
    code = f"""import sys
from vidray.inputs.entries import ListContext, Search
from vidray.inputs.archived import entries_in_archives
from vidray.job.archive_listing import ArchiveLister
from vidray.settings import ListOptions
from vidray.storage.location import Storage
storage, opened = Storage(), []
archives = list(map(storage.locate, {names}))
expected = entries_in_archives(archives, ListContext(ListOptions(), "seconds", storage))
sys.addaudithook(lambda event, details: opened.append(str(details[0])) if event == "open" else None)
with ArchiveLister({cluster.address!r}, may_join=True) as lister:
    assert entries_in_archives(archives, ListContext(ListOptions(), "seconds", storage, Search(lister))) == expected
print(len(expected.uris), *sorted({{name for name in opened if name in {names}}}))"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=cluster.env, capture_output=True, text=True)
    assert result.stdout == f"36 {names[-1]}\n", result.stderr


@pytest.mark.gpu
def test_a_submitted_job_uses_a_workers_gpu(cluster, folder, tmp_path):
    with cluster.added(num_cpus=4, num_gpus=1):
        log, status = submit(cluster, folder, tmp_path, "--cpu-decoders", "0")
    assert status == 0, log
    assert "6 nvdec" in log, log
    assert main(["verify", str(tmp_path)]) == 0, log


@pytest.mark.skipif(not find_lacks(), reason="needs a machine without a GPU")
def test_a_node_whose_gpu_does_not_work_stops_the_job(cluster, folder, tmp_path):
    with cluster.added(num_cpus=1, num_gpus=1):
        result = run_cli("run", folder, "--output", tmp_path, "--address", cluster.address, env=cluster.env)
    assert result.returncode == 1, result.stderr
    assert "cannot be used: no NVIDIA driver" in result.stderr, result.stderr
    assert "this job cannot use 1 node without a GPU, with 2 cores" in result.stderr, result.stderr


@pytest.fixture(scope="module")
def troubled_job(cluster, s3, folder, tmp_path_factory):
    """One job on unlike nodes that meets every fault, and what was seen of it."""
    place = tmp_path_factory.mktemp("troubled")
    output, gate, log = place / "out", place / "gate", place / "log"
    seen = SimpleNamespace(output=output, nodes=set())
    s3.fs.pipe({f"bucket/troubled/{number:03d}.mp4": (folder / "cat/1.mp4").read_bytes() for number in range(VIDEOS)})
    model = ["--model", f"{ROOT}/tests/support/models.py:Picky", "--model-option", f"bad_video={BAD_VIDEO}"]
    model += ["--model-option", f"gate={gate}", "--model-option", "first_gated=16"]

    def note_nodes():
        seen.nodes.update(json.loads(path.read_text())["node"] for path in output.glob("_job/attempts/*"))
        return seen.nodes

    def scrape():
        time.sleep(1)
        with urlopen(cluster.metrics) as reply:
            families = text_string_to_metric_families(reply.read().decode())
            samples = [
                sample for family in families for sample in family.samples if sample.labels.get("output") == str(output)
            ]
            seen.metrics = {(sample.name, sample.labels.get("stage")): sample.value for sample in samples}
            return seen.metrics.get(("ray_vidray_videos", None), 0) >= 16

    command = [*VIDRAY, "run", "s3://bucket/troubled", "--output", output, "--size", 16, *model]
    command += ["--address", cluster.address]
    broken = {"PYTHONPATH": poisoned_environment()["PYTHONPATH"], "POISON_EVERY_VIDEO": "1"}
    with (
        switchable(s3.port) as (port, is_away),
        cluster.added(broken, num_cpus=1),
        log.open("w") as messages,
        started(command, env=cluster.env | s3.variables(port), stderr=messages) as driver,
    ):
        wait_until(lambda: "set aside" in log.read_text(), driver)
        wait_until(note_nodes, driver)
        with cluster.added(ends_by=signal.SIGKILL, num_cpus=1):
            wait_until(lambda: len(note_nodes()) == 2, driver)
            is_away.set()
            back_at = time.monotonic() + 60
            seen.info = wait_until(lambda: re.search("Running: .* left", "\n".join(info_of(output))), driver)[0]
        gate.touch()
        wait_until(scrape, driver)
        time.sleep(max(back_at - time.monotonic(), 0))
        is_away.clear()
        driver.wait(300)
    seen.status, seen.messages = driver.returncode, log.read_text()
    return seen


def info_of(output):
    time.sleep(0.2)
    return info_lines(str(output), dataset_facts(Storage().locate(output)))


def test_a_killed_node_a_broken_one_an_outage_and_a_model_that_raises_cost_one_clip(troubled_job, s3, tmp_path):
    assert troubled_job.status == 0, troubled_job.messages
    for warning in ("no decoder starts here.*the node is set aside", "Waiting up to 10 minutes", "not this one"):
        assert re.search(warning, troubled_job.messages), troubled_job.messages
    options = {"model": Picky, "model_option": {"bad_video": -1}, "storage_option": s3.options()}
    quiet = write_without_ray("s3://bucket/troubled", tmp_path, size=16, **options)
    dataset = vidray.open(troubled_job.output)

    def clips(of):
        return {
            (clip.video_id, clip.clip_index): (clip.frames.tobytes(), clip.fields["latent"].tobytes()) for clip in of
        }

    assert clips(dataset) == {key: clip for key, clip in clips(quiet).items() if key != (BAD_VIDEO, 0)}
    assert dataset.videos["status"].to_pylist() == ["partial" if n == BAD_VIDEO else "ok" for n in range(VIDEOS)]
    assert main(["verify", str(troubled_job.output)]) == 0


def test_a_running_job_shows_in_its_log_in_info_and_in_the_metrics(troubled_job):
    assert re.search(rf"\d+ of {VIDEOS} videos.*, limited by \w", troubled_job.messages), troubled_job.messages
    assert re.fullmatch(rf"Running: \d+ of {VIDEOS} videos, [\d,]+ frames/s, [\d:]+ left", troubled_job.info)
    assert not any("Running" in line for line in info_of(troubled_job.output))
    metrics = troubled_job.metrics
    assert metrics["ray_vidray_all_videos", None] == VIDEOS > metrics["ray_vidray_videos", None]
    assert metrics["ray_vidray_frames", None] >= 16 * 20
    assert metrics["ray_vidray_stage_seconds_total", "decoding"] > 0


def test_cluster_files_are_valid_and_agree_with_pyproject():
    from ray.autoscaler._private.util import validate_config

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    environment, job, vms = (
        yaml.safe_load((ROOT / f"cluster/{n}.yaml").read_text()) for n in ("runtime-env", "rayjob", "aws")
    )
    dockerfile, spec = (ROOT / "cluster/Dockerfile").read_text(), job["spec"]["rayClusterSpec"]
    extra = re.search("ARG CUDA=(.*)", dockerfile)[1]
    assert environment["pip"] == project["dependencies"] + project["optional-dependencies"][extra]

    ray = next(needed for needed in map(Requirement, project["dependencies"]) if needed.name == "ray")
    assert re.search(r"ray\[default]==([\d.]+)", dockerfile)[1] == spec["rayVersion"]
    assert spec["rayVersion"] in ray.specifier
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    images = {vms["docker"]["image"], *(group["template"]["spec"]["containers"][0]["image"] for group in groups)}
    assert images == {f"vidray:{vidray.__version__}"}
    assert re.search("NVIDIA_DRIVER_CAPABILITIES=.*video", dockerfile)
    assert all((ROOT / name).exists() for line in re.findall("COPY (.*) ", dockerfile) for name in line.split())
    assert parse(["run", *job["spec"]["entrypoint"].split()[2:]])[1]["device"] == "gpu"
    assert "openssh-client" in dockerfile
    assert "--gpus all" in vms["docker"]["worker_run_options"]
    for node_type in vms["available_node_types"].values():  # Ray's own role for the head cannot hand one on
        assert {"ImageId", "IamInstanceProfile"} <= node_type["node_config"].keys()
    validate_config({"cluster_synced_files": [], **vms})
