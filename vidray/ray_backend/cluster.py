"""The Ray cluster, as the driver sees it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from math import inf
from typing import TYPE_CHECKING, Any

import ray

from ..errors import BadNode, JobError, UsageError, VidrayError
from ..plan.resources import Node, Pool
from ..storage.uris import public_uri
from ..video.cuda.card import least_free_bytes
from .local import ray_session
from .nodes import addable_nodes, alive_nodes, resources_of, start_on, this_node
from .placement import Placement, has_all_gpus
from .reports import Metrics, Reports

if TYPE_CHECKING:
    from ..extract.events import Progress
    from ..inputs.disk_table import DiskTable
    from ..ledger.ledger import Ledger, Marker
    from ..plan.status import Status
    from ..plan.units import Bundle
    from ..worker.model import ModelCode
    from ..worker.unit import Job
    from .entries import SharedEntries

_WAITING_TASKS = 256
_SLIVER_OF_A_GPU = 0.001  # Ray shows a task only the card of which it claims some
_ANSWER_SECONDS = 10


class Cluster:
    """What a driver may ask of Ray. Ray Data is loaded only when units are run, since that takes a second."""

    def __init__(self, is_ours: bool) -> None:
        self.is_ours = is_ours  # started for this job, on this machine
        self._placement = Placement(may_move=is_ours or has_all_gpus())
        self._reports: Reports | None = None

    def nodes(self) -> list[Node]:
        """Without those that are set aside."""
        return [resources_of(node["Resources"]) for node in self._placement.good_nodes()]

    def set_aside(self, fault: BadNode) -> str:
        """Keep actors away from the node, or from its card. Gives the words for what is set aside."""
        self._placement = self._placement.without(fault)
        return "the node" if fault.node in self._placement.bad_nodes else f"its card {fault.card}"

    @cached_property
    def addable(self) -> list[Node] | None:
        """The workers that an autoscaler may run; None if there is one that does not tell."""
        return [] if self.is_ours else addable_nodes()

    def free_gpu_bytes(self) -> float:
        """On the fullest card that tells, and else infinity. A job's own Ray asks all; of other nodes, one each."""
        if self.is_ours:
            return least_free_bytes() or inf
        nodes = [node["NodeID"] for node in self._placement.good_nodes() if node["Resources"].get("GPU")]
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

    def share(self, entries: DiskTable, saved_in: Ledger | None) -> SharedEntries:
        from .entries import SharedEntries

        return SharedEntries(entries, saved_in)

    def run_units(
        self, job: Job, entries: SharedEntries, bundles: list[Bundle], pool: Pool, model: ModelCode | None
    ) -> Iterator[Marker]:
        from .chain import run_units

        self._reports = Reports()
        return run_units(job, entries, bundles, pool, self._placement, self._reports, model)

    def run_tasks(
        self, work: Callable[[Any], Any], items: Iterable[Any], cores: int, on_gpu: bool
    ) -> Iterator[tuple[int, Any]]:
        """Each item's number and result, as they finish. A task has so many cores, and if asked a GPU."""

        def start_task(item: Any) -> list[Any]:
            return [ray.remote(num_cpus=cores, num_gpus=int(on_gpu))(lambda item: work(item)).remote(item)]

        unsent = enumerate(items)
        running: dict[Any, int] = {}
        try:
            with ending_with_the_block(start_task) as start:
                while True:
                    # Some tasks always wait, which makes an autoscaler add nodes.
                    most = _WAITING_TASKS + int(sum(node.cores for node in self.nodes())) // cores
                    running |= {start(item): number for number, item in islice(unsent, max(most - len(running), 0))}
                    if not running:
                        return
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

        def start_task(node: str) -> list[Any]:
            return [start_on(node, lambda share: work(share), shares[node])]

        with suppress(ray.exceptions.RayError), ending_with_the_block(start_task) as start:
            for answer in list(map(start, shares)):
                with suppress(ray.exceptions.RayError):
                    yield ray.get(answer)

    def take_warnings(self) -> dict[str, str]:
        return self._reports.take_warnings() if self._reports else {}

    def live_progress(self) -> tuple[dict[int, Progress], Counter[str]]:
        return self._reports.gather() if self._reports else ({}, Counter())

    def metrics(self, output: str) -> Callable[[Status], None]:
        """A function that publishes a job's status. A job's own Ray has nothing that would serve it."""
        return (lambda status: None) if self.is_ours else Metrics(output).publish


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
    def __init__(self, start_task: Callable[[Any], list[Any]]) -> None:
        self._start_task = start_task

    def start(self, item: Any) -> list[Any]:
        return self._start_task(item)


@contextmanager
def ending_with_the_block(start_task: Callable[[Any], list[Any]]) -> Iterator[Callable[[Any], Any]]:
    """Gives a function that starts a task. Tasks that still wait or run at the block's end are ended.

    `start_task` gives its task's reference in a list, which Ray passes on as it is.

    `ray.cancel` aborts the caller's process if the task happens to answer just then, or has just answered. Ray also
    ends a task when its owner dies, so an actor owns these, and is killed.
    """
    owner = start_on(this_node()[0], _Owner, start_task)
    try:
        yield lambda item: ray.get(owner.start.remote(item))[0]
    finally:
        ray.kill(owner)
