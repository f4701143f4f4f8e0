"""The stream for one video, in the caller's own process, and what that process keeps from one call to the next."""

import atexit
import os
import sys
import warnings
import weakref
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from ..clip import Clip
from ..errors import VideoError, VidrayError
from ..machine import share_of_cores
from ..plan.entry import Entry
from ..plan.resources import plan_call_lanes
from ..settings import ActorOptions, ClipSettings, Corrections
from ..storage.location import Location
from ..storage.versions import Stamp
from ..video.cuda.card import count_engines
from ..video.cuda.device import current_gpu
from ..video.facts import Depth, ProbedVideo, depth_for
from ..video.scheduler import OnThisThread, Scheduler
from ..video.tasks import OneCall
from .assembly import Assembler
from .blame import assign_blame
from .events import Began, Request, Settled
from .live import live_clips
from .probes import ProbeCache
from .resources import DecodeResources
from .steps import forms_for
from .stream import clip_stream

_REMEMBERED_BYTES = 256 << 20
_OPEN_VIDEOS = 16
_SPARE_DECODERS = 4
_probes = ProbeCache(_REMEMBERED_BYTES, expects_repeats=True, warm_files=_OPEN_VIDEOS)
_spare_decoders = defaultdict[tuple[Any, ...], list[OnThisThread | Scheduler]](list)
_streams = weakref.WeakSet[Generator[Any, None, None]]()


@dataclass(frozen=True)
class Hardware:
    """Where one call decodes, and where its frames are wanted."""

    device: str
    arrays: str
    threads: int | None
    options: ActorOptions

    def thread_count(self) -> int:
        """A DataLoader's workers already share the cores among them."""
        data = sys.modules.get("torch.utils.data")
        return self.threads or (1 if data and data.get_worker_info() else share_of_cores())


class VideoFile:
    """One file in this process's cache of probes. It is light, and holds nothing open itself."""

    def __init__(self, location: Location, entry: Entry, scan: str) -> None:
        self.location = location
        self.entry = entry
        self._depth = depth_for(scan)  # deeper once decoding has shown a probe to be wrong
        self._token = object()

    def probed(self, corrections: Corrections) -> ProbedVideo:
        with self._held():
            return _probes.get(self.entry, self.location, corrections, self._depth)

    def stamp(self) -> Stamp:
        with self._held():
            return _probes.stamp(self.location)

    def events(
        self, request: Request, settings: ClipSettings, hardware: Hardware, pauses: bool = False
    ) -> Generator[Began | Clip, None, None]:
        """Raises the entry's error, if it has one. With `pauses`, a later call can go on where this one ends."""
        stream = self._events(request, settings, hardware, pauses)
        _streams.add(stream)
        return stream

    def close(self) -> None:
        _probes.drop_data(self.location)

    def _events(
        self, request: Request, settings: ClipSettings, hardware: Hardware, pauses: bool
    ) -> Generator[Began | Clip, None, None]:
        gpu = current_gpu(hardware.device, hardware.arrays)
        keep_on_gpu = gpu is not None and hardware.arrays != "numpy"
        threads = hardware.thread_count()
        sink = Assembler(forms_for(settings), import_module("cupy") if keep_on_gpu else np)
        with self._held(), _borrowed_decoders(gpu, threads, hardware.options.nvdec, keep_on_gpu) as decoders:
            call = OneCall(threads, pauses, on_gpu=gpu is not None)
            resources = DecodeResources(decoders, _probes, hardware.options.scan, call=call)
            with closing(clip_stream([replace(request, depth=self._depth)], settings, resources, sink)) as stream:
                for event in live_clips(stream, settings.pixels, warn):
                    if isinstance(event, Began):
                        self._note_depth(event.depth)
                    if not isinstance(event, Settled):
                        yield event
                    elif event.error:
                        self._note_depth(event.depth)
                        raise event.error

    def _note_depth(self, depth: Depth) -> None:
        self._depth = max(self._depth, depth)

    @contextmanager
    def _held(self) -> Iterator[None]:
        """In this block, the video's errors get its name."""
        try:
            with _probes.holding(self.location, self._token):
                yield
        except Exception as error:
            blamed = assign_blame(error, self.location)
            if not isinstance(blamed, VideoError):
                raise blamed from None if isinstance(error, VidrayError) else error
            raise type(blamed)(f"{self.entry.source}: {blamed}") from blamed.__cause__


def warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)


@contextmanager
def _borrowed_decoders(
    gpu: int | None, threads: int, nvdec: str, keep_on_gpu: bool
) -> Iterator[OnThisThread | Scheduler]:
    """A new NVDEC decoder costs more than a short video, so decoders outlive the call that made them.

    Calls that overlap share none: lanes wait for their reader, which may never come back.
    """
    spares = _spare_decoders[os.getpid(), gpu, threads, nvdec, keep_on_gpu]
    try:
        decoders = spares.pop()
    except IndexError:
        lanes = plan_call_lanes(threads, engines=0 if gpu is None else count_engines(gpu))
        decoders = Scheduler(gpu, lanes, nvdec, keep_on_gpu) if threads > 1 else OnThisThread(gpu, nvdec, keep_on_gpu)
    try:
        yield decoders
    finally:
        if len(spares) < _SPARE_DECODERS:
            spares.append(decoders)
        else:
            decoders.close()


@atexit.register
def _close_streams() -> None:
    """While their lanes still run. Later, closing a stream would wait for threads that Python has stopped."""
    for stream in list(_streams):
        with suppress(ValueError):  # another thread is reading it
            stream.close()


def _before_fork() -> None:
    """The child would have none of FFmpeg's threads, and would share the position of each open file."""
    _probes.drop_all_data()


def _start_afresh() -> None:
    _streams.clear()
    _probes.renew_locks()


os.register_at_fork(before=_before_fork, after_in_child=_start_afresh)
