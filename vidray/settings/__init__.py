"""Each option, declared once."""

from .options import CLIP_GROUPS, DEFAULTS, OPTIONS, Settings, flag, is_secret, oversized_clip, oversized_sound
from .parsing import doubts, parse_settings, suggestion

__all__ = [
    "CLIP_GROUPS",
    "DEFAULTS",
    "OPTIONS",
    "Settings",
    "doubts",
    "flag",
    "is_secret",
    "oversized_clip",
    "oversized_sound",
    "parse_settings",
    "suggestion",
]
