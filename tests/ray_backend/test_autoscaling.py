"""Ray's own autoscaler, which starts its worker nodes on this machine. Their GPUs are only declared."""

import json
import os
import secrets
import signal
import sys
import tempfile

import pytest
import yaml
from support.jobs import ROOT, VIDRAY, actors_among, session_of, started, wait_until
from support.stores import free_ports

pytestmark = pytest.mark.ray

# The real job, on actors that note the card that Ray gave them and then decode on the CPU.
DECLARED_GPUS = """
import os, pathlib, sys, time
import ray
from vidray.cli import main
from vidray.ray_backend import chain

notes = sys.argv.pop()

class UnitActor(chain.UnitActor):
    def __init__(self, job, entries, pool, *others):
        from dataclasses import replace
        super().__init__(job, entries, replace(pool, gpus=0), *others)

    def __call__(self, batch):
        pathlib.Path(notes, f"{ray.get_runtime_context().get_node_id()} {ray.get_gpu_ids()}").touch()
        while len(os.listdir(notes)) < 4:  # as a unit that takes longer than a node's start
            time.sleep(0.1)
        return super().__call__(batch)

chain.UnitActor = UnitActor
sys.exit(main())
"""
# Four readers of `read_clips`, which together claim half of a node's two cards. Then a card goes bad.
READERS = """
import os, sys
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from vidray.errors import BadNode
from vidray.plan.resources import Pool
from vidray.ray_backend.placement import Placement
from vidray.ray_backend.store import KeyValueStore

ray.init(sys.argv[1], logging_level="ERROR")

@ray.remote(num_cpus=0, num_gpus=0.25)
class Reader:
    def card(self, placement, store):
        return placement.take_card(Pool(4, 4, cores=0, gpus=0.5, share=0.5), store)

node = next(node["NodeID"] for node in ray.nodes() if node["Resources"].get("GPU"))
readers = [Reader.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote() for _ in range(4)]
store, placement = KeyValueStore(), Placement(may_move=True)
for _ in range(2):
    print(*sorted(ray.get([reader.card.remote(placement, store) for reader in readers])))
    placement = placement.without(BadNode("it is broken", node, "0"))
print(placement.bad_nodes == (node,))
"""


@pytest.fixture(scope="module")
def token():
    """Unlike ray.init, `ray start` makes no token of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        yield


@pytest.fixture(scope="module")
def head(token, tmp_path_factory):
    place, (port,) = tmp_path_factory.mktemp("autoscaler"), free_ports(1)
    worker = {"CPU": 2, "GPU": 2, "object_store_memory": 100 << 20}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": {
            "type": "fake_multinode",
            "gcs_address": f"127.0.0.1:{port}",
            **dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True),
        },
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "head_node_type": "ray.head.default",
        "idle_timeout_minutes": 10,
        "auth": {},
        "file_mounts": {},
        **{f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")},
        **{name: [] for name in ("head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files")},
    }
    (place / "cluster.yaml").write_text(yaml.safe_dump(config))
    start = [
        sys.executable,
        "-m",
        "ray.scripts.scripts",
        "start",
        "--head",
        "--block",
        f"--port={port}",
        "--num-cpus=0",
    ]
    start += ["--include-dashboard=false", f"--object-store-memory={100 << 20}", "--disable-usage-stats"]
    env = {**os.environ, "RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    with tempfile.TemporaryDirectory() as sockets, (place / "log").open("w") as log:
        start += [f"--autoscaling-config={place}/cluster.yaml", f"--temp-dir={sockets}"]
        with started(start, env=env, stdout=log, stderr=log, cwd=ROOT) as process:
            wait_until(lambda: "--block" in (place / "log").read_text(), process)
            process.address = f"127.0.0.1:{port}"
            yield process


def test_a_small_job_chooses_the_gpu_has_nodes_added_and_uses_every_card(head, folder, tmp_path):
    (tmp_path / "list.txt").write_text(f"{folder}/cat/0.mp4\n" * 8)
    (tmp_path / "cards").mkdir()
    flags = ["--output", tmp_path / "out", "--size", 8, "--address", head.address, tmp_path / "cards"]
    with started([sys.executable, "-c", DECLARED_GPUS, "run", tmp_path / "list.txt", *flags]) as driver:
        output, messages = driver.communicate(timeout=240)
    assert driver.returncode == 0, messages
    assert "8 ok" in output, messages
    assert "Device: gpu (the cluster has 0 GPUs and can add some)" in messages
    assert len(list((tmp_path / "cards").iterdir())) == 4

    with started([sys.executable, "-c", READERS, head.address]) as driver:
        output, messages = driver.communicate(timeout=240)
    assert output.splitlines()[-3:] == ["0 0 1 1", "1 1 1 1", "True"], messages


def test_cpu_actors_fit_small_nodes_and_a_stop_ends_them_in_mid_unit(head, folder, tmp_path):
    (tmp_path / "list.txt").write_text(f"{folder}/dog/5.mp4\n")
    slow = ["--size", 3000, "--interpolation", "lanczos", "--no-antialias", "--color", "gray", "--device", "cpu"]
    with started(
        [*VIDRAY, "run", tmp_path / "list.txt", "--output", tmp_path / "out", "--address", head.address, *slow]
    ) as driver:
        wait_until(
            lambda: list(tmp_path.glob("out/_job/staging/*")) and list(tmp_path.glob("out/_job/attempts/*")), driver
        )
        (actor,) = actors_among(session_of(head.pid))
        driver.send_signal(signal.SIGTERM)
        wait_until(lambda: not actors_among([actor]), seconds=5)
        assert "run the same command again" in driver.communicate(timeout=60)[1]
    assert not list(tmp_path.glob("out/tensors/*"))
    assert json.loads((tmp_path / "out/_job/plan.json").read_text())["device"] == "cpu"
