"""From one input to what is wanted of it. The job, the streams and the dry run all start here."""

from dataclasses import dataclass
from functools import partial

from .errors import JobError, VideoError, VidrayError
from .plan.geometry import Canvas, plan_canvas
from .plan.sampling import Sample, Sampler, sample_clips
from .plan.units import Entry
from .settings import Settings
from .store.location import Location
from .store.sources import open_source, times_out
from .store.tables import ClipTimes
from .video.container import Source
from .video.cpu_decoder import Mismatch
from .video.scan import Video, scan, scan_straight


class SpoiltGpu(JobError):
    """After most CUDA errors, only a new process can use the GPU again."""


@dataclass(frozen=True)
class Selection:
    video: Video
    canvas: Canvas
    sample: Sample

    @property
    def times(self) -> ClipTimes:
        numbers = self.sample.frame_numbers
        return ClipTimes(numbers, self.video.timeline.timestamps(numbers), self.sample.sample_times)


def select(
    entry: Entry,
    location: Location,
    settings: Settings,
    why_straight: str | None = None,
    sampler: Sampler = sample_clips,
) -> Selection:
    source = Source(entry.source, partial(open_source, location), times_out(location))
    video = scan_straight(source, why_straight) if why_straight else scan(source)
    canvas = plan_canvas(video.stream.look.shape, entry, settings)
    return Selection(video, canvas, sampler(video.timeline, entry, settings))


def assign_blame(error: Exception, location: Location) -> VidrayError:
    """A VideoError if the video is at fault, else an error that stops the job."""
    if isinstance(error, VidrayError):
        return error
    if isinstance(error, Mismatch):
        return VideoError(str(error))
    if type(error).__module__.startswith("cupy"):
        if "memory" in type(error).__name__.lower() or "out of memory" in str(error).lower():
            return JobError("the GPU is out of memory; free some, or use fewer --actors")
        return SpoiltGpu(f"CUDA failed on {location}: {error}")
    if isinstance(error, MemoryError):
        return JobError(f"out of memory on {location}")
    if isinstance(error, OSError) and not type(error).__module__.startswith("av"):
        return location.fault("process", error)
    # One odd file must not hold up a million others, and its row keeps the evidence.
    return VideoError(location.storage.scrub(f"unexpected {type(error).__name__}: {error}"))
