"""The shapes of a loader's clips, as far as they can be told before a video is opened."""

from fractions import Fraction
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..errors import UsageError, VideoError
from ..inputs.disk_table import DiskTable
from ..inputs.table import Inputs, entries_of
from ..plan.entry import Entry
from ..plan.geometry import Orientation, Shape, plan_canvas
from ..plan.ranges import placed_within
from ..plan.sampling import is_image, variable_length
from ..settings import ClipSettings
from ..settings.values import Size
from ..storage.location import Storage

NO_CLIP = -1
_USUAL_SHAPE = Shape(1280, 720)
_LARGE_SHAPE = Shape(3840, 2160)
_USUAL_LENGTH = 32  # of a processor's clips
_TIME_ROUNDING_SECONDS = 0.002


class ClipShape(NamedTuple):
    """A clip's length and the size of its frames."""

    length: int
    size: Size
    resized: Size  # before `crop`


class PlannedShapes(NamedTuple):
    """The shapes that occur, and which of them each entry has, or NO_CLIP."""

    indexes: np.ndarray
    shapes: list[ClipShape]


def usual_shape(clips: ClipSettings, inputs: Inputs) -> ClipShape:
    """The largest that the options allow. Where they leave it to the video, that of an ordinary one."""
    sampling = clips.sampling
    length = sampling.sequence_length
    if inputs.picks:
        length = pc.max(pc.list_value_length(inputs.table[inputs.picks]).fill_null(length)).as_py() or 1
    if sampling.processor:
        length = sampling.frames_per_video or _USUAL_LENGTH
    geometry = clips.geometry
    size = geometry.crop or max(geometry.buckets or [(0, 0)], key=lambda bucket: bucket[0] * bucket[1])
    if size == (0, 0):
        source = _LARGE_SHAPE if geometry.max_pixels else _USUAL_SHAPE
        size = (geometry.long_side,) * 2 if geometry.long_side else plan_canvas(source, Entry(""), geometry).size
    if sampling.processor:
        size = sampling.processor.size_for(size, length) or size
    return ClipShape(length, size, size)


def planned_shapes(clips: ClipSettings, inputs: Inputs, storage: Storage) -> PlannedShapes:
    """From the facts that a catalog has. An entry that could not be probed will fail, in the commonest shape."""
    if inputs.facts is None:
        raise UsageError(
            "same_shape needs each video's size and length beforehand; make a catalog with "
            "`vidray probe INPUTS --output catalog.parquet`, and give that as the input"
        )

    @cache
    def sizes(width: int, height: int, aspect: float, rotation: int, resize: Any) -> tuple[Size, Size]:
        shape = Shape(width, height, Fraction(aspect).limit_denominator(1 << 20), Orientation(rotation % 180 != 0))
        canvas = plan_canvas(shape, Entry("", resize=resize), clips.geometry)
        return canvas.size, canvas.resized

    known: dict[ClipShape, int] = {}
    indexes = np.full(len(inputs.table), NO_CLIP)
    will_fail = np.zeros(len(indexes), bool)
    for row, ((entry, _), facts) in enumerate(zip(entries_of(inputs.table, storage), _rows(inputs.facts), strict=True)):
        try:
            if not facts["num_frames"]:
                raise VideoError("it could not be probed")
            picture = (int(facts["width"]), int(facts["height"]), facts["pixel_aspect"], int(facts["rotation"]))
            shape = ClipShape(_length(entry, facts, clips), *sizes(*picture, entry.resize))
        except VideoError:
            will_fail[row] = True
            continue
        if shape.length:
            indexes[row] = known.setdefault(shape, len(known))
    if not known:
        raise UsageError("by the catalog, none of its entries gives a clip with these options")
    indexes[will_fail] = np.bincount(indexes[indexes != NO_CLIP]).argmax()
    return PlannedShapes(indexes, list(known))


def _rows(facts: DiskTable) -> Any:
    return (row for part in facts.parts for row in part.to_pylist())


def _length(entry: Entry, facts: dict[str, Any], clips: ClipSettings) -> int:
    """0 if the entry gives no clip. A range is measured as if the video's rate were steady."""
    sampling = clips.sampling
    if entry.picks_frames:
        return len(entry.frame_numbers or entry.timestamps or ())
    if not sampling.max_frames:
        return sampling.sequence_length
    if is_image(facts["codec"], facts["num_frames"]):
        return 1
    if entry.repeated_clip:
        frames = int(entry.repeated_clip[1])
        return variable_length((frames - 1) * sampling.stride + 1, frames, sampling)
    rate = facts["num_frames"] / facts["duration_seconds"]
    seconds_a_unit = 1 / rate if clips.ranges.range_unit == "frames" else 1
    start, end = ((bound or 0) * seconds_a_unit for bound in (entry.start, entry.end))
    start, end = placed_within(facts["duration_seconds"], start, end)
    frames = ceil((end - _TIME_ROUNDING_SECONDS) * rate) - ceil((start - _TIME_ROUNDING_SECONDS) * rate)
    candidates = ceil((end - start - _TIME_ROUNDING_SECONDS) * sampling.fps) if sampling.fps else frames
    return variable_length(candidates, frames, sampling)
