"""Reach Ray, and learn what the cluster can do for this job."""

import os
import socket
import sys
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ..errors import JobError, UsageError
from ..inputs.table import Inputs
from ..ledger.lease import Claim
from ..settings import Running
from ..storage.uris import protocol_of
from ..video.cuda.device import choose_device
from ..words import counted

if TYPE_CHECKING:
    from ..ray_backend.cluster import Cluster

_CONNECT_SECONDS = 20


def _address(asked: str | None) -> str | None:
    """Where Ray will be sought, or None if the caller has started it."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return None
    return asked or os.environ.get("RAY_ADDRESS") or "local"


def joins_cluster(address: str | None) -> bool:
    return _address(address) != "local"


def require_local_device(running: Running) -> None:
    """A job that starts its own Ray needs its device on this machine, which is quick to check."""
    if not joins_cluster(running.address):
        choose_device(running.device)


def connect(address: str | None, stay: bool = False, moves_clips: bool = False) -> "AbstractContextManager[Cluster]":
    _require_listener(_address(address) or "")
    from ..ray_backend import cluster

    return cluster.connect(address, stay, moves_clips)


def _require_listener(address: str) -> None:
    """Ray itself would try a dead address for minutes."""
    if ":" in address and "://" not in address:
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        except (OSError, ValueError, OverflowError) as error:
            raise JobError(f"cannot reach Ray at {address}: {error}") from None


def cluster_device(cluster: "Cluster", asked: str) -> tuple[str, str]:
    nodes = cluster.nodes()
    gpus = int(sum(node.gpus for node in nodes))
    can_add = any(node.gpus for node in cluster.addable or ())
    is_this_machine = len(nodes) == 1 and not can_add
    if asked == "cpu" or (is_this_machine and (gpus or cluster.is_ours)):
        device, why = choose_device(asked)
        if device == "gpu" and not gpus:
            raise UsageError("CUDA finds a GPU, and Ray does not; start Ray with --num-gpus, and pass --address auto")
        return device, why
    if gpus:
        return "gpu", f"the cluster has {counted(gpus, 'GPU')}"
    if can_add:
        return "gpu", "the cluster has 0 GPUs and can add some"
    if asked == "gpu" and cluster.addable is None:
        return "gpu", "as asked; the cluster has none yet, so the job waits for its autoscaler"
    if asked == "gpu":
        raise UsageError("--device gpu cannot be used: the cluster has no GPU, and its autoscaler can add none")
    return "cpu", "the cluster has no GPU"


def require_shared_paths(cluster: "Cluster", claim: Claim, inputs: Inputs, device: str) -> None:
    def require(what: str, path: str) -> None:
        node = cluster.node_without(path, device == "gpu")
        if node:
            raise UsageError(f"node {node} does not see {what}; use a shared file system or a store")

    if claim.output.is_local:
        require(f"the output {claim.output}", claim.file.uri)
    sources = inputs.entries.parts[0]["source"][:100].to_pylist()
    source = next((path for path in sources if protocol_of(path) == "file" and os.path.exists(path)), None)
    if source:
        require(f"the input {source}", source)
