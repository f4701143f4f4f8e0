"""What happens to a clip after it is assembled. Each step passes every event on, in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from ..format.compression import clip_rate, encode_h264, encode_jpeg
from ..plan.scores import score
from ..settings import ClipSettings, Output, Pixels
from ..settings.rules import Rule
from ..stages import timed
from .events import Assembled, Event, ModelError

Answer = dict[str, Any] | ModelError  # a clip's fields, or why it has none
Model = Callable[[list[Assembled]], list[Answer]]
Rules = tuple[Rule, ...] | None
_CLIPS_IN_THREADS = 16
_BYTES_IN_THREADS = 64 << 20
_BYTES_AWAITING_A_CALL = 256 << 20


@dataclass(frozen=True)
class Steps:
    """The steps that only a job has."""

    model: Model | None = None
    output: Output = Output()  # for its compression, and the size of the model's calls
    calls_at_once: int = 1


def forms_for(settings: ClipSettings, has_model: bool = False, compresses: bool = False) -> dict[str, Pixels]:
    """The pixel settings in which each clip is needed, by the names under which the steps look for it."""
    pictures = Pixels(interpolation=settings.pixels.interpolation, antialias=settings.pixels.antialias)
    forms = {}
    if has_model or (settings.contents.frames and not compresses):
        forms["frames"] = settings.pixels
    if compresses:
        forms["pictures"] = pictures
    if settings.contents.scores:
        forms["gray"] = replace(pictures, color="gray")
    return forms


def with_scores(events: Iterable[Event], rules: Rules, threads: Executor | None) -> Iterator[Event]:
    def measure(clip: Assembled) -> None:
        clip.scores = score(clip.arrays.pop("gray")[: clip.facts["num_real_frames"], ..., 0])
        _apply_rules(rules, clip, clip.scores)

    return _each_clip(events, measure, threads)


def with_compression(
    events: Iterable[Event], output: Output, fps: Fraction | None, threads: Executor | None
) -> Iterator[Event]:
    def compress(clip: Assembled) -> None:
        facts = clip.facts
        pictures = clip.arrays["pictures"][: facts["num_real_frames"]]
        if output.compress == "jpeg":
            clip.compressed = encode_jpeg(pictures, output.quality)
        else:
            clip.compressed = [encode_h264(pictures, output.crf, clip_rate(facts, fps))]
        clip.arrays = {}

    return _each_clip(events, compress, threads)


def with_model(
    events: Iterable[Event], model: Model, batch_size: int, calls_at_once: int, settings: ClipSettings
) -> Iterator[Event]:
    """Calls run on threads, while the stream goes on to the next."""

    def call(clips: list[Assembled]) -> None:
        for clip, answer in zip(clips, model(clips), strict=True):
            if isinstance(answer, ModelError):
                clip.model_error = answer
            else:
                clip.fields |= answer
                _apply_rules(settings.contents.keep, clip, answer)

    threads = ThreadPoolExecutor(calls_at_once, "model")
    try:
        begun = _in_calls(events, lambda clips: threads.submit(call, clips), batch_size, settings.pixels)
        yield from _when_done(begun, calls_at_once * batch_size, _BYTES_AWAITING_A_CALL, waits_count_as="model")
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


class _Waiting(NamedTuple):
    event: Event
    work: Future[None] | None
    nbytes: int


def _in_calls(
    events: Iterable[Event], begin: Callable[[list[Assembled]], Future[None]], batch_size: int, pixels: Pixels
) -> Iterator[_Waiting]:
    """Clips of one shape gather until they fill a call, or until too much waits behind them. No clock has a say."""
    waiting = deque[tuple[Event, int]]()  # each with its bytes
    waiting_bytes = 0
    gathering: dict[tuple[int, ...], list[Assembled]] = {}  # by shape, the oldest first
    calls: dict[int, Future[None]] = {}  # by the id of each of its clips

    def call(shape: tuple[int, ...]) -> None:
        clips = gathering.pop(shape)
        calls.update(dict.fromkeys(map(id, clips), begin(clips)))

    for event in events:
        waiting.append((event, _bytes_of(event)))
        waiting_bytes += waiting[-1][1]
        if isinstance(event, Assembled) and event.is_kept:
            shape = event.shape(pixels)
            gathering.setdefault(shape, []).append(event)
            if len(gathering[shape]) == batch_size:
                call(shape)
        while waiting:
            shape, clips = next(iter(gathering.items()), ((), []))
            if clips and waiting[0][0] is clips[0]:
                if waiting_bytes - sum(map(_bytes_of, clips)) <= _BYTES_AWAITING_A_CALL:
                    break
                call(shape)
            oldest, size = waiting.popleft()
            waiting_bytes -= size
            yield _Waiting(oldest, calls.pop(id(oldest), None), size)
    for shape in list(gathering):
        call(shape)
    yield from (_Waiting(event, calls.pop(id(event), None), size) for event, size in waiting)


def _apply_rules(rules: Rules, clip: Assembled, numbers: dict[str, Any]) -> None:
    """Drop the clip if one of these numbers fails its --keep."""
    for rule in rules or ():
        if rule.name in numbers and not rule.passes(numbers[rule.name]):
            clip.failed_rule = rule
            clip.arrays = {}
            clip.fields = {}
            return


def _bytes_of(event: Event) -> int:
    return sum(array.nbytes for array in event.arrays.values()) if isinstance(event, Assembled) else 0


def _each_clip(events: Iterable[Event], work: Callable[[Assembled], None], threads: Executor | None) -> Iterator[Event]:
    """Do the work on every clip that is kept, on several at once if there are threads."""

    def timed_work(clip: Assembled) -> None:
        with timed("steps"):
            work(clip)

    def begin(event: Event) -> _Waiting:
        size = _bytes_of(event)
        if isinstance(event, Assembled) and event.is_kept:
            if threads:
                return _Waiting(event, threads.submit(timed_work, event), size)
            timed_work(event)
        return _Waiting(event, None, size)

    return _when_done(map(begin, events), _CLIPS_IN_THREADS, _BYTES_IN_THREADS)


def _when_done(
    begun: Iterable[_Waiting], most_clips: int, most_bytes: int, waits_count_as: str | None = None
) -> Iterator[Event]:
    """Each event once its work is done. Meanwhile, later ones are begun, up to these limits."""
    waiting = deque[_Waiting]()

    def oldest_is_due() -> bool:
        if not waiting[0].work or waiting[0].work.done():
            return True
        is_full = sum(bool(item.work) for item in waiting) > most_clips
        return is_full or sum(item.nbytes for item in waiting) - waiting[-1].nbytes > most_bytes

    def take_oldest() -> Event:
        oldest = waiting.popleft()
        if oldest.work:
            with timed(waits_count_as):
                oldest.work.result()
        return oldest.event

    for item in begun:
        waiting.append(item)
        while waiting and oldest_is_due():
            yield take_oldest()
    while waiting:
        yield take_oldest()
