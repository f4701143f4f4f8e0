"""What the inputs' names tell about how to hand their work units to actors."""

import os
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from ..inputs.table import Inputs
from ..plan.units import bundle
from ..storage.uris import is_web

Units = Mapping[int, pa.Table]  # each work unit's inputs
_HAVE_TABLES = (".mp4", ".mov", ".m4v")
_USUAL_CODECS = {".webm": "vp9", ".avi": None}
_NAMES_LOOKED_AT = 100


def bundles_of(units: Units, scan: str) -> list[list[tuple[int, pa.Table]]]:
    def file_to_scan(unit: int) -> str | None:
        """The file of the unit's first entry, if that takes a range of it and must scan or download all of it."""
        source, start, end = (units[unit][name][0].as_py() for name in ("source", "start", "end"))
        has_tables = source.lower().endswith(_HAVE_TABLES) and scan == "auto" and not is_web(source)
        return source if (start or end) and not has_tables else None

    return [[(unit, units[unit]) for unit in some] for some in bundle(list(units), file_to_scan)]


def likely_codec(inputs: Inputs) -> str | None:
    """The codec for which actors should make their first decoders."""
    sources = inputs.table["source"][:_NAMES_LOOKED_AT].to_pylist()
    extensions = Counter(os.path.splitext(source)[1].lower() for source in sources)
    return _USUAL_CODECS.get(extensions.most_common(1)[0][0], "h264")
