"""Warn of a job that would fill its disk, or write far more than it needs to."""

import os
import shutil

from ..storage.location import Location
from ..words import byte_size

_LARGE_RAW_BYTES = 100e9


def size_advice(output: Location, total_bytes: float, written_bytes: float, has_raw_frames: bool) -> str | None:
    warning = _disk_warning(output, total_bytes - written_bytes)
    if not has_raw_frames:
        return warning
    if not warning and total_bytes > _LARGE_RAW_BYTES:
        warning = f"this job would write about {byte_size(total_bytes)} of raw frames"
    return warning and f"{warning}; --compress jpeg would store about a tenth of that, and --compress h264 a fiftieth"


def _disk_warning(output: Location, bytes_to_come: float) -> str | None:
    if not output.is_local:
        return None
    folder = output.uri
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    free = shutil.disk_usage(folder).free
    if bytes_to_come <= free:
        return None
    return (
        f"about {byte_size(bytes_to_come)} is still to be written, and the disk of {output} has {byte_size(free)} free"
    )
