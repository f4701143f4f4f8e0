"""Every setting, declared once. Flags, Python keywords, dataset.json and the options page follow from it."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any, Literal

from . import values
from .errors import UsageError
from .values import MAX_SIDE, Size, choice, whole

MAX_CLIP_BYTES = 8 * 2**30
CLIP_GROUPS = ("Sampling", "Ranges", "Geometry", "Pixels")


@dataclass(frozen=True)
class Option:
    group: str
    parse: Callable[[Any], Any]
    metavar: str  # empty for a switch
    help: str


def _option(group: str, default: Any, parse: Callable[[Any], Any], metavar: str, help: str, shown: bool = True) -> Any:
    return field(default=default, repr=shown, metadata={"option": Option(group, parse, metavar, help)})


def _switch(group: str, default: bool, help: str) -> Any:
    return _option(group, default, values.switch, "", help)


def _choice(group: str, names: str, help: str) -> Any:
    allowed = names.split("|")
    return _option(group, allowed[0], choice(*allowed), names, help)


def _count(group: str, default: int | None, help: str, least: int = 1, most: int = 2**31) -> Any:
    return _option(group, default, whole(least, most), "N", help)


@dataclass(frozen=True)
class Settings:
    root: str | None = _option("Lists", None, values.text, "URI", "where a list's relative paths start")
    path_template: str | None = _option("Lists", None, values.text, "T", "make each path from the list's columns")
    label_from_folder: bool = _switch("Lists", False, "label each video with the name of its folder")
    classes: str | None = _option("Lists", None, values.text, "FILE", "class names, one a line, in the order of ids")

    sequence_length: int = _count("Sampling", 16, "frames in a clip")
    stride: int = _count("Sampling", 1, "distance between a clip's frames")
    fps: Fraction | None = _option("Sampling", None, values.positive, "F", "take F frames for each second of video")
    step: int | None = _count("Sampling", None, "frames from one clip's start to the next (else length x stride)")
    clips_per_video: int | None = _count("Sampling", None, "take N clips from each video, evenly spread")
    seed: int | None = _option("Sampling", None, whole(0), "S", "place those N clips at random, from this seed")
    frames_per_video: int | None = _count("Sampling", None, "take one clip of N frames, evenly spread")
    pad: str = _choice("Sampling", "zeros|edge|reflect|loop|drop", "what fills a clip that runs past the end")

    range_unit: str = _choice("Ranges", "seconds|frames", "unit of a list's start and end")
    include_preceding_frame: bool = _switch("Ranges", False, "add the frame that is on display at a range's start")

    size: Size | Literal["source"] | None = _option(
        "Geometry", (224, 224), values.size_or_source, "WxH", "output size; one number for a square; or source"
    )
    fit: str = _choice("Geometry", "stretch|crop|pad", "how a frame of another aspect meets the output size")
    short_side: int | None = _count("Geometry", None, "keep the aspect and give the short side N pixels", 1, MAX_SIDE)
    long_side: int | None = _count("Geometry", None, "keep the aspect and give the long side N pixels", 1, MAX_SIDE)
    max_size: int | None = _count("Geometry", None, "with either of those, the most for the long side", 1, MAX_SIDE)
    crop: Size | None = _option("Geometry", None, values.size, "WxH", "cut out the centre, after resizing")
    roi: tuple[float, ...] | None = _option(
        "Geometry", None, values.region, "X,Y,W,H", "cut out this region, in fractions of the frame, before resizing"
    )

    interpolation: str = _choice("Pixels", "linear|cubic|lanczos|nearest", "resize filter")
    antialias: bool = _switch("Pixels", True, "do not widen the filter when shrinking")
    color: str = _choice("Pixels", "rgb|ycbcr|gray", "colour space of the output")
    dtype: str = _choice("Pixels", "uint8|float16|float32", "type of the output")
    normalize: bool = _switch("Pixels", False, "give values from 0 to 1, not 0 to 255")
    mean: tuple[float, ...] | None = _option("Pixels", None, values.per_channel, "R,G,B", "then subtract this")
    std: tuple[float, ...] | None = _option("Pixels", None, values.per_channel, "R,G,B", "then divide by this")
    layout: str = _choice("Pixels", "THWC|TCHW|CTHW", "order of a clip's axes")

    batch_size: int = _count("Output", 8, "clips in a stored batch")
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
    video_timeout: float = _option(
        "Running", 300.0, values.seconds, "S", "fail a video that makes no progress for S seconds"
    )
    max_failures: int | None = _count("Running", None, "stop once more than N videos have failed", 0)
    retry_failed: bool = _switch("Running", False, "redo the work units in which a video failed")
    dry_run: bool = _switch("Running", False, "probe some inputs, print what to expect, and write nothing")
    storage_option: Mapping[str, Any] | None = _option(
        "Running", None, values.key_values, "KEY=VALUE", "option for fsspec; may be repeated", shown=False
    )
    quiet: bool = _switch("Running", False, "print only warnings and errors")

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3

    @property
    def item_bytes(self) -> int:
        return {"uint8": 1, "float16": 2, "float32": 4}[self.dtype]

    def frame_shape(self, width: int, height: int) -> tuple[int, ...]:
        return (height, width, self.channels) if self.layout == "THWC" else (self.channels, height, width)

    def clip_shape(self, width: int, height: int) -> tuple[int, ...]:
        lengths = {"T": self.sequence_length, "H": height, "W": width, "C": self.channels}
        return tuple(lengths[axis] for axis in self.layout)

    def clip_bytes(self, width: int, height: int) -> int:
        return self.sequence_length * width * height * self.channels * self.item_bytes

    def recorded(self) -> dict[str, Any]:
        """The settings that decide a dataset's clips and shards, as JSON values."""
        record: dict[str, Any] = {}
        for name, option in OPTIONS.items():
            if option.group in (*CLIP_GROUPS, "Output") and name != "overwrite":
                value = getattr(self, name)
                record[name] = str(value) if isinstance(value, Fraction) else value
        return {name: list(value) if isinstance(value, tuple) else value for name, value in record.items()}


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Settings)}
DEFAULTS = Settings()

