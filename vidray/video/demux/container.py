"""Open a file's video stream, and let FFmpeg open nothing else."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import IO, Any

import av

from ... import pulse
from ...errors import VideoError
from ...plan.geometry import Margins
from ...settings.values import MAX_SIDE
from ...stages import timed
from .clock import Part, allows_breaks, close_breaks
from .crop import clean_aperture, pixel_crop
from .diagnosis import explain_refusal, find_truncation, refuse_misreading

MAX_PIXELS = MAX_SIDE * MAX_SIDE // 2
# Formats that name other files or addresses, or that draw any text file as a video.
_REFUSED_FORMATS = {
    *("concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap", "sdp", "vobsub"),
    *("webm_dash_manifest", "adf", "bin", "idf", "tty", "xbin"),
}
# By these names FFmpeg would choose image2, which is refused. Without them it goes by the content.
_PICTURE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp")
_BLOCK_BYTES = 1 << 18
_OPEN_OPTIONS: dict[str, Any] = {
    "options": {"max_pixels": str(MAX_PIXELS), "threads": "1"},
    "container_options": {
        "protocol_whitelist": "none",
        "format_whitelist": ",".join(sorted(av.formats_available - _REFUSED_FORMATS)),
    },
    "buffer_size": _BLOCK_BYTES,
}
_PROBING_DECODERS = ",".join(av.codecs_available - {"vp9", "libvpx-vp9"})  # VP9's first frame tells all, later
_MP4_SCAN_DECODERS = ",".join(av.codecs_available - {"vp9", "libvpx-vp9", "h264"})
SOUND_DECODERS = ",".join(av.codecs_available - {"h264", "hevc", "vp8", "libvpx", "vp9", "libvpx-vp9", "libdav1d"})
if av.__version__.startswith("18."):  # later versions accept any bytes in tags, and refuse this argument
    _OPEN_OPTIONS["metadata_errors"] = "ignore"


# PyAV lets go of the interpreter's lock for each packet. Two threads that demux at once would trade it each time,
# which costs several times the work itself, so they take turns at bursts of packets.
_demux_turn = threading.Lock()
_BURST_PACKETS = 512
_BURST_BYTES = 1 << 20
# A child has none of the threads that may have held it.
os.register_at_fork(after_in_child=lambda: globals().update(_demux_turn=threading.Lock()))


@dataclass(frozen=True)
class Source:
    """How to open a video's bytes, wherever they lie."""

    name: str  # its extension helps FFmpeg to tell the format
    open: Callable[[], IO[bytes]]
    times_out: bool = False  # the store ends a stalled read itself, so the wait is not held against the video
    peek: Callable[[Sequence[int], int], list[bytes]] | None = None  # a few bytes at each of many places, cheaply
    is_frame_folder: bool = False  # which is shown as a file whose packets are the images


@dataclass(frozen=True)
class SoundTrack:
    """The sound that belongs to a video stream."""

    index: int
    guide_index: int  # of the stream by which to seek
    picture_delay: float  # seconds by which the picture's timestamps are late against the sound's
    parts: Sequence[Part]  # of the picture; none where the container allows no breaks
    codec: str | None  # None if FFmpeg has no decoder for it
    rate: int | None
    channels: int | None


