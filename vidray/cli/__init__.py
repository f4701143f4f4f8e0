"""The command line."""

import gc
from collections.abc import Sequence

# With Python's usual threshold, the libraries that a command loads are searched for garbage for a third of a second.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from .commands import run_command

    return run_command(arguments)
