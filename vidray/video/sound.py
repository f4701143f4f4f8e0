"""A file's sound by time. Each piece is placed by its own timestamp, so gaps stay gaps."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

import av
import numpy as np

from .. import pulse
from .demux.clock import Placing, allows_breaks, find_breaks, place_sound
from .demux.container import SOUND_DECODERS, open_container
from .facts import ProbedVideo

_JITTER_SECONDS = 0.002  # rounded timestamps, which are no gap
_WARM_UP_SECONDS = 0.25  # a decoder needs the packets before the wanted ones
_MARGIN_SECONDS = 0.02  # and the resampler needs the samples around them
_SEEK_BEYOND_SECONDS = 5
_BLOCK_SECONDS = 30
_RESTART_SECONDS = 0.5
_HALF_POWER = 0.5**0.5


@dataclass(frozen=True)
class _Piece:
    start: float
    end: float
    kind: tuple[int, Any]  # rate and layout
    samples: np.ndarray  # [channels, count]

    def between(self, low: float, high: float) -> Iterator["_Piece"]:
        """What is left of it between these times, if anything."""
        start = max(low, self.start)
        end = min(high, self.end)
        if low <= self.start and self.end <= high:
            yield self
        elif start < end:
            rate = self.kind[0]
            first = round((start - self.start) * rate)
            stop = round((end - self.start) * rate)
            yield _Piece(self.start + first / rate, self.start + stop / rate, self.kind, self.samples[:, first:stop])


class Sound:
    """Times count from the video's first frame. Stretches are best asked for in rising order."""

    def __init__(self, video: ProbedVideo, rate: int, channels: int) -> None:
        assert video.sound
        self._video = video
        self._track = video.sound
        self._rate = rate
        self._channels = channels
        self._origin = (video.timeline.first_pts_seconds or 0.0) - video.sound.picture_delay
        self._open = ExitStack()
        self._source: Iterator[_Piece] | None = None
        self._held: deque[_Piece] = deque()
        self._needed_from = self._reached = 0.0
        self._stream: Any = None
        self.damage: str | None = None

    def fill(self, target: np.ndarray, start: float) -> None:
        """Add the sound from this time on to [channels, samples] of silence."""
        with pulse.expected():
            step = _BLOCK_SECONDS * self._rate
            for first in range(0, target.shape[1], step):
                self._fill_block(target[:, first : first + step], start + first / self._rate)

    def close(self) -> None:
        self._source = None
        self._open.close()

    def _fill_block(self, target: np.ndarray, start: float) -> None:
        margin = round(_MARGIN_SECONDS * self._rate)
        low = start - margin / self._rate
        high = start + (target.shape[1] + margin) / self._rate
        pieces = self._pieces_between(low, high)
        for kind in dict.fromkeys(piece.kind for piece in pieces):
            rate, names = kind
            native = np.zeros((len(names), round((high - low) * rate) + 1), np.float32)
            for piece in (piece for piece in pieces if piece.kind == kind):
                at = round((piece.start - low) * rate + 1e-3)  # pieces that touch must not round apart
                part = piece.samples[:, max(-at, 0) : max(native.shape[1] - at, 0)]
                native[:, max(at, 0) : max(at, 0) + part.shape[1]] = part
            mixed = np.einsum("oc,cn->on", _mixer(names, self._channels), np.nan_to_num(native, False, 0, 0, 0))
            part = _resampled(mixed, rate, self._rate)[:, margin : margin + target.shape[1]]
            target[:, : part.shape[1]] += part

    def _pieces_between(self, low: float, high: float) -> list[_Piece]:
        is_behind = low < self._needed_from
        self._needed_from = low
        # Where the timeline was repaired, or breaks were closed, the file's own times are no guide.
        may_seek = self._video.timeline.tick_seconds == self._video.timeline.time_base and len(self._track.parts) < 2
        is_far = may_seek and low > self._reached + _SEEK_BEYOND_SECONDS
        if not self._source or is_behind or is_far:
            self._source = self._pieces_from(low if may_seek and low > _SEEK_BEYOND_SECONDS else None, is_behind)
            self._held.clear()
            self._reached = -np.inf
        while self._reached < high:
            piece = next(self._source, None)
            self._reached = piece.end if piece else np.inf
            self._held.extend([piece] if piece else ())
        while self._held and self._held[0].end <= low:
            self._held.popleft()
        return [piece for piece in self._held if piece.start < high]

    def _pieces_from(self, time: float | None, reopen: bool) -> Iterator[_Piece]:
        if (reopen or not self._source) and not self._begin():
            return iter(())
        if time is None:
            return self._decoded()
        for lead in (1, 20):  # some containers seek only roughly
            with suppress(av.FFmpegError):
                guide = self._guide
                self._container.seek(int((self._origin + max(time - lead, 0)) / guide.time_base), stream=guide)
                pieces = self._decoded()
                first = next(pieces, None)
                if first and first.start <= time:
                    return chain([first], pieces)
        return self._pieces_from(None, True)

    def _begin(self) -> bool:
        self._open.close()
        self._container, self._file = container, _ = self._open.enter_context(
            open_container(self._video.source, SOUND_DECODERS)
        )
        self._stream = stream = next((s for s in container.streams.audio if s.index == self._track.index), None)
        if stream is None or stream.codec_context is None:
            self.damage = "FFmpeg has no decoder for it"
            return False
        self._guide = container.streams[self._track.guide_index]
        for other in container.streams:
            other.discard = av.stream.Discard.default if other is stream else av.stream.Discard.all
        return True

    def _decoded(self) -> Iterator[_Piece]:
        context = self._stream.codec_context
        tick = float(self._stream.time_base)
        last = -np.inf
        end = None
        for packet, placing in self._placed_packets(tick):
            shift = placing.shift - self._origin
            if packet.is_corrupt:
                self._note("the container marks a packet as corrupt")
            if packet.pts is not None:
                last = (packet.pts + (packet.duration or 0)) * tick + shift
                if packet.duration and last < self._needed_from - _WARM_UP_SECONDS:
                    continue
            try:
                frames = context.decode(packet)
            except av.FFmpegError as error:
                self._note(f"a packet does not decode near {max(last, 0):.1f} s ({error.strerror})")
                continue
            for frame in frames:
                start = (end or 0.0) if frame.pts is None else frame.pts * tick + shift
                if end is not None and abs(start - end) <= max(_JITTER_SECONDS, 1.5 * tick if tick < 0.1 else 0):
                    start = end
                end = start + frame.samples / frame.sample_rate
                kind = (frame.sample_rate, _names(frame.layout))
                piece = _Piece(start, end, kind, _as_floats(frame, len(kind[1])))
                yield from piece.between(placing.start - self._origin, placing.end - self._origin)

    def _placed_packets(self, tick: float) -> Iterator[tuple[Any, Placing]]:
        if allows_breaks(self._container):
            yield from place_sound(self._packets(), tick, self._track.parts)
            return
        # Elsewhere a jump ahead is a pause, and only a step back tells of files that were joined.
        placing = Placing()
        for packet, jump in find_breaks(self._packets(), tick):
            if jump * tick < -_RESTART_SECONDS:
                placing = Placing(placing.shift - jump * tick)
            yield packet, placing

    def _packets(self) -> Iterator[Any]:
        try:
            for packet in self._container.demux(self._stream):
                pulse.beat()
                yield packet
        except av.FFmpegError as error:
            self._note(f"it cannot be read to its end ({error.strerror})")
        except IndexError:  # PyAV's, after the last packet, when a stream appeared in mid-file
            pass
        self._file.raise_failure()

    def _note(self, damage: str) -> None:
        self.damage = self.damage or damage


