"""Every option, declared once. Flags, Python keywords, dataset.json and the options page all follow from this file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, ClassVar, Literal

from ..processor import Processor
from . import declare as kinds
from .declare import SIDE, SWITCH, count, one_of, option, path, text
from .rules import Condition, Rule
from .values import PICKS, ROLES, Size


@dataclass(frozen=True)
class ListOptions:
    """How the inputs are read."""

    heading: ClassVar[str] = "Lists"

    root: str | None = option(path("URI"), None, "where a list's relative paths start")
    path_template: str | None = option(text("T"), None, "make each path from the list's columns")
    column: Mapping[str, str] | None = option(kinds.ROLES, None, f"give column NAME a role: {', '.join(ROLES)}")
    header: tuple[str, ...] | None = option(kinds.NAMES, None, "names for a list without a header")
    where: tuple[Condition, ...] | None = option(kinds.CONDITIONS, None, "take only the rows that pass")
    captions: bool = option(SWITCH, False, "put the text of NAME.txt, beside each video, in extra.caption")
    subtitles: str | None = option(
        text("LANG"), None, "make an entry of each cue in NAME.LANG.srt or .vtt, beside each video"
    )
    label_from_folder: bool = option(SWITCH, False, "label each video with the name of its folder")
    classes: str | tuple[str, ...] | None = option(kinds.CLASSES, None, "class names, one a line, in the order of ids")
    images: bool = option(SWITCH, False, "take JPEG, PNG and WebP files as videos of one frame")
    frame_folders: Fraction | None = option(kinds.RATE, None, "take each folder of images as a video at this rate")

    @property
    def picks(self) -> str | None:
        """The role by which a list picks frames row by row, if it does."""
        return next((role for role in PICKS if role in (self.column or {})), None)


@dataclass(frozen=True)
class Sampling:
    """Which frames make a clip."""

    heading: ClassVar[str] = "Sampling"

    sequence_length: int = option(count(), 16, "frames in a clip")
    stride: int = option(count(), 1, "distance between a clip's frames")
    fps: Fraction | None = option(kinds.RATE, None, "take F frames for each second of video")
    step: int | None = option(count(), None, "frames from one clip's start to the next (else length x stride)")
    clips_per_video: int | None = option(count(), None, "take N clips from each video, evenly spread")
    seed: int | None = option(kinds.SEED, None, "place those N clips at random, from this seed")
    frames_per_video: int | None = option(count(), None, "take one clip of N frames, evenly spread")
    pad: str = option(
        one_of("zeros", "edge", "reflect", "loop", "drop"), "zeros", "what fills a clip that runs past the end"
    )
    max_frames: int | None = option(count(), None, "clips as long as the video allows, up to N frames, unpadded")
    min_frames: int = option(count(), 1, "with --max-frames, the shortest clip")
    frame_multiple: tuple[int, int] | None = option(
        kinds.MULTIPLE, None, "with --max-frames, allow only lengths of K*i + R"
    )
    overflow: str | None = option(one_of("split", "first", "spread"), None, "what --max-frames makes of a longer video")

    processor: Processor | None = option(
        kinds.PROCESSOR, None, "take one clip, of the frames and at the size that this Hugging Face processor wants"
    )

    @property
    def is_spread(self) -> bool:
        """Whether a clip stands for all of its range."""
        return bool(self.frames_per_video or self.processor or self.overflow == "spread")

    @property
    def allowed_lengths(self) -> range:
        """The lengths that a clip may have with --max-frames."""
        step, remainder = self.frame_multiple or (1, 0)
        shortest = max(remainder, self.min_frames + (remainder - self.min_frames) % step)
        return range(shortest, (self.max_frames or 0) + 1, step)


@dataclass(frozen=True)
class Ranges:
    """Which stretches of a video are sampled."""

    heading: ClassVar[str] = "Ranges"

    range_unit: str = option(one_of("seconds", "frames"), "seconds", "unit of a list's start and end")
    include_preceding_frame: bool = option(SWITCH, False, "add the frame that is on display at a range's start")
    split_shots: bool = option(SWITCH, False, "sample each shot on its own, so that no clip crosses a cut")


@dataclass(frozen=True)
class Geometry:
    """Which part of a frame is shown, and at what size."""

    heading: ClassVar[str] = "Geometry"

    size: Size | Literal["source"] | None = option(
        kinds.SIZE_OR_SOURCE, (224, 224), "output size; one number for a square; or source"
    )
    fit: str = option(
        one_of("stretch", "crop", "pad"), "stretch", "how a frame of another aspect meets the output size"
    )
    short_side: int | None = option(SIDE, None, "keep the aspect and give the short side N pixels")
    long_side: int | None = option(SIDE, None, "keep the aspect and give the long side N pixels")
    max_size: int | None = option(SIDE, None, "with either of those, the most for the long side")
    max_pixels: int | None = option(count(), None, "keep the aspect, and shrink to at most N pixels a frame")
    size_multiple: int = option(SIDE, 1, "with --max-pixels, round each side down to a multiple of N")
    buckets: tuple[Size, ...] | None = option(
        kinds.SIZES, None, "the size with the nearest aspect; --fit then defaults to crop"
    )
    trim_bars: bool = option(SWITCH, False, "cut off black bars that last through the video")
    crop: Size | None = option(kinds.SIZE, None, "cut out the centre, after resizing")
    roi: tuple[float, ...] | None = option(
        kinds.REGION, None, "cut out this region, in fractions of the frame, before resizing"
    )


@dataclass(frozen=True)
class Pixels:
    """How a frame is resized, and what its values mean."""

    heading: ClassVar[str] = "Pixels"

    interpolation: str = option(one_of("linear", "cubic", "lanczos", "nearest"), "linear", "resize filter")
    antialias: bool = option(SWITCH, True, "do not widen the filter when shrinking")
    color: str = option(one_of("rgb", "ycbcr", "gray"), "rgb", "colour space of the output")
    dtype: str = option(one_of("uint8", "float16", "float32"), "uint8", "type of the output")
    normalize: bool = option(SWITCH, False, "give values from 0 to 1, not 0 to 255")
    mean: tuple[float, ...] | None = option(kinds.PER_CHANNEL, None, "subtract this from each value")
    std: tuple[float, ...] | None = option(kinds.PER_CHANNEL, None, "divide each value by this, after --mean")
    layout: str = option(one_of("THWC", "TCHW", "CTHW"), "THWC", "order of a clip's axes")

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3

    @property
    def item_bytes(self) -> int:
        return {"uint8": 1, "float16": 2, "float32": 4}[self.dtype]

    def frame_shape(self, width: int, height: int) -> tuple[int, ...]:
        return (height, width, self.channels) if self.layout == "THWC" else (self.channels, height, width)

    def clip_shape(self, size: Size, length: int) -> tuple[int, ...]:
        width, height = size
        lengths = {"T": length, "H": height, "W": width, "C": self.channels}
        return tuple(lengths[axis] for axis in self.layout)

    def frame_bytes(self, width: int, height: int) -> int:
        return width * height * self.channels * self.item_bytes


@dataclass(frozen=True)
class Corrections:
    """What is done to a decoded picture, so that it looks as in a player."""

    heading: ClassVar[str] = "Pixels"

    hdr: str = option(
        one_of("tonemap", "keep"), "tonemap", "bring HDR and wide colours to BT.709 SDR, or keep the coded values"
    )
    deinterlace: str = option(
        one_of("auto", "on", "off"), "auto", "show one moment in frames flagged as interlaced, in all, or in none"
    )
    alpha: str = option(one_of("black", "white", "ignore"), "black", "what shows through a transparent pixel")
    untagged: str = option(one_of("bt601", "bt709", "by-size"), "bt601", "colour matrix of a video that names none")
    gamut: bool = field(default=True)  # no option: it is off only in datasets that were begun without that correction

    @property
    def converts_gamut(self) -> bool:
        return self.gamut and self.hdr == "tonemap"


@dataclass(frozen=True)
class Contents:
    """What a clip holds, and which clips are kept."""

    heading: ClassVar[str] = "Clips"

    scores: bool = option(SWITCH, False, "measure each clip's brightness, sharpness and motion")
    keep: tuple[Rule, ...] | None = option(kinds.RULES, None, "keep only the clips that pass")
    audio: int | None = option(count(1000, 384_000, "RATE"), None, "add each clip's sound, at this rate")
    audio_channels: int = option(count(1, 2), 1, "channels of the sound: 1 or 2")
    frames: bool = option(SWITCH, True, "leave the frames out")

    def sound_bytes(self, seconds: float) -> float:
        return seconds * (self.audio or 0) * self.audio_channels * 4  # float32


@dataclass(frozen=True)
class ModelOptions:
    """The user's model."""

    heading: ClassVar[str] = "Model"

    model: str | type | None = option(kinds.MODEL, None, "run this class on the clips")
    model_option: Mapping[str, Any] | None = option(kinds.JSON_VALUES, None, "passed to the class")
    model_version: str | None = field(default=None)  # the class's own, and no option


