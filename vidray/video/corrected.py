"""A task's wanted frames from one of FFmpeg's decoders, deinterlaced and blended, as planes for a resizer."""

from collections.abc import Iterator
from typing import Any

from ..errors import Mismatch
from .cpu.alpha import blended
from .cpu.decoder import decode_passage
from .cpu.deinterlace import Decoded, Deinterlacer, with_neighbours
from .cpu.straight import StraightDecode
from .demux.container import open_video
from .facts import PausedDecode, ProbedVideo
from .frames import Look, Planes
from .tasks import Task


def corrected_frames(task: Task) -> Iterator[tuple[int, Planes, Look]]:
    """Adds the names of the corrections that it makes to the task's."""
    video = task.video
    wanted = set(task.wanted.tolist())
    last = int(task.wanted[-1])
    deinterlacer = Deinterlacer()
    frames = task.resumed or _with_neighbours(task)
    for (number, frame, look), neighbours in frames:
        if number not in wanted:
            continue
        if video.is_deinterlaced and (frame.interlaced_frame or video.corrections.deinterlace == "on"):
            frame = deinterlacer.first_field(frame, neighbours)
            task.corrections.add("deinterlace")
        planes, was_transparent = blended(frame, look.encoding, video.corrections.alpha, video.stream.pads_with_alpha)
        if was_transparent:
            task.corrections.add("alpha")
        task.corrections.update(look.colour_corrections)
        yield number, planes, look
        if number == last and task.pause_until > last + 1:
            video.paused.append(PausedDecode(frames, range(last + 1, task.pause_until)))
            return
        if number == last and task.resumed:
            return


def _with_neighbours(task: Task) -> Iterator[tuple[Decoded, list[Any]]]:
    """The decoded frames, each with those that deinterlacing it needs."""
    video = task.video
    last = max(int(task.wanted[-1]), task.pause_until - 1)
    decoded = passage_frames(task) if task.passage else _straight_frames(video, last + video.reach)
    return with_neighbours(decoded) if video.is_deinterlaced else ((own, []) for own in decoded)


def passage_frames(task: Task) -> Iterator[Decoded]:
    video = task.video
    look = task.video.stream.look
    assert video.packet_map and task.passage and task.payloads
    picture = look.shape.width, look.shape.height, video.stream.pixel_format
    must_be_progressive = (
        video.corrections.deinterlace == "auto" and not video.is_deinterlaced and video.packet_map.syntax.flags_vary
    )
    for number, frame in decode_passage(video.packet_map.setup, task.passage, task.payloads, picture, task.threads):
        if must_be_progressive and frame.interlaced_frame:
            raise Mismatch("the frames become interlaced in mid-stream")
        yield Decoded(number, frame, look)


def _straight_frames(video: ProbedVideo, last: int) -> Iterator[Decoded]:
    """All frames up to this one, or to the video's end."""
    last = min(last, len(video.timeline) - 1)
    kept = video.kept_frames
    video.kept_frames = None
    if kept:
        yield from (Decoded(number, *kept[number]) for number in range(last + 1))
        return
    with open_video(video.source) as demuxer:
        for number, (frame, look) in enumerate(StraightDecode(demuxer, video.corrections)):
            yield Decoded(number, frame, look)
            if number == last:
                return
    raise Mismatch("the file changed while it was read")
