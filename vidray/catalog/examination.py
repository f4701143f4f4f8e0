"""What a catalog asks about each entry."""

from dataclasses import dataclass

from ..settings import Corrections, Ranges
from ..storage.location import Storage

EXAMINER = f"{__package__}.examiner:Examiner"


@dataclass(frozen=True)
class Examination:
    """The options that decide a catalog's rows."""

    storage: Storage
    ranges: Ranges
    corrections: Corrections
    scan: str
    fingerprints: bool
