"""Check the options that a user gave, each alone and then together."""

import difflib
from collections.abc import Iterable, Mapping
from itertools import combinations, product
from typing import Any

from ..errors import UsageError
from .options import DEFAULTS, OPTIONS, Settings, flag, oversized_clip, oversized_sound
from .rules import SCORES, VIDEO_FACTS
from .values import PICKS

_SIZE_RULES = ("short_side", "long_side", "max_pixels", "buckets")
_EXCLUSIVE = [
    ("fps", "stride"),
    ("clips_per_video", "step"),
    *(("frames_per_video", name) for name in ("sequence_length", "stride", "fps", "step", "clips_per_video")),
    *product(["max_frames"], ("sequence_length", "step", "clips_per_video", "frames_per_video", "pad")),
    *combinations(_SIZE_RULES, 2),
    *product(_SIZE_RULES, ["size"]),
    *product(("short_side", "long_side"), ["fit"]),
    *product(["overwrite"], ("retry_failed", "update", "redo", "restore")),
    ("frames", "compress"),
]
_NEEDS = {
    "seed": ("clips_per_video",),
    "max_size": ("short_side", "long_side"),
    "max_frames": ("overflow",),
    **dict.fromkeys(("min_frames", "frame_multiple", "overflow"), ("max_frames",)),
    "size_multiple": ("max_pixels",),
    "audio_channels": ("audio",),
    "model_option": ("model",),
    "frames": ("model", "audio"),
}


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
                shown = "" if name in ("storage_option", "model_option") else f", not {value!r}"
                raise UsageError(f"{flag(name)} takes {error}{shown}") from None

    _refuse_combinations(given)
    settings = Settings(**_implied(given) | given | _forced(given), given=frozenset(given))
    _refuse_impossible_steps(settings, given)
    _refuse_clashing_roles(settings)
    _refuse_impossible_pixels(settings)
    _refuse_impossible_sizes(settings)
    return settings


def doubts(settings: Settings) -> list[str]:
    """What is allowed, and probably not meant."""
    if settings.mean and not settings.normalize and 0 < max(map(abs, settings.mean)) < 1:
        return ["--mean is under 1, and values run from 0 to 255; add --normalize if it is meant for 0 to 1"]
    return []


def _implied(given: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults that follow from other options."""
    implied = {"fit": "crop"} if given.get("buckets") else {}
    return implied | ({"pad": "edge"} if given.get("model") and not given.get("max_frames") else {})


def _forced(given: Mapping[str, Any]) -> dict[str, Any]:
    forced: dict[str, Any] = {"size": None} if given.keys() & _SIZE_RULES else {}
    if length := given.get("frames_per_video") or given.get("max_frames"):
        forced["sequence_length"] = length
    if given.get("redo") or given.get("restore"):
        forced["update"] = True
    if any(rule.name in SCORES for rule in given.get("keep") or ()):
        forced["scores"] = True
    return forced


def _refuse_impossible_steps(settings: Settings, given: Mapping[str, Any]) -> None:
    for name, codec in (("quality", "jpeg"), ("crf", "h264")):
        if name in given and settings.compress != codec:
            raise UsageError(f"{flag(name)} needs --compress {codec}")
    for rule in settings.keep or ():
        if rule.needs_model and not settings.model:
            known = (*SCORES, *VIDEO_FACTS)
            hint = suggestion(rule.name, known) or f"; without --model it takes {', '.join(known)}"
            raise UsageError(f"--keep does not know {rule.name}{hint}")
    if settings.max_frames and not settings.allowed_lengths:
        raise UsageError("--min-frames, --max-frames and --frame-multiple leave no length for a clip")


def _refuse_combinations(given: Mapping[str, Any]) -> None:
    neutral = {
        name: getattr(DEFAULTS, name) for name in ("stride", "fit", "min_frames", "size_multiple", "audio_channels")
    }
    neutral |= {name: getattr(DEFAULTS, name) for name, option in OPTIONS.items() if not option.metavar}
    active = {name for name, value in given.items() if value != neutral.get(name)}
    for first, second in _EXCLUSIVE:
        if first in active and second in active:
            raise UsageError(f"{flag(first)} and {flag(second)} cannot be used together")
    for name, needed in _NEEDS.items():
        if name in active and active.isdisjoint(needed):
            raise UsageError(f"{flag(name)} needs {' or '.join(map(flag, needed))}")


def _refuse_clashing_roles(settings: Settings) -> None:
    roles = settings.column or {}
    for role, option in (("path", "path_template"), ("label", "label_from_folder")):
        if role in roles and getattr(settings, option):
            raise UsageError(f"--column {role} and {flag(option)} cannot be used together")
    for first, second in [("end", "duration"), PICKS, *product(PICKS, ("start", "end", "duration"))]:
        if first in roles and second in roles:
            raise UsageError(f"--column {first} and --column {second} cannot be used together")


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
        for name, (width, height) in [("size", size)] if size else product(["buckets"], settings.buckets or ()):
            if crop[0] > width or crop[1] > height:
                raise UsageError(f"--crop {crop[0]}x{crop[1]} is larger than {flag(name)} {width}x{height}")
        for name, side in (("short_side", min(crop)), ("long_side", max(crop)), ("max_size", max(crop))):
            if side > (getattr(settings, name) or side):
                raise UsageError(f"--crop {crop[0]}x{crop[1]} is larger than {flag(name)} {getattr(settings, name)}")
    shortest = settings.min_frames if settings.max_frames else settings.sequence_length
    if (final := crop or size) and (problem := oversized_clip(settings, *final, shortest)):
        raise UsageError(problem)
    if settings.fps and (problem := oversized_sound(settings, float(shortest / settings.fps))):
        raise UsageError(problem)
