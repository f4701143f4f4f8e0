"""Number an MP4's frames from its sample tables, and read only the stretches that are decoded.

The tables are trusted only where FFmpeg's own first and last packets agree with them, and every stretch that is read
is checked against them. A stretch starts from the first packet's parameter sets, or from its own. Where a skipped
packet may have brought others, the file is scanned after all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import av
import numpy as np

from .. import pulse
from ..errors import Mismatch
from ..plan.passages import Packets
from ..plan.timeline import MAX_REORDER
from .bitstream import Irregular, Syntax
from .bitstream.base import START
from .cpu.decoder import CodecSetup
from .demux.container import Demuxer, Source, open_bytes
from .demux.mp4 import ReadAt, Samples
from .packet_map import NONE, HeaderReader, Passages, number_pictures, reading_headers

END_PACKETS = MAX_REORDER + 4  # compared with FFmpeg's, at each end
_PACKETS_PAST_THE_WANTED = 4  # one of these would show it, were the tables to hide reordering
_READ_BYTES = 1 << 20
_TAGS_WITH_SETS_IN_PACKETS = ("avc3", "avc4", "dvav")
_DIFFERS = "the packets are not what the sample tables say"


@dataclass
class TableMap:
    """The packet map of an MP4 whose packets were not scanned."""

    syntax: Syntax  # as the first packet left it
    setup: CodecSetup
    source: Source
    samples: Samples
    turns: np.ndarray
    numbers: np.ndarray
    shown: np.ndarray  # each frame's sample

    @cached_property
    def start_frames(self) -> np.ndarray:
        return np.unique(self.numbers[self.samples.syncs].clip(0))

    def passages(self, wanted: np.ndarray, target_packets: int, reach: int) -> Passages:
        assert not reach  # a video that is deinterlaced is scanned
        history = _SetHistory(self)
        with open_bytes(self.source) as read_at:
            for stretches, frames in self._batches(wanted, target_packets):
                reader = HeaderReader(self.source, self.syntax)
                samples = []
                for first, stop in stretches:
                    self._read_stretch(reader, read_at, first, stop, history)
                    reader.add_gap()
                    samples += [*range(first, stop), -1]
                is_read = np.array(samples) >= 0
                turns, numbers = (np.where(is_read, column[samples], -1) for column in (self.turns, self.numbers))
                yield from reader.passages(Packets(reader.columns()[0], turns, numbers), frames, target_packets)

    def _batches(self, wanted: np.ndarray, target_packets: int) -> Iterator[tuple[list[list[int]], np.ndarray]]:
        """Stretches of samples that start at keyframes, about a passage's worth at a time, and their frames."""
        samples = self.shown[wanted]
        syncs = self.samples.syncs
        # A frame that is shown ahead of the keyframe before it may need the keyframe before that.
        homes = np.maximum(np.searchsorted(self.turns[syncs], self.turns[samples], side="right") - 1, 0)
        cuts = np.flatnonzero(np.diff(homes, prepend=-1))
        stretches: list[list[int]] = []
        done = 0
        for cut, stop_cut, last in zip(cuts, [*cuts[1:], len(wanted)], np.maximum.reduceat(samples, cuts), strict=True):
            first = int(syncs[homes[cut]])
            stop = min(int(last) + 1 + _PACKETS_PAST_THE_WANTED, len(self.turns))
            if stretches and first <= stretches[-1][1]:
                stretches[-1][1] = max(stop, stretches[-1][1])
            else:
                stretches.append([first, stop])
            if stop_cut == len(wanted) or sum(b - a for a, b in stretches) >= target_packets:
                yield stretches, wanted[done:stop_cut]
                stretches = []
                done = stop_cut

    def _read_stretch(
        self, reader: HeaderReader, read_at: ReadAt, first: int, stop: int, history: "_SetHistory"
    ) -> None:
        places = self.samples.places[first:stop].tolist()
        sizes = self.samples.sizes[first:stop].tolist()
        reader.syntax = self.syntax.fork()
        before = len(reader)
        end = places[-1] + sizes[-1]
        block = b""
        block_start = 0
        for place, size in zip(places, sizes, strict=True):
            if not block_start <= place <= block_start + len(block) - size:
                pulse.beat()
                block = read_at(place, max(size, min(end - place, _READ_BYTES)))
                block_start = place
            try:
                data = block[place - block_start : place - block_start + size]
                if first and len(reader) == before and self.syntax.lacks_parameter_sets(data):
                    history.require_unchanged_before(first)
                reader.add(data, place)
            except (Irregular, ValueError, LookupError):
                raise Mismatch(_DIFFERS) from None
        history.note_read(first, stop, reader.syntax)
        roles, orders = reader.columns(before)
        is_in_order = (np.diff(orders[np.argsort(self.turns[first:stop])]) > 0).all() and orders.min() > NONE
        if not (roles[0] & START and is_in_order and reader.syntax.nvdec_obstacle == self.syntax.nvdec_obstacle):
            raise Mismatch(_DIFFERS)


