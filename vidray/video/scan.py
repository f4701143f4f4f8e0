"""Learn a video's timeline before decoding it: from its packets where they prove it, else by decoding them all."""

from array import array
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import av
import numpy as np

from ..errors import VideoError
from ..plan.runs import Packets, Role
from ..plan.timeline import Timeline, build_timeline
from . import pulse
from .container import Demuxer, Source, fraction, open_video
from .cpu_decoder import CodecSetup, StraightDecode, decodes_alike
from .frames import Look, look_of, orientation_of
from .packet_log import PacketLog
from .syntax import Irregular, Syntax, syntax_for
from .syntax.base import ENTRY

KEPT_FRAME_BYTES = 40 << 20  # up to this size, what a straight scan decoded is kept, which spares a second pass
_UNSPECIFIED = 2
_NONE = -1 << 63  # in an array of integers; FFmpeg marks a missing pts with it too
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


@dataclass
class Index:
    """What it takes to decode only some packets."""

    packets: Packets
    syntax: Syntax
    headers: dict[int, bytes]  # for each entry
    setup: CodecSetup
    log: PacketLog


@dataclass
class Video:
    source: Source
    stream: Stream
    timeline: Timeline
    index: Index | None = None  # None: decode straight through
    why_straight: str | None = None
    damage: str | None = None
    kept_frames: list[tuple[av.VideoFrame, Look]] | None = field(default=None, repr=False)


def scan(source: Source) -> Video:
    try:
        with pulse.expected(), open_video(source) as demuxer:
            return _scan_packets(source, demuxer)
    except Irregular as irregular:
        return scan_straight(source, str(irregular), irregular.is_damage)


def scan_straight(source: Source, why: str, is_damage: bool = False) -> Video:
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
        if stream is None:
            raise VideoError(f"no frame decodes: {damage or 'the video stream is empty'}")
        return Video(source, stream, _timeline(demuxer, pts, last_duration), None, why, damage, kept or None)


def _scan_packets(source: Source, demuxer: Demuxer) -> Video:
    context = demuxer.context
    setup = CodecSetup.of(context)
    rows = array("q")  # tuples would take seven times the memory
    headers: dict[int, bytes] = {}
    log, first_data, first_frames = PacketLog(source), b"", list[av.VideoFrame]()
    try:
        syntax = syntax_for(context.codec.canonical_name, context.codec.intra_only, setup.extradata)
        for number, packet in enumerate(demuxer.packets()):
            if demuxer.damage or packet.is_corrupt:
                raise Irregular(demuxer.damage or "the container marks a packet as corrupt", is_damage=True)
            if packet.is_keyframe and (packet.has_sidedata("new_extradata") or packet.has_sidedata("palette")):
                raise Irregular("the container changes the codec's headers or palette")
            data = bytes(packet)
            roles, order = syntax.read(data)
            if roles & ENTRY:
                headers[number] = syntax.headers
            key, tick = _NONE if order is None else order, _NONE if packet.pts is None else packet.pts
            rows.fromlist([roles, key, packet.is_discard, tick, packet.duration or 0])
            log.add(data, packet.pos)
            if not first_frames:  # only a decoded frame has the final word on size, colour and rotation
                first_data, first_frames = first_data or data, context.decode(packet)
                if not first_frames and order is not None and not packet.is_discard:
                    first_frames = context.decode(None)
                if first_frames and syntax.uses_extradata and not decodes_alike(setup, first_data, first_frames[0]):
                    raise Irregular("the codec needs more than its packets")
    except av.FFmpegError as error:
        raise Irregular(f"the first picture does not decode: {error.strerror}") from None
    except (ValueError, LookupError):
        raise Irregular("a packet's headers cannot be read") from None
    if demuxer.damage or not first_frames or first_frames[0].is_corrupt:
        raise Irregular(demuxer.damage or "the first picture does not decode")

    role_column, orders, hidden, pts, durations = np.asarray(rows).reshape(-1, 5).T
    packets = _number(role_column.astype(np.uint8), orders, hidden != 0, context.reorder_depth)
    shown = np.argsort(packets.numbers)[np.count_nonzero(packets.numbers < 0) :]
    frame = first_frames[0]
    look = look_of(frame, fraction(demuxer.stream.sample_aspect_ratio) or Fraction(1), orientation_of(frame))
    timeline = _timeline(
        demuxer, [None if tick == _NONE else tick for tick in pts[shown].tolist()], int(durations[shown[-1]])
    )
    setup = replace(setup, extradata=setup.extradata if syntax.uses_extradata else b"")
    index = Index(packets, syntax, headers, setup, log)
    return Video(source, _describe(demuxer, frame, look), timeline, index)


def _number(roles: np.ndarray, orders: np.ndarray, hidden: np.ndarray, reorder_depth: int) -> Packets:
    pictures = np.flatnonzero(orders != _NONE)
    keys = orders[pictures]
    by_display = np.argsort(keys, kind="stable")
    # A picture that waits longer than the decoder allows is dropped by FFmpeg, or shown out of turn.
    if (by_display - np.arange(len(keys))).max() > reorder_depth or not np.diff(keys[by_display]).all():
        raise Irregular("the pictures are reordered more than the stream declares")
    if not roles[0] & Role.ENTRY:
        raise Irregular("the stream does not start at a keyframe")
    ranks, numbers = np.full(len(roles), -1), np.full(len(roles), -1)
    ranks[pictures[by_display]] = np.arange(len(pictures))
    shown = pictures[by_display][~hidden[pictures[by_display]]]
    numbers[shown] = np.arange(len(shown))
    return Packets(roles, ranks, numbers)


def _timeline(demuxer: Demuxer, pts: list[int | None], last_duration: int | None) -> Timeline:
    stream = demuxer.stream
    rate = fraction(stream.guessed_rate) or fraction(stream.average_rate)
    return build_timeline(pts, last_duration, fraction(stream.time_base) or Fraction(1, 90000), rate)


def _describe(demuxer: Demuxer, frame: Any, look: Look) -> Stream:
    def name(names: dict[int, str], value: int) -> str | None:
        return None if value == _UNSPECIFIED else names.get(value, str(value))

    transfer, primaries = name(_TRANSFERS, int(frame.color_trc)), name(_PRIMARIES, int(frame.color_primaries))
    codec = demuxer.context.codec.canonical_name
    return Stream(codec, frame.format.name, look, bool(frame.interlaced_frame), transfer, primaries)
