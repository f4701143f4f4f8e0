"""Short notes between a driver and its actors."""

import uuid
from functools import lru_cache
from typing import Any

import ray

from .nodes import start_on, this_node


class _Notes:
    """The actor that holds them."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def put(self, key: str, value: Any) -> None:
        self._values[key] = value

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def count(self, key: str) -> int:
        self._values[key] = self._values.get(key, 0) + 1
        return int(self._values[key])

    def below(self, prefix: str, removes: bool) -> dict[str, Any]:
        keys = [key for key in self._values if key.startswith(prefix)]
        read = self._values.pop if removes else self._values.get
        return {key.removeprefix(prefix): read(key) for key in keys}


@lru_cache(1)
def _notes_of(job_id: str, node_id: str) -> Any:
    """All stores of one driver share an actor on its node, which ends with the driver.

    The handle is kept here, since an older Ray does not count those that lie in the plan of a dataset.
    """
    return start_on(node_id, _Notes, max_restarts=-1, max_task_retries=-1)


class KeyValueStore:
    """Values by key, which outlive an actor's crash. It can be sent to actors."""

    def __init__(self) -> None:
        self._notes = _notes_of(ray.get_runtime_context().get_job_id(), this_node()[0])
        self._prefix = f"{uuid.uuid4().hex}/"

    def put(self, key: str, value: Any) -> None:
        ray.get(self._notes.put.remote(self._prefix + key, value))

    def get(self, key: str) -> Any:
        """None if the key has no value."""
        return ray.get(self._notes.get.remote(self._prefix + key))

    def count(self, key: str) -> int:
        """How often this has been called with the key, this call included."""
        return int(ray.get(self._notes.count.remote(self._prefix + key)))

    def below(self, prefix: str, removes: bool = False) -> dict[str, Any]:
        """The values whose keys start so, by the rest of their keys."""
        return dict(ray.get(self._notes.below.remote(self._prefix + prefix, removes)))
