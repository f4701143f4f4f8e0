"""Keep a job from reading its own output, which may lie inside the folder that it searches."""

import os
from collections.abc import Callable

import pyarrow.compute as pc

from ..errors import UsageError
from ..format.files import JOB_FOLDER, is_data_file
from ..inputs.table import Inputs
from ..plan.units import MAX_UNITS
from ..storage.location import Location
from ..storage.uris import container_of, protocol_of, public_uri


def own_files_of(output: Location) -> Callable[[str], bool]:
    """Tells whether a URI names one of the output's shards or tables, which look like archives and lists."""
    prefix = _real(output.uri) + "/"

    def is_own(uri: str) -> bool:
        if not uri.endswith((".tar", ".parquet")) or not _real(uri).startswith(prefix):
            return False
        path = _real(uri).removeprefix(prefix)
        return path.startswith(f"{JOB_FOLDER}/") or is_data_file(path, MAX_UNITS)

    return is_own


def refuse_own_shards(inputs: Inputs, output: Location) -> None:
    """--overwrite would erase them before it read them, and an update would delete those that it replaces."""
    is_own = own_files_of(output)
    members = inputs.table.select(["source"]).filter(pc.match_substring(pc.field("source"), "::"))
    for archive in set(filter(None, map(container_of, members["source"].to_pylist()))):
        if is_own(archive):
            raise UsageError(f"{archive} is an input, and also a shard of the output; name another --output")


def _real(uri: str) -> str:
    return os.path.realpath(uri) if protocol_of(uri) == "file" else public_uri(uri)
