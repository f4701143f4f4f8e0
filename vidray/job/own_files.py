"""Keep a job from reading its own output, which may lie inside the folder that it searches."""

from collections.abc import Callable

import pyarrow.compute as pc

from ..errors import UsageError
from ..format.files import JOB_FOLDER, REMOVALS, is_data_file
from ..inputs.table import Inputs
from ..storage.location import Location
from ..storage.uris import container_of


def own_files_of(output: Location) -> Callable[[str], bool]:
    """Tells whether a URI names one of the output's shards or tables, which look like archives and lists."""
    prefix = output.real_uri + "/"

    def is_own(uri: str) -> bool:
        if not uri.endswith((".tar", ".parquet")):
            return False
        real_uri = Location(output.storage, uri).real_uri
        path = real_uri.removeprefix(prefix)
        is_own_name = path.startswith(f"{JOB_FOLDER}/") or path == REMOVALS or is_data_file(path)
        return real_uri.startswith(prefix) and is_own_name

    return is_own


def refuse_own_shards(inputs: Inputs, output: Location) -> None:
    """--overwrite would erase them before it read them, and an update would delete those that it replaces."""
    is_own = own_files_of(output)
    for part in inputs.entries.parts:
        members = part["source"].filter(pc.match_substring(part["source"], "::"))
        for archive in filter(is_own, set(filter(None, map(container_of, members.to_pylist())))):
            raise UsageError(f"{archive} is an input, and also a shard of the output; name another --output")
