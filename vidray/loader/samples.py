"""Number a loader's samples, and describe them in batches. A sample is one crop of one clip of one entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ..clip import Batch, Clip, batch_of
from ..format.tables import shared_columns, take_rows
from ..inputs.table import entries_of
from ..storage.location import Location, Storage
from .messages import DecodedSample, SampleRequest

_SAMPLES_AT_ONCE = 192


@dataclass(frozen=True)
class SampleTable:
    """A loader's entries, and the samples that each stands for."""

    entries: pa.Table
    storage: Storage
    clips: int  # of each entry
    crops: int  # of each clip
    blank: DecodedSample  # what fills a batch in which every video has failed

    def __len__(self) -> int:
        return len(self.entries) * self.clips * self.crops

    @cached_property
    def file_ids(self) -> np.ndarray:
        """For each entry, a number that those of one file share."""
        return np.asarray(self.entries["source"].dictionary_encode().combine_chunks().indices)

    def video_id(self, sample: Any) -> Any:
        return sample // (self.clips * self.crops)

    def source(self, video_id: int) -> str:
        return str(self.entries["source"][video_id].as_py())

    def locations(self, video_ids: Sequence[int] | np.ndarray) -> list[Location]:
        return [location for _, location in entries_of(take_rows(self.entries, video_ids), self.storage)]

    def requests(self, samples: np.ndarray, epoch: int) -> Iterator[SampleRequest]:
        """Neighbours that are crops of one clip share a request."""
        position = 0
        for first in range(0, len(samples), _SAMPLES_AT_ONCE):
            some = samples[first : first + _SAMPLES_AT_ONCE].tolist()
            ids = sorted(set(map(self.video_id, some)))
            entries = dict(zip(ids, entries_of(take_rows(self.entries, ids), self.storage), strict=True))
            for clip_number, group in groupby(some, lambda sample: sample // self.crops):
                video_id, clip = divmod(clip_number, self.clips)
                entry, location = entries[video_id]
                crops = [sample % self.crops for sample in group]
                for start in range(0, len(crops), self.crops):  # padding repeats a sample
                    own = tuple(crops[start : start + self.crops])
                    yield SampleRequest(position, epoch, video_id, clip, own, entry, location.uri, location.detail)
                    position += len(own)

    def describe(self, samples: np.ndarray, decoded: Sequence[DecodedSample | None], is_padding: np.ndarray) -> Batch:
        """A batch without its frames. A sample that is not decoded has no label and no frame numbers."""
        rows = take_rows(shared_columns(self.entries), self.video_id(samples)).to_pylist()
        clips = [
            Clip(frames=None, **row, **one.facts)
            if one
            else Clip(frames=None, **row | {"label": None, "label_id": -1}, **self.blank.facts)
            for row, one in zip(rows, decoded, strict=True)
        ]
        crops = [(one or self.blank).crop for one in decoded]
        return replace(
            batch_of(clips, None, is_padding),
            views=samples % (self.clips * self.crops),
            boxes=np.array([crop.roi for crop in crops], np.float64),
            flipped=np.array([crop.flipped for crop in crops]),
        )
