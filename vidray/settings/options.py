"""Every setting, declared once. Flags, Python keywords, dataset.json and the options page follow from it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any, Literal

from ..redaction import public_options
from . import values
from .rules import Rule, rules
from .values import MAX_SIDE, Size, choice, whole

MAX_CLIP_BYTES = 8 * 2**30
CLIP_GROUPS = ("Sampling", "Ranges", "Geometry", "Pixels", "Clips")
_NEED_VERSION_2 = ("compress", "max_frames", "max_pixels", "buckets", "keep", "model", "audio")
# The other settings are recorded only where they are in use, so a plain job's record stays as it was in release 1.0.
_ALWAYS_RECORDED = """sequence_length stride fps step clips_per_video seed frames_per_video pad range_unit
    include_preceding_frame size fit short_side long_side max_size crop roi interpolation antialias color dtype
    normalize mean std layout batch_size pad_last_batch shard_size format hdr deinterlace alpha untagged""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Option:
    group: str
    parse: Callable[[Any], Any]
    metavar: str  # empty for a switch
    help: str
    repeats: bool = False


def _option(group: str, default: Any, parse: Callable[[Any], Any], metavar: str, help: str) -> Any:
    return field(default=default, metadata={"option": Option(group, parse, metavar, help)})


def _repeatable(group: str, parse: Callable[[Any], Any], metavar: str, help: str) -> Any:
    """Left out of the repr, since some hold secrets, and of the hash, since some are dicts."""
    option = Option(group, parse, metavar, f"{help}; may be repeated", repeats=True)
    return field(default=None, repr=False, hash=False, metadata={"option": option})


def _switch(group: str, default: bool, help: str) -> Any:
    return _option(group, default, values.switch, "", help)


def _choice(group: str, names: str, help: str) -> Any:
    allowed = names.split("|")
    return _option(group, allowed[0], choice(*allowed), names, help)


def _optional_choice(group: str, names: str, help: str) -> Any:
    return _option(group, None, choice(*names.split("|")), names, help)


def _count(group: str, default: int | None, help: str, least: int = 1, most: int = 2**31) -> Any:
    return _option(group, default, whole(least, most), "N", help)


@dataclass(frozen=True)
class Pixels:
    """How a frame is resized, and what its values mean."""

    interpolation: str = _choice("Pixels", "linear|cubic|lanczos|nearest", "resize filter")
    antialias: bool = _switch("Pixels", True, "do not widen the filter when shrinking")
    color: str = _choice("Pixels", "rgb|ycbcr|gray", "colour space of the output")
    dtype: str = _choice("Pixels", "uint8|float16|float32", "type of the output")
    normalize: bool = _switch("Pixels", False, "give values from 0 to 1, not 0 to 255")
    mean: tuple[float, ...] | None = _option("Pixels", None, values.per_channel, "R,G,B", "then subtract this")
    std: tuple[float, ...] | None = _option("Pixels", None, values.per_channel, "R,G,B", "then divide by this")
    layout: str = _choice("Pixels", "THWC|TCHW|CTHW", "order of a clip's axes")

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3

    @property
    def item_bytes(self) -> int:
        return {"uint8": 1, "float16": 2, "float32": 4}[self.dtype]

    def frame_shape(self, width: int, height: int) -> tuple[int, ...]:
        return (height, width, self.channels) if self.layout == "THWC" else (self.channels, height, width)

    def clip_shape(self, width: int, height: int, length: int) -> tuple[int, ...]:
        lengths = {"T": length, "H": height, "W": width, "C": self.channels}
        return tuple(lengths[axis] for axis in self.layout)

    def frame_bytes(self, width: int, height: int) -> int:
        return width * height * self.channels * self.item_bytes


@dataclass(frozen=True)
class Corrections:
    """What is done to a decoded picture, so that it looks as in a player."""

    hdr: str = _choice("Pixels", "tonemap|keep", "bring PQ and HLG to BT.709 SDR, or keep the coded values")
    deinterlace: str = _choice("Pixels", "auto|on|off", "show one moment in frames flagged as interlaced, all or none")
    alpha: str = _choice("Pixels", "black|white|ignore", "what shows through a transparent pixel")
    untagged: str = _choice("Pixels", "bt601|bt709|by-size", "colour matrix of a video that names none")


