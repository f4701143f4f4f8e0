"""How far a running job is, and what holds it back."""

from collections import Counter
from dataclasses import dataclass, field

from ..stages import CORES, STAGES

_FULL_SHARE = 0.7  # of NVDEC's time, from which more cores would add little
IDLE_SHARE = 0.5


@dataclass(frozen=True)
class Status:
    """The counts take in earlier runs. The rate, the time left and the limit are of the last minute."""

    all_videos: int
    videos: int
    failed: int
    frames: int
    bytes: int
    frames_per_second: float | None = None
    seconds_left: float | None = None
    limit: str | None = None  # as `find_limit` gives it
    stage_seconds: Counter[str] = field(default_factory=Counter)  # of this run


def find_limit(seconds: Counter[str], cores_busy: float, nvdec_busy: float | None) -> str | None:
    """The stage that takes the most time, or CORES where that is NVDEC, and NVDEC is not kept busy."""
    limit = max(STAGES, key=seconds.__getitem__)
    if limit == "nvdec" and nvdec_busy is not None and nvdec_busy < min(max(cores_busy, IDLE_SHARE), _FULL_SHARE):
        return CORES
    return limit if seconds[limit] else None
