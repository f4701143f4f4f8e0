"""The rules of --keep. They are parsed, never evaluated."""

import math
import operator
import re
from dataclasses import dataclass
from typing import Any

SCORES = ("brightness", "sharpness", "motion")
VIDEO_FACTS = ("width", "height", "frame_rate", "duration_seconds")
FIELD_NAME = re.compile("[a-z][a-z0-9_]*")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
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
