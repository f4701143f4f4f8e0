"""A video's clips in order, decoded on the caller's thread as they are asked for."""

import math
import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..clip import Clip, Shot
from ..errors import UsageError, VideoError
from ..inputs.keys import source_name
from ..plan.units import Entry
from ..settings import CHOOSE_FRAMES, Settings, doubts, flag, parse_settings
from ..storage.location import Location, Storage
from ..video.cuda.device import choose_device
from ..video.scheduler import OnThisThread
from .assembly import Assembler
from .audio import with_audio
from .live import live_clips
from .path import Extraction, Tools
from .probes import Probes
from .selection import Selection
from .steps import forms_for, through_steps

_spare_decoders: dict[tuple[int, int | None, bool], deque[OnThisThread]] = {}
_SPARE_DECODERS = 4


def read_one_video(
    path: str | os.PathLike[str],
    keep_on_gpu: bool,
    frame_numbers: Sequence[int] | None,
    timestamps: Sequence[float] | None,
    span: tuple[float | None, float | None],
    options: Mapping[str, Any],
    allowed: Iterable[str],
) -> Iterator[Clip]:
    """Options are checked and the file is scanned at once, so errors come from the call and not from a later loop."""
    settings, picks = parse_settings(options, allowed), dict[str, Any]()
    if frame_numbers is not None or timestamps is not None:
        settings, picks = _explicit_frames(frame_numbers, timestamps, span, options, settings)
    if keep_on_gpu and settings.device == "cpu":
        raise UsageError("keep_on_gpu and device='cpu' cannot be used together")
    for doubt in doubts(settings):
        _warn(doubt)
    entry, location = _entry(path, span, settings)
    entry, gpu = replace(entry, **picks), _gpu("gpu" if keep_on_gpu else settings.device)
    clips = _clips(entry, location, settings, gpu, keep_on_gpu)
    next(clips)
    return clips  # type: ignore[return-value]


def find_shots_in(
    path: str | os.PathLike[str], span: tuple[float | None, float | None], settings: Settings
) -> list[Shot]:
    entry, location = _entry(path, span, settings)
    settings, probes = replace(settings, split_shots=True), Probes(settings.corrections)
    with _borrowed_decoders(_gpu(settings.device), False) as decoders:
        selection = _selected(Extraction([(entry, location)], settings, Tools(decoders, probes), Assembler({})), entry)
    if selection.video.damage:
        _warn(f"{entry.source}: {selection.video.damage}")
    time_of = selection.video.timeline.time_of
    return [Shot(first, stop, float(time_of(first)), float(time_of(stop))) for first, stop in selection.shots or ()]


def _entry(path: Any, span: tuple[Any, Any], settings: Settings) -> tuple[Entry, Location]:
    for name, value in zip(("start", "end"), span, strict=True):
        is_number = isinstance(value, Real) and math.isfinite(value)
        if value is not None and not (is_number and (settings.range_unit == "seconds" or value == int(value))):
            raise UsageError(f"{name} must be a number of {settings.range_unit}, not {value!r}")
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the video must be a path or URI, not a {type(path).__name__}")
    location = Storage(settings.storage_option).locate(path)
    start, end = (None if value is None else float(value) for value in span)
    return Entry(source_name(location.uri), start, end), location


def _gpu(device: str) -> int | None:
    return int(import_module("cupy").cuda.runtime.getDevice()) if choose_device(device)[0] == "gpu" else None


def _selected(extraction: Extraction[Any], entry: Entry) -> Selection:
    try:
        return extraction.first_selection()
    except VideoError as error:
        raise type(error)(f"{entry.source}: {error}") from error.__cause__


def _clips(
    entry: Entry, location: Location, settings: Settings, gpu: int | None, keep_on_gpu: bool
) -> Iterator[Clip | None]:
    """Gives None once the file is probed, and then the clips."""
    probes, arrays = Probes(settings.corrections), import_module("cupy") if keep_on_gpu else np
    with probes.expecting([location]), _borrowed_decoders(gpu, keep_on_gpu) as decoders:
        extraction = Extraction(
            [(entry, location)], settings, Tools(decoders, probes), Assembler(forms_for(settings), arrays)
        )
        selection = _selected(extraction, entry)
        if problem := selection.video.damage or selection.sample.why_empty:
            _warn(f"{entry.source}: {problem}")
        yield None
        with closing(extraction.events()) as events:
            finished = through_steps(with_audio(events, [location], settings), settings)
            for event in live_clips(finished, [entry], settings, _warn, selection):
                if isinstance(event, Clip):
                    yield event
                elif event.error:
                    raise type(event.error)(f"{entry.source}: {event.error}") from event.error.__cause__


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)


@contextmanager
def _borrowed_decoders(gpu: int | None, keep_on_gpu: bool) -> Iterator[OnThisThread]:
    """A new NVDEC decoder costs more than a short video, so decoders outlive the call that made them."""
    spares = _spare_decoders.setdefault((os.getpid(), gpu, keep_on_gpu), deque(maxlen=_SPARE_DECODERS))
    try:
        decoders = spares.pop()
    except IndexError:
        decoders = OnThisThread(gpu, keep_on_gpu)
    try:
        yield decoders
    finally:
        spares.append(decoders)


def _explicit_frames(
    frame_numbers: Any, timestamps: Any, span: tuple[Any, Any], options: Mapping[str, Any], settings: Settings
) -> tuple[Settings, Any]:
    name, given, kind = (
        ("frame_numbers", frame_numbers, Integral) if timestamps is None else ("timestamps", timestamps, Real)
    )
    others = [flag(key) for key, value in options.items() if key in CHOOSE_FRAMES and value]
    others += ["frame_numbers"] * (frame_numbers is not None and timestamps is not None) + ["a range"] * any(span)
    if others:
        raise UsageError(f"{name} and {others[0]} cannot be used together")
    picks = given.tolist() if hasattr(given, "tolist") else given
    picks = list(picks) if isinstance(picks, Iterable) else []
    if not picks or not all(isinstance(pick, kind) for pick in picks):
        raise UsageError(f"{name} must be a list of one or more {'whole ' * (kind is Integral)}numbers")
    return replace(settings, sequence_length=len(picks)), {name: tuple(picks)}
