"""A job's actor, and what it and the driver tell each other while a unit runs."""

import gc
import json
import os
import threading
import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import pyarrow as pa
import ray

from ..errors import JobError, VidrayError
from ..extract.blame import SpoiltGpu
from ..extract.events import Progress
from ..plan.resources import Pool
from ..worker.relay import OUTAGE_TOPIC, relay_warnings
from ..worker.supervision import Supervisor
from ..worker.unit import Job, Worker
from .model import ModelCaller
from .nodes import node_is_alive, this_node
from .pool import bundle_of, prepare_actor
from .store import KeyValueStore

_PROGRESS_SECONDS = 0.5
_REPORTS_A_SECOND_MOST = 400  # of all actors together
_PROGRESS = "progress/"
_OVER = "over"
_WARNINGS = "warnings/"


@contextmanager
def stopping_actors(store: KeyValueStore) -> Iterator[None]:
    """After this block, they end themselves. Ray would let their running units finish."""
    try:
        yield
    finally:
        store.put(_OVER, True)
        store.below(_PROGRESS, removes=True)


def live_progress(store: KeyValueStore) -> dict[int, Progress]:
    """How far the running units are. Replies come only when a unit ends."""
    return {unit: Progress(**counts) for report in store.below(_PROGRESS).values() for unit, counts in report.items()}


def take_warnings(store: KeyValueStore) -> dict[str, str]:
    """What the actors have warned of since the last call, by topic."""
    return store.below(_WARNINGS, removes=True)


class UnitActor:
    """Runs work units, and answers each with its marker.

    Errors go back as data: raised, they would make Ray log the unit's inputs, signed addresses included.
    """

    def __init__(self, job: Job, pool: Pool, store: KeyValueStore, registry: Any) -> None:
        self._job = job
        self._store = store
        self._error: dict[str, Any] = {}
        try:
            self._require_running()
            job.claim.output.storage.export_variables()
            job.claim.output.storage.on_outage = partial(store.put, _WARNINGS + OUTAGE_TOPIC)
            relay_warnings(lambda text: store.put(_WARNINGS + text, text))
            self._node_id = this_node()[0]
            if not job.claim.file.info():
                raise JobError(f"node {ray.util.get_node_ip_address()} does not see the output {job.claim.output}")
            self._model = ModelCaller(registry, bool(pool.gpus)) if registry else None
            self._worker = Worker(job, prepare_actor(pool, job.actors), self._model)
        except Exception as error:
            self._error = self._describe(error)
            return
        gc.freeze()  # a full collection would stop every lane while it walks the imported modules
        self._supervisor = Supervisor(job.actors.video_timeout)
        pause_seconds = max(_PROGRESS_SECONDS, pool.size / _REPORTS_A_SECOND_MOST)
        threading.Thread(target=self._keep_in_touch, args=(pause_seconds,), daemon=True).start()

    def __call__(self, batch: pa.Table) -> dict[str, list[str]]:
        replies = []
        for unit, inputs in bundle_of(batch):
            replies.append(self._error or self._run(unit, inputs))
            if "error" in replies[-1]:
                break
        return {"reply": list(map(json.dumps, replies))}

    def _run(self, unit: int, inputs: pa.Table) -> dict[str, Any]:
        try:
            self._require_running()
            if self._model:
                self._model.wait_until_loaded()
            attempt = self._worker.attempt_at(unit, self._node_id, node_is_alive)
            with self._supervisor.admit(attempt):
                return asdict(self._worker.run_unit(unit, inputs, attempt))
        except SpoiltGpu:
            traceback.print_exc()
            os._exit(1)  # Ray starts a new actor and retries the unit
        except Exception as error:
            return self._describe(error)

    def _require_running(self) -> None:
        if self._store.get(_OVER):
            raise JobError("the job was stopped")

    def _describe(self, error: Exception) -> dict[str, Any]:
        message = str(error)
        place = traceback.extract_tb(error.__traceback__)[-1]
        if not isinstance(error, VidrayError):
            message = self._job.claim.output.storage.scrub(
                f"an actor failed at {place.filename}:{place.lineno}: {error!r}"
            )
        return {"error": message, "resumable": getattr(error, "resumable", True)}

    def _keep_in_touch(self, pause_seconds: float) -> None:
        key = _PROGRESS + uuid.uuid4().hex
        last: dict[int, Any] = {}
        while True:
            time.sleep(pause_seconds)
            report = {unit: asdict(counts) for unit, counts in self._worker.progress().items()}
            if report and self._store.get(_OVER):
                os._exit(1)
            if report != last:
                self._store.put(key, report)
                last = report