_EXCLUSIVE = [
    ("fps", "stride"),
    ("clips_per_video", "step"),
    *(("frames_per_video", name) for name in ("sequence_length", "stride", "fps", "step", "clips_per_video")),
    ("short_side", "long_side"),
    *((side, name) for side in ("short_side", "long_side") for name in ("size", "fit")),
    ("overwrite", "retry_failed"),
]
_NEEDS = {"seed": ("clips_per_video",), "max_size": ("short_side", "long_side")}


def flag(name: str) -> str:
    return ("--no-" if getattr(DEFAULTS, name) is True else "--") + name.replace("_", "-")


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def parse_settings(options: Mapping[str, Any], allowed: Iterable[str] = OPTIONS) -> Settings:
    """Check keywords or flag values. None stands for an option that was not given."""
    allowed = set(allowed)
    given: dict[str, Any] = {}
    for name, value in options.items():
        if name.startswith("no_") and getattr(DEFAULTS, name[3:], None) is True:
            name, value = name[3:], not value
        if name not in allowed:
            hint = "; it does not apply here" if name in OPTIONS else suggestion(name, allowed)
            raise UsageError(f"unknown option {name}{hint}")
        if value is not None:
            try:
                given[name] = OPTIONS[name].parse(value)
            except ValueError as error:
                shown = "" if name == "storage_option" else f", not {value!r}"
                raise UsageError(f"{flag(name)} takes {error}{shown}") from None

    _refuse_combinations(given)
    settings = Settings(**given)
    if settings.frames_per_video:
        settings = replace(settings, sequence_length=settings.frames_per_video)
    if settings.short_side or settings.long_side:
        settings = replace(settings, size=None)
    _refuse_impossible_pixels(settings)
    _refuse_impossible_sizes(settings)
    return settings


def _refuse_combinations(given: Mapping[str, Any]) -> None:
    neutral = {"stride": 1, "fit": "stretch", "overwrite": False, "retry_failed": False}
    active = {name for name, value in given.items() if value != neutral.get(name)}
    for first, second in _EXCLUSIVE:
        if first in active and second in active:
            raise UsageError(f"{flag(first)} and {flag(second)} cannot be used together")
    for name, needed in _NEEDS.items():
        if name in active and active.isdisjoint(needed):
            raise UsageError(f"{flag(name)} needs {' or '.join(map(flag, needed))}")


def _refuse_impossible_pixels(settings: Settings) -> None:
    for name in ("normalize", "mean", "std"):
        if getattr(settings, name) and settings.dtype == "uint8":
            raise UsageError(f"{flag(name)} cannot be stored in --dtype uint8; use float16 or float32")
    for name in ("mean", "std"):
        if len(getattr(settings, name) or ()) > settings.channels:
            raise UsageError(f"{flag(name)} has three numbers, but --color gray has one channel")
    if settings.std and min(settings.std) <= 0:
        raise UsageError("--std takes numbers above 0")


def _refuse_impossible_sizes(settings: Settings) -> None:
    size = settings.size if isinstance(settings.size, tuple) else None
    if crop := settings.crop:
        if size and (crop[0] > size[0] or crop[1] > size[1]):
            raise UsageError(f"--crop {crop[0]}x{crop[1]} is larger than --size {size[0]}x{size[1]}")
        for name, side in (("short_side", min(crop)), ("long_side", max(crop)), ("max_size", max(crop))):
            if side > (getattr(settings, name) or side):
                raise UsageError(f"--crop {crop[0]}x{crop[1]} is larger than {flag(name)} {getattr(settings, name)}")
    if (final := crop or size) and (problem := oversized_clip(settings, *final)):
        raise UsageError(problem)


def oversized_clip(settings: Settings, width: int, height: int) -> str | None:
    if (size := settings.clip_bytes(width, height)) <= MAX_CLIP_BYTES:
        return None
    return (
        f"a clip of {settings.sequence_length} frames of {width}x{height} would take {size / 2**30:.1f} GiB; "
        f"the limit is {MAX_CLIP_BYTES // 2**30} GiB"
    )
