"""From a row of the `clips` table to a clip: read its bytes, and decode them if they are compressed."""

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from ..clip import Clip, as_thwc
from ..plan.color import Encoding, plan_conversion
from ..plan.sampling import padded
from .reader import Reader

Row = dict[str, Any]
_FACTS = (
    *("frame_numbers", "timestamps", "sample_times", "num_real_frames", "clip_index"),
    *("video_id", "source", "label", "label_id"),
)


class Loader:
    def __init__(self, reader: Reader, names: Collection[str] | None) -> None:
        self.reader, self._names = reader, names

    def wants(self, name: str) -> bool:
        return name in self.reader.fields and (self._names is None or name in self._names)

    def clip(self, row: Row, frames: Any = None, with_sound: bool = True) -> Clip:
        """With the given frames, and its other fields."""
        fields = {name: value for name, value in row.get("fields", {}).items() if self.wants(name)}
        for name, span in row.get("arrays", {}).items():
            if self.wants(name) and (with_sound or name != "audio"):
                fields[name] = self.reader.read(
                    row["shard"], span["byte_offset"], span["shape"], self.reader.fields[name]["dtype"]
                )
        return Clip(
            frames=frames,
            fields=fields,
            extra=row.get("extra") or {},
            scores=row.get("scores"),
            shot_index=row.get("shot_index"),
            _settings=self.reader.manifest["settings"],
            **{name: row[name] for name in _FACTS},
        )

    def whole_clip(self, row: Row) -> Clip:
        return self.clip(row, self.fill(self.empty(row), row) if self.wants("frames") else None)

    def empty(self, row: Row, *leading: int) -> np.ndarray:
        return np.empty((*leading, *self.reader.clip_shape(row)), self.reader.settings.dtype)

    def fill(self, frames: np.ndarray, row: Row) -> np.ndarray:
        settings = self.reader.settings
        if not settings.compress:
            self.reader.read_into(frames, row["shard"], row["byte_offset"])
            return frames
        real, by_time = row["num_real_frames"], as_thwc(frames, settings.layout)
        self._decode(row, 0, by_time[:real])
        if real < len(slots := np.arange(len(by_time))):
            shown = padded(np.where(slots < real, slots, -1)[None], settings.pad)[0, real:]
            by_time[real:] = 0 if shown[0] < 0 else by_time[shown]
        return frames

    def window(self, row: Row, first: int, length: int) -> Clip:
        """So many real frames from `first` on. Where they run out, the last is repeated."""
        count = min(length, row["num_real_frames"] - first)
        slots = {
            name: np.append(row[name][first : first + count], np.full(length - count, -1))
            for name in ("frame_numbers", "timestamps", "sample_times")
            if row[name] is not None
        }
        frames = self._window_frames(row, first, count, length) if self.wants("frames") else None
        clip = replace(self.clip(row, frames, with_sound=False), **slots, num_real_frames=count)  # type: ignore[arg-type]
        if self.wants("audio"):
            clip.fields["audio"] = self._window_sound(row, first, count, length)
        return clip

    def _window_frames(self, row: Row, first: int, count: int, length: int) -> np.ndarray:
        settings, shape = self.reader.settings, self.reader.clip_shape(row)
        axis = settings.layout.index("T")
        frames = np.empty((*shape[:axis], length, *shape[axis + 1 :]), settings.dtype)
        by_time, frame_bytes = as_thwc(frames, settings.layout), prod(shape[axis + 1 :]) * frames.itemsize
        if settings.compress:
            self._decode(row, first, by_time[:count])
        else:
            for index, plane in enumerate(frames if axis else [frames]):
                offset = row["byte_offset"] + (index * shape[axis] + first) * frame_bytes
                self.reader.read_into(plane[:count], row["shard"], offset)
        by_time[count:] = by_time[count - 1]
        return frames

    def _window_sound(self, row: Row, first: int, count: int, length: int) -> np.ndarray:
        settings, span = self.reader.settings, row["arrays"]["audio"]
        (channels, total), rate = span["shape"], settings.audio or 0
        if settings.fps and row["sample_times"] is not None:
            start, real, samples = (round(Fraction(slots * rate) / settings.fps) for slots in (first, count, length))
        else:
            start, real = _stretch_of(row, first, count, total, rate)
            samples = real
        sound = np.zeros((channels, samples), np.float32)
        for index, channel in enumerate(sound[:, : max(min(real, total - start), 0)]):
            self.reader.read_into(channel, row["shard"], span["byte_offset"] + (index * total + start) * sound.itemsize)
        return sound

    def _decode(self, row: Row, first: int, by_time: np.ndarray) -> None:
        from .compression import Undecodable, decode_h264, decode_jpeg  # FFmpeg takes a while to load

        settings, count = self.reader.settings, len(by_time)
        is_plain = settings.color == "rgb" and settings.dtype == "uint8"
        pictures = by_time if is_plain and by_time.flags.c_contiguous else np.empty((*by_time.shape[:3], 3), np.uint8)
        try:
            if settings.compress == "jpeg":
                before, lengths = row["frame_byte_lengths"][:first], row["frame_byte_lengths"][first : first + count]
                decode_jpeg(
                    self.reader.read(row["shard"], row["byte_offset"] + sum(before), [sum(lengths)]), lengths, pictures
                )
            else:
                decode_h264(self.reader.read(row["shard"], row["byte_offset"], [row["byte_length"]]), first, pictures)
        except Undecodable as error:
            raise self.reader.damaged(
                row["shard"], f"has a clip in row {row['row']} that does not decode ({error})"
            ) from None
        if is_plain:
            if pictures is not by_time:
                by_time[:] = pictures
            return
        conversion, channels = plan_conversion(Encoding("gbr", True, 8), settings), slice(settings.channels)
        from_rgb = conversion.matrix[channels, [2, 0, 1]].T
        for frame, picture in zip(by_time, pictures, strict=True):
            values = (
                picture
                if settings.color == "rgb"
                else (picture @ from_rgb + conversion.matrix[channels, 3]).clip(0, 255)
            )
            frame[:] = values * conversion.gain[channels] + conversion.bias[channels]


def _stretch_of(row: Row, first: int, count: int, total: int, rate: int) -> tuple[int, int]:
    """The first sample of these slots, and how many there are up to the end of their latest frame."""
    times, numbers = (row[name][: row["num_real_frames"]] for name in ("timestamps", "frame_numbers"))
    latest = first + int(times[first : first + count].argmax())
    start, stop = round((times[first : first + count].min() - times.min()) * rate), total
    if len(later := np.flatnonzero(times > times[latest])):
        following = later[times[later].argmin()]
        duration = (times[following] - times[latest]) / (numbers[following] - numbers[latest])
        stop = start + round((times[latest] + duration - times[first : first + count].min()) * rate)
    return start, stop - start
