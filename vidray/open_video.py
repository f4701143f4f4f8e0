"""`vidray.Video`: an open video that is indexed like an array."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from html import escape
from importlib import import_module
from numbers import Real
from os import PathLike
from typing import IO, Any, NamedTuple, Self

import numpy as np

from .catalog.examiner import catalog_row
from .clip import Clip, Shot, strip_of
from .errors import UsageError, VideoError
from .extract.events import Began, Request
from .extract.one_video import Hardware, VideoFile, warn
from .film_strip import strips_html
from .inputs.one_entry import entry_for, locate_video, ranged_entry
from .plan.augment import Draw
from .plan.geometry import source_size
from .plan.sampling import NoSuchFrame
from .reading.arguments import whole
from .settings import ClipSettings, Settings, doubts, parse_settings
from .settings.bundles import ONE_CLIP_OPTIONS, SHOT_OPTIONS, VIDEO_OPTIONS
from .settings.parsing import overridden
from .settings.signatures import shows_options
from .storage.location import Given, Storage
from .video.cuda.device import array_library
from .video.facts import ProbedVideo

_FRAMES_SHOWN = 8
_FACTS_SHOWN = ("num_frames", "frame_rate", "duration_seconds", "display_width", "display_height", "codec", "status")


class _Summary(NamedTuple):
    """What a `Video` knows without its probe, which the process may have let go."""

    length: int
    frame_rate: float
    duration_seconds: float
    size: tuple[int, int]


class Video:
    """An open video. `video[10]` is a frame, and `video[10:50:2]` or `video[[3, 1, 3]]` are several.

    It can be pickled, shared by threads, and on the CPU used after a fork.
    """

    @shows_options(VIDEO_OPTIONS)
    def __init__(
        self,
        source: str | PathLike[str] | bytes | IO[bytes],
        *,
        arrays: str = "numpy",
        threads: int | None = None,
        **options: Any,
    ) -> None:
        """Probe the video. Nothing is decoded, and no GPU is touched, until a frame is asked for.

        Args:
            source: The video's path or URI, its bytes, or an open binary file.
            arrays: "numpy", "torch" or "cupy". With the last two, a GPU's frames stay on it.
            threads: How many cores one call uses. By default this process's share, and 1 in a DataLoader's worker.
        """
        parse_settings(options, VIDEO_OPTIONS)
        self._options = {"device": "cpu", "arrays": arrays, "threads": threads}
        self._options |= {name: value for name, value in options.items() if value is not None}
        settings, self._hardware = self._settings_for({}, VIDEO_OPTIONS)
        self._settings = settings.clips
        location = locate_video(source, Storage(settings.running.storage_option), settings.lists.frame_folders)
        self._file = VideoFile(location, ranged_entry(location, None, None, "seconds"), settings.actors.scan)
        self._summary = _summary_of(self._probed())
        if isinstance(location.detail, Given):  # the cache must not keep the caller's bytes alive
            weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._summary.length

    @property
    def frame_rate(self) -> float:
        """The mean, where it varies."""
        return self._summary.frame_rate

    @property
    def duration_seconds(self) -> float:
        return self._summary.duration_seconds

    @property
    def width(self) -> int:
        """Of an upright frame, before any resizing."""
        return self._summary.size[0]

    @property
    def height(self) -> int:
        return self._summary.size[1]

    @property
    def timestamps(self) -> np.ndarray:
        """When each frame starts, in seconds since the first."""
        timeline = self._probed().timeline
        return timeline.timestamps(np.arange(len(timeline)))

    @property
    def facts(self) -> dict[str, Any]:
        """The row that `vidray.probe` would give."""
        return catalog_row(self._file.location, self._probed(), self._file.stamp())

    def __getitem__(self, index: Any) -> Any:
        is_one = not isinstance(index, slice) and np.ndim(_plain(index)) == 0
        frames = self._picked(lambda: {"frame_numbers": _frame_numbers([index] if is_one else index, len(self))})
        return self._only_frame(frames) if is_one else frames

    def at(self, seconds: float | Sequence[float]) -> Any:
        """The frame that is on display at this time, or the frames at these."""
        seconds = _plain(seconds)
        if isinstance(seconds, Real):
            return self._only_frame(self._picked(lambda: {"timestamps": [seconds]}))
        return self._picked(lambda: {"timestamps": seconds})

    def __iter__(self) -> Iterator[Any]:
        settings = self._settings.changed(sequence_length=1)
        request = Request(self._file.entry, self._file.location)
        with closing(self._clips(request, settings, self._hardware)) as clips:
            for clip in clips:
                yield self._only_frame(clip.frames)

    @shows_options(ONE_CLIP_OPTIONS)
    def clip(self, **options: Any) -> Clip:
        """The first clip that `read_video` would give. These options override the video's own.

        Args:
            **options: Those of `read_video`, such as `start`, `end`, `frame_numbers` and `timestamps`, and:
        """
        request, settings, hardware = self._call_for(options)
        if not settings.contents.keep:  # else the first may be dropped
            request = replace(request, draw=Draw(seed="", clip=0))
        with closing(self._clips(request, settings, hardware, pauses=True)) as clips:
            clip = next(clips, None)
        if not clip:
            raise VideoError(f"{request.entry.source}: keep has dropped every clip")
        return clip

    @shows_options(ONE_CLIP_OPTIONS)
    def clips(self, **options: Any) -> Iterator[Clip]:
        """All clips, decoded as they are asked for. These options override the video's own.

        Args:
            **options: Those of `read_video`, such as `start`, `end`, `frame_numbers` and `timestamps`, and:
        """
        request, settings, hardware = self._call_for(options)
        events = self._events(request, settings, hardware)
        next(events)  # so that errors come from this call, and not from a later loop
        return (event for event in events if isinstance(event, Clip))

    def close(self) -> None:
        """Give back its file and its decoder now. It opens them again if it is used."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        facts = f"{len(self):,} frames of {self.width}x{self.height}, {self.frame_rate:.4g} a second"
        return f"<vidray.Video {self._file.entry.source}: {facts}>"

    def _repr_html_(self) -> str:
        clip = self.clip(frames_per_video=min(len(self), _FRAMES_SHOWN), arrays="numpy")
        facts = self.facts
        rows = "".join(f"<tr><th>{name}</th><td>{escape(str(facts[name]))}</td></tr>" for name in _FACTS_SHOWN)
        return strips_html([strip_of(clip, clip.source)], after=f"<table>{rows}</table>")

    def _shots(self, start: float | None, end: float | None, options: Mapping[str, Any]) -> list[Shot]:
        settings, hardware = self._settings_for(options, SHOT_OPTIONS)
        entry = ranged_entry(self._file.location, start, end, settings.clips.ranges.range_unit)
        clips = settings.clips.changed(split_shots=True, frames=False, size=(1, 1))
        with closing(self._events(Request(entry, self._file.location), clips, hardware)) as events:
            selection = next(event for event in events if isinstance(event, Began)).selection
        time_of = selection.video.timeline.time_of
        return [Shot(first, stop, float(time_of(first)), float(time_of(stop))) for first, stop in selection.shots or ()]

    def _probed(self) -> ProbedVideo:
        return self._file.probed(self._settings.corrections)

    def _settings_for(self, given: Mapping[str, Any], allowed: Mapping[str, Any]) -> tuple[Settings, Hardware]:
        options = overridden(self._options, given, size="source")
        arrays = options.pop("arrays")
        threads = options.pop("threads")
        settings = parse_settings(options, {*allowed, *self._options, "size"})
        for doubt in doubts(settings.clips.pixels):
            warn(doubt)
        device = settings.running.device
        threads = None if threads is None else whole("threads", threads, least=1)
        return settings, Hardware(device, array_library(arrays or "numpy", device), threads, settings.actors)

    def _call_for(self, given: Mapping[str, Any]) -> tuple[Request, ClipSettings, Hardware]:
        options = dict(given)
        if options.pop("keep_on_gpu", False):
            if options.get("device") == "cpu":
                raise UsageError("keep_on_gpu and device='cpu' cannot be used together")
            options |= {"device": "gpu", "arrays": "cupy"}
        choice = {name: options.pop(name, None) for name in ("frame_numbers", "timestamps", "start", "end")}
        settings, hardware = self._settings_for(options, ONE_CLIP_OPTIONS)
        entry = entry_for(self._file.location, settings.clips.ranges.range_unit, options, **choice)
        return Request(entry, self._file.location), settings.clips, hardware

    def _picked(self, choose: Callable[[], dict[str, Any]]) -> Any:
        """The frames that `choose` names. It is asked again if the video turns out to have another length."""
        summary = self._summary
        choice = choose()
        (picks,) = choice.values()
        if isinstance(picks, list) and not picks:
            frames = self._picked(lambda: {"frame_numbers": [0]})
            return frames[:, :0] if self._settings.pixels.layout == "CTHW" else frames[:0]
        request = Request(entry_for(self._file.location, "seconds", {}, **choice), self._file.location)
        try:
            (clip,) = self._clips(request, self._settings, self._hardware, pauses=True)
        except NoSuchFrame:
            self._note(self._probed())
            if self._summary == summary:
                raise
        return clip.frames if self._summary == summary else self._picked(choose)

    def _only_frame(self, frames: Any) -> Any:
        return frames[:, 0] if self._settings.pixels.layout == "CTHW" else frames[0]

    def _clips(
        self, request: Request, settings: ClipSettings, hardware: Hardware, pauses: bool = False
    ) -> Generator[Clip, None, None]:
        with closing(self._events(request, settings, hardware, pauses)) as events:
            yield from (event for event in events if isinstance(event, Clip))

    def _events(
        self, request: Request, settings: ClipSettings, hardware: Hardware, pauses: bool = False
    ) -> Generator[Began | Clip, None, None]:
        with closing(self._file.events(request, settings, hardware, pauses)) as events:
            for event in events:
                if isinstance(event, Began):
                    self._note(event.selection.video)
                elif hardware.arrays == "torch" and event.frames is not None:
                    event = replace(event, frames=import_module("torch").from_dlpack(event.frames))
                yield event

    def _note(self, probed: ProbedVideo) -> None:
        before = self._summary
        self._summary = _summary_of(probed)
        if len(self) != before.length:
            warn(f"{self._file.entry.source} has {len(self):,} frames, and not {before.length:,} as it first seemed")


def _summary_of(probed: ProbedVideo) -> _Summary:
    length = len(probed.timeline)
    duration = probed.timeline.duration
    return _Summary(length, float(length / duration), float(duration), source_size(probed.stream.look.shape))


def _plain(value: Any) -> Any:
    """An array or a tensor as Python's own numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def _frame_numbers(index: Any, length: int) -> list[int]:
    if isinstance(index, slice):
        return list(range(length)[index])
    items = list(map(_plain, _plain(index)))
    if any(isinstance(item, bool) for item in items):
        if len(items) != length:
            raise IndexError(f"a mask of {len(items):,} items does not fit a video of {length:,} frames")
        return np.flatnonzero(items).tolist()
    try:
        numbers = list(map(operator.index, items))
    except TypeError:
        raise TypeError("a video takes whole numbers or a slice as its index; for seconds, use at()") from None
    for number in numbers:
        if not -length <= number < length:
            raise NoSuchFrame(f"there is no frame {number}: the video has frames 0 to {length - 1}")
    return [number % length for number in numbers]
