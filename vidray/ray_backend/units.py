"""The job's chain: work units in, a pool of actors, markers out."""

import gc
import json
import logging
import os
import threading
import time
import traceback
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import pyarrow as pa
import ray

from ..errors import JobError, VidrayError
from ..extract.blame import SpoiltGpu
from ..extract.events import Progress
from ..ledger.ledger import Marker
from ..plan.resources import Pool
from ..worker.model import ModelCode
from ..worker.relay import OUTAGE_TOPIC, relay_warnings
from ..worker.supervision import Attempt, Supervisor
from ..worker.unit import Job, Worker
from .model import ModelCaller, model_keeper
from .nodes import node_is_alive, this_node
from .pool import Bundle, bundle_of, map_units, prepare_actor
from .private import Board

_PROGRESS_SECONDS = 0.5
_PROGRESS = "progress/"
_OVER = "over"
_WARNINGS = "warnings/"


def run_units(
    job: Job, bundles: Iterable[Bundle], pool: Pool, board: Board, model: ModelCode | None
) -> Iterator[Marker]:
    with _quiet_ray(), model_keeper(model, job.format.settings, job.model_fields) as keeper:
        dataset = map_units(bundles, UnitActor, (job, pool, board, keeper), pool)
        dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
        replies = iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
        try:
            for reply in (json.loads(row) for batch in replies for row in batch["reply"].to_pylist()):
                if "error" in reply:
                    raise JobError(reply["error"], resumable=reply["resumable"])
                yield Marker(**reply)
        except ray.exceptions.RayError as error:
            last_line = str(error.__cause__ or error).strip().splitlines()[-1]
            raise JobError(job.claim.output.storage.scrub(f"Ray could not run the actors: {last_line}")) from None
        finally:
            board.put(_OVER, "yes")  # Ray itself lets running units finish
            replies.close()
            for key in board.keys(_PROGRESS):
                board.remove(key)


def live_progress(board: Board) -> dict[int, Progress]:
    """How far the running units are. Replies come only when a unit ends."""
    reports = filter(None, map(board.get, board.keys(_PROGRESS)))
    return {int(unit): Progress(**counts) for report in reports for unit, counts in json.loads(report).items()}


def take_warnings(board: Board) -> dict[str, str]:
    """What the actors have warned of since the last call, by topic."""
    found = {}
    for key in board.keys(_WARNINGS):
        found[key.removeprefix(_WARNINGS)] = board.get(key) or ""
        board.remove(key)
    return found


@contextmanager
def _quiet_ray() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.data")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class UnitActor:
    """Errors go back as data: raised, they would make Ray log the unit's inputs, signed addresses included."""

    def __init__(self, job: Job, pool: Pool, board: Board, keeper: Any) -> None:
        self._job = job
        self._board = board
        self._error: dict[str, Any] = {}
        try:
            self._require_running()
            job.claim.output.storage.export_variables()
            job.claim.output.storage.on_outage = partial(board.put, _WARNINGS + OUTAGE_TOPIC)
            relay_warnings(lambda text: board.put(_WARNINGS + text, text))
            self._node_id = this_node()[0]
            if not job.claim.file.info():
                raise JobError(f"node {ray.util.get_node_ip_address()} does not see the output {job.claim.output}")
            self._model = ModelCaller(keeper, bool(pool.gpus)) if keeper else None
            self._worker = Worker(job, prepare_actor(pool, job.actors), self._model)
        except Exception as error:
            self._error = self._describe(error)
            return
        gc.freeze()  # a full collection would stop every lane while it walks the imported modules
        self._supervisor = Supervisor(job.actors.video_timeout)
        threading.Thread(target=self._keep_in_touch, daemon=True).start()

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
            attempt = Attempt(self._worker.ledger, unit, self._job.claim.generation, self._node_id, node_is_alive)
            with self._supervisor.admit(attempt):
                return asdict(self._worker.run_unit(unit, inputs, attempt))
        except SpoiltGpu:
            traceback.print_exc()
            os._exit(1)  # Ray starts a new actor and retries the unit
        except Exception as error:
            return self._describe(error)

    def _require_running(self) -> None:
        if self._board.get(_OVER):
            raise JobError("the job was stopped")

    def _describe(self, error: Exception) -> dict[str, Any]:
        message = str(error)
        place = traceback.extract_tb(error.__traceback__)[-1]
        if not isinstance(error, VidrayError):
            message = self._job.claim.output.storage.scrub(
                f"an actor failed at {place.filename}:{place.lineno}: {error!r}"
            )
        return {"error": message, "resumable": getattr(error, "resumable", True)}

    def _keep_in_touch(self) -> None:
        key = _PROGRESS + uuid.uuid4().hex
        last: dict[int, Any] = {}
        while True:
            time.sleep(_PROGRESS_SECONDS)
            report = {unit: asdict(counts) for unit, counts in self._worker.progress().items()}
            if report and self._board.get(_OVER):
                os._exit(1)
            if report != last:
                self._board.put(key, json.dumps(report))
                last = report
