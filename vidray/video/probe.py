"""Learn a video's timeline before decoding it: from its sample tables, its packets' headers, or by decoding it all."""

from array import array
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fractions import Fraction
from typing import Any

import av
import numpy as np

from ..errors import VideoError
from ..plan.geometry import Box
from ..plan.passages import Packets, Role
from ..plan.timeline import Timeline, build_timeline
from . import pulse
from .bitstream import Irregular, Syntax, syntax_for
from .cpu.decoder import CodecSetup, StraightDecode, decodes_alike
from .demux.container import Demuxer, SoundTrack, Source, fraction, open_video
from .demux.diagnosis import is_animated_webp
from .demux.mp4 import Samples, find_track, read_samples
from .frames import Look, look_of, orientation_of
from .packet_map import NONE, HeaderReader, PacketMap, ScannedMap, number_pictures, reading_headers
from .table_map import END_PACKETS, map_from_tables

# Below both, a scan costs little more than the tables, and it sees damage in the packets that are skipped.
TABLES_FROM_SAMPLES, TABLES_FROM_BYTES = 600, 16 << 20
_ONE_FRAME_A_SAMPLE = ("h264", "hevc", "vp9", "av1")
KEPT_FRAME_BYTES = 40 << 20  # up to this size, what a straight scan decoded is kept, which spares a second pass
_UNSPECIFIED = 2
_TRANSFERS = {1: "bt709", 6: "smpte170m", 8: "linear", 13: "srgb", 14: "bt2020", 15: "bt2020", 16: "pq", 18: "hlg"}
_PRIMARIES = {1: "bt709", 5: "bt470bg", 6: "smpte170m", 9: "bt2020", 11: "dci-p3", 12: "display-p3"}


@dataclass(frozen=True)
class Stream:
    """The stream's facts, as of its first shown frame."""

    codec: str
    pixel_format: str
    look: Look
    interlaced: bool
    transfer: str | None
    primaries: str | None


class Depth(IntEnum):
    """How much of a file was read to learn its timeline."""

    TABLES = 0
    PACKETS = 1
    FRAMES = 2


@dataclass
class Video:
    source: Source
    stream: Stream
    timeline: Timeline
    sound: SoundTrack | None
    packet_map: PacketMap | None = None  # None: decode straight through
    why_straight: str | None = None
    damage: str | None = None
    kept_frames: list[tuple[av.VideoFrame, Look]] | None = field(default=None, repr=False)
    depth: Depth = Depth.FRAMES
    content: Box | None = None  # inside the black bars, once they have been sought


def probe(source: Source, depth: Depth = Depth.TABLES, why_straight: str = "") -> Video:
    """Reads as deep as `depth`, and deeper where that does not prove the timeline."""
    if depth == Depth.FRAMES:
        return _decode_all(source, why_straight)
    try:
        with pulse.expected(), open_video(source) as demuxer:
            if depth == Depth.PACKETS or not (samples := _trusted_samples(demuxer)):
                return _scan_packets(source, demuxer)
            with suppress(Irregular):
                return _read_tables(source, demuxer, samples)
    except Irregular as irregular:
        return _decode_all(source, str(irregular), irregular.is_damage)
    return probe(source, Depth.PACKETS)


def _decode_all(source: Source, why: str, is_damage: bool = False) -> Video:
    with pulse.expected(), open_video(source) as demuxer:
        decode = StraightDecode(demuxer)
        stream, last_duration, kept_bytes = None, None, 0
        pts: list[int | None] = []
        kept: list[tuple[av.VideoFrame, Look]] = []
        for frame, look in decode:
            stream = stream or _describe(demuxer, frame, look)
            pts.append(frame.pts)
            last_duration = frame.duration
            kept_bytes += sum(plane.buffer_size for plane in frame.planes)
            kept.append((frame, look))
            if kept_bytes > KEPT_FRAME_BYTES:
                kept.clear()
        damage = demuxer.damage or decode.damage or (why if is_damage else None)
        if stream is None and is_animated_webp(demuxer.read_at):
            raise VideoError("an animated WebP, which the installed FFmpeg does not decode; convert it to MP4 or WebM")
        if stream is None:
            raise VideoError(f"no frame decodes: {damage or 'the video stream is empty'}")
        timeline = _timeline(demuxer, pts, last_duration)
        return Video(source, stream, timeline, demuxer.sound_track(), None, why, damage, kept or None)


