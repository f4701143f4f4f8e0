"""Parsers that take an option's value as text or as a Python object. Each raises ValueError saying what it allows."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from numbers import Integral
from os import PathLike, fspath
from typing import Any, Literal

Size = tuple[int, int]  # width, height
MAX_SIDE = 16384
_BYTE_UNITS = {"": 1} | {
    letter + suffix: base**power for power, letter in enumerate("kmgt", 1) for suffix, base in (("", 1000), ("i", 1024))
}


def exact(value: float) -> Fraction:
    """The simple fraction that a float stands for, so that 2/30 written as a float still equals 2/30."""
    simple = Fraction(value).limit_denominator(1_000_000)
    return simple if float(simple) == value else Fraction(repr(float(value)))


def whole(least: int, most: int = 2**63 - 1) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        with suppress(ValueError):
            if isinstance(value, str | Integral) and not isinstance(value, bool) and least <= int(value) <= most:
                return int(value)
        raise ValueError(f"a whole number from {least} " + ("up" if most == 2**63 - 1 else f"to {most}"))

    return parse


def choice(*allowed: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        for name in allowed:
            if name.lower() == str(getattr(value, "__name__", value)).lower():
                return name
        raise ValueError("one of " + ", ".join(allowed))

    return parse


def switch(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def text(value: Any) -> str:
    if not isinstance(value, str | PathLike) or not fspath(value):
        raise ValueError("text that is not empty")
    return str(fspath(value))


def positive(value: Any) -> Fraction:
    with suppress(ValueError, TypeError, ArithmeticError):
        number = exact(value) if isinstance(value, float) else Fraction(value)
        if number > 0 and not isinstance(value, bool):
            return number
    raise ValueError("a number above 0, such as 8, 29.97 or 30000/1001")


def seconds(value: Any) -> float:
    return float(positive(value))


def size(value: Any) -> Size:
    sides = _items(value, "[x\N{MULTIPLICATION SIGN}]")
    if len(sides) in (1, 2):
        with suppress(ValueError):
            return whole(1, MAX_SIDE)(sides[0]), whole(1, MAX_SIDE)(sides[-1])
    raise ValueError(f"WIDTHxHEIGHT, or one number for a square, with sides from 1 to {MAX_SIDE}")


def size_or_source(value: Any) -> Size | Literal["source"]:
    if isinstance(value, str) and value.strip().lower() == "source":
        return "source"
    try:
        return size(value)
    except ValueError as error:
        raise ValueError(f"'source', {error}") from None


def per_channel(value: Any) -> tuple[float, ...]:
    numbers = _floats(value)
    if len(numbers) not in (1, 3):
        raise ValueError("one number, or three with commas between them")
    return numbers


def region(value: Any) -> tuple[float, ...]:
    box = _floats(value)
    if len(box) != 4 or min(box) < 0 or min(box[2:]) == 0 or max(box[0] + box[2], box[1] + box[3]) > 1 + 1e-9:
        raise ValueError("X,Y,W,H as fractions of the frame, with X+W and Y+H at most 1")
    return box


def byte_count(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]i?|)b?", str(value).strip().lower())
    if not match or (count := int(Fraction(match[1]) * _BYTE_UNITS[match[2]])) < 1:
        raise ValueError("a number of bytes, such as 512MB or 1GiB")
    return count


def key_values(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    pairs = [str(item).partition("=") for item in (value if isinstance(value, list | tuple) else [value])]
    if not all(key and sign for key, sign, _ in pairs):
        raise ValueError("KEY=VALUE")
    options: dict[str, Any] = {}
    for key, _, written in pairs:
        *parents, name = key.split(".")
        level = options
        for parent in parents:
            level = level.setdefault(parent, {})
        # A credential made of digits is still text.
        is_number = written.isdecimal() and name not in ("key", "secret", "token", "username", "password")
        level[name] = int(written) if is_number else {"true": True, "false": False}.get(written.lower(), written)
    return options


def _items(value: Any, separator: str) -> list[Any]:
    if isinstance(value, str):
        return re.split(separator, value.lower())
    return list(value) if isinstance(value, Iterable) else [value]


def _floats(value: Any) -> tuple[float, ...]:
    with suppress(ValueError, TypeError):
        numbers = tuple(float(item) for item in _items(value, ","))
        if all(map(math.isfinite, numbers)):
            return numbers
    return ()
