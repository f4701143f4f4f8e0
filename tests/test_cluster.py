"""A real head and worker nodes on loopback, and the files in cluster/."""

import json
import os
import re
import shlex
import sys
import tomllib
from contextlib import contextmanager

import pytest
import yaml
from packaging.requirements import Requirement
from support.jobs import ROOT, VIDRAY, actors_in, content, run_cli, session_of, started, wait_until, write_without_ray
from support.stores import free_ports

import vidray
from vidray.cli import _parse, main
from vidray.video.gpu import find_lacks

RAY = [sys.executable, "-m", "ray.scripts.scripts"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The head, and a node with two cores. Its Python cannot import vidray unless a job brings it."""
    place, (port, dashboard_port) = tmp_path_factory.mktemp("cluster"), free_ports(2)
    (place / "vidray.py").write_text("raise ImportError('vidray is not installed on this node')")
    others = [path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path != str(ROOT)]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(place), *others]), "RAY_AUTH_MODE": "disabled"}
    script = {**env, "PYTHON": sys.executable, "PORT": str(port), "DASHBOARD_PORT": str(dashboard_port)}
    ready = "Ray runtime started"

    @contextmanager
    def running(command, variables, nodes):
        with (log := place / f"{free_ports(1)[0]}.log").open("w") as file:
            options = {"env": {**variables, "PYTHONUNBUFFERED": "1"}, "cwd": place, "stdout": file, "stderr": file}
            with started(command, **options) as process:
                wait_until(lambda: log.read_text().count(ready) == nodes, process)
                yield process

    def add_node(*options):
        common = "--block --object-store-memory 100000000 --dashboard-agent-listen-port 0 --min-worker-port 0"
        return running(
            [*RAY, "start", *common.split(), "--max-worker-port=0", f"--address={add_node.address}", *options], env, 1
        )

    add_node.address, add_node.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard_port}"
    add_node.env = {**os.environ, "RAY_AUTH_MODE": "disabled"}
    with running([ROOT / "cluster/local.sh", "--num-cpus=2", "--num-gpus=0"], script, 2) as add_node.script:
        yield add_node


def submit(cluster, inputs, output, *flags):
    """The command in the docs."""
    documented = re.search(r"^ray (job submit .*?[^\\])$", (ROOT / "docs/clusters.md").read_text(), re.M | re.S)[1]
    ours = {"http://HEAD:8265": cluster.dashboard, "s3://bucket/videos": inputs, "s3://bucket/dataset": output}
    words = [ours.get(word, word) for word in shlex.split(documented.replace("\\\n", ""))]
    with started([*RAY, *words, *flags], cwd=ROOT, env=cluster.env) as client:
        return "".join(client.communicate(timeout=300)), client.returncode


def test_ray_job_submit(cluster, folder, tmp_path):
    log, status = submit(cluster, folder, tmp_path, "--size", "32")
    assert status == 0 and "Device: cpu (the cluster has no GPU)" in log and "6 ok, 0 partial, 1 failed" in log, log
    assert main(["verify", str(tmp_path)]) == 0 and len(vidray.open(tmp_path)) == 16
    log, status = submit(cluster, folder, "relative")
    assert status != 0 and "temporary working directory" in log


def test_an_output_that_the_nodes_do_not_share_is_refused(cluster, folder, tmp_path):
    private = "/proc/self/cwd/out"  # another folder for each node
    result = run_cli("run", folder, "--output", private, "--address", cluster.address, cwd=tmp_path, env=cluster.env)
    assert result.returncode == 2 and "does not see the output" in result.stderr
    assert not (tmp_path / "out/_job/plan.json").exists()


def test_the_pool_grows_onto_a_new_node_and_a_lost_node_loses_nothing(cluster, folder, tmp_path):
    (tmp_path / "list.txt").write_text(f"{folder}/dog/5.mp4\n" * 150)
    output, nodes = tmp_path / "out", set()

    def note_nodes():
        nodes.update(json.loads(path.read_text())["node"] for path in output.glob("_job/attempts/*"))
        return nodes

    command = [*VIDRAY, "run", tmp_path / "list.txt", "--output", output, "--size", 16, "--address", cluster.address]
    with started(command, env=cluster.env) as driver:
        wait_until(note_nodes, driver)
        (first,) = actors_in(cluster.script.pid)
        first.suspend()  # so that work is left when the node joins
        with cluster("--num-cpus=2", "--num-gpus=0") as node:
            wait_until(lambda: len(note_nodes()) == 2, driver)
            for process in session_of(node.pid):
                process.suspend()
        first.resume()
        messages = driver.communicate(timeout=300)[1]
    assert driver.returncode == 0, messages
    assert content(vidray.open(output)) == content(
        write_without_ray(tmp_path / "list.txt", tmp_path / "plain", size=16)
    )


@pytest.mark.gpu
def test_a_submitted_job_uses_a_workers_gpu(cluster, folder, tmp_path):
    with cluster("--num-cpus=4", "--num-gpus=1"):
        log, status = submit(cluster, folder, tmp_path, "--cpu-decoders", "0")
    assert status == 0 and "6 nvdec" in log and main(["verify", str(tmp_path)]) == 0, log


@pytest.mark.skipif(not find_lacks(), reason="needs a machine without a GPU")
def test_a_node_whose_gpu_does_not_work_stops_the_job(cluster, folder, tmp_path):
    with cluster("--num-cpus=1", "--num-gpus=1"):
        result = run_cli("run", folder, "--output", tmp_path, "--address", cluster.address, env=cluster.env)
    assert result.returncode == 1 and "cannot be used: no NVIDIA driver" in result.stderr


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
    assert (
        re.search(r"ray\[default]==([\d.]+)", dockerfile)[1] == spec["rayVersion"]
        and spec["rayVersion"] in ray.specifier
    )
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    images = {vms["docker"]["image"], *(group["template"]["spec"]["containers"][0]["image"] for group in groups)}
    assert images == {f"vidray:{vidray.__version__}"}
    assert re.search("NVIDIA_DRIVER_CAPABILITIES=.*video", dockerfile)
    assert all((ROOT / name).exists() for line in re.findall("COPY (.*) ", dockerfile) for name in line.split())
    assert _parse(["run", *job["spec"]["entrypoint"].split()[2:]])[1]["device"] == "gpu"
    validate_config({"cluster_synced_files": [], **vms})