@dataclass(frozen=True)
class Settings(Corrections, Pixels):
    root: str | None = _option("Lists", None, values.text, "URI", "where a list's relative paths start")
    path_template: str | None = _option("Lists", None, values.text, "T", "make each path from the list's columns")
    column: Mapping[str, str] | None = _repeatable(
        "Lists", values.roles, "ROLE=NAME", f"give column NAME a role: {', '.join(values.ROLES)}"
    )
    header: tuple[str, ...] | None = _option("Lists", None, values.names, "A,B,C", "names for a list without a header")
    captions: bool = _switch("Lists", False, "put the text of NAME.txt, beside each video, in extra.caption")
    label_from_folder: bool = _switch("Lists", False, "label each video with the name of its folder")
    classes: str | None = _option("Lists", None, values.text, "FILE", "class names, one a line, in the order of ids")

    sequence_length: int = _count("Sampling", 16, "frames in a clip")
    stride: int = _count("Sampling", 1, "distance between a clip's frames")
    fps: Fraction | None = _option("Sampling", None, values.rate, "F", "take F frames for each second of video")
    step: int | None = _count("Sampling", None, "frames from one clip's start to the next (else length x stride)")
    clips_per_video: int | None = _count("Sampling", None, "take N clips from each video, evenly spread")
    seed: int | None = _option("Sampling", None, whole(0), "S", "place those N clips at random, from this seed")
    frames_per_video: int | None = _count("Sampling", None, "take one clip of N frames, evenly spread")
    pad: str = _choice("Sampling", "zeros|edge|reflect|loop|drop", "what fills a clip that runs past the end")
    max_frames: int | None = _count("Sampling", None, "clips as long as the video allows, up to N frames, unpadded")
    min_frames: int = _count("Sampling", 1, "with --max-frames, the shortest clip")
    frame_multiple: tuple[int, int] | None = _option(
        "Sampling", None, values.multiple, "K+R", "with --max-frames, allow only lengths of K*i + R"
    )
    overflow: str | None = _optional_choice(
        "Sampling", "split|first|spread", "what --max-frames makes of a longer video"
    )

    range_unit: str = _choice("Ranges", "seconds|frames", "unit of a list's start and end")
    include_preceding_frame: bool = _switch("Ranges", False, "add the frame that is on display at a range's start")
    split_shots: bool = _switch("Ranges", False, "sample each shot on its own, so that no clip crosses a cut")

    size: Size | Literal["source"] | None = _option(
        "Geometry", (224, 224), values.size_or_source, "WxH", "output size; one number for a square; or source"
    )
    fit: str = _choice("Geometry", "stretch|crop|pad", "how a frame of another aspect meets the output size")
    short_side: int | None = _count("Geometry", None, "keep the aspect and give the short side N pixels", 1, MAX_SIDE)
    long_side: int | None = _count("Geometry", None, "keep the aspect and give the long side N pixels", 1, MAX_SIDE)
    max_size: int | None = _count("Geometry", None, "with either of those, the most for the long side", 1, MAX_SIDE)
    max_pixels: int | None = _count("Geometry", None, "keep the aspect, and shrink to at most N pixels a frame")
    size_multiple: int = _count(
        "Geometry", 1, "with --max-pixels, round each side down to a multiple of N", 1, MAX_SIDE
    )
    buckets: tuple[Size, ...] | None = _option(
        "Geometry", None, values.sizes, "WxH,...", "the size with the nearest aspect; --fit then defaults to crop"
    )
    trim_bars: bool = _switch("Geometry", False, "cut off black bars that last through the video")
    crop: Size | None = _option("Geometry", None, values.size, "WxH", "cut out the centre, after resizing")
    roi: tuple[float, ...] | None = _option(
        "Geometry", None, values.region, "X,Y,W,H", "cut out this region, in fractions of the frame, before resizing"
    )

    scores: bool = _switch("Clips", False, "measure each clip's brightness, sharpness and motion")
    keep: tuple[Rule, ...] | None = _repeatable("Clips", rules, "'NAME>=X'", "keep only the clips that pass")
    audio: int | None = _option("Clips", None, whole(1000, 384_000), "RATE", "add each clip's sound, at this rate")
    audio_channels: int = _count("Clips", 1, "of the sound: 1 or 2", 1, 2)
    frames: bool = _switch("Clips", True, "leave the frames out; needs --model or --audio")

    model: str | type | None = _option("Model", None, values.model, "MODULE:CLASS", "run this class on the clips")
    model_option: Mapping[str, Any] | None = _repeatable(
        "Model", values.json_values, "KEY=VALUE", "passed to the class"
    )

    compress: str | None = _optional_choice("Output", "jpeg|h264", "store each frame as a JPEG, or each clip as an MP4")
    quality: int = _count("Output", 90, "of --compress jpeg, from 1 to 100", 1, 100)
    crf: int = _count("Output", 18, "of --compress h264, from 0 (best) to 51", 0, 51)
    batch_size: int = _count("Output", 8, "clips in a stored batch, or in a model's call")
    pad_last_batch: bool = _switch("Output", True, "do not fill up short batches")
    shard_size: int = _option("Output", 512_000_000, values.byte_count, "BYTES", "target size of a shard")
    format: str = _choice("Output", "safetensors|webdataset", "file format of the shards")
    overwrite: bool = _switch("Output", False, "replace the dataset or unfinished job that is in the output")

    device: str = _choice("Running", "auto|gpu|cpu", "where to decode and resize")
    address: str | None = _option("Running", None, values.text, "ADDRESS", "Ray cluster to join (else a local Ray)")
    actors: int | None = _count("Running", None, "number of actors (else chosen from the GPUs and cores)")
    cpu_decoders: int | None = _count(
        "Running", None, "cores per GPU that help NVDEC (else up to 6 an actor); 0 for none", 0
    )
    scan: str = _choice(
        "Running", "auto|full", "full: read every packet's headers, even where an MP4's tables would do"
    )
    video_timeout: float = _option(
        "Running", 300.0, values.seconds, "S", "fail a video that makes no progress for S seconds"
    )
    max_failures: int | None = _count("Running", None, "stop once more than N videos have failed", 0)
    retry_failed: bool = _switch("Running", False, "decode the videos that failed again")
    update: bool = _switch("Running", False, "add new inputs to a finished dataset, and correct changed ones")
    redo: bool = _switch("Running", False, "update, and decode the given entries again, changed or not")
    restore: bool = _switch("Running", False, "update, and let the given entries back in if they were removed")
    dry_run: bool = _switch("Running", False, "probe some inputs, print what to expect, and write nothing")
    storage_option: Mapping[str, Any] | None = _repeatable(
        "Running", values.key_values, "KEY=VALUE", "option for fsspec"
    )
    quiet: bool = _switch("Running", False, "print only warnings and errors")

    model_version: Any = field(default=None, hash=False)  # the class's own, and no option
    given: frozenset[str] = field(default=frozenset(), compare=False)  # the options that the user named

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "Settings":
        """From dataset.json. The model is only its name."""
        known = {name: value for name, value in record.items() if name in OPTIONS and value is not None}
        parsed = {name: OPTIONS[name].parse(value) for name, value in known.items() if name != "model"}
        return cls(**{"size": None, **known, **parsed}, model_version=record.get("model_version"))

    @property
    def format_version(self) -> int:
        return 2 if self.picks or any(getattr(self, name) for name in _NEED_VERSION_2) else 1

    @property
    def allowed_lengths(self) -> range:
        """With --max-frames."""
        step, first = self.frame_multiple or (1, 0)
        return range(max(first, self.min_frames + (first - self.min_frames) % step), (self.max_frames or 0) + 1, step)

    @property
    def picks(self) -> str | None:
        """The role by which a list picks frames row by row."""
        return next((role for role in values.PICKS if role in (self.column or {})), None)

    @property
    def pixels(self) -> Pixels:
        return Pixels(**{item.name: getattr(self, item.name) for item in fields(Pixels)})

    @property
    def corrections(self) -> Corrections:
        return Corrections(**{item.name: getattr(self, item.name) for item in fields(Corrections)})

    def sound_bytes(self, seconds: float) -> float:
        return seconds * (self.audio or 0) * self.audio_channels * 4  # float32

    def recorded(self) -> dict[str, Any]:
        """The settings that decide a dataset's clips and shards, as JSON values."""
        in_use = [*_ALWAYS_RECORDED, {"jpeg": "quality", "h264": "crf"}.get(self.compress or "")]
        groups = (*CLIP_GROUPS, "Model", "Output")
        names = [name for name, option in OPTIONS.items() if option.group in groups and name != "overwrite"]
        record = {name: getattr(self, name) for name in [*names, "model_version"]}
        record["model_option"] = public_options(self.model_option) or None
        used = {name: value for name, value in record.items() if name in in_use or value != getattr(DEFAULTS, name)}
        return dict(json.loads(json.dumps(used, default=str)))


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Settings) if item.metadata}
DEFAULTS = Settings()
# These cannot go with frames that the user picks one by one.
CHOOSE_FRAMES = [name for name, option in OPTIONS.items() if option.group == "Sampling" or name == "split_shots"]


def flag(name: str) -> str:
    return ("--no-" if getattr(DEFAULTS, name) is True else "--") + name.replace("_", "-")


def oversized_clip(settings: Settings, width: int, height: int, length: int) -> str | None:
    return _past_limit(f"a clip of {length} frames of {width}x{height}", length * settings.frame_bytes(width, height))


def oversized_sound(settings: Settings, seconds: float) -> str | None:
    return _past_limit(f"with --audio, a clip's sound of {seconds:,.0f} s", settings.sound_bytes(seconds))


def _past_limit(what: str, size: float) -> str | None:
    if size <= MAX_CLIP_BYTES:
        return None
    return f"{what} would take {size / 2**30:.1f} GiB; the limit is {MAX_CLIP_BYTES // 2**30} GiB"
