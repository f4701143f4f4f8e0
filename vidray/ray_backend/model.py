"""One process for the model on each GPU, or on each node without one.

An actor ends with the process that made it. So a registry beside the driver makes them, and not the decoding actors,
which may crash.

Calls reach a process through its queue, which lets the oldest work unit's go first. Behind a slow model, a few units
then finish at a time, and a stop loses little.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
import ray.cloudpickle

from ..clip import Clip
from ..errors import JobError, UsageError
from ..format.schema import Fields
from ..settings import StoredSettings
from ..worker.model import LoadedModel, ModelCode, Result
from ..worker.supervision import end_with_parent
from .call_queue import CallQueue
from .nodes import start_on, this_node

_NODE_END_SECONDS = 3


@contextmanager
def model_registry(code: ModelCode | None, settings: StoredSettings, fields: Fields | None) -> Iterator[Any]:
    """`fields` are those that the model has given in earlier runs."""
    if not code:
        yield None
        return
    try:
        pickled = ray.cloudpickle.dumps(code)
    except Exception as error:
        advice = "put it in a module or a file of its own"
        raise UsageError(f"the class {code.name} cannot be sent to the actors ({error}); {advice}") from None
    recipe = (pickled, list(map(os.path.abspath, sys.path)), settings)
    registry = start_on(this_node()[0], ModelRegistry, recipe, code.concurrency, code.on_gpu, fields)
    try:
        yield registry
    finally:
        ray.kill(registry)


class ModelCaller:
    """In a decoding actor. The model starts to load at once."""

    def __init__(self, registry: Any, card: str) -> None:
        self._process, self._queue = ray.get(registry.process_for.remote(this_node()[0], card, registry))
        self._loading = self._process.failure.remote()

    def __call__(self, clips: list[Clip], unit_started: float) -> Result:
        sources = ", ".join(dict.fromkeys(clip.source for clip in clips))
        # In a list, a reference reaches the queue as it is, and the frames are not copied there.
        result: Result = self._answer(
            self._queue.call.remote(unit_started, [ray.put(clips)]), f"on or before {sources}"
        )
        return result

    def wait_until_loaded(self) -> None:
        self._answer(self._loading, "while it was loaded")

    def _answer(self, question: Any, when: str) -> Any:
        try:
            answer = ray.get(question)
        except ray.exceptions.RayError as error:
            # If it is the node that ends, this process goes too, and Ray retries its units.
            time.sleep(_NODE_END_SECONDS)
            advice = "if memory ran out, lower --batch-size"
            raise JobError(f"the model's process died ({type(error).__name__}) {when}; {advice}") from None
        if isinstance(answer, JobError):
            raise answer
        return answer


class ModelRegistry:
    """The actor that starts the model's processes, and holds the fields on which they must agree."""

    def __init__(self, recipe: tuple[Any, ...], concurrency: int, on_gpu: bool, fields: Fields | None) -> None:
        self._recipe = recipe
        self._concurrency = concurrency
        self._on_gpu = on_gpu
        self._fields = fields
        self._processes: dict[tuple[str, str], tuple[Any, Any]] = {}

    def process_for(self, node: str, card: str, registry: Any) -> tuple[Any, Any]:
        """The process, and its queue."""
        card = card if self._on_gpu else ""
        if (node, card) not in self._processes:
            process = start_on(node, ModelProcess, *self._recipe, card, registry, max_concurrency=self._concurrency)
            self._processes[node, card] = process, start_on(node, CallQueue, process, self._concurrency)
        return self._processes[node, card]

    def agree(self, fields: Fields) -> Fields:
        self._fields = fields if self._fields is None else self._fields
        return self._fields


class ModelProcess:
    """It claims no share of the GPU from Ray, since the decoding actors have claimed all of it."""

    def __init__(
        self, pickled: bytes, search_path: list[str], settings: StoredSettings, card: str, registry: Any
    ) -> None:
        end_with_parent()
        # Before the model's libraries are imported, which read these once.
        os.environ["CUDA_VISIBLE_DEVICES"] = card
        if not card:
            os.environ["OMP_NUM_THREADS"] = str(max(int(this_node()[1].cores), 1))
        sys.path += [folder for folder in search_path if folder not in sys.path]
        self._model: LoadedModel | JobError
        try:
            code = ray.cloudpickle.loads(pickled)
            self._model = LoadedModel(code, settings, bool(card), lambda fields: ray.get(registry.agree.remote(fields)))
        except JobError as error:
            self._model = error
        except Exception as error:
            node = ray.util.get_node_ip_address()
            self._model = JobError(f"the model {settings.model.model} cannot be imported on node {node}: {error!r}")

    def failure(self) -> JobError | None:
        return self._model if isinstance(self._model, JobError) else None

    def call(self, clips: list[Clip]) -> Result | JobError:
        try:
            return self._model if isinstance(self._model, JobError) else self._model(clips)
        except JobError as error:
            return error