class _SetHistory:
    """What is known of the parameter sets in a file's packets, while its stretches are read in rising order."""

    def __init__(self, table_map: TableMap) -> None:
        self._map = table_map
        self._may_change = table_map.syntax.has_sets_in_packets or table_map.setup.tag in _TAGS_WITH_SETS_IN_PACKETS
        self._checked = 0  # up to this sample, no keyframe holds any

    def note_read(self, first: int, stop: int, syntax: Syntax) -> None:
        self._may_change |= syntax.has_sets_in_packets
        if first <= self._checked:
            self._checked = max(self._checked, stop)

    def require_unchanged_before(self, sample: int) -> None:
        """Some muxers put sets into packets though their header says otherwise, so skipped keyframes are looked at."""
        samples = self._map.samples
        peek = self._map.source.peek
        skipped = samples.places[samples.syncs[slice(*np.searchsorted(samples.syncs, (self._checked, sample)))]]
        with pulse.expected(False):
            may_differ = self._may_change or not peek or self._map.syntax.holds_parameter_sets(skipped.tolist(), peek)
        if may_differ:
            raise Mismatch("a packet that was skipped may change the codec's headers")
        self._checked = max(self._checked, sample)


def map_from_tables(
    source: Source, demuxer: Demuxer, samples: Samples, head: list[av.Packet], syntax: Syntax, setup: CodecSetup
) -> tuple[TableMap, np.ndarray, int]:
    """The map, the shown frames' pts, and the last one's duration. Raises Irregular on any doubt."""
    count = len(samples.sizes)
    reorder_depth = demuxer.context.reorder_depth
    if len(demuxer.stream.index_entries) != count or (samples.places + samples.sizes).max() > demuxer.size:
        raise Irregular("FFmpeg leaves samples out")
    if (reorder_depth and not samples.has_offsets) or not head or head[0].pts is None:
        raise Irregular("the tables do not give the pictures' order")
    pts = samples.times + (head[0].pts - samples.times[0])
    hidden = _hidden_samples(demuxer, count)
    turns, numbers, shown = number_pictures(pts, hidden, reorder_depth)
    if not len(shown) or (np.diff(turns[samples.syncs]) < 0).any() or (np.diff(turns[shown]) != 1).any():
        raise Irregular("the tables are spliced")

    with reading_headers():
        demuxer.skip_to(int(pts[max(shown[-1] - END_PACKETS, 0)]))
    tail = list(demuxer.packets())
    for first, packets in ((0, head), (count - len(tail), tail)):
        columns = (
            column[first : first + len(packets)].tolist() for column in (samples.places, samples.sizes, pts, hidden)
        )
        if [(p.pos, p.size, p.pts, p.is_discard) for p in packets] != list(zip(*columns, strict=True)):
            raise Irregular(_DIFFERS)
    if demuxer.damage or shown[-1] < count - len(tail):
        raise Irregular(_DIFFERS)
    table_map = TableMap(syntax, setup, source, samples, turns, numbers, shown)
    return table_map, pts[shown], tail[shown[-1] - count].duration or 0


def _hidden_samples(demuxer: Demuxer, count: int) -> np.ndarray:
    """One edit hides samples only at the two ends."""
    entries = demuxer.stream.index_entries
    hidden = np.zeros(count, bool)
    for numbers in (range(count), reversed(range(count))):
        shown_in_a_row = 0
        for number in numbers:
            hidden[number] = is_hidden = entries[number].is_discard
            shown_in_a_row = 0 if is_hidden else shown_in_a_row + 1
            if shown_in_a_row > 2 * MAX_REORDER:
                break
    return hidden
