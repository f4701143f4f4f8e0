"""What a loader's worker process does with an order: decode its samples into their slots."""

from ..extract.events import Assembled, Request, Settled
from ..extract.stream import clip_stream
from ..extract.tools import Tools
from ..storage.location import Location, Storage
from ..video.scheduler import Decoders
from .draws import Choice
from .memory import ProbeMemory
from .messages import Decoded, Order, Reply, SampleRules
from .ring import SharedRing
from .slot_sink import SlotSink


class SampleDecoder:
    def __init__(self, rules: SampleRules, storage: Storage, ring: SharedRing, remembered_bytes: int) -> None:
        self._rules = rules
        self._storage = storage
        self._ring = ring.open()
        self._memory = ProbeMemory(rules.clips.corrections, remembered_bytes)

    def __call__(self, order: Order, decoders: Decoders) -> Reply:
        decoders.spares_gpu = order.has_time  # the card's time is the model's
        settings = self._rules.clips
        location = Location(self._storage, order.uri, order.detail)
        choice = Choice(self._rules, order)
        slots = [self._ring[(order.position + index) % len(self._ring)] for index in range(len(order.crops))]
        known = self._memory.take(location)
        request = Request(order.entry, location, select=choice.select)
        sink = SlotSink(slots, settings.pixels)
        *events, settled = clip_stream([request], settings, Tools(decoders, known.probes), sink)
        assert isinstance(settled, Settled)
        if not settled.selection:
            return Reply([], str(settled.error), was_probed=choice.has_seen_video)
        self._memory.keep(location, known, len(settled.selection.video.timeline))
        clip = next(event for event in reversed(events) if isinstance(event, Assembled))
        facts = clip.facts
        samples = [Decoded(facts["frame_numbers"], facts["timestamps"], draw, clip.fields) for draw in choice.draws]
        return Reply(samples, settled.damage)
