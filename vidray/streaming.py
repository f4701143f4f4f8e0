"""A video's clips in order, decoded on the caller's thread as they are asked for."""

import math
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from .clip import Clip
from .errors import UsageError, VideoError
from .plan.sampling import Sampler, sample_clips, sample_numbers, sample_timestamps
from .plan.units import Entry
from .selection import Selection, assign_blame, select
from .settings import OPTIONS, Settings, flag, parse_settings
from .store.inputs import source_name
from .store.location import Location, Storage
from .video.cpu_decoder import Mismatch
from .video.gpu import choose_device
from .video.lane import Lane, why_not_nvdec
from .video.tasks import plan_tasks

_spare_lanes: dict[tuple[int, int | None, bool], deque[Lane]] = {}
_SPARE_LANES = 4


def read_one_video(
    path: str | os.PathLike[str],
    keep_on_gpu: bool,
    frame_numbers: Sequence[int] | None,
    timestamps: Sequence[float] | None,
    span: tuple[float | None, float | None],
    options: Mapping[str, Any],
    allowed: Iterable[str],
) -> Iterator[Clip]:
    """Options are checked and the file is scanned at once, so errors come from the call and not from a later loop."""
    settings, sampler = parse_settings(options, allowed), sample_clips
    if frame_numbers is not None or timestamps is not None:
        settings, sampler = _explicit_frames(frame_numbers, timestamps, span, options, settings)
    for name, value in zip(("start", "end"), span, strict=True):
        is_number = isinstance(value, Real) and math.isfinite(value)
        if value is not None and not (is_number and (settings.range_unit == "seconds" or value == int(value))):
            raise UsageError(f"{name} must be a number of {settings.range_unit}, not {value!r}")
    if keep_on_gpu and settings.device == "cpu":
        raise UsageError("keep_on_gpu and device='cpu' cannot be used together")
    gpu = None
    if choose_device("gpu" if keep_on_gpu else settings.device)[0] == "gpu":
        import cupy

        gpu = cupy.cuda.runtime.getDevice()

    location = Storage(settings.storage_option).locate(path)
    entry = Entry(source_name(location.uri), *(None if value is None else float(value) for value in span))  # type: ignore[arg-type]
    stream = ClipStream(
        entry, location, settings, gpu, keep_on_gpu, sampler, lambda text: warnings.warn(text, stacklevel=2)
    )
    return iter(stream)


class ClipStream:
    def __init__(
        self,
        entry: Entry,
        location: Location,
        settings: Settings,
        gpu: int | None,
        keep_on_gpu: bool,
        sampler: Sampler,
        warn: Callable[[str], None],
    ) -> None:
        self._entry, self._location, self._settings, self._sampler = entry, location, settings, sampler
        self._gpu, self._keep_on_gpu, self._warn = gpu, keep_on_gpu, warn
        with self._named_errors():
            self._select(None)

    def __iter__(self) -> Iterator[Clip]:
        given = 0
        with self._named_errors(), _borrowed_lane(self._settings, self._gpu, self._keep_on_gpu) as lane:
            while True:
                try:
                    with closing(self._clips(lane, given)) as clips:  # type: ignore[type-var]
                        for clip in clips:
                            yield clip
                            given += 1
                    return
                except Mismatch as mismatch:
                    if not self._selection.video.index:
                        raise
                    if given:
                        self._warn(f"{self._entry.source}: {mismatch}; clips before {given} were numbered by packets")
                    self._select(str(mismatch))

    def _select(self, why_straight: str | None) -> None:
        self._selection: Selection = select(self._entry, self._location, self._settings, why_straight, self._sampler)
        if problem := self._selection.video.damage or self._selection.sample.why_empty:
            self._warn(f"{self._entry.source}: {problem}")

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except Warning:
            raise
        except Exception as error:
            blamed = assign_blame(error, self._location)
            raise VideoError(f"{self._entry.source}: {blamed}") if isinstance(blamed, VideoError) else blamed from None

    def _clips(self, lane: Lane, first: int) -> Iterator[Clip]:
        """A clip is begun when its first frame comes, and handed out once it and all before it are whole."""
        selection, settings = self._selection, self._settings
        shown, times, recorded = selection.sample.shown, selection.times, settings.recorded()
        lowest, highest = np.where(shown < 0, shown.max(initial=0), shown).min(axis=1), shown.max(axis=1)
        shape, time_axis = settings.clip_shape(*selection.canvas.size), settings.layout.index("T")
        begun: list[Any] = []
        use_nvdec = why_not_nvdec(selection.video, self._gpu) is None
        for task in plan_tasks(selection.video, selection.canvas, np.unique(shown[first:][shown[first:] >= 0])):
            for numbers, pixels in lane.chunks(task, use_nvdec):
                with lane.arrays() as arrays:
                    while (clip := first + len(begun)) < len(shown) and lowest[clip] <= numbers[-1]:
                        begun.append(arrays.zeros(shape, settings.dtype))
                    for frames, wanted in zip(begun, shown[first : first + len(begun)], strict=True):
                        slots = np.flatnonzero((wanted >= numbers[0]) & (wanted <= numbers[-1]))
                        frames.swapaxes(0, time_axis)[slots] = pixels[np.searchsorted(numbers, wanted[slots])]
                while begun and highest[first] <= numbers[-1]:
                    yield Clip(
                        frames=begun.pop(0),
                        frame_numbers=times.frame_numbers[first].copy(),
                        timestamps=times.timestamps[first].copy(),
                        sample_times=None if times.sample_times is None else times.sample_times[first].copy(),
                        num_real_frames=int((times.frame_numbers[first] >= 0).sum()),
                        clip_index=first,
                        source=self._entry.source,
                        _settings=recorded,
                    )
                    first += 1


@contextmanager
def _borrowed_lane(settings: Settings, gpu: int | None, keep_on_gpu: bool) -> Iterator[Lane]:
    """A new NVDEC decoder costs more than a short video, so lanes outlive the call that made them."""
    key = (os.getpid(), gpu, keep_on_gpu)
    spares = _spare_lanes.setdefault(key, deque(maxlen=_SPARE_LANES))
    try:
        lane = spares.pop()
        lane.configure(settings)
    except IndexError:
        lane = Lane(settings, gpu, keep_on_gpu)
    try:
        yield lane
    finally:
        spares.append(lane)


def _explicit_frames(
    frame_numbers: Any, timestamps: Any, span: tuple[Any, Any], options: Mapping[str, Any], settings: Settings
) -> tuple[Settings, Any]:
    name, given, kind = (
        ("frame_numbers", frame_numbers, Integral) if timestamps is None else ("timestamps", timestamps, Real)
    )
    others = [
        flag(key) for key, value in options.items() if key in OPTIONS and OPTIONS[key].group == "Sampling" and value
    ]
    others += ["frame_numbers"] * (frame_numbers is not None and timestamps is not None) + ["a range"] * any(span)
    if others:
        raise UsageError(f"{name} and {others[0]} cannot be used together")
    picks = given.tolist() if hasattr(given, "tolist") else given
    picks = list(picks) if isinstance(picks, Iterable) else []
    if not picks or not all(isinstance(pick, kind) for pick in picks):
        raise UsageError(f"{name} must be a list of one or more {'whole ' * (kind is Integral)}numbers")
    settings = replace(settings, sequence_length=len(picks))
    if timestamps is None:
        return settings, lambda timeline, *_: sample_numbers(picks, timeline)
    return settings, lambda timeline, *_: sample_timestamps(list(map(float, picks)), timeline)
