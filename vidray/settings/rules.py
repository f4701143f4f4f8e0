"""The rules of --keep, and the conditions of --where. They are parsed, never evaluated."""

import math
import operator
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

SCORES = ("brightness", "sharpness", "motion")
VIDEO_FACTS = ("width", "height", "frame_rate", "duration_seconds")
FIELD_NAME = re.compile("[a-z][a-z0-9_]*")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EQUALITIES = {"==": operator.eq, "!=": operator.ne}
_CONDITION = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*([<>=!]=|[<>])\s*(.*?)\s*", re.DOTALL)
_QUOTED = re.compile(r"""(['"])(.*)\1""", re.DOTALL)
_RULE = re.compile(rf"\s*({FIELD_NAME.pattern})\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")


@dataclass(frozen=True, order=True)
class Rule:
    """A comparison of a named number with a bound, such as `motion>2`."""

    name: str
    sign: str
    bound: float

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.bound!r}".removesuffix(".0")

    @property
    def needs_model(self) -> bool:
        return self.name not in (*SCORES, *VIDEO_FACTS)

    def passes(self, value: Any) -> bool:
        """NaN fails every rule."""
        return bool(_SIGNS[self.sign](float(value), self.bound))


def rules(value: Any) -> tuple[Rule, ...] | None:
    matches = [_RULE.fullmatch(str(text).lower()) for text in (value if isinstance(value, list | tuple) else [value])]
    found = [Rule(match[1], match[2], float(match[3])) for match in matches if match]
    if len(found) < len(matches) or not all(math.isfinite(rule.bound) for rule in found):
        raise ValueError("a name, one of < <= > >=, and a number, in quotes for the shell, as in 'motion>=1.5'")
    return tuple(sorted(set(found))) or None


@dataclass(frozen=True)
class Condition:
    """A comparison of a column's cells with a number or a text, such as `split==train`."""

    name: str
    sign: str
    value: float | str

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.value}"

    def holds_for(self, cell: float | str) -> bool:
        """The cell must be of the value's kind."""
        return bool((_SIGNS.get(self.sign) or _EQUALITIES[self.sign])(cell, self.value))


def conditions(value: Any) -> tuple[Condition, ...] | None:
    return tuple(_condition(str(text)) for text in (value if isinstance(value, list | tuple) else [value])) or None


def _condition(text: str) -> Condition:
    match = _CONDITION.fullmatch(text)
    if match:
        name, sign, written = match.groups()
        number = number_in(written)
        if number is not None:
            return Condition(name, sign, number)
        quoted = _QUOTED.fullmatch(written)
        if sign in _EQUALITIES and (quoted or not re.search("[<>=]", written)):
            return Condition(name, sign, quoted[2] if quoted else written)
    raise ValueError("a name, one of < <= > >= == !=, and a number, as in 'motion>2', or a text, as in 'split==val'")


def number_in(text: str) -> float | None:
    """A whole number stays one, since a float would round a long id."""
    with suppress(ValueError, OverflowError):
        number = int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
        if math.isfinite(number) and "_" not in text:
            return number
    return None
