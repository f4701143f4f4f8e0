"""A head without cores or GPUs, and worker nodes, on this machine's loopback. Ctrl-C stops them, and no other Ray."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this keeps Ray on loopback
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
# A job's `python` must be this one, even from a virtual environment that is not activated.
os.environ["PATH"] = os.pathsep.join((os.path.dirname(sys.executable), os.environ.get("PATH", "")))

from ray.cluster_utils import Cluster


@contextmanager
def local_head(dashboard_port: int) -> Iterator[Cluster]:
    head = {
        "num_cpus": 0,
        "include_dashboard": True,
        "dashboard_port": dashboard_port,
        "dashboard_agent_listen_port": 0,
    }
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        yield cluster
    finally:
        cluster.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--cores", type=int, default=os.cpu_count(), help="for each node")
    parser.add_argument("--gpus", type=int, default=0, help="for each node")
    parser.add_argument("--dashboard-port", type=int, default=8265)
    options = parser.parse_args()
    with suppress(KeyboardInterrupt), local_head(options.dashboard_port) as cluster:
        for _ in range(options.nodes):
            cluster.add_node(num_cpus=options.cores, num_gpus=options.gpus)
        print(f"RAY_AUTH_MODE=token ray job submit --address http://{cluster.webui_url} ...", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
