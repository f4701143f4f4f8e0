"""Every touch of Ray's private parts. Each is optional: where a release lacks the part, the job is still right."""

import inspect
import pkgutil
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray

_NODE = "ray._private.node:Node"
_SERVICES = "ray._private.services"
_DASHBOARD_AGENT_FLAG = "--dashboard_agent_command="
_DASHBOARD_AGENT_PORTS = ("METRICS_AGENT_PORT_NAME", "METRICS_EXPORT_PORT_NAME", "DASHBOARD_AGENT_LISTEN_PORT_NAME")
# The raylet insists on a process, and ends when that does. Its own end closes the process's input.
_IDLE_AGENT = '/bin/sh -c "read nothing" idle-agent'
_UNUSED_PORT = -1  # as the agent of a minimal Ray writes
_STATISTICS = "ray.data._internal.stats:_StatsManager"
_FETCHERS = ("ray.data._internal.block_batching", "ray.data._internal.util")
_EXECUTOR = "ray.data._internal.execution.streaming_executor"
_ACTOR_POOL = "ray.data._internal.execution.operators.actor_pool_map_operator"
_EXECUTOR_SECONDS = 30
_FETCHER_SECONDS = 2
# Ray's core ignores a variable that it does not know.
NO_METRICS = {"RAY_enable_metrics_collection": "0", "RAY_event_stats": "0", "RAY_task_events_report_interval_ms": "0"}
QUICK_START = {
    "RAY_enable_worker_prestart": "1",  # with the raylet, and not only once the driver has joined it
    # The raylet may be quicker than its own object store, and would then try again only after a second.
    "RAY_raylet_client_connect_timeout_milliseconds": "50",
    "RAY_raylet_client_num_connect_attempts": "200",
}
_CONTEXT = {
    "execution_no_progress_timeout_s": -1,  # one long video is no fault, and actors watch for hangs themselves
    "max_consecutive_actor_init_deaths": 10,  # a node may go while its actors start
    "actor_pool_util_upscaling_threshold": 0.99,  # no queue forms in an actor
}


def _find(path: str) -> Any:
    with suppress(ImportError, AttributeError):
        return pkgutil.resolve_name(path)
    return None


@contextmanager
def _replaced(owner_path: str, **parts: Any) -> Iterator[bool]:
    """Replace those of the parts that exist, and say whether all did."""
    owner = _find(owner_path)
    present = {name: part for name, part in parts.items() if hasattr(owner, name)}
    with ExitStack() as restore:
        for name, part in present.items():
            restore.callback(setattr, owner, name, inspect.getattr_static(owner, name))
            setattr(owner, name, part)
        yield len(present) == len(parts)


def _skip(*_arguments: object, **_options: object) -> None:
    pass


@contextmanager
def without_dashboard() -> Iterator[bool]:
    """Its process starts even when it is switched off, and asks cloud metadata addresses who hosts it."""
    with _replaced(_NODE, start_api_server=_skip) as is_gone:
        yield is_gone


@contextmanager
def without_monitors() -> Iterator[None]:
    """The autoscaler and the log relay cost a local job seconds, and serve nobody."""
    with _replaced(_NODE, start_monitor=_skip, start_log_monitor=_skip):
        yield


@contextmanager
def without_waiting_for_agents() -> Iterator[None]:
    """The raylet starts no worker until two agents have written down their ports, which takes them a second or two.

    One serves only the dashboard and metrics, and is left out. The other sets up runtime environments, and gets its
    port from here.
    """
    start_raylet = _find(f"{_NODE}.start_raylet")
    start_process = _find(f"{_SERVICES}:start_ray_process")
    persist_port = _find("ray._raylet:persist_port")
    port_names = [_find(f"ray._raylet:{name}") for name in _DASHBOARD_AGENT_PORTS]
    if not all((start_raylet, start_process, persist_port, *port_names)):
        yield
        return

    def start_with_known_ports(node: Any, *arguments: Any, **options: Any) -> None:
        for name in port_names:
            persist_port(node.get_session_dir_path(), node.node_id, name, _UNUSED_PORT)
        node._ray_params.runtime_env_agent_port = reserved.getsockname()[1]
        start_raylet(node, *arguments, **options)

    def start_without_dashboard_agent(command: list[str], *arguments: Any, **options: Any) -> Any:
        idle_agent = _DASHBOARD_AGENT_FLAG + _IDLE_AGENT
        command = [idle_agent if word.startswith(_DASHBOARD_AGENT_FLAG) else word for word in command]
        return start_process(command, *arguments, **options)

    with (
        socket.socket() as reserved,
        _replaced(_NODE, start_raylet=start_with_known_ports),
        _replaced(_SERVICES, start_ray_process=start_without_dashboard_agent),
        # It imports all that the dashboard needs, only to choose a flag for that agent.
        _replaced("ray._private.utils", get_dashboard_dependency_error=_skip),
    ):
        # It never listens, so the agent can bind the same port. Meanwhile the system gives it to nobody else.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("", 0))
        yield


@contextmanager
def while_the_raylet_starts(work: Callable[[], object]) -> Iterator[None]:
    """Have `ray.init` call this, in the second or two for which it would only wait."""
    start_raylet = _find(f"{_NODE}.start_raylet")

    def start_and_work(*arguments: Any, **options: Any) -> None:
        start_raylet(*arguments, **options)
        work()

    with _replaced(_NODE, start_raylet=start_and_work):
        yield


