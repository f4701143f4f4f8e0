"""What a loader's worker process does with a request: decode its samples straight into their slots."""

import threading
from collections.abc import Iterator
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from ..clip import on_host
from ..extract.decoding import StreamHooks
from ..extract.events import Assembled, Request, Settled
from ..extract.probes import ProbeCache
from ..extract.resources import DecodeResources
from ..extract.selection import Selection
from ..extract.stream import clip_stream
from ..plan.augment import CropAndFlip
from ..plan.geometry import Canvas
from ..plan.slots import SlotMap
from ..settings import Pixels
from ..storage.location import Location, Storage
from ..video.scheduler import Decoders
from ..worker.supervision import Attempt
from .messages import DecodedSample, SampleReply, SampleRequest, SampleRules
from .ring import SharedRing, clip_in


class SampleDecoder:
    """The handler in each worker. It remembers its probes, so that a later epoch reads only the packets it needs."""

    def __init__(self, rules: SampleRules, storage: Storage, ring: SharedRing, remembered_bytes: int) -> None:
        self._rules = rules
        self._storage = storage
        self._ring = ring.open()
        self._probes = ProbeCache(remembered_bytes, expects_repeats=True, warm_files=0)

    def __call__(self, asked: SampleRequest, decoders: Decoders, attempt: Attempt) -> SampleReply:
        decoders.spares_gpu = asked.has_time  # the card's time is the model's
        settings = self._rules.clips
        location = Location(self._storage, asked.uri, asked.detail)
        requests = attempt.with_verdicts([Request(asked.entry, location, draw=self._rules.draw_for(asked))])
        slots = [self._ring[(asked.position + index) % len(self._ring)] for index in range(len(asked.crops))]
        sink = SlotSink(slots, settings.pixels)
        hooks = StreamHooks(one_by_one=attempt.one_by_one)
        *events, settled = clip_stream(requests, settings, DecodeResources(decoders, self._probes), sink, hooks=hooks)
        assert isinstance(settled, Settled)
        if not settled.selection:
            return SampleReply([], str(settled.error), settled.was_probed)
        clip = next(event for event in reversed(events) if isinstance(event, Assembled))
        facts = clip.facts | {"fields": clip.fields}
        shape = clip.shape(settings.pixels)
        samples = [
            DecodedSample(
                facts | {"affine": clip.selection.affines(canvas)[0].tolist()}, shape, _crop_of(canvas), frames
            )
            for canvas, frames in zip(clip.selection.canvases, sink.oversized(), strict=True)
        ]
        return SampleReply(samples, settled.damage, was_probed=True)


def _crop_of(canvas: Canvas) -> CropAndFlip:
    x, y, width, height = map(float, canvas.roi)
    return CropAndFlip((x, y, width, height), canvas.flipped)


class SlotSink:
    """The sink for a stream of one entry with one clip, so it is its own buffer."""

    def __init__(self, slots: list[Any], pixels: Pixels) -> None:
        """`slots` has a flat array for each crop."""
        self.forms = [pixels]
        self._slots = slots

    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> "SlotSink":
        (pixels,) = self.forms
        clip = Assembled(position, selection, 0, {})
        self._ungiven = [clip]
        shape = clip.shape(pixels)
        self._fits = prod(shape) <= len(self._slots[0])
        self._clips = [clip_in(slot, shape) if self._fits else np.empty_like(slot, shape=shape) for slot in self._slots]
        self._by_time = [frames.swapaxes(0, pixels.layout.index("T")) for frames in self._clips]
        self._places = SlotMap(selection.sample.shown)
        self._missing = int((selection.sample.shown >= 0).sum())
        for frames in self._by_time:
            if self._missing < len(frames):
                frames[self._missing :] = 0
        return self

    def oversized(self) -> list[np.ndarray | None]:
        """For each crop, the frames that its slot could not take. They must travel as a message."""
        return [None if self._fits else on_host(frames) for frames in self._clips]

    def rewind(self) -> None:
        """The next `reserve` starts the slots afresh."""

    def held_bytes(self, numbers: np.ndarray) -> int:
        return 0

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        for _, first, own in self._places.blocks(numbers):
            count = own.stop - own.start
            for frames, block in zip(self._by_time, pixels, strict=True):
                frames[first : first + count] = block[own]
            self._missing -= count
        if not isinstance(pixels[0], np.ndarray):
            import_module("cupy").cuda.get_current_stream().synchronize()

    def ready(self) -> Iterator[Assembled]:
        if self._ungiven and not self._missing:
            yield self._ungiven.pop()

    def commit(self) -> None:
        assert not self._missing

    def halt(self) -> None:
        """`put` never waits."""
