"""What a catalog asks about each entry."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ..settings import Corrections, Ranges
from ..storage.location import Storage

EXAMINER_MODULE = f"{__package__}.examiner"  # only decoding processes load it, since FFmpeg takes a while


@dataclass(frozen=True)
class Examination:
    storage: Storage
    ranges: Ranges
    corrections: Corrections
    scan: str
    fingerprints: bool

    def new_examiner(self) -> Any:
        return import_module(EXAMINER_MODULE).Examiner(self)
