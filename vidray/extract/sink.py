"""Where the stream puts finished frames: into clips in memory, or straight into shards."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from ..settings import Pixels
from .events import Assembled
from .selection import Selection


class EntryBuffer(Protocol):
    """Where one entry's frames go."""

    def held_bytes(self, numbers: np.ndarray) -> int:
        """The memory that these frames will take until `ready` gives them."""

    def put(self, numbers: np.ndarray, pixels: list[Any]) -> None:
        """Take some frames. Lanes call this, in any order."""

    def ready(self) -> Iterable[Assembled]:
        """The clips that have become whole since the last call, in order."""

    def commit(self) -> None:
        """All frames are there, and checked."""

    def halt(self) -> None:
        """No more is wanted, so no lane may wait in `put`."""


class Sink(Protocol):
    """Gives each entry a buffer for its frames."""

    @property
    def forms(self) -> Sequence[Pixels]:
        """The pixel settings in which its buffers take each frame."""

    def reserve(self, position: int, selection: Selection, wakeup: threading.Event) -> EntryBuffer:
        """A buffer for an entry. It sets `wakeup` when a clip is ready."""

    def rewind(self) -> None:
        """Take back every buffer that is not committed."""
