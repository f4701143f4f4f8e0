"""One video's clips or shots, decoded on the caller's thread as they are asked for."""

import os
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from importlib import import_module

import numpy as np

from ..clip import Clip, Shot
from ..errors import VideoError
from ..settings import ActorOptions, ClipSettings
from ..video.cuda.device import choose_card
from ..video.scheduler import OnThisThread
from .assembly import Assembler
from .events import Began, Request, Settled
from .live import live_clips
from .probes import ProbeCache
from .resources import DecodeResources
from .steps import forms_for
from .stream import clip_stream

_probes = ProbeCache(expects_repeats=True, warm_files=0)
_SPARE_DECODERS = 4
_spare_decoders: dict[tuple[int, int | None, str, bool], deque[OnThisThread]] = {}


def clips_of(
    request: Request, settings: ClipSettings, device: str, options: ActorOptions, keep_on_gpu: bool
) -> Iterator[Clip]:
    """The file is probed at once, so that errors come from the call and not from a later loop."""
    gpu = choose_card("gpu" if keep_on_gpu else device)
    assembler = Assembler(forms_for(settings), import_module("cupy") if keep_on_gpu else np)
    events = _events(request, settings, assembler, gpu, options)
    next(events)
    return (event for event in events if isinstance(event, Clip))


def shots_of(request: Request, settings: ClipSettings, device: str, options: ActorOptions) -> list[Shot]:
    gpu = choose_card(device)
    with closing(_events(request, settings.changed(split_shots=True), Assembler({}), gpu, options)) as events:
        selection = next(event for event in events if isinstance(event, Began)).selection
    time_of = selection.video.timeline.time_of
    return [Shot(first, stop, float(time_of(first)), float(time_of(stop))) for first, stop in selection.shots or ()]


def warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)


def _events(
    request: Request, settings: ClipSettings, assembler: Assembler, gpu: int | None, options: ActorOptions
) -> Generator[Began | Clip, None, None]:
    """Raises the entry's error, if it has one."""
    with _borrowed_decoders(gpu, options.nvdec, keep_on_gpu=assembler.arrays is not np) as decoders:
        resources = DecodeResources(decoders, _probes, options.scan)
        with closing(clip_stream([request], settings, resources, assembler)) as stream:
            for event in live_clips(stream, settings.pixels, warn):
                if not isinstance(event, Settled):
                    yield event
                elif event.error:
                    raise _named(event.error, event.entry.source) from event.error.__cause__


def _named(error: VideoError, source: str) -> VideoError:
    return type(error)(f"{source}: {error}")


@contextmanager
def _borrowed_decoders(gpu: int | None, nvdec: str, keep_on_gpu: bool) -> Iterator[OnThisThread]:
    """A new NVDEC decoder costs more than a short video, so decoders outlive the call that made them."""
    spares = _spare_decoders.setdefault((os.getpid(), gpu, nvdec, keep_on_gpu), deque(maxlen=_SPARE_DECODERS))
    try:
        decoders = spares.pop()
    except IndexError:
        decoders = OnThisThread(gpu, nvdec, keep_on_gpu)
    try:
        yield decoders
    finally:
        spares.append(decoders)
