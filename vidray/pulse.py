"""Signs of life from the threads that work on a video, for a watchdog to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from time import monotonic

_last_beats: dict[int, float] = {}


def beat() -> None:
    thread = get_ident()
    if thread in _last_beats:
        _last_beats[thread] = monotonic()


@contextmanager
def expected(on: bool = True) -> Iterator[None]:
    """Within this block the thread must beat, or, with False, waits on something that is not the video's fault."""
    thread = get_ident()
    was_on = thread in _last_beats
    _switch(thread, on)
    try:
        yield
    finally:
        _switch(thread, was_on)


def longest_silence() -> float:
    return monotonic() - min(_last_beats.copy().values(), default=monotonic())


def _switch(thread: int, on: bool) -> None:
    if on:
        _last_beats[thread] = monotonic()
    else:
        _last_beats.pop(thread, None)
