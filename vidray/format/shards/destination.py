"""Where a work unit's shards go, in either format version."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

from ...stages import timed
from ...storage.location import Location

_SEALING_MOST = 2  # bounds the local disk that a slow store can fill


@dataclass(frozen=True)
class Destination:
    """The folder and the name of a unit's shards, and the threads that publish them."""

    output: Location
    staging: Location
    name: str  # how the shards' names begin
    fence: Callable[[], None]  # raises if another job has taken over the output
    sealer: Executor | None = None  # without one, shards are sealed on the caller's thread

    def seal(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        def timed_work() -> Any:
            with timed("writing"):
                return work(*arguments)

        if self.sealer:
            return self.sealer.submit(timed_work)
        done: Future[Any] = Future()
        done.set_result(timed_work())
        return done


def wait_for_room(seals: Iterable[Future[Any] | None]) -> None:
    """Wait until only the last few of these shards are still being sealed."""
    for seal in [seal for seal in seals if seal][:-_SEALING_MOST]:
        seal.result()
