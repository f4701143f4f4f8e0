"""Each option, declared once."""

from .options import CLIP_GROUPS, DEFAULTS, OPTIONS, Settings, flag, is_secret, oversized_clip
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
    "parse_settings",
    "suggestion",
]
