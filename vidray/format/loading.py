"""From a row of the `clips` table to a clip: read its bytes, and decode them if they are compressed."""

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from ..clip import Clip, as_thwc
from ..film_strip import as_image
from ..plan.color import Encoding, plan_conversion
from ..plan.sampling import padded
from ..settings import Pixels
from .reader import Reader
from .tables import ClipRow
from .upgrade import guessed_stretch

_PER_SLOT = ("frame_numbers", "timestamps", "sample_times")
_FACTS = (*_PER_SLOT, "num_real_frames", "clip_index", "video_id", "source", "label", "label_id")
_STORED_PICTURES = Encoding("rgb", full_range=True, bits=8)


class ClipLoader:
    """Reads the chosen fields of a stored dataset's clips."""

    def __init__(self, reader: Reader, field_names: Collection[str] | None) -> None:
        """With `field_names`, only those fields are read."""
        self.reader = reader
        self._field_names = field_names

    @property
    def pixels(self) -> Pixels:
        return self.reader.settings.clips.pixels

    @property
    def compression(self) -> str | None:
        return self.reader.settings.output.compress

    def wants(self, name: str) -> bool:
        return name in self.reader.fields and (self._field_names is None or name in self._field_names)

    def clip(self, row: ClipRow, frames: Any = None, with_sound: bool = True) -> Clip:
        """The clip with the given frames, and with its other fields read."""
        fields = {name: value for name, value in row.get("fields", {}).items() if self.wants(name)}
        for name, span in row.get("arrays", {}).items():
            if self.wants(name) and (with_sound or name != "audio"):
                dtype = self.reader.fields[name]["dtype"]
                fields[name] = self.reader.read(row["shard"], span["byte_offset"], span["shape"], dtype)
        return Clip(
            frames=frames,
            fields=fields,
            extra=row.get("extra") or {},
            scores=row.get("scores"),
            shot_index=row.get("shot_index"),
            _pixels=self.pixels,
            affine=row.get("affine"),
            source_size=row.get("source_size"),
            **self._stretch(row),
            **{name: row[name] for name in _FACTS},
        )

    def _stretch(self, row: ClipRow) -> dict[str, Any]:
        if row.get("stretch_frames"):
            return {name: row[name] for name in ("stretch_frames", "stretch_seconds")}
        sampling = self.reader.settings.clips.sampling
        return guessed_stretch(row, step=1 if sampling.is_spread else sampling.stride)

    def whole_clip(self, row: ClipRow) -> Clip:
        frames = self.fill(self.empty(row), row) if self.wants("frames") else None
        return self.clip(row, frames)

    def empty(self, row: ClipRow, *leading_axes: int) -> np.ndarray:
        """An array for the frames of this clip, or of several like it."""
        return np.empty((*leading_axes, *self.reader.clip_shape(row)), self.pixels.dtype)

    def fill(self, frames: np.ndarray, row: ClipRow) -> np.ndarray:
        """Read a clip's frames into this array."""
        if not self.compression:
            self.reader.read_into(frames, row["shard"], row["byte_offset"])
            return frames
        real = row["num_real_frames"]
        by_time = as_thwc(frames, self.pixels.layout)
        self._decode(row, 0, by_time[:real])
        if real < len(by_time):  # padding is not stored
            slots = np.arange(len(by_time))
            shown = padded(np.where(slots < real, slots, -1)[None], self.reader.settings.clips.sampling.pad)[0, real:]
            by_time[real:] = 0 if shown[0] < 0 else by_time[shown]
        return frames

    def pictures(self, row: ClipRow) -> np.ndarray:
        """A clip's real frames as [T, H, W, 3] RGB bytes, whatever the dataset's Pixels options."""
        frames = as_thwc(self.fill(self.empty(row), row), self.pixels.layout)[: row["num_real_frames"]]
        return np.array([as_image(frame, self.pixels) for frame in frames])

    def window(self, row: ClipRow, first: int, length: int, stride: int = 1) -> Clip:
        """So many real frames, `stride` apart, from slot `first` on. Where they run out, the last is repeated."""
        taken = range(first, row["num_real_frames"], stride)[:length]
        slots: dict[str, Any] = {
            name: np.append(row[name][first : taken.stop : stride][: len(taken)], np.full(length - len(taken), -1))
            for name in _PER_SLOT
            if row[name] is not None
        }
        frames = self._window_frames(row, taken, length) if self.wants("frames") else None
        clip = replace(self.clip(row, frames, with_sound=False), **slots, num_real_frames=len(taken))
        clip = replace(clip, **_stretch_of_window(row, clip, taken))
        if self.wants("audio"):
            covered = min(len(taken) * stride, row["num_real_frames"] - first)
            clip.fields["audio"] = self._window_sound(row, first, covered, length * stride)
        return clip

    def _window_frames(self, row: ClipRow, taken: range, length: int) -> np.ndarray:
        frames = self._empty_window(row, length)
        by_time = as_thwc(frames, self.pixels.layout)
        if taken.step == 1:
            self._read_run(row, taken.start, frames, slice(len(taken)))
        elif self.compression == "h264":  # its frames depend on each other
            run = self._empty_window(row, taken[-1] - taken.start + 1)
            self._read_run(row, taken.start, run, slice(None))
            by_time[: len(taken)] = as_thwc(run, self.pixels.layout)[:: taken.step]
        else:
            for index, slot in enumerate(taken):
                self._read_run(row, slot, frames, slice(index, index + 1))
        by_time[len(taken) :] = by_time[len(taken) - 1]
        return frames

    def _empty_window(self, row: ClipRow, length: int) -> np.ndarray:
        shape = list(self.reader.clip_shape(row))
        shape[self.pixels.layout.index("T")] = length
        return np.empty(shape, self.pixels.dtype)

    def _read_run(self, row: ClipRow, first: int, frames: np.ndarray, places: slice) -> None:
        """Fill these places of a window with successive frames, from slot `first` on."""
        if self.compression:
            self._decode(row, first, as_thwc(frames, self.pixels.layout)[places])
            return
        # With the channel as the first axis, a run of frames lies in three pieces.
        shape = self.reader.clip_shape(row)
        time_axis = self.pixels.layout.index("T")
        step_bytes = prod(shape[time_axis + 1 :]) * frames.itemsize
        for index, piece in enumerate(frames if time_axis else [frames]):
            offset = row["byte_offset"] + (index * shape[time_axis] + first) * step_bytes
            self.reader.read_into(piece[places], row["shard"], offset)

    def _window_sound(self, row: ClipRow, first: int, count: int, length: int) -> np.ndarray:
        fps = self.reader.settings.clips.sampling.fps
        rate = self.reader.settings.clips.contents.audio or 0
        span = row["arrays"]["audio"]
        channels, stored_samples = span["shape"]
        if fps and row["sample_times"] is not None:
            start, real, samples = (round(Fraction(slots * rate) / fps) for slots in (first, count, length))
        else:
            start, real = _sound_of_slots(row, first, count, stored_samples, rate)
            samples = real
        sound = np.zeros((channels, samples), np.float32)
        for index, channel in enumerate(sound[:, : max(min(real, stored_samples - start), 0)]):
            offset = span["byte_offset"] + (index * stored_samples + start) * sound.itemsize
            self.reader.read_into(channel, row["shard"], offset)
        return sound

    def _decode(self, row: ClipRow, first: int, by_time: np.ndarray) -> None:
        """Fill [T, H, W, C] with a compressed clip's frames from `first` on, in the dataset's Pixels options."""
        is_plain = self.pixels.color == "rgb" and self.pixels.dtype == "uint8"
        if is_plain and by_time.flags.c_contiguous:
            self._decode_pictures(row, first, by_time)
            return
        pictures = np.empty((*by_time.shape[:3], 3), np.uint8)
        self._decode_pictures(row, first, pictures)
        if is_plain:
            by_time[:] = pictures
            return
        conversion = plan_conversion(_STORED_PICTURES, self.pixels)
        channels = slice(self.pixels.channels)
        for frame, levels in zip(by_time, pictures, strict=True):
            if self.pixels.color != "rgb":
                levels = (levels @ conversion.matrix[channels, :3].T + conversion.matrix[channels, 3]).clip(0, 255)
            frame[:] = levels * conversion.gain[channels] + conversion.bias[channels]

    def _decode_pictures(self, row: ClipRow, first: int, pictures: np.ndarray) -> None:
        from .compression import Undecodable, decode_h264, decode_jpeg  # FFmpeg takes a while to load

        try:
            if self.compression == "jpeg":
                offset = row["byte_offset"] + sum(row["frame_byte_lengths"][:first])
                lengths = row["frame_byte_lengths"][first : first + len(pictures)]
                decode_jpeg(self.reader.read(row["shard"], offset, [sum(lengths)]), lengths, pictures)
            else:
                decode_h264(self.reader.read(row["shard"], row["byte_offset"], [row["byte_length"]]), first, pictures)
        except Undecodable as error:
            fault = f"has a clip in row {row['row']} that does not decode ({error})"
            raise self.reader.damaged(row["shard"], fault) from None


