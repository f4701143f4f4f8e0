"""Start Ray tasks so that they can be ended at any moment.

`ray.cancel` aborts the caller's process if the task happens to answer just then, or has just answered. Ray also ends
a task when its owner dies, so an actor owns these, and is killed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from .nodes import start_on, this_node


class _Owner:
    def start(self, start_tasks: Callable[[], list[Any]]) -> list[Any]:
        return start_tasks()


@contextmanager
def ending_with_the_block(start_tasks: Callable[[], list[Any]]) -> Iterator[list[Any]]:
    """The references that `start_tasks` returns. Tasks that still wait or run at the block's end are ended."""
    owner = start_on(this_node()[0], _Owner)
    try:
        yield ray.get(owner.start.remote(start_tasks))
    finally:
        ray.kill(owner)
