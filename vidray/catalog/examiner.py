"""Look at one entry for the catalog: probe its file, and if asked, fingerprint its pictures."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ..extract.assembly import Assembler
from ..extract.decoding import StreamHooks
from ..extract.events import Assembled, Began, Request, Settled
from ..extract.probes import ProbeCache
from ..extract.resources import DecodeResources
from ..extract.steps import forms_for
from ..extract.stream import clip_stream
from ..inputs.table import read_inputs
from ..plan.entry import Entry
from ..plan.geometry import WHOLE, displayed_size
from ..plan.timeline import Timeline
from ..settings import ClipSettings, Geometry, ListOptions, Pixels, Sampling
from ..storage.location import Given, Location
from ..storage.versions import Stamp
from ..video.facts import ProbedVideo
from ..video.scheduler import Decoders
from ..worker.outcome import stream_columns
from ..worker.supervision import Attempt
from .examination import Examination
from .hashes import FRAMES_A_SECOND, PICTURE_SIDE, Fingerprinter
from .table import catalog_of, facts_schema

_FRAMES_AT_ONCE = 96
_ROUNDING_SECONDS = 0.002  # by which a container's clock may make equal gaps differ


class Examiner:
    """In a process of a pool, it gives the catalog's rows for some entries."""

    def __init__(self, asked: Examination) -> None:
        self._storage = asked.storage
        self._probes = ProbeCache()
        self._scan = asked.scan
        self._fingerprints = asked.fingerprints
        sampling = Sampling(fps=Fraction(FRAMES_A_SECOND), max_frames=_FRAMES_AT_ONCE, overflow="split")
        self._settings = ClipSettings(
            sampling=sampling if asked.fingerprints else Sampling(frames_per_video=1, sequence_length=1),
            ranges=asked.ranges,
            geometry=Geometry(size=(PICTURE_SIDE, PICTURE_SIDE)),
            pixels=Pixels(color="gray"),
            corrections=asked.corrections,
        )

    def __call__(
        self, entries: list[tuple[Entry, str, Any]], decoders: Decoders, attempt: Attempt
    ) -> list[dict[str, Any]]:
        """The facts of some entries, each of which comes with its URI and its location's detail."""
        requests = attempt.with_verdicts(
            Request(
                replace(entry, resize=None, frame_numbers=None, timestamps=None, content=None),
                Location(self._storage, uri, detail),
            )
            for entry, uri, detail in entries
        )
        resources = DecodeResources(decoders, self._probes, self._scan, stamps_files=True)
        hooks = StreamHooks(one_by_one=attempt.one_by_one)
        sink = Assembler(forms_for(self._settings) if self._fingerprints else {})
        rows = []
        for event in clip_stream(requests, self._settings, resources, sink, hooks=hooks):
            match event:
                case Began():
                    fingerprinter = Fingerprinter()
                case Assembled() if self._fingerprints:
                    fingerprinter.add(event.arrays["frames"][..., 0])
                case Settled():
                    rows.append(_facts_of(event))
                    if self._fingerprints and event.selection:
                        times = event.selection.sample.sample_times
                        start = 0.0 if times is None else float(times[0, 0])
                        rows[-1].update(fingerprint=fingerprinter.finish(), fingerprint_start=start)
        return rows


def _facts_of(settled: Settled) -> dict[str, Any]:
    if not settled.selection:
        return _file_columns(settled.stamp) | {"status": "failed", "error": str(settled.error)}
    return _video_columns(settled.selection.video, settled.stamp)


def catalog_row(location: Location, video: ProbedVideo, stamp: Stamp) -> dict[str, Any]:
    """Of a video that is already probed."""
    entries = read_inputs(pa.table({"path": [location.uri]}), ListOptions(), location.storage, "seconds").table
    facts = pa.Table.from_pylist([_video_columns(video, stamp)], facts_schema(has_fingerprints=False))
    (row,) = catalog_of(entries, facts, "seconds").to_pylist()
    no_place = {"source": location.uri, "path": None, "entry_key": None}
    return dict(row | no_place if isinstance(location.detail, Given) else row)


def _file_columns(stamp: Stamp | None) -> dict[str, Any]:
    return {"file_size": stamp.size, "file_version": stamp.version, "file_hash": stamp.hash} if stamp else {}


def _video_columns(video: ProbedVideo, stamp: Stamp | None) -> dict[str, Any]:
    row = _file_columns(stamp) | {"status": "partial" if video.damage else "ok", "error": video.damage}
    return row | stream_columns(video) | _added_columns(video, stamp.size if stamp else None)


def _added_columns(video: ProbedVideo, file_size: int | None) -> dict[str, Any]:
    width, height = displayed_size(video.stream.look.shape, WHOLE, None)
    sound = video.sound
    return {
        "display_width": width,
        "display_height": height,
        "bit_rate": video.stream.file_bit_rate or (file_size and round(8 * file_size / video.timeline.duration)),
        "variable_rate": _has_variable_rate(video.timeline),
        "keyframe_interval": video.keyframe_interval,
        "audio_codec": sound and sound.codec,
        "audio_rate": sound and sound.rate,
        "audio_channels": sound and sound.channels,
    }


def _has_variable_rate(timeline: Timeline) -> bool:
    gaps = np.diff(timeline.ticks) * float(timeline.tick_seconds)
    return bool(len(gaps) and np.ptp(gaps) > _ROUNDING_SECONDS)
