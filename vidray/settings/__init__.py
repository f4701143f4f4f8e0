"""Each option, declared once."""

from .options import (
    CHOOSE_FRAMES,
    CLIP_GROUPS,
    DEFAULTS,
    OPTIONS,
    Corrections,
    Pixels,
    Settings,
    flag,
    oversized_clip,
    oversized_sound,
)
from .parsing import doubts, parse_settings, suggestion

__all__ = [
    "CHOOSE_FRAMES",
    "CLIP_GROUPS",
    "DEFAULTS",
    "OPTIONS",
    "Corrections",
    "Pixels",
    "Settings",
    "doubts",
    "flag",
    "oversized_clip",
    "oversized_sound",
    "parse_settings",
    "suggestion",
]
