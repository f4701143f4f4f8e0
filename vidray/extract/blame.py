"""Whose fault an error is: the video's, or the job's."""

import traceback

import av

from ..errors import JobError, Mismatch, VideoError, VidrayError
from ..storage.location import Location
from ..video.cuda.device import CUDA_OUT_OF_MEMORY

INTERNAL = "internal error in vidray"


class SpoiltGpu(JobError):
    """After most CUDA errors, only a new process can use the GPU again."""


class InternalError(VideoError):
    """A bug. One odd file must not hold up a million others, so it is only that file's row which fails."""

    report = ""  # with the traceback


def assign_blame(error: Exception, location: Location) -> VidrayError:
    """A VideoError if the video is at fault, else an error that stops the job."""
    if isinstance(error, VidrayError):
        return error
    if isinstance(error, Mismatch):
        return VideoError(str(error))
    if type(error).__module__.startswith("cupy"):
        if isinstance(error, MemoryError) or getattr(error, "status", None) == CUDA_OUT_OF_MEMORY:
            return JobError("the GPU is out of memory; free some, or use fewer --actors")
        return SpoiltGpu(f"CUDA failed on {location}: {error}")
    if isinstance(error, MemoryError):
        return JobError(f"out of memory on {location}")
    if isinstance(error, OSError) and not type(error).__module__.startswith("av"):
        return location.fault("process", error)
    if isinstance(error, av.FFmpegError):
        return VideoError(f"FFmpeg cannot process the video: {error.strerror}")
    bug = InternalError(location.storage.scrub(f"{INTERNAL}: {type(error).__name__}: {error}"))
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    bug.report = f"{location}: {bug}\nPlease report it, with this traceback:\n{frames}"
    bug.__cause__ = error
    return bug
