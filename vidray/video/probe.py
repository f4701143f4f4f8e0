"""Learn a video's timeline before decoding it: from its sample tables, its packets' headers, or by decoding it all."""

import io
from array import array
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial

import av
import numpy as np

from .. import pulse
from ..errors import VideoError
from ..plan.geometry import Shape
from ..plan.passages import Packets, Role
from ..plan.timeline import Timeline, build_timeline
from ..settings import Corrections
from .bitstream import Irregular, Syntax, syntax_for
from .bitstream.intra import Jpeg
from .colors import tags_of
from .cpu.alpha import is_transparent
from .cpu.decoder import CodecSetup, decodes_alike, packet_of
from .cpu.straight import Looks, StraightDecode, needs_alpha_decoder
from .demux.container import Demuxer, Source, fraction, open_to_scan, open_video
from .demux.diagnosis import is_animated_webp
from .demux.gif import with_control_blocks
from .demux.mp4 import Samples, find_track, read_samples
from .facts import Depth, ProbedVideo, Stream
from .frames import Look
from .packet_map import NONE, HeaderReader, ScannedMap, number_pictures, reading_headers
from .photos import PhotoHeader, header_of
from .table_map import END_PACKETS, map_from_tables

# Below both, a scan costs little more than the tables, and it sees damage in the packets that are skipped.
TABLES_FROM_SAMPLES = 600
TABLES_FROM_BYTES = 16 << 20
KEPT_FRAME_BYTES = 40 << 20  # up to this size, what a straight scan decoded is kept, which spares a second pass
_ONE_FRAME_A_SAMPLE = ("h264", "hevc", "vp9", "av1")


def probe(source: Source, corrections: Corrections, depth: Depth = Depth.TABLES, why_straight: str = "") -> ProbedVideo:
    """Read as deep as `depth`, and deeper where that does not prove the timeline."""
    if depth == Depth.FRAMES:
        return _decode_all(source, corrections, why_straight)
    try:
        with pulse.expected(), open_to_scan(source) as demuxer:
            if needs_alpha_decoder(demuxer, corrections):
                raise Irregular("the alpha channel is a second stream")
            may_use_tables = depth == Depth.TABLES and corrections.deinterlace != "on"
            samples = _trusted_samples(demuxer) if may_use_tables else None
            if not samples:
                return _scan_packets(source, demuxer, corrections)
            with suppress(Irregular):
                return _read_tables(source, demuxer, corrections, samples)
    except Irregular as irregular:
        return _decode_all(source, corrections, str(irregular), irregular.is_damage)
    return probe(source, corrections, Depth.PACKETS)


def _decode_all(source: Source, corrections: Corrections, why: str, is_damage: bool = False) -> ProbedVideo:
    with pulse.expected(), open_video(source) as demuxer:
        if demuxer.format_name == "gif" and (mended := with_control_blocks(demuxer.read_at(0, demuxer.size))):
            return _decode_all(Source(source.name, partial(io.BytesIO, mended)), corrections, why, is_damage)
        decode = StraightDecode(demuxer, corrections)
        stream = None
        pts: list[int | None] = []
        are_keyframes = bytearray()
        last_duration = None
        has_interlaced_frames = False
        kept: list[tuple[av.VideoFrame, Look]] = []
        kept_bytes = 0
        shape_changes: list[tuple[int, Shape]] = []
        for frame, look in decode:
            stream = stream or _describe(demuxer, frame, look)
            if look.shape != (shape_changes[-1][1] if shape_changes else stream.look.shape):
                shape_changes.append((len(pts), look.shape))
            pts.append(frame.pts)
            are_keyframes.append(frame.key_frame or demuxer.holds_photos)
            last_duration = frame.duration
            has_interlaced_frames |= frame.interlaced_frame
            kept.append((frame, look))
            kept_bytes += sum(plane.buffer_size for plane in frame.planes)
            if kept_bytes > KEPT_FRAME_BYTES:
                kept.clear()

        damage = demuxer.damage or decode.damage or (why if is_damage else None)
        if stream is None and is_animated_webp(demuxer.read_at):
            raise VideoError("an animated WebP, which the installed FFmpeg does not decode; convert it to MP4 or WebM")
        if stream is None:
            raise VideoError(f"no frame decodes: {damage or 'the video stream is empty'}")
        if damage and demuxer.holds_photos and len(pts) == 1:
            raise VideoError(f"the image is damaged: {damage}")
        return ProbedVideo(
            source=source,
            stream=stream,
            timeline=_timeline(demuxer, pts, last_duration),
            sound=demuxer.sound_track(),
            corrections=corrections,
            depth=Depth.FRAMES,
            keyframe_interval=_longest_interval(np.flatnonzero(are_keyframes), len(pts)),
            may_be_interlaced=has_interlaced_frames,
            why_straight=why,
            damage=damage,
            kept_frames=kept or None,
            shape_changes=shape_changes,
        )


