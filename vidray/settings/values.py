"""Parsers that take an option's value as text or as a Python object. Each raises ValueError saying what it allows."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational
from os import PathLike, fspath
from typing import Any, Literal

Size = tuple[int, int]  # width, height
MAX_SIDE = 16384
PICKS = ("timestamps", "frame_numbers")
ROLES = ("path", "label", "start", "end", "duration", *PICKS)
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


def file_or_names(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, str | PathLike):
        return text(value)
    given = tuple(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, Set | Mapping) else ()
    if not given or len(set(given)) < len(given):
        raise ValueError("a file, or a list of different names")
    return given


def positive(value: Any) -> Fraction:
    with suppress(ValueError, TypeError, ArithmeticError):
        # As a float first: a fraction would work out every digit of 1e999999999.
        if all(0 < float(part) < 1e100 for part in (value.split("/") if isinstance(value, str) else [value])):
            number = Fraction(value) if isinstance(value, str | Rational | Decimal) else exact(float(value))
            if not isinstance(value, bool):
                return number
    raise ValueError("a number above 0, such as 8, 29.97 or 30000/1001")


def rate(value: Any) -> Fraction:
    number = positive(value)
    if not Fraction(1, 10**9) <= number <= 10**6:
        raise ValueError("a number from 0.000000001 to 1000000")
    return number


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
    match = re.fullmatch(r"(\d{1,30}(?:\.\d{1,30})?) *([kmgt]i?|)b?", str(value).strip().lower())
    count = int(Fraction(match[1]) * _BYTE_UNITS[match[2]]) if match else 0
    if count < 1:
        raise ValueError("a number of bytes, such as 512MB or 1GiB")
    return count


def key_values(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    options: dict[str, Any] = {}
    for key, written in _pairs(value):
        *parents, name = key.split(".")
        level = options
        for parent in parents:
            level = level.setdefault(parent, {})
        # A credential made of digits is still text.
        is_number = written.isdecimal() and name not in ("key", "secret", "token", "username", "password")
        level[name] = int(written) if is_number else {"true": True, "false": False}.get(written.lower(), written)
    return options


def sizes(value: Any) -> tuple[Size, ...]:
    with suppress(ValueError):
        found = tuple(map(size, _items(value, ",")))
        if found:
            return found
    raise ValueError(f"sizes with commas between them, as in 832x480,480x832, with sides from 1 to {MAX_SIDE}")


def multiple(value: Any) -> tuple[int, int]:
    with suppress(ValueError):
        parts = _items(value, r"\+")
        if len(parts) in (1, 2):
            return whole(1, 2**31)(parts[0]), whole(0, 2**31)([*parts, 0][1])
    raise ValueError("K+R for lengths of K*i + R, as in 4+1, or K alone")


def model(value: Any) -> str | type:
    if isinstance(value, type) or (isinstance(value, str) and re.fullmatch(r".+:[\w.]+", value)):
        return value
    raise ValueError("package.module:Class or path/to/file.py:Class, or in Python a class")


def json_values(value: Any) -> dict[str, Any] | None:
    """From the command line, text that reads as JSON is that value."""
    options = dict(_pairs(value))
    for key, written in options.items() if not isinstance(value, Mapping) else ():
        with suppress(ValueError, RecursionError):
            options[key] = json.loads(written, parse_constant=str)
    try:
        json.dumps(options, default=fspath, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("values that JSON can hold, since they are recorded") from None
    return options or None


def names(value: Any) -> tuple[str, ...]:
    given = value.split(",") if isinstance(value, str) else list(value) if isinstance(value, Iterable) else []
    if not given or not all(isinstance(name, str) and name.strip() for name in given):
        raise ValueError("names with commas between them")
    return tuple(name.strip() for name in given)


def roles(value: Any) -> dict[str, str]:
    pairs = [(str(role).strip().lower(), name) for role, name in _pairs(value)]
    if not all(role in ROLES and isinstance(name, str) and name.strip() for role, name in pairs):
        raise ValueError(f"ROLE=NAME, where ROLE is one of {', '.join(ROLES)}")
    if len(dict(pairs)) < len(pairs):
        raise ValueError("each role once")
    return dict(pairs)


def _pairs(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    parts = [str(item).partition("=") for item in (value if isinstance(value, list | tuple) else [value])]
    if not all(key and sign for key, sign, _ in parts):
        raise ValueError("KEY=VALUE")
    return [(key, written) for key, _, written in parts]


def _items(value: Any, separator: str) -> list[Any]:
    if isinstance(value, str):
        return re.split(separator, value.lower())
    return list(value) if isinstance(value, Iterable) else [value]


def _floats(value: Any) -> tuple[float, ...]:
    with suppress(ValueError, TypeError, OverflowError):
        numbers = tuple(float(item) for item in _items(value, ","))
        if all(map(math.isfinite, numbers)):
            return numbers
    return ()
