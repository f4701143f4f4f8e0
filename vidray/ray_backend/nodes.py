"""What a cluster's nodes have, and which ones its autoscaler can add."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..plan.resources import Node
from . import private

_MOST_OF_A_TYPE = 1000


def alive_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def resources_of(resources: dict[str, float]) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0))


def this_node() -> tuple[str, Node]:
    own = ray.get_runtime_context().get_node_id()
    return own, next(resources_of(node["Resources"]) for node in ray.nodes() if node["NodeID"] == own)


def node_is_alive(node_id: str) -> bool:
    return any(node["NodeID"] == node_id for node in alive_nodes())


def start_on(node_id: str, work: Callable[..., Any], *arguments: Any) -> Any:
    """A function as a task, or a class as an actor."""
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=strategy)(work).remote(*arguments)


def addable_nodes() -> list[Node] | None:
    """The workers that the autoscaler may run, or None if that cannot be learnt.

    Ray's own autoscalers tell the cluster nothing of their node types, so this reads their configuration on the head.
    """
    own = ray.get_runtime_context().get_node_id()
    if not (head := next((node for node in alive_nodes() if "node:__internal_head__" in node["Resources"]), None)):
        return None
    session = str(Path(head["RayletSocketName"]).parents[1])
    try:
        return (
            _configured(session) if head["NodeID"] == own else ray.get(start_on(head["NodeID"], _configured, session))
        )
    except (ray.exceptions.RayError, OSError, yaml.YAMLError):
        return None


def _configured(session_folder: str) -> list[Node] | None:
    if (config := _autoscaler_config(session_folder)) is None:
        return None
    most = config.get("max_workers", _MOST_OF_A_TYPE)
    return [
        resources_of(kind.get("resources", {}))
        for kind in config.get("available_node_types", {}).values()
        for _ in range(min(kind.get("max_workers", most), most, _MOST_OF_A_TYPE))
    ]


def _autoscaler_config(session_folder: str) -> dict[str, Any] | None:
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        flags = dict(word.partition("=")[::2] for word in words)
        is_monitor = any(word.endswith("/monitor.py") for word in words)
        if is_monitor and flags.get("--logs-dir", "").startswith(session_folder):
            if not (path := flags.get("--autoscaling-config")):
                return {}
            return dict(yaml.safe_load(Path(process.cwd(), os.path.expanduser(path)).read_text()))
    name = os.environ.get("RAY_CLUSTER_NAME")  # KubeRay's autoscaler runs in a container of its own
    return private.kuberay_config(name) if name else {}