class _Scan:
    """Packets from the file's start, and the first frame, which has the final word on size, colour and rotation."""

    def __init__(
        self, source: Source, demuxer: Demuxer, corrections: Corrections, packets: Iterable[av.Packet]
    ) -> None:
        self._context = context = demuxer.context
        self._setup = setup = CodecSetup.of(context)
        self._first_data = b""
        first_frame = None
        rows = array("q")
        self.are_keyframes = bytearray()
        with reading_headers():
            syntax = syntax_for(context.codec.canonical_name, context.codec.intra_only, setup.extradata)
            if demuxer.holds_photos and not isinstance(syntax, Jpeg):
                raise Irregular("each image is decoded on its own")
            if demuxer.holds_photos and isinstance(syntax, Jpeg):
                syntax.describe_photo = partial(_plain_header, corrections)
            self.reader = HeaderReader(source, syntax)
            if not context.codec.intra_only:  # then nothing looks at the first frame's pixels
                context.options |= {"skip_loop_filter": "all", "skip_idct": "all"}
            for packet in packets:
                _require_regular(demuxer, packet)
                data = bytes(packet)
                has_picture = self.reader.add(data, packet.pos)
                rows.fromlist([packet.is_discard, NONE if packet.pts is None else packet.pts, packet.duration or 0])
                self.are_keyframes.append(packet.is_keyframe)
                first_frame = first_frame or self._try_first_frame(packet, data, has_picture)
        if demuxer.damage or not first_frame or first_frame.is_corrupt:
            raise Irregular(demuxer.damage or "the first picture does not decode")

        self.hidden, self.pts, self.durations = np.asarray(rows).reshape(-1, 3).T
        extradata = setup.extradata if syntax.uses_extradata else b""
        self.setup = replace(setup, extradata=extradata, reorder_depth=context.reorder_depth)
        self.stream = _describe(demuxer, first_frame, Looks(demuxer, first_frame, corrections).of(first_frame))
        self.may_be_interlaced = self.stream.interlaced or syntax.allows_interlacing

    def _try_first_frame(self, packet: av.Packet, data: bytes, has_picture: bool) -> av.VideoFrame | None:
        syntax = self.reader.syntax
        blank = None
        if not self._first_data:
            self.first_syntax: Syntax = syntax.fork()
            self._first_data = data
            blank = None if packet.is_discard else syntax.blank(data)
        frames: list[av.VideoFrame] = self._context.decode(packet_of(blank) if blank else packet)
        if not frames and has_picture and not packet.is_discard:
            frames = self._context.decode(None)
        # Among the many codecs of whole pictures, some take facts from the container that a setup does not hold.
        if frames and self._context.codec.intra_only and not decodes_alike(self._setup, self._first_data, frames[0]):
            raise Irregular("the codec needs more than its packets")
        return frames[0] if frames else None


def _plain_header(corrections: Corrections, data: bytes, header_bytes: int) -> PhotoHeader:
    header = header_of(data, header_bytes)
    if header.profile and corrections.converts_gamut:
        raise Irregular("an image has a colour profile")
    return header


def _require_regular(demuxer: Demuxer, packet: av.Packet) -> None:
    if demuxer.damage or packet.is_corrupt:
        raise Irregular(demuxer.damage or "the container marks a packet as corrupt", is_damage=True)
    if packet.is_keyframe and (packet.has_sidedata("new_extradata") or packet.has_sidedata("palette")):
        raise Irregular("the container changes the codec's headers or palette")


