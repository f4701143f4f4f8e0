"""The Ray cluster, as the driver sees it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

import ray

from ..errors import JobError, UsageError, VidrayError
from ..plan.resources import Node, Pool
from ..storage.uris import public_uri
from ..video.cuda.card import least_free_bytes
from .local import ray_session
from .nodes import addable_nodes, alive_nodes, resources_of, start_on, this_node
from .store import KeyValueStore

if TYPE_CHECKING:
    from ..extract.events import Progress
    from ..ledger.ledger import Marker
    from ..worker.model import ModelCode
    from ..worker.unit import Job
    from .pool import Bundle

_SLIVER_OF_A_GPU = 0.001  # Ray shows a task only the card of which it claims some
_ANSWER_SECONDS = 10


class Cluster:
    """What a driver may ask of Ray. Ray Data is loaded only when units are run, since that takes a second."""

    def __init__(self, is_ours: bool) -> None:
        self.is_ours = is_ours  # started for this job, on this machine

    def nodes(self) -> list[Node]:
        return [resources_of(node["Resources"]) for node in alive_nodes()]

    @cached_property
    def addable(self) -> list[Node] | None:
        """The workers that an autoscaler may run; None if there is one that does not tell."""
        return [] if self.is_ours else addable_nodes()

    def free_gpu_bytes(self) -> float:
        """On the fullest card that tells, and else infinity. A job's own Ray asks all; of other nodes, one each."""
        if self.is_ours:
            return least_free_bytes() or inf
        nodes = [node["NodeID"] for node in alive_nodes() if node["Resources"].get("GPU")]
        questions = [start_on(node, least_free_bytes, num_gpus=_SLIVER_OF_A_GPU, max_calls=1) for node in nodes]
        # A late question is left to run. It is brief, and `ray.cancel` is not safe: see below.
        answered, _ = ray.wait(questions, num_returns=len(questions), timeout=_ANSWER_SECONDS)
        try:
            return min(filter(None, ray.get(answered)), default=inf)
        except ray.exceptions.RayError:
            return inf

    def node_without(self, path: str, on_gpu: bool) -> str | None:
        """The address of a node that could run actors and does not see this local path."""
        own = ray.get_runtime_context().get_node_id()
        others = [n for n in alive_nodes() if n["NodeID"] != own and n["Resources"].get("GPU" if on_gpu else "CPU")]
        for node, answer in [(node, start_on(node["NodeID"], lambda: os.path.exists(path))) for node in others]:
            try:
                if not ray.get(answer):
                    return str(node["NodeManagerAddress"])
            except ray.exceptions.RayError:  # a node that is going away will run no actor
                continue
        return None

    def run_units(self, job: Job, bundles: Iterable[Bundle], pool: Pool, model: ModelCode | None) -> Iterator[Marker]:
        self._store = KeyValueStore()  # its process starts while Ray Data loads
        from .chain import run_units

        return run_units(job, bundles, pool, self._store, model)

    def run_tasks(
        self, work: Callable[[Any], Any], items: list[Any], cores: int, on_gpu: bool
    ) -> Iterator[tuple[int, Any]]:
        """Each item's number and result, as they finish. A task has so many cores, and if asked a GPU."""

        def start_tasks() -> list[Any]:
            task = ray.remote(num_cpus=cores, num_gpus=int(on_gpu))(lambda item: work(item))
            return [task.remote(item) for item in items]

        try:
            with ending_with_the_block(start_tasks) as tasks:
                running = {task: number for number, task in enumerate(tasks)}
                while running:
                    (done,), _ = ray.wait(list(running))
                    yield running.pop(done), ray.get(done)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            raise JobError(
                str(cause) if isinstance(cause, VidrayError) else f"Ray could not run a task: {error}"
            ) from None

    def share_out(self, work: Callable[[list[Any]], Any], items: list[Any]) -> Iterator[Any]:
        """What `work` gives for a share of the items, on each node with cores. A node that is lost gives nothing."""
        nodes = [node["NodeID"] for node in alive_nodes() if node["Resources"].get("CPU")][: len(items)]
        shares = {node: items[first :: len(nodes)] for first, node in enumerate(nodes)}

        def start_tasks() -> list[Any]:
            return [start_on(node, lambda share: work(share), share) for node, share in shares.items()]

        with suppress(ray.exceptions.RayError), ending_with_the_block(start_tasks) as answers:
            for answer in answers:
                with suppress(ray.exceptions.RayError):
                    yield ray.get(answer)

    def take_warnings(self) -> dict[str, str]:
        from .unit_actor import take_warnings

        return take_warnings(self._store)

    def live_progress(self) -> dict[int, Progress]:
        from .unit_actor import live_progress

        return live_progress(self._store)


@contextmanager
def connect(address: str | None, stay: bool = False, moves_clips: bool = False) -> Iterator[Cluster]:
    """Use the caller's Ray if there is one, and leave it running. With `stay`, a Ray started here is left too."""
    if ray.is_initialized():
        yield Cluster(is_ours=False)
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if "://" in address:
        raise UsageError(
            f"--address takes HOST:PORT or auto, not {public_uri(address)}; from afar, use `ray job submit`"
        )
    with ray_session(address, stay, moves_clips):
        yield Cluster(is_ours=address == "local")


class _Owner:
    def start(self, start_tasks: Callable[[], list[Any]]) -> list[Any]:
        return start_tasks()


@contextmanager
def ending_with_the_block(start_tasks: Callable[[], list[Any]]) -> Iterator[list[Any]]:
    """The references that `start_tasks` returns. Tasks that still wait or run at the block's end are ended.

    `ray.cancel` aborts the caller's process if the task happens to answer just then, or has just answered. Ray also
    ends a task when its owner dies, so an actor owns these, and is killed.
    """
    owner = start_on(this_node()[0], _Owner)
    try:
        yield ray.get(owner.start.remote(start_tasks))
    finally:
        ray.kill(owner)
