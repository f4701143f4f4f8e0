"""A job's actor."""

import gc
import json
import os
import threading
import traceback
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
from ..plan.units import UnitSpan
from ..storage.refusals import Outage
from ..worker.relay import OUTAGE_TOPIC, relay_warnings
from ..worker.supervision import Supervisor
from ..worker.unit import Job, Worker
from .entries import SharedEntries
from .model import ModelCaller
from .nodes import node_is_alive, this_node
from .placement import Placement
from .pool import bundle_of, prepare_actor
from .reports import Reports

_CUDA_ERRORS_OF_A_BAD_CARD = 8  # in different units, with none finished on it in between


class UnitActor:
    """Runs work units, and answers each with its marker.

    Errors go back as data: raised, they would make Ray log the unit's inputs, signed addresses included.
    """

    def __init__(
        self, job: Job, entries: SharedEntries, pool: Pool, placement: Placement, reports: Reports, registry: Any
    ) -> None:
        self._job = job
        self._entries = entries
        self._reports = reports
        self._node_id = this_node()[0]
        self._card = ""
        self._error: dict[str, Any] = {}
        self._unreplied: dict[int, Progress] = {}  # the finished units of the bundles that it is at
        try:
            reports.require_running()
            self._start(pool, placement, registry)
        except Exception as error:
            self._error = self._describe(error, is_local=not isinstance(error, Outage))
            return
        gc.freeze()  # a full collection would stop every lane while it walks the imported modules
        threading.Thread(target=reports.keep_reporting, args=(self._progress,), daemon=True).start()

    def __call__(self, batch: pa.Table) -> dict[str, list[str]]:
        replies = []
        bundle = bundle_of(batch)
        for span in bundle:
            replies.append(self._error or self._reply_to(span))
            if "error" in replies[-1]:
                break
        for span in bundle:
            self._unreplied.pop(span.unit, None)
        return {"reply": list(map(json.dumps, replies))}

    def _start(self, pool: Pool, placement: Placement, registry: Any) -> None:
        job = self._job
        storage = job.claim.output.storage
        storage.export_variables()
        storage.on_outage = partial(self._reports.warn, OUTAGE_TOPIC)
        relay_warnings(lambda text: self._reports.warn(text, text))
        if not job.claim.file.info():
            raise JobError(f"it does not see the output {job.claim.output}")
        self._card = placement.take_card(pool, self._reports.store)
        self._model = ModelCaller(registry, self._card) if registry else None
        self._worker = Worker(job, prepare_actor(pool, job.actors), self._model)
        self._supervisor = Supervisor(job.actors.video_timeout)

    def _reply_to(self, span: UnitSpan) -> dict[str, Any]:
        try:
            self._reports.require_running()
            marker = self._worker.ledger.marker(span.unit) or self._run(span)  # it may be only a reply that was lost
        except Exception as error:
            return self._describe(error, is_local=isinstance(error, SpoiltGpu))
        self._unreplied[span.unit] = Progress.of(marker.totals)
        return asdict(marker)

    def _run(self, span: UnitSpan) -> Marker:
        if self._model:
            self._model.wait_until_loaded()
        inputs = self._entries.rows(span.first, span.stop)
        attempt = self._worker.attempt_at(span.unit, self._node_id, node_is_alive)
        cuda_errors = f"cuda errors/{self._node_id}/{self._card}/"
        try:
            with self._supervisor.admit(attempt):
                marker = self._worker.run_unit(span.unit, inputs, attempt)
        except SpoiltGpu:
            if not attempt.is_careful and self._reports.store.count(cuda_errors) >= _CUDA_ERRORS_OF_A_BAD_CARD:
                raise
            traceback.print_exc()
            os._exit(1)  # Ray starts a new actor and retries the unit
        if self._card:
            self._reports.store.put(cuda_errors, 0)
        return marker

    def _progress(self) -> dict[int, Progress]:
        return self._worker.progress() | self._unreplied.copy()

    def _describe(self, error: Exception, is_local: bool) -> dict[str, Any]:
        """`is_local` says that another node or card may not have the fault."""
        message = str(error)
        place = traceback.extract_tb(error.__traceback__)[-1]
        if not isinstance(error, VidrayError):
            message = self._job.claim.output.storage.scrub(
                f"an actor failed at {place.filename}:{place.lineno}: {error!r}"
            )
        if is_local:
            message = f"on node {ray.util.get_node_ip_address()}, {message}"
            return {"error": message, "node": self._node_id, "card": self._card}
        return {"error": message, "resumable": getattr(error, "resumable", True)}
