"""What happens to a clip between its assembly and its sink. Each step passes every event on, in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from typing import Any

from ..format.compression import encode_h264, encode_jpeg, mean_rate
from ..plan.scores import score
from ..settings import Pixels, Settings
from .assembly import Assembled
from .path import Retracted, Settled

Event = Assembled | Retracted | Settled
Model = Callable[[list[Assembled]], list[dict[str, Any]]]  # gives each clip's fields
_CLIPS_IN_THREADS, _BYTES_IN_THREADS, _BYTES_AWAITING_A_CALL = 16, 64 << 20, 256 << 20


def forms_for(settings: Settings) -> dict[str, Pixels]:
    """The pixel settings in which the steps and the sink need each clip."""
    pictures = Pixels(interpolation=settings.interpolation, antialias=settings.antialias)
    forms = {
        "frames": (settings.pixels, settings.model or (settings.frames and not settings.compress)),
        "pictures": (pictures, settings.compress),
        "gray": (replace(pictures, color="gray"), settings.scores),
    }
    return {name: form for name, (form, is_needed) in forms.items() if is_needed}


def through_steps(
    events: Iterable[Event], settings: Settings, threads: Executor | None = None, model: Model | None = None
) -> Generator[Event, None, None]:
    if settings.scores:
        events = _each(events, partial(_score_and_keep, settings), threads)
    if model:
        events = _in_calls(events, partial(_run_and_keep, settings, model), settings)
    if settings.compress:
        events = _each(events, partial(_compress, settings), threads)
    yield from events


def _score_and_keep(settings: Settings, clip: Assembled) -> None:
    clip.scores = score(clip.arrays.pop("gray")[: clip.facts["num_real_frames"], ..., 0])
    _keep(settings, clip, clip.scores)


def _run_and_keep(settings: Settings, model: Model, clips: list[Assembled]) -> None:
    for clip, fields in zip(clips, model(clips), strict=True):
        clip.fields |= fields
        _keep(settings, clip, fields)


def _keep(settings: Settings, clip: Assembled, numbers: dict[str, Any]) -> None:
    for rule in settings.keep or ():
        if rule.name in numbers and not rule.passes(numbers[rule.name]):
            clip.failed_rule, clip.arrays, clip.fields = rule, {}, {}
            return


def _compress(settings: Settings, clip: Assembled) -> None:
    facts = clip.facts
    pictures, times = (array[: facts["num_real_frames"]] for array in (clip.arrays["pictures"], facts["timestamps"]))
    if settings.compress == "jpeg":
        clip.compressed = encode_jpeg(pictures, settings.quality)
    else:
        clip.compressed = [encode_h264(pictures, settings.crf, mean_rate(times))]
    clip.arrays = {}


def _is_live(event: Event) -> bool:
    return isinstance(event, Assembled) and not event.failed_rule


def _bytes_of(event: Event) -> int:
    return sum(array.nbytes for array in event.arrays.values()) if isinstance(event, Assembled) else 0


def _each(events: Iterable[Event], work: Callable[[Any], None], threads: Executor | None) -> Iterator[Event]:
    waiting = deque[tuple[Event, Future[None] | None, int]]()

    def oldest() -> Event:
        event, future, _ = waiting.popleft()
        if future:
            future.result()
        return event

    for event in events:
        if _is_live(event) and not threads:
            work(event)
        size = _bytes_of(event)
        waiting.append((event, threads.submit(work, event) if threads and _is_live(event) else None, size))
        while waiting and (
            not waiting[0][1]
            or waiting[0][1].done()
            or len(waiting) > _CLIPS_IN_THREADS
            or sum(item[2] for item in waiting) - size > _BYTES_IN_THREADS
        ):
            yield oldest()
    while waiting:
        yield oldest()


def _in_calls(events: Iterable[Event], call: Callable[[list[Assembled]], None], settings: Settings) -> Iterator[Event]:
    """Clips of one shape gather until they fill a call, or until too much waits behind them. No clock has a say."""
    waiting, held_bytes = deque[tuple[Event, int]](), 0
    gathering: dict[tuple[int, ...], list[Assembled]] = {}  # the oldest first
    for event in events:
        waiting.append((event, size := _bytes_of(event)))
        held_bytes += size
        if isinstance(event, Assembled) and _is_live(event):
            gathering.setdefault(shape := event.shape(settings), []).append(event)
            if len(gathering[shape]) == settings.batch_size:
                call(gathering.pop(shape))
        while waiting:
            shape, clips = next(iter(gathering.items()), ((), []))
            if clips and waiting[0][0] is clips[0]:
                if held_bytes - sum(map(_bytes_of, clips)) <= _BYTES_AWAITING_A_CALL:
                    break
                call(gathering.pop(shape))
            held_bytes -= waiting[0][1]
            yield waiting.popleft()[0]
    for clips in gathering.values():
        call(clips)
    yield from (event for event, _ in waiting)
