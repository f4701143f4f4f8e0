"""Which nodes and cards a pool's actors may use."""

import os
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import psutil
import ray

from ..errors import BadNode
from ..plan.resources import Pool
from .nodes import alive_nodes, node_is_alive, start_on, this_node
from .store import KeyValueStore

_IMPORT_SECONDS = 120


def has_all_gpus() -> bool:
    """Whether nobody else has claimed any."""
    return bool(ray.available_resources().get("GPU") == ray.cluster_resources().get("GPU"))


@dataclass(frozen=True)
class Placement:
    """Ray can be told to avoid a node, but not a card. So an actor may move from the card that Ray gave it."""

    may_move: bool  # only where that takes no card from another job
    bad_nodes: tuple[str, ...] = ()
    bad_cards: tuple[tuple[str, str], ...] = ()  # each with its node

    def good_nodes(self) -> list[dict[str, Any]]:
        return [node for node in alive_nodes() if node["NodeID"] not in self.bad_nodes]

    def without(self, fault: BadNode) -> "Placement":
        """A node's second fault is taken for the whole node's."""
        gpus = sum(node["Resources"].get("GPU", 0) for node in alive_nodes() if node["NodeID"] == fault.node)
        if fault.card and gpus > 1 and self.may_move and fault.node not in dict(self.bad_cards):
            return replace(self, bad_cards=(*self.bad_cards, (fault.node, fault.card)))
        return replace(self, bad_nodes=(*self.bad_nodes, fault.node))

    def take_card(self, pool: Pool, store: KeyValueStore) -> str:
        """In an actor, before CUDA starts. Gives its card, or no text for a pool on the cores.

        Ray fills one card before it takes the next. So where actors do not claim all of a node's cards, they take
        them in turn. Else some of the NVDEC engines would stand idle.
        """
        if not pool.gpus:
            return ""
        node_id, node = this_node()
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        claims_a_part = pool.share < 1 or pool.fitted_to(node).gpus > pool.gpus
        if node.gpus > 1 and self.may_move and (claims_a_part or (node_id, card) in self.bad_cards):
            # Ray has narrowed this process's variable to one card. Its parent, the raylet, has the node's.
            visible = psutil.Process(os.getppid()).environ().get("CUDA_VISIBLE_DEVICES")
            cards = visible.split(",") if visible else list(map(str, range(int(node.gpus))))
            good = [own for own in cards[: int(node.gpus)] if (node_id, own) not in self.bad_cards]
            key = f"turn/{node_id}/{ray.get_runtime_context().get_actor_id()}"  # a restart keeps its card
            turn = store.get(key) or store.count(f"turns/{node_id}")
            store.put(key, turn)
            card = os.environ["CUDA_VISIBLE_DEVICES"] = good[turn % len(good)]
        return card

    def require_vidray_on_nodes(self, on_gpu: bool) -> None:
        """On a node that lacks a package, an actor dies before it can say so."""
        nodes = [node for node in self.good_nodes() if node["Resources"].get("GPU" if on_gpu else "CPU")]
        answers = [start_on(node["NodeID"], lambda: bool(import_module("vidray.worker.unit"))) for node in nodes]
        for node, answer in zip(nodes, answers, strict=True):
            try:
                ray.get(answer, timeout=_IMPORT_SECONDS)
            except ray.exceptions.RayError as error:
                if node_is_alive(node["NodeID"]):
                    cause = str(error).strip().splitlines()[-1]
                    raise BadNode(
                        f"node {node['NodeManagerAddress']} cannot load vidray: {cause}", node["NodeID"]
                    ) from None
