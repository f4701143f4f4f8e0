"""Spread the readers of `read_clips` over all cards of their nodes.

They claim half of the GPUs, and Ray fills one card before it takes the next, which would leave half of the NVDEC
engines idle. So each reader moves itself to the card whose turn it is.
"""

import os
from itertools import count

import ray

from . import private
from .nodes import this_node


def are_all_unclaimed() -> bool:
    """Only then may readers use a card that they have not claimed."""
    return bool(ray.available_resources().get("GPU") == ray.cluster_resources().get("GPU"))


def take_next_card(board: private.Board) -> None:
    """Before CUDA starts in this process."""
    node_id, node = this_node()
    cards = private.node_cards(int(node.gpus))
    if len(cards) > 1:
        turn = next(turn for turn in count() if board.put_first(f"card/{node_id}/{turn}", "taken"))
        os.environ["CUDA_VISIBLE_DEVICES"] = cards[turn % len(cards)]
