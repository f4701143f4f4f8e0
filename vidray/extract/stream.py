"""The one stream from entries to clips. Jobs, the loader, `read_clips`, `read_video` and the dry run read from it."""

from collections.abc import Generator, Iterable
from contextlib import closing

from ..settings import ClipSettings
from .audio import with_audio
from .decoding import DecodeStage, StreamHooks
from .events import Event, Request
from .resources import DecodeResources
from .sink import Sink
from .steps import Steps, with_compression, with_model, with_scores


def clip_stream(
    requests: Iterable[Request],
    settings: ClipSettings,
    resources: DecodeResources,
    sink: Sink,
    steps: Steps = Steps(),
    hooks: StreamHooks | None = None,
) -> Generator[Event, None, None]:
    """The events of each entry in turn. Requests are drawn only as they are needed, so there may be no end to them.

    Close the stream to stop its lanes.
    """
    decoded = DecodeStage(
        requests, settings, resources, sink, hooks or StreamHooks()
    ).events()  # probe, select, decode, finish
    with closing(decoded):
        events: Iterable[Event] = decoded
        if settings.contents.audio:
            events = with_audio(events, settings.contents, settings.sampling.fps)
        if settings.contents.scores:
            events = with_scores(events, settings.contents.keep, resources.step_threads)
        if steps.model:
            events = with_model(events, steps.model, steps.output.batch_size, steps.calls_at_once, settings)
        if steps.output.compress:
            events = with_compression(events, steps.output, settings.sampling.fps, resources.step_threads)
        yield from events
