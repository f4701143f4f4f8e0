"""One process for the model on each GPU, or on each node without one.

An actor ends with the process that made it. So a registry beside the driver makes them, and not the decoding actors,
which may crash.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
import ray.cloudpickle

from ..clip import Batch
from ..errors import JobError, UsageError
from ..format.schema import Fields
from ..settings import StoredSettings
from ..worker.model import LoadedModel, ModelCode, Result
from ..worker.supervision import end_with_parent
from .nodes import start_on, this_node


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
    registry = start_on(
        this_node()[0], ModelRegistry, (pickled, list(map(os.path.abspath, sys.path)), settings), fields
    )
    try:
        yield registry
    finally:
        ray.kill(registry)


class ModelCaller:
    """In a decoding actor. The model starts to load at once."""

    def __init__(self, registry: Any, on_gpu: bool) -> None:
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "0") if on_gpu else ""
        self._process = ray.get(registry.process_for.remote(this_node()[0], card, registry))
        self._loading = self._process.failure.remote()

    def __call__(self, batch: Batch) -> Result:
        sources = ", ".join(dict.fromkeys(batch.sources))
        result: Result = self._answer(self._process.call.remote(batch), f"on or before {sources}")
        return result

    def wait_until_loaded(self) -> None:
        self._answer(self._loading, "while it was loaded")

    def _answer(self, question: Any, when: str) -> Any:
        try:
            answer = ray.get(question)
        except ray.exceptions.RayError as error:
            advice = "if memory ran out, lower --batch-size"
            raise JobError(f"the model's process died ({type(error).__name__}) {when}; {advice}") from None
        if isinstance(answer, JobError):
            raise answer
        return answer


class ModelRegistry:
    """The actor that starts the model's processes, and holds the fields on which they must agree."""

    def __init__(self, recipe: tuple[Any, ...], fields: Fields | None) -> None:
        self._recipe = recipe
        self._fields = fields
        self._processes: dict[tuple[str, str], Any] = {}

    def process_for(self, node: str, card: str, registry: Any) -> Any:
        if (node, card) not in self._processes:
            self._processes[node, card] = start_on(node, ModelProcess, *self._recipe, card, registry)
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

    def call(self, batch: Batch) -> Result | JobError:
        try:
            return self._model if isinstance(self._model, JobError) else self._model(batch)
        except JobError as error:
            return error
