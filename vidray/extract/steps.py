"""What happens to a clip after it is assembled. Each step passes every event on, in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from ..format.shards.compression import clip_rate, encode_h264, encode_jpeg
from ..plan.scores import score
from ..settings import ClipSettings, Output, Pixels
from ..settings.rules import Rule
from ..stages import timed
from .events import Assembled, Event

Model = Callable[[list[Assembled]], list[dict[str, Any]]]  # gives each clip's fields
Rules = tuple[Rule, ...] | None
_CLIPS_IN_THREADS = 16
_BYTES_IN_THREADS = 64 << 20
_BYTES_AWAITING_A_CALL = 256 << 20


@dataclass(frozen=True)
class Steps:
    """The steps that only a job has."""

    model: Model | None = None
    output: Output = Output()  # for its compression, and the size of the model's calls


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


def with_model(events: Iterable[Event], model: Model, batch_size: int, settings: ClipSettings) -> Iterator[Event]:
    """Clips of one shape gather until they fill a call, or until too much waits behind them. No clock has a say."""
    waiting = deque[tuple[Event, int]]()  # each with its bytes
    waiting_bytes = 0
    gathering: dict[tuple[int, ...], list[Assembled]] = {}  # by shape, the oldest first

    def call(shape: tuple[int, ...]) -> None:
        clips = gathering.pop(shape)
        with timed("steps"):
            results = model(clips)
        for clip, fields in zip(clips, results, strict=True):
            clip.fields |= fields
            _apply_rules(settings.contents.keep, clip, fields)

    for event in events:
        waiting.append((event, _bytes_of(event)))
        waiting_bytes += waiting[-1][1]
        if isinstance(event, Assembled) and not event.failed_rule:
            shape = event.shape(settings.pixels)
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
            yield oldest
    for shape in list(gathering):
        call(shape)
    yield from (event for event, _ in waiting)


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


class _Waiting(NamedTuple):
    event: Event
    work: Future[None] | None
    nbytes: int


def _each_clip(events: Iterable[Event], work: Callable[[Assembled], None], threads: Executor | None) -> Iterator[Event]:
    """Do the work on every clip that is not dropped, on several at once if there are threads."""
    waiting = deque[_Waiting]()

    def timed_work(clip: Assembled) -> None:
        with timed("steps"):
            work(clip)

    def oldest_is_due() -> bool:
        is_full = len(waiting) > _CLIPS_IN_THREADS
        is_heavy = sum(item.nbytes for item in waiting) - waiting[-1].nbytes > _BYTES_IN_THREADS
        return not waiting[0].work or waiting[0].work.done() or is_full or is_heavy

    def take_oldest() -> Event:
        oldest = waiting.popleft()
        if oldest.work:
            oldest.work.result()
        return oldest.event

    for event in events:
        size = _bytes_of(event)
        future = None
        if isinstance(event, Assembled) and not event.failed_rule:
            if threads:
                future = threads.submit(timed_work, event)
            else:
                timed_work(event)
        waiting.append(_Waiting(event, future, size))
        while waiting and oldest_is_due():
            yield take_oldest()
    while waiting:
        yield take_oldest()
