"""What the rest of vidray knows of a format version."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa

from ...plan.sampling import ClipFacts
from ...settings import StoredSettings
from ...settings.values import Size
from ...storage.location import Location
from ..schema import Fields
from ..tables import ClipRow
from .destination import Destination

ShardRecord = dict[str, Any]  # a shard's entry in dataset.json
ReadArray = Callable[[str, int, Sequence[int], str], np.ndarray]  # from a shard, an offset, a shape and a dtype
MISPLACED = "byte_offset and byte_length do not point at its clips"


@dataclass(frozen=True)
class FinishedClip:
    """A clip that has been through all steps."""

    owner: int  # its entry's position in the work unit
    facts: dict[str, Any]
    shape: tuple[int, ...]
    frames: np.ndarray | None
    compressed: list[bytes] | None  # in place of the frames: a JPEG for each, or one MP4
    fields: dict[str, Any]  # the sound, and a model's outputs


class FramePlace(Protocol):
    """One entry's rows in the shards, which take its frames in any order."""

    def put(self, numbers: np.ndarray, pixels: np.ndarray) -> None: ...

    def commit(self) -> None:
        """All frames are written, and checked."""


class UnitWriter(Protocol):
    """Writes one work unit's shards. Entries come in order, and an entry is taken back if it must be done again."""

    written_bytes: int

    def reserve(self, owner: int, facts: ClipFacts, shown: np.ndarray, size: Size) -> FramePlace | None:
        """Room for an entry's frames, if this format takes them as they are decoded. Else they come with `add`."""

    def rewind(self) -> None:
        """Take back the room of every entry that is not committed."""

    def add(self, clip: FinishedClip, fields: Fields) -> None: ...

    def settle(self) -> None:
        """The clips added so far are final."""

    def retract(self) -> None:
        """Take back the clips added since `settle`."""

    def finish(self, fields: Fields) -> tuple[list[ShardRecord], pa.Table]:
        """Publish the last shards. Gives the records of all, and the `clips` table."""

    def abandon(self) -> None: ...


@dataclass(frozen=True)
class ShardFormat(ABC):
    """One format version, with the settings of one dataset."""

    settings: StoredSettings

    version: ClassVar[int]
    stores_batches: ClassVar[bool]  # a shard holds whole batches of clips of one shape
    takes_frames_in_place: ClassVar[bool]  # as `UnitWriter.reserve` does
    shape_column: ClassVar[str]  # of `clips`, the one that `shape_of` needs

    @property
    def repeats_labels(self) -> bool:
        """Whether shards hold the labels and `extra` too, so that changing those means copying."""
        return self.settings.output.format == "webdataset"

    @property
    @abstractmethod
    def unit_multiple(self) -> int:
        """Work units should have a multiple of so many videos."""

    @abstractmethod
    def fields_in(self, manifest: Mapping[str, Any]) -> Fields:
        """A finished dataset's fields. Raises LookupError, TypeError or ValueError if the manifest is damaged."""

    @abstractmethod
    def manifest_entries(self, fields: Fields) -> dict[str, Any]:
        """What dataset.json says of the format."""

    @abstractmethod
    def clip_schema(self, fields: Fields) -> pa.Schema:
        """The columns of `clips`, without those that it shares with `videos`."""

    @abstractmethod
    def shape_of(self, row: ClipRow, shard_record: Callable[[str], ShardRecord]) -> tuple[int, ...]:
        """The shape of a clip's frames."""

    @abstractmethod
    def writer(self, destination: Destination, inputs: pa.Table) -> UnitWriter: ...

    @abstractmethod
    def copy(
        self, rows: list[ClipRow], shard: ShardRecord, read: ReadArray, fields: Fields, to: Destination, path: str
    ) -> tuple[ShardRecord, list[ClipRow]]:
        """Copy these real rows of a shard into a new one, byte for byte. Gives its record and all its rows."""

    @abstractmethod
    def count_rows(self, shard: ShardRecord) -> int: ...

    @abstractmethod
    def find_fault(self, file: Location, shard: ShardRecord, rows: pa.Table, fields: Fields) -> str | None:
        """Check that these rows, which are all of a shard's, point at its clips."""