_layouts: dict[str, tuple[str, ...]] = {}


def _names(layout: Any) -> tuple[str, ...]:
    """Looked up once for each layout: it takes longer than decoding a packet."""
    if layout.name not in _layouts:
        names = tuple(channel.name for channel in layout.channels)
        if set(names) == {"NONE"}:  # as FFmpeg does, take the usual layout for so many channels, if there is one
            with suppress(ValueError):
                names = tuple(channel.name for channel in av.AudioLayout(f"{len(names)}c").channels)
        _layouts[layout.name] = names
    return _layouts[layout.name]


def _as_floats(frame: Any, channels: int) -> np.ndarray:
    if frame.format.name == "fltp":  # the usual case, in a third of `to_ndarray`'s time
        return np.frombuffer(b"".join(frame.planes[:channels]), np.float32).reshape(channels, -1)[:, : frame.samples]
    samples = frame.to_ndarray()
    samples = samples if len(samples) == channels else samples.reshape(-1, channels).T
    if samples.dtype.kind == "f":
        return samples
    scale = 2.0 ** (8 * samples.itemsize - 1)
    return (samples / scale - (samples.dtype.kind == "u")).astype(np.float32)


@lru_cache
def _mixer(names: tuple[str, ...], channels: int) -> np.ndarray:
    """The usual downmix, scaled so that it cannot clip. Channels without a side go to both."""
    names = ("FL", "FR") if len(names) == 2 else names
    sides = np.zeros((2, len(names)), np.float32)
    for index, name in enumerate(names):
        own = [side for side, letter in enumerate("LR") if name.removesuffix("C").endswith(letter)] or [0, 1]
        sides[own, index] = 1 if name in ("FL", "FR") else _HALF_POWER * (len(names) == 1 or "LFE" not in name)
    mix = sides if channels == 2 else sides.sum(axis=0, keepdims=True)
    return mix / mix.sum(axis=1).max()


def _resampled(samples: np.ndarray, rate: int, wanted_rate: int) -> np.ndarray:
    if rate == wanted_rate:
        return samples
    layout = "mono" if len(samples) == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
    frame.sample_rate = rate
    resampler = av.AudioResampler("fltp", layout, wanted_rate)
    return np.hstack([part.to_ndarray() for part in (*resampler.resample(frame), *resampler.resample(None))])
