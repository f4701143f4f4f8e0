"""The command line."""

from .commands import main
from .parser import shown_default

__all__ = ["main", "shown_default"]
