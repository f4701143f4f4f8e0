"""Check the options that a user gave, each alone and then together."""

from collections.abc import Iterable, Mapping
from itertools import combinations, product
from typing import Any

from ..errors import UsageError
from ..words import suggestion
from .bundles import OPTIONS, ClipSettings, Settings, StoredSettings, flag, options_of
from .groups import Geometry, ListOptions, Pixels, Sampling
from .limits import oversized_clip, oversized_sound
from .rules import SCORES, VIDEO_FACTS
from .values import PICKS

_SIZE_RULES = ("short_side", "long_side", "max_pixels", "buckets")
_GO_WITH_A_PROCESSOR = ("processor", "fps", "frames_per_video", "trim_bars")
_CHOSEN_BY_A_PROCESSOR = [name for name in options_of(Sampling, Geometry, Pixels) if name not in _GO_WITH_A_PROCESSOR]
# Pairs of options that cannot go together.
_EXCLUSIVE = [
    ("fps", "stride"),
    ("clips_per_video", "step"),
    *product(["frames_per_video"], ("sequence_length", "stride", "step", "clips_per_video")),
    *product(["processor"], (*_CHOSEN_BY_A_PROCESSOR, "split_shots")),
    *product(["max_frames"], ("sequence_length", "step", "clips_per_video", "frames_per_video", "pad")),
    *combinations(_SIZE_RULES, 2),
    *product(_SIZE_RULES, ["size"]),
    *product(("short_side", "long_side"), ["fit"]),
    *product(["overwrite"], ("retry_failed", "update", "redo")),
    ("frames", "compress"),
    ("quiet", "verbose"),
    ("images", "frame_folders"),
    ("captions", "subtitles"),
]
# Options that need one of some others.
_NEEDS = {
    "seed": ("clips_per_video",),
    "max_size": ("short_side", "long_side"),
    "max_frames": ("overflow",),
    "min_frames": ("max_frames",),
    "frame_multiple": ("max_frames",),
    "overflow": ("max_frames",),
    "size_multiple": ("max_pixels",),
    "audio_channels": ("audio",),
    "model_option": ("model",),
}
# Naming the default of one of these, or of a switch, asks for nothing.
_NEUTRAL_AT_DEFAULT = ("stride", "fit", "min_frames", "size_multiple", "audio_channels", "color", "dtype", "layout")
_MAY_HOLD_SECRETS = ("storage_option", "model_option")


def parse_settings(options: Mapping[str, Any], allowed: Iterable[str] = OPTIONS) -> Settings:
    """Check keywords or flag values, and give the settings. None stands for an option that was not given."""
    given = _parse_each(options, set(allowed))
    _refuse_combinations(given)
    settings = Settings.of(_implied(given) | given | _forced(given), frozenset(given))
    _refuse_impossible_steps(settings.stored, given)
    _refuse_clashing_roles(settings.lists)
    _refuse_impossible_pixels(settings.clips.pixels)
    _refuse_impossible_crop(settings.clips.geometry)
    _refuse_oversized_clips(settings.clips)
    sampling = settings.clips.sampling
    if sampling.processor:
        sampling.processor.check(float(sampling.fps or 0), sampling.frames_per_video)
    return settings


def overridden(options: Mapping[str, Any], by: Mapping[str, Any], size: Any) -> dict[str, Any]:
    """Options that later ones have overridden. A rule for the size replaces any other. `size` is the default."""
    by = {name: value for name, value in by.items() if value is not None}
    choose_size = {"size", *_SIZE_RULES}
    replaced = {*choose_size, "max_size", "size_multiple"} if by.keys() & choose_size else set()
    if by.keys() & {"short_side", "long_side"}:
        replaced.add("fit")
    merged = {name: value for name, value in options.items() if name not in replaced} | by
    return merged if merged.keys() & {*choose_size, "processor"} else merged | {"size": size}


def doubts(pixels: Pixels) -> list[str]:
    """Warnings about what is allowed, and probably not meant."""
    if pixels.mean and not pixels.normalize and 0 < max(map(abs, pixels.mean)) < 1:
        return ["--mean is under 1, and values run from 0 to 255; add --normalize if it is meant for 0 to 1"]
    return []


def _parse_each(options: Mapping[str, Any], allowed: set[str]) -> dict[str, Any]:
    given = {}
    for name, value in options.items():
        if name not in allowed:
            hint = "; it does not apply here" if name in OPTIONS else suggestion(name, allowed)
            raise UsageError(f"unknown option {name}{hint}")
        if value is None:
            continue
        try:
            given[name] = OPTIONS[name].kind.parse(value)
        except ValueError as error:
            shown = "" if name in _MAY_HOLD_SECRETS else f", not {value!r}"
            raise UsageError(f"{flag(name)} takes {error}{shown}") from None
    return given