def _stretch_of_window(row: ClipRow, whole: Clip, taken: range) -> dict[str, Any]:
    """From its first frame to the one that it would take next, or else to the end of the whole clip's stretch."""
    numbers = row["frame_numbers"][: row["num_real_frames"]]
    if (np.diff(numbers) < 0).any():  # picked frames stand for the whole video
        return {}
    following = taken[-1] + taken.step
    goes_on = following < len(numbers) and numbers[following] > numbers[taken[-1]]
    end_frame = int(numbers[following]) if goes_on else whole.stretch_frames[1]
    end_seconds = float(row["timestamps"][following]) if goes_on else whole.stretch_seconds[1]
    return {
        "stretch_frames": [int(numbers[taken.start]), end_frame],
        "stretch_seconds": [float(row["timestamps"][taken.start]), end_seconds],
    }


def _sound_of_slots(row: ClipRow, first: int, count: int, stored_samples: int, rate: int) -> tuple[int, int]:
    """The first sample of these slots, and how many there are up to the end of their latest frame."""
    times = row["timestamps"][: row["num_real_frames"]]
    numbers = row["frame_numbers"][: row["num_real_frames"]]
    earliest_time = times[first : first + count].min()
    latest = first + int(times[first : first + count].argmax())
    start = round((earliest_time - times.min()) * rate)
    later = np.flatnonzero(times > times[latest])
    if not len(later):
        return start, stored_samples - start
    following = later[times[later].argmin()]
    frame_seconds = (times[following] - times[latest]) / (numbers[following] - numbers[latest])
    return start, round((times[latest] + frame_seconds - earliest_time) * rate)