class _Scan:
    """Packets from the file's start, and the first frame, which has the final word on size, colour and rotation."""

    def __init__(self, source: Source, demuxer: Demuxer, packets: Iterable[av.Packet]) -> None:
        context, setup = demuxer.context, CodecSetup.of(demuxer.context)
        rows, first_data, first_frames = array("q"), b"", list[av.VideoFrame]()
        with reading_headers():
            syntax = syntax_for(context.codec.canonical_name, context.codec.intra_only, setup.extradata)
            self.reader = HeaderReader(source, syntax)
            if not syntax.uses_extradata:  # then nothing looks at the first frame's pixels
                context.options["skip_loop_filter"] = "all"
            for packet in packets:
                if demuxer.damage or packet.is_corrupt:
                    raise Irregular(demuxer.damage or "the container marks a packet as corrupt", is_damage=True)
                if packet.is_keyframe and (packet.has_sidedata("new_extradata") or packet.has_sidedata("palette")):
                    raise Irregular("the container changes the codec's headers or palette")
                has_picture = self.reader.add(data := bytes(packet), packet.pos)
                rows.fromlist([packet.is_discard, NONE if packet.pts is None else packet.pts, packet.duration or 0])
                if not first_frames:
                    if not first_data:
                        self.first_syntax: Syntax = syntax.fork()
                    first_data, first_frames = first_data or data, context.decode(packet)
                    if not first_frames and has_picture and not packet.is_discard:
                        first_frames = context.decode(None)
                    if first_frames and syntax.uses_extradata and not decodes_alike(setup, first_data, first_frames[0]):
                        raise Irregular("the codec needs more than its packets")
        if demuxer.damage or not first_frames or first_frames[0].is_corrupt:
            raise Irregular(demuxer.damage or "the first picture does not decode")
        self.hidden, self.pts, self.durations = np.asarray(rows).reshape(-1, 3).T
        self.setup, frame = replace(setup, extradata=setup.extradata if syntax.uses_extradata else b""), first_frames[0]
        aspect = fraction(demuxer.stream.sample_aspect_ratio) or Fraction(1)
        self.stream = _describe(demuxer, frame, look_of(frame, aspect, orientation_of(frame), demuxer.crop()))


def _scan_packets(source: Source, demuxer: Demuxer) -> Video:
    scan = _Scan(source, demuxer, demuxer.packets())
    roles, orders = scan.reader.columns()
    turns, numbers, shown = number_pictures(orders, scan.hidden != 0, demuxer.context.reorder_depth)
    if not roles[0] & Role.START:
        raise Irregular("the stream does not start at a keyframe")
    pts = scan.pts[shown] if scan.pts.min() > NONE else [None if t == NONE else t for t in scan.pts[shown].tolist()]
    packet_map = ScannedMap(scan.reader.syntax, scan.setup, Packets(roles, turns, numbers), scan.reader)
    timeline = _timeline(demuxer, pts, int(scan.durations[shown[-1]]))
    return Video(source, scan.stream, timeline, demuxer.sound_track(), packet_map, depth=Depth.PACKETS)


def _trusted_samples(demuxer: Demuxer) -> Samples | None:
    codec = demuxer.context.codec
    is_large = demuxer.stream.frames >= TABLES_FROM_SAMPLES or demuxer.size >= TABLES_FROM_BYTES
    if demuxer.damage or not is_large or not (codec.canonical_name in _ONE_FRAME_A_SAMPLE or codec.intra_only):
        return None
    track = find_track(demuxer.read_at, demuxer.size, demuxer.stream.id)
    return read_samples(track) if track else None


def _read_tables(source: Source, demuxer: Demuxer, samples: Samples) -> Video:
    entries = demuxer.stream.index_entries
    first_shown = next((number for number in range(len(entries)) if not entries[number].is_discard), 0)
    head = list(demuxer.packets(first_shown + END_PACKETS))
    scan = _Scan(source, demuxer, head)
    roles, orders = scan.reader.columns()
    if scan.stream.interlaced or scan.reader.syntax.nvdec_obstacle or not roles[0] & Role.START:
        raise Irregular("a sample may not be a frame")
    if orders.min() == NONE or not np.array_equal(np.argsort(orders), np.argsort(scan.pts)):
        raise Irregular("the tables do not give the pictures' order")
    table_map, pts, last_duration = map_from_tables(source, demuxer, samples, head, scan.first_syntax, scan.setup)
    timeline = _timeline(demuxer, pts, last_duration)
    return Video(source, scan.stream, timeline, demuxer.sound_track(), table_map, depth=Depth.TABLES)


def _timeline(demuxer: Demuxer, pts: list[int | None] | np.ndarray, last_duration: int | None) -> Timeline:
    stream = demuxer.stream
    rate = fraction(stream.guessed_rate) or fraction(stream.average_rate)
    return build_timeline(pts, last_duration, fraction(stream.time_base) or Fraction(1, 90000), rate)


def _describe(demuxer: Demuxer, frame: Any, look: Look) -> Stream:
    def name(names: dict[int, str], value: int) -> str | None:
        return None if value == _UNSPECIFIED else names.get(value, str(value))

    transfer, primaries = name(_TRANSFERS, int(frame.color_trc)), name(_PRIMARIES, int(frame.color_primaries))
    codec = demuxer.context.codec.canonical_name
    return Stream(codec, frame.format.name, look, bool(frame.interlaced_frame), transfer, primaries)