class _File:
    """Keeps a read's exception from FFmpeg, which would take it for the end of the file."""

    def __init__(self, source: Source) -> None:
        extension = os.path.splitext(source.name)[1].encode("ascii", "ignore").decode()
        self.name = "video" if extension.lower() in _PICTURE_EXTENSIONS else "video" + extension
        self.is_frame_folder = source.is_frame_folder
        self.failure: Exception | None = None
        self._watched = not source.times_out
        with pulse.expected(self._watched), timed("reading"):
            self._file = source.open()
            self.size = self._file.seek(0, os.SEEK_END)
        self._position = 0
        self._head = b""  # FFmpeg's first block, which answers most of the small reads that follow
        self.has_turn = False

    def read_at(self, position: int, count: int) -> bytes:
        if self.failure or position >= self.size:
            return b""
        if min(position + count, self.size) <= len(self._head):
            return self._head[position : position + count]
        try:
            with pulse.expected(self._watched), timed("reading"):
                self._file.seek(position)
                data = self._file.read(count)
        except Exception as error:
            self.failure = error
            return b""
        if position == 0:
            self._head = data
        return data

    def read(self, count: int) -> bytes:
        if self.has_turn:  # nobody should wait for this file's storage
            _demux_turn.release()
        try:
            data = self.read_at(self._position, count)
        finally:
            if self.has_turn:
                _demux_turn.acquire()
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._file.close()

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure


class Demuxer:
    """The packets and facts of a file's best video stream."""

    def __init__(self, container: Any, file: _File) -> None:
        self._container = container
        self._file = file
        refuse_misreading(file.read_at, file.name, container.format.name, container.format.extensions)
        self.holds_photos: bool = file.is_frame_folder or container.format.name.endswith("_pipe")
        self.stream = _best_stream(container)
        self.context = self.stream.codec_context
        self.context.thread_count = 1
        self.context.options = {"max_pixels": str(MAX_PIXELS)}
        self.read_at = file.read_at
        self.size = file.size
        self.damage = find_truncation(file.read_at, file.size)
        self.format_name: str = container.format.name
        self.bit_rate: int | None = container.bit_rate or None
        self._parts: list[Part] = []
        self._first_delay: int | None = None  # the first packet's pts less its dts
        for other in container.streams:
            if other is not self.stream:
                other.discard = av.stream.Discard.all

    def crop(self) -> Margins:
        if "matroska" in self.format_name:
            return pixel_crop(self.read_at, self.size, list(self._container.streams.video).index(self.stream))
        return clean_aperture(self.read_at, self.size, self.stream.id, self.context.width, self.context.height)

    def sound_track(self) -> SoundTrack | None:
        """Ask after the packets have been read, which shows the breaks in the clock."""
        sound = _own_sound(self._container, self.stream)
        if sound is None:
            return None
        # AVI stores no times. FFmpeg makes them up, and adds the decoder's delay to the picture's alone.
        delay = (self._first_delay or 0) * self._tick if self.format_name == "avi" else 0.0
        guide = self.stream if "matroska" in self.format_name else sound  # Matroska indexes only the video's keyframes
        context = sound.codec_context
        kind = (context.codec.canonical_name, context.sample_rate, context.channels) if context else (None, None, None)
        return SoundTrack(sound.index, guide.index, delay, self._parts, *kind)

    @property
    def _tick(self) -> float:
        return float(fraction(self.stream.time_base) or 0)

    def skip_to(self, pts: int) -> None:
        """Go to the packet at about this time, keyframe or not."""
        self._container.seek(pts, stream=self.stream, any_frame=True)

    def packets(self, most: int | None = None) -> Iterator[av.Packet]:
        if allows_breaks(self._container):
            return close_breaks(self._stored_packets(most), self._tick, self._parts)
        return self._stored_packets(most)

    def _stored_packets(self, most: int | None) -> Iterator[av.Packet]:
        remaining = islice(self._container.demux(self.stream), most)
        while burst := self._read_burst(remaining):
            pulse.beat()
            if self._first_delay is None:
                pts = burst[0].pts
                dts = burst[0].dts
                self._first_delay = 0 if pts is None or dts is None else pts - dts
            yield from burst
        self._file.raise_failure()

    def _read_burst(self, remaining: Iterator[av.Packet]) -> list[av.Packet]:
        burst = []
        size = 0
        with _demux_turn:
            self._file.has_turn = True
            try:
                for packet in remaining:
                    if packet.size:
                        burst.append(packet)
                    size += packet.size
                    if size > _BURST_BYTES or len(burst) == _BURST_PACKETS:
                        break
            except av.FFmpegError as error:
                self.damage = self.damage or f"the file cannot be read to its end: {error.strerror}"
            except IndexError:  # PyAV's, after the last packet, when a stream appeared in mid-file
                pass
            finally:
                self._file.has_turn = False
        return burst


