"""Phrases that messages share."""

import difflib
from collections.abc import Iterable

_BYTE_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """As in "1 video" and "1,200 videos"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def byte_size(count: float) -> str:
    power = next((power for power in range(5) if count < 1000 ** (power + 1)), 5)
    decimals = 1 if power else 0
    return f"{count / 1000**power:.{decimals}f} {_BYTE_UNITS[power]}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A hint to append to a message about a mistyped word, or nothing if no known word is close."""
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""
