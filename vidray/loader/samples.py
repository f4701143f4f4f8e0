"""Number a loader's samples, and describe them in batches. A sample is one crop of one clip of one entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ..clip import Batch, stacked
from ..format.tables import shared_columns, take_rows
from ..inputs.table import entries_of
from ..plan.augment import WHOLE_PICTURE, CropAndFlip
from ..storage.location import Location, Storage
from .messages import Decoded, Order

_SAMPLES_AT_ONCE = 192


@dataclass(frozen=True)
class Samples:
    entries: pa.Table
    storage: Storage
    clips: int  # of each entry
    crops: int  # of each clip
    length: int  # of a clip
    silence: dict[str, np.ndarray]  # the fields of a sample that stands for nothing

    def __len__(self) -> int:
        return len(self.entries) * self.clips * self.crops

    def video_id(self, sample: Any) -> Any:
        return sample // (self.clips * self.crops)

    def source(self, video_id: int) -> str:
        return str(self.entries["source"][video_id].as_py())

    def locations(self, video_ids: Sequence[int] | np.ndarray) -> list[Location]:
        return [location for _, location in entries_of(take_rows(self.entries, video_ids), self.storage)]

    def orders(self, samples: np.ndarray, epoch: int) -> Iterator[Order]:
        """Neighbours that are crops of one clip share an order."""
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
                    yield Order(position, epoch, video_id, clip, own, entry, location.uri, location.detail)
                    position += len(own)

    def describe(self, samples: np.ndarray, decoded: Sequence[Decoded | None], is_padding: np.ndarray) -> Batch:
        """A batch without its frames. A sample that is not decoded has no label and no frame numbers."""
        rows = take_rows(shared_columns(self.entries), self.video_id(samples)).to_pydict()
        nothing = Decoded(
            np.full(self.length, -1), np.full(self.length, -1.0), CropAndFlip(WHOLE_PICTURE, False), self.silence
        )
        facts = [one or nothing for one in decoded]
        extra = rows.get("extra", [{}])
        return Batch(
            frames=None,
            frame_numbers=np.array([one.frame_numbers for one in facts]),
            timestamps=np.array([one.timestamps for one in facts]),
            video_ids=np.array(rows["video_id"]),
            sources=rows["source"],
            labels=[label if one else None for label, one in zip(rows["label"], decoded, strict=True)],
            label_ids=np.where([one is None for one in decoded], -1, rows["label_id"]),
            extra={name: [cells[name] for cells in extra] for name in extra[0]},
            is_padding=is_padding,
            fields={name: stacked([one.fields[name] for one in facts]) for name in facts[0].fields},
            views=samples % (self.clips * self.crops),
            boxes=np.array([one.draw.roi for one in facts], np.float64),
            flipped=np.array([one.draw.flipped for one in facts]),
        )
