"""The options. Each is declared once, in groups.py, and each layer is handed only the groups that it needs."""

from .bundles import CHOOSE_FRAMES, OPTIONS, ClipSettings, Settings, StoredSettings, flag, options_of
from .groups import (
    ActorOptions,
    Contents,
    Corrections,
    Geometry,
    ListOptions,
    ModelOptions,
    Output,
    Pixels,
    Ranges,
    Running,
    Sampling,
)
from .parsing import doubts, parse_settings

__all__ = [
    "CHOOSE_FRAMES",
    "OPTIONS",
    "ActorOptions",
    "ClipSettings",
    "Contents",
    "Corrections",
    "Geometry",
    "ListOptions",
    "ModelOptions",
    "Output",
    "Pixels",
    "Ranges",
    "Running",
    "Sampling",
    "Settings",
    "StoredSettings",
    "doubts",
    "flag",
    "options_of",
    "parse_settings",
]