@contextmanager
def open_bytes(source: Source) -> Iterator[Callable[[int, int], bytes]]:
    """A function from a position and a count to the file's bytes there."""

    def read_at(position: int, count: int) -> bytes:
        data = file.read_at(position, count)
        file.raise_failure()
        return data

    with closing(_File(source)) as file:
        yield read_at


@contextmanager
def open_video(source: Source) -> Iterator[Demuxer]:
    with open_container(source, _PROBING_DECODERS) as (container, file):
        yield Demuxer(container, file)


@contextmanager
def open_to_scan(source: Source) -> Iterator[Demuxer]:
    """For a caller that decodes the first frame itself, and no others.

    FFmpeg would decode H.264's first frames too, to learn the size and the reordering. An MP4's sample tables tell it
    both, unless the file is fragmented. And what it has read can decide which of several videos it takes.
    """
    with closing(_File(source)) as file:
        if file.read_at(0, _BLOCK_BYTES)[4:8] == b"ftyp":
            with _container_in(file, _MP4_SCAN_DECODERS) as container:
                videos = container.streams.video
                if len(videos) == 1 and videos[0].frames:
                    yield Demuxer(container, file)
                    return
            file.seek(0)
        with _container_in(file, _PROBING_DECODERS) as container:
            yield Demuxer(container, file)


@contextmanager
def open_container(source: Source, decoders: str) -> Iterator[tuple[Any, _File]]:
    with closing(_File(source)) as file, _container_in(file, decoders) as container:
        yield container, file


@contextmanager
def _container_in(file: _File, decoders: str) -> Iterator[Any]:
    """FFmpeg decodes a frame of each stream to learn its format. It may do so only with these decoders."""
    options = _OPEN_OPTIONS | {"container_options": _OPEN_OPTIONS["container_options"] | {"codec_whitelist": decoders}}
    try:
        try:
            container = av.open(file, "r", **options)  # type: ignore[call-overload]
        except av.FFmpegError as error:
            raise VideoError(explain_refusal(file.read_at, file.size, str(error.strerror))) from None
        with container:
            yield container
    finally:
        file.raise_failure()  # the cause of whatever else went wrong


def fraction(value: Any) -> Fraction | None:
    """PyAV's rationals differ between versions; here an unknown one is None."""
    known = value is not None and value.numerator > 0 and value.denominator > 0
    return Fraction(value.numerator, value.denominator) if known else None


def _own_sound(container: Any, video: Any) -> Any:
    """The best sound of the video's own programme. Where that has none, FFmpeg would offer another programme's."""
    streams = container.streams
    sound = streams.best("audio", video) or next(iter(streams.audio), None)
    if sound is None or streams.best("video", sound) is not streams.best("video", video):
        return None
    return sound


def _best_stream(container: Any) -> Any:
    cover = av.stream.Disposition.attached_pic
    candidates = [container.streams.best("video"), *container.streams.video]
    stream = next((stream for stream in candidates if stream is not None and not stream.disposition & cover), None)
    if stream is None:
        kinds = {"audio": container.streams.audio, "a cover picture": container.streams.video}
        held = [kind for kind, streams in kinds.items() if streams]
        raise VideoError("no video stream" + (f": the file holds only {' and '.join(held)}" if held else ""))
    if stream.codec_context is None:
        raise VideoError("unknown codec: FFmpeg has no decoder for the video stream")
    width = stream.codec_context.width
    height = stream.codec_context.height
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise VideoError(f"frames too large: {width}x{height}; the limit is {MAX_SIDE} a side, {MAX_PIXELS:,} pixels")
    return stream