def _scan_packets(source: Source, demuxer: Demuxer, corrections: Corrections) -> ProbedVideo:
    scan = _Scan(source, demuxer, corrections, demuxer.packets())
    roles, orders = scan.reader.columns()
    turns, numbers, shown = number_pictures(orders, scan.hidden != 0, demuxer.context.reorder_depth)
    if not roles[0] & Role.START:
        raise Irregular("the stream does not start at a keyframe")
    pts = scan.pts[shown] if scan.pts.min() > NONE else [None if t == NONE else t for t in scan.pts[shown].tolist()]
    return ProbedVideo(
        source=source,
        stream=scan.stream,
        timeline=_timeline(demuxer, pts, int(scan.durations[shown[-1]])),
        sound=demuxer.sound_track(),
        corrections=corrections,
        depth=Depth.PACKETS,
        keyframe_interval=_longest_interval(numbers[np.flatnonzero(scan.are_keyframes)], len(shown)),
        may_be_interlaced=scan.may_be_interlaced,
        packet_map=ScannedMap(scan.reader.syntax, scan.setup, Packets(roles, turns, numbers), scan.reader),
    )


def _trusted_samples(demuxer: Demuxer) -> Samples | None:
    codec = demuxer.context.codec
    is_large = demuxer.stream.frames >= TABLES_FROM_SAMPLES or demuxer.size >= TABLES_FROM_BYTES
    if demuxer.damage or not is_large or not (codec.canonical_name in _ONE_FRAME_A_SAMPLE or codec.intra_only):
        return None
    track = find_track(demuxer.read_at, demuxer.size, demuxer.stream.id)
    return read_samples(track) if track else None


def _read_tables(source: Source, demuxer: Demuxer, corrections: Corrections, samples: Samples) -> ProbedVideo:
    entries = demuxer.stream.index_entries
    first_shown = next((number for number in range(len(entries)) if not entries[number].is_discard), 0)
    head = list(demuxer.packets(first_shown + END_PACKETS))
    scan = _Scan(source, demuxer, corrections, head)
    roles, orders = scan.reader.columns()
    if scan.may_be_interlaced or scan.reader.syntax.nvdec_obstacle or not roles[0] & Role.START:
        raise Irregular("a sample may not be a frame")
    if orders.min() == NONE or not np.array_equal(np.argsort(orders), np.argsort(scan.pts)):
        raise Irregular("the tables do not give the pictures' order")
    table_map, pts, last_duration = map_from_tables(source, demuxer, samples, head, scan.first_syntax, scan.setup)
    return ProbedVideo(
        source=source,
        stream=scan.stream,
        timeline=_timeline(demuxer, pts, last_duration),
        sound=demuxer.sound_track(),
        corrections=corrections,
        depth=Depth.TABLES,
        keyframe_interval=_longest_interval(table_map.numbers[samples.syncs], len(pts)),
        packet_map=table_map,
    )


def _longest_interval(keyframes: np.ndarray, frames: int) -> int:
    """`keyframes` are frame numbers, with -1 for a hidden one."""
    return int(np.diff(np.unique(np.append(keyframes.clip(0), (0, frames)))).max())


def _timeline(demuxer: Demuxer, pts: list[int | None] | np.ndarray, last_duration: int | None) -> Timeline:
    stream = demuxer.stream
    rate = fraction(stream.guessed_rate) or fraction(stream.average_rate)
    return build_timeline(pts, last_duration, fraction(stream.time_base) or Fraction(1, 90000), rate)


def _describe(demuxer: Demuxer, frame: av.VideoFrame, look: Look) -> Stream:
    pads_with_alpha = demuxer.format_name == "avi"
    return Stream(
        codec=demuxer.context.codec.canonical_name,
        pixel_format=frame.format.name,
        look=look,
        tags=tags_of(frame),
        interlaced=bool(frame.interlaced_frame),
        transparent=is_transparent(frame, pads_with_alpha),
        pads_with_alpha=pads_with_alpha,
        file_bit_rate=demuxer.bit_rate,
    )
