"""Gather what `vidray info` shows, of a finished dataset or of a job's finished units."""

from typing import Any

import numpy as np

from ..format.reader import Reader
from ..format.tables import real_rows
from ..format.totals import KINDS
from ..ledger.lease import noted_progress
from ..ledger.ledger import Ledger, tally
from ..settings.rules import SCORES
from ..storage.location import Location

_ALWAYS_KNOWN = ("format_version", "vidray_version", "settings", "device", "classes")
_PERCENTILES = (0, 5, 25, 50, 75, 95, 100)


def dataset_facts(location: Location) -> dict[str, Any]:
    ledger = Ledger(location)
    progress = noted_progress(location)
    running = {"running": progress} if progress else {}
    plan = None if ledger.manifest() else ledger.plan()
    if plan:
        facts: dict[str, Any] = {"complete": False, "inputs": plan.bounds[-1]}
        done = tally(marker for marker in ledger.markers().values() if not marker.ends_unanswered)
        return facts | {name: getattr(plan, name) for name in _ALWAYS_KNOWN} | done | running

    reader = Reader(location)
    manifest = reader.manifest
    facts = {"complete": True, "inputs": manifest["totals"]["videos"]}
    facts |= {name: manifest[name] for name in (*_ALWAYS_KNOWN, "revision", "fields", *KINDS) if name in manifest}
    if reader.settings.clips.contents.scores and manifest["totals"]["clips"]:
        facts["scores"] = _percentiles(reader)
    return facts | running


def _percentiles(reader: Reader) -> dict[str, dict[str, float]]:
    clips = real_rows(reader.table("clips", ["scores", "is_padding"])).flatten()
    return {
        name: {f"{share}%": float(np.percentile(clips[f"scores.{name}"].to_numpy(), share)) for share in _PERCENTILES}
        for name in SCORES
    }
