"""The command line."""

import gc
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

# With Python's usual threshold, the libraries that a command loads are searched for garbage for a third of a second.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    words = list(sys.argv[1:] if arguments is None else arguments)
    with _early_examiner() if words[:1] == ["probe"] else nullcontext():
        from .commands import run_command

        return run_command(words)


def _early_examiner() -> AbstractContextManager[None]:
    """A probe of one file is mostly imports. Its process can do its own while this one loads the commands."""
    from ..catalog.examination import EXAMINER
    from ..worker.process_pool import head_start

    return head_start(EXAMINER)