@dataclass(frozen=True)
class Output:
    """How clips are stored."""

    heading: ClassVar[str] = "Output"

    compress: str | None = option(one_of("jpeg", "h264"), None, "store each frame as a JPEG, or each clip as an MP4")
    quality: int = option(count(1, 100), 90, "quality of --compress jpeg, from 1 to 100")
    crf: int = option(count(0, 51), 18, "quality of --compress h264, from 0 (best) to 51")
    batch_size: int = option(count(), 8, "clips in a stored batch, or in a model's call")
    pad_last_batch: bool = option(SWITCH, True, "do not fill up short batches")
    shard_size: int = option(kinds.BYTES, 512_000_000, "target size of a shard")
    format: str = option(one_of("safetensors", "webdataset"), "safetensors", "file format of the shards")


@dataclass(frozen=True)
class Running:
    """What a command does, and where. None of it changes a clip, apart from the kind of device."""

    heading: ClassVar[str] = "Running"

    device: str = option(one_of("auto", "gpu", "cpu"), "auto", "where to decode and resize")
    address: str | None = option(text("ADDRESS"), None, "Ray cluster to join (else a local Ray)")
    actors: int | None = option(count(), None, "number of actors (else chosen from the GPUs and cores)")
    max_failures: int | None = option(count(0), None, "stop once more than N videos have failed")
    overwrite: bool = option(SWITCH, False, "replace the dataset or unfinished job that is in the output")
    update: bool = option(SWITCH, False, "add new inputs to a finished dataset, and correct changed ones")
    redo: bool = option(SWITCH, False, "update, and decode the given entries again, changed or not")
    restore: bool = option(SWITCH, False, "let the given entries back in if they were removed; updates or overwrites")
    retry_failed: bool = option(SWITCH, False, "decode the videos that failed again")
    dry_run: bool = option(SWITCH, False, "probe some inputs, print what to expect, and write nothing")
    storage_option: Mapping[str, Any] | None = option(kinds.KEY_VALUES, None, "option for fsspec")
    quiet: bool = option(SWITCH, False, "print only warnings and errors")
    verbose: bool = option(SWITCH, False, "also print how long each stage of the work took")

    @property
    def revises(self) -> bool:
        """Whether a finished dataset may be changed."""
        return self.update or self.retry_failed


@dataclass(frozen=True)
class ActorOptions:
    """How each actor goes about decoding."""

    heading: ClassVar[str] = "Running"

    nvdec: str = option(
        one_of("auto", "library"), "auto", "library: use PyNvVideoCodec also where the driver could be fed directly"
    )
    cpu_decoders: int | None = option(
        count(0), None, "cores per GPU that help NVDEC (else up to 6 an actor); 0 for none"
    )
    scan: str = option(
        one_of("auto", "full"), "auto", "full: read every packet's headers, even where an MP4's tables would do"
    )
    video_timeout: float = option(kinds.SECONDS, 300.0, "fail a video that makes no progress for S seconds")