@contextmanager
def without_helper_actors() -> Iterator[None]:
    """Ray Data starts three, each a new interpreter, for statistics, autoscaling and the actors' nodes.

    A local job has one node that cannot grow, and nobody reads its statistics.
    """
    new_id = staticmethod(lambda: uuid.uuid4().hex)
    reports = ("register_dataset_to_stats_actor", "update_execution_metrics", "update_iteration_metrics")
    ids = dict.fromkeys(("gen_dataset_id_from_stats_actor", "get_dataset_id_from_stats_actor"), new_id)
    with ExitStack() as replaced:
        replaced.enter_context(_replaced(_STATISTICS, **ids, **dict.fromkeys(reports, _skip)))
        if _FixedCluster.is_all_that_ray_asks():
            replaced.enter_context(_replaced(_EXECUTOR, create_cluster_autoscaler=_FixedCluster))
        if _find(f"{_ACTOR_POOL}:get_actor_locations"):
            no_tracker = partial(SimpleNamespace, update_actor_location=SimpleNamespace(remote=_skip))
            parts = {"get_or_create_actor_location_tracker": no_tracker, "get_actor_locations": lambda ids: {}}
            replaced.enter_context(_replaced(_ACTOR_POOL, **parts))
        yield


class _FixedCluster:
    """In the place of Ray Data's autoscaler."""

    def __init__(self, *_arguments: object, **_options: object) -> None:
        self._resources = _find("ray.data:ExecutionResources").from_resource_dict(ray.cluster_resources())

    @classmethod
    def is_all_that_ray_asks(cls) -> bool:
        asked = _find("ray.data._internal.cluster_autoscaler:ClusterAutoscaler.__abstractmethods__")
        return bool(asked) and all(hasattr(cls, name) for name in asked)

    def get_total_resources(self) -> Any:
        return self._resources

    try_trigger_scaling = on_executor_shutdown = _skip


@contextmanager
def without_sigterm_handlers() -> Iterator[None]:
    """Ray would put in two of its own: one exits, and one aborts after 3 s."""
    with (
        _replaced("ray._private.utils", set_sigterm_handler=_skip),
        _replaced("ray._private.ray_constants", RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True),
    ):
        yield


@contextmanager
def ending_at_once(before: Callable[[int], None]) -> Iterator[None]:
    """Have a shutdown call `before` with the id of each process that Ray started, and then kill it without grace."""
    kill_all = _find(f"{_NODE}.kill_all_processes")

    def kill(node: Any, **_: object) -> None:
        for _kind, process in getattr(node, "live_processes", list)():
            before(process.pid)
        kill_all(node, check_alive=False)

    with _replaced(_NODE, kill_all_processes=kill):
        yield


def end_executors() -> None:
    """Ray Data waits only 2 s for its thread. One that finds Ray gone ends the driver, or starts another Ray."""
    executor = _find(f"{_EXECUTOR}:StreamingExecutor")
    threads: list[Any] = [thread for thread in threading.enumerate() if executor and isinstance(thread, executor)]
    for thread in threads:
        with suppress(TypeError, AttributeError):
            thread.shutdown(force=False)
        thread.join(_EXECUTOR_SECONDS)
    for thread in threading.enumerate():  # those that fetched its batches notice the end only on their next look
        module = getattr(getattr(thread, "_target", None), "__module__", None) or ""
        if module.startswith(_FETCHERS) and thread.name != "Prefetcher":  # which sleeps for good
            thread.join(_FETCHER_SECONDS)


def tune(context: Any) -> None:
    for owner in (context, getattr(context, "autoscaling_config", None)):
        for name, value in _CONTEXT.items():
            if hasattr(owner, name):
                setattr(owner, name, value)


def execution_name(context: Any) -> str:
    """Differs between two executions of one dataset."""
    return str(getattr(context, "dataset_logger_id", ""))


def node_cards(count: int) -> list[str]:
    """CUDA's names for the cards of a node on which Ray has so many, or none if that cannot be learnt."""
    visible = _find("ray._private.worker:global_worker.original_visible_accelerator_ids")
    if visible is None:
        return []
    return list(visible.get("GPU") or map(str, range(count)))[:count]


def kuberay_config(cluster_name: str) -> dict[str, Any] | None:
    """What KubeRay's autoscaler works from. Only the head's pod may ask."""
    with suppress(Exception):  # whatever Kubernetes answers, the configuration is then unknown
        namespace = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace").read_text().strip()
        producer = _find("ray.autoscaler._private.kuberay.autoscaling_config:AutoscalingConfigProducer")
        return dict(producer(cluster_name, namespace)())
    return None


class Board:
    """Short notes between a driver and its actors, in Ray's key-value store. Without that, nothing is ever found."""

    def __init__(self) -> None:
        self._prefix = f"vidray/{uuid.uuid4().hex}/"

    def put(self, key: str, text: str) -> None:
        self._call("put", key, text)

    def put_first(self, key: str, text: str) -> bool:
        """Unless the key has a text already. Says whether this call was the first."""
        return not self._call("put", key, text, False)

    def get(self, key: str) -> str | None:
        return (self._call("get", key) or b"").decode() or None

    def keys(self, prefix: str) -> list[str]:
        return [key.decode().removeprefix(self._prefix) for key in self._call("list", prefix) or ()]

    def remove(self, key: str) -> None:
        self._call("del", key)

    def _call(self, verb: str, key: str, *more: Any) -> Any:
        return (_find(f"ray.experimental.internal_kv:_internal_kv_{verb}") or _skip)(self._prefix + key, *more)
