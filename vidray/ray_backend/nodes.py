"""What a cluster's nodes have, and which ones its autoscaler can add."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..plan.resources import Node

_MOST_OF_A_TYPE = 1000
_MONITOR_START_SECONDS = 20


def alive_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def resources_of(resources: dict[str, float]) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0))


def this_node() -> tuple[str, Node]:
    own = ray.get_runtime_context().get_node_id()
    return own, next(resources_of(node["Resources"]) for node in ray.nodes() if node["NodeID"] == own)


def node_is_alive(node_id: str) -> bool:
    return any(node["NodeID"] == node_id for node in alive_nodes())


def start_on(node_id: str, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A function as a task, or a class as an actor."""
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=strategy, **options)(work).remote(*arguments)


def addable_nodes() -> list[Node] | None:
    """The workers that the autoscaler may run, or None if that cannot be learnt.

    Ray's own autoscalers tell the cluster nothing of their node types, so this reads their configuration on the head.
    """
    own = ray.get_runtime_context().get_node_id()
    head = next((node for node in alive_nodes() if "node:__internal_head__" in node["Resources"]), None)
    if not head:
        return None
    logs = Path(head["RayletSocketName"]).parents[1] / "logs"
    try:
        if head["NodeID"] == own:
            return _configured_nodes(logs)
        return ray.get(start_on(head["NodeID"], _configured_nodes, logs))  # type: ignore[no-any-return]
    except (ray.exceptions.RayError, OSError, yaml.YAMLError):
        return None


def _configured_nodes(logs: Path) -> list[Node] | None:
    config = _autoscaler_config(logs)
    if config is None:
        return None
    most = config.get("max_workers", _MOST_OF_A_TYPE)
    return [
        resources_of(kind.get("resources", {}))
        for kind in config.get("available_node_types", {}).values()
        for _ in range(min(kind.get("max_workers", most), most, _MOST_OF_A_TYPE))
    ]


def _autoscaler_config(logs: Path) -> dict[str, Any] | None:
    """Empty if there is no autoscaler, and None under KubeRay, whose own runs in another container."""
    if not (logs / "monitor.err").exists():
        return None if os.environ.get("RAY_CLUSTER_NAME") else {}
    path = re.search(r"--autoscaling-config=([^']+)'", _monitor_command(logs))
    return dict(yaml.safe_load(Path(path[1]).expanduser().read_text())) if path else {}


def _monitor_command(logs: Path) -> str:
    """Ray's monitor logs its command line as it starts, which on a new cluster takes it a moment."""
    deadline = time.monotonic() + _MONITOR_START_SECONDS
    while time.monotonic() < deadline:
        for log in logs.glob("monitor.log*"):
            with log.open(errors="replace") as lines:
                command = next((line for line in lines if "Monitor started with command" in line), None)
            if command:
                return command
        time.sleep(0.2)
    raise TimeoutError