def _implied(given: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults that follow from other options."""
    implied = {}
    if given.get("buckets"):
        implied["fit"] = "crop"
    if given.get("model") and not given.get("max_frames"):
        implied["pad"] = "edge"
    return implied


def _forced(given: Mapping[str, Any]) -> dict[str, Any]:
    """Values that follow from other options, whatever was given."""
    forced: dict[str, Any] = {}
    if given.keys() & _SIZE_RULES:
        forced["size"] = None
    if given.get("processor"):
        forced |= {"size": "source", **given["processor"].filter}
    length = given.get("frames_per_video") or given.get("max_frames")
    if length:
        forced["sequence_length"] = length
    if given.get("redo") or (given.get("restore") and not given.get("overwrite")):
        forced["update"] = True
    if any(rule.name in SCORES for rule in given.get("keep") or ()):
        forced["scores"] = True
    return forced


def _refuse_combinations(given: Mapping[str, Any]) -> None:
    def asks_for_something(name: str) -> bool:
        if OPTIONS[name].is_switch or name in _NEUTRAL_AT_DEFAULT:
            return bool(given[name] != OPTIONS[name].default)
        return given[name] is not None

    active = set(filter(asks_for_something, given))
    # Some processors take a rate and a most.
    for first, second in _EXCLUSIVE if "processor" in active else [*_EXCLUSIVE, ("frames_per_video", "fps")]:
        if first in active and second in active:
            raise UsageError(f"{flag(first)} and {flag(second)} cannot be used together")
    for name, needed in _NEEDS.items():
        if name in active and active.isdisjoint(needed):
            raise UsageError(f"{flag(name)} needs {' or '.join(map(flag, needed))}")


def _refuse_impossible_steps(stored: StoredSettings, given: Mapping[str, Any]) -> None:
    for name, codec in (("quality", "jpeg"), ("crf", "h264")):
        if name in given and stored.output.compress != codec:
            raise UsageError(f"{flag(name)} needs --compress {codec}")
    for rule in stored.clips.contents.keep or ():
        if rule.needs_model and not stored.model.model:
            known = (*SCORES, *VIDEO_FACTS)
            hint = suggestion(rule.name, known) or f"; without --model it takes {', '.join(known)}"
            raise UsageError(f"--keep does not know {rule.name}{hint}")
    if stored.clips.sampling.max_frames and not stored.clips.sampling.allowed_lengths:
        raise UsageError("--min-frames, --max-frames and --frame-multiple leave no length for a clip")


def _refuse_clashing_roles(lists: ListOptions) -> None:
    roles = lists.column or {}
    for role, name in (("path", "path_template"), ("label", "label_from_folder")):
        if role in roles and getattr(lists, name):
            raise UsageError(f"--column {role} and {flag(name)} cannot be used together")
    for first, second in [("end", "duration"), PICKS, *product(PICKS, ("start", "end", "duration"))]:
        if first in roles and second in roles:
            raise UsageError(f"--column {first} and --column {second} cannot be used together")


def _refuse_impossible_pixels(pixels: Pixels) -> None:
    for name in ("normalize", "mean", "std"):
        if getattr(pixels, name) and pixels.dtype == "uint8":
            raise UsageError(f"{flag(name)} cannot be stored in --dtype uint8; use float16 or float32")
    for name in ("mean", "std"):
        if len(getattr(pixels, name) or ()) > pixels.channels:
            raise UsageError(f"{flag(name)} has three numbers, but --color gray has one channel")
    if pixels.std and min(pixels.std) <= 0:
        raise UsageError("--std takes numbers above 0")


def _refuse_impossible_crop(geometry: Geometry) -> None:
    crop = geometry.crop
    if not crop:
        return
    too_large = f"--crop {crop[0]}x{crop[1]} is larger than"
    name, sizes = ("size", [geometry.size]) if isinstance(geometry.size, tuple) else ("buckets", geometry.buckets)
    for width, height in sizes or ():
        if crop[0] > width or crop[1] > height:
            raise UsageError(f"{too_large} {flag(name)} {width}x{height}")
    for name, side in (("short_side", min(crop)), ("long_side", max(crop)), ("max_size", max(crop))):
        limit = getattr(geometry, name)
        if limit and side > limit:
            raise UsageError(f"{too_large} {flag(name)} {limit}")


def _refuse_oversized_clips(clips: ClipSettings) -> None:
    """Only where every clip would be too large. Otherwise it is the single video that fails."""
    sampling = clips.sampling
    shortest = sampling.min_frames if sampling.max_frames else sampling.sequence_length
    size = clips.geometry.crop or clips.geometry.size
    problem = oversized_clip(clips.pixels, size, shortest) if isinstance(size, tuple) else None
    if not problem and sampling.fps:
        problem = oversized_sound(clips.contents, float(shortest / sampling.fps))
    if problem:
        raise UsageError(problem)
