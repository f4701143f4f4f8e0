"""What the inputs' names tell about how to hand their work units to actors."""

from collections import defaultdict
from collections.abc import Mapping

import pyarrow as pa

from ..inputs.table import stream_starts
from ..plan.units import USUAL_MULTIPLE, bundle, unit_bounds
from ..storage.uris import is_web, own_part, streamed_archive

Units = Mapping[int, pa.Table]  # each work unit's inputs
_HAVE_TABLES = (".mp4", ".mov", ".m4v")


def bundles_of(units: Units, scan: str) -> list[list[tuple[int, pa.Table]]]:
    def file_to_scan(unit: int) -> str | None:
        """The file of the unit's first entry, if that takes a range of it and must scan or download all of it."""
        source, start, end = (units[unit][name][0].as_py() for name in ("source", "start", "end"))
        has_tables = own_part(source).lower().endswith(_HAVE_TABLES) and scan == "auto" and not is_web(source)
        return source if (start or end) and not has_tables else None

    # A compressed tar can be read only front to back, so one actor takes all its units, in their order.
    by_archive = defaultdict[str | None, list[int]](list)
    for unit, table in units.items():
        by_archive[streamed_archive(table["source"][0].as_py())].append(unit)
    others = by_archive.pop(None, [])
    bundles = [*map(sorted, by_archive.values()), *bundle(others, file_to_scan)]
    return [[(unit, units[unit]) for unit in some] for some in bundles]


def bounds_of(entries: pa.Table, multiple: int = USUAL_MULTIPLE) -> list[int]:
    """Where the work units of these entries start, and then their count."""
    return unit_bounds(entries["size"].to_numpy(), multiple, stream_starts(entries))
