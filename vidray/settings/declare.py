"""How an option is declared: as a field of its group, with a kind of value and a line of help."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..processor import parse_processor
from . import rules, values


@dataclass(frozen=True)
class Kind:
    """A kind of value that options take."""

    parse: Callable[[Any], Any]  # from a flag's text or a keyword's value; raises ValueError saying what it allows
    metavar: str  # as the command line's help shows the value; empty for a switch
    annotation: str  # as Python's help shows it
    repeats: bool = False  # the flag may be given several times


@dataclass(frozen=True)
class Option:
    """One flag of the command line, which is also a keyword."""

    heading: str  # under which the help and the docs list it
    kind: Kind
    default: Any
    help: str

    def with_default(self, default: Any) -> "Option":
        return Option(self.heading, self.kind, default, self.help)

    @property
    def is_switch(self) -> bool:
        return not self.kind.metavar

    @property
    def flag_help(self) -> str:
        return f"{self.help}; may be repeated" if self.kind.repeats else self.help

    @property
    def shown_default(self) -> str | None:
        """The default as a user would type it, or None where there is nothing to show."""
        if self.is_switch or self.default is None:
            return None
        if self.kind is BYTES:
            return f"{self.default // 1_000_000}MB"
        if isinstance(self.default, tuple):
            return "x".join(map(str, self.default))
        return str(self.default).removesuffix(".0")


def option(kind: Kind, default: Any, help: str) -> Any:
    if kind.repeats:  # some of these hold secrets, and some are dicts
        return field(default=default, repr=False, hash=False, metadata={"kind": kind, "help": help})
    return field(default=default, metadata={"kind": kind, "help": help})


def count(least: int = 1, most: int = 2**31, metavar: str = "N") -> Kind:
    return Kind(values.whole(least, most), metavar, "int")


def one_of(*names: str) -> Kind:
    return Kind(values.choice(*names), "|".join(names), f"Literal[{', '.join(map(repr, names))}]")


def path(metavar: str) -> Kind:
    return Kind(values.text, metavar, "str | PathLike[str]")


def text(metavar: str) -> Kind:
    return Kind(values.text, metavar, "str")


_PAIRS = "Mapping[str, Any] | Sequence[str] | str"
SWITCH = Kind(values.switch, "", "bool")
SIDE = count(1, values.MAX_SIDE)
SEED = Kind(values.whole(0), "S", "int")
RATE = Kind(values.rate, "F", "float | Fraction | str")
SECONDS = Kind(values.seconds, "S", "float")
BYTES = Kind(values.byte_count, "BYTES", "int | str")
SIZE = Kind(values.size, "WxH", "int | tuple[int, int] | str")
SIZE_OR_SOURCE = Kind(values.size_or_source, "WxH", SIZE.annotation)
SIZES = Kind(values.sizes, "WxH,...", "Sequence[int | tuple[int, int] | str] | str")
REGION = Kind(values.region, "X,Y,W,H", "Sequence[float] | str")
PER_CHANNEL = Kind(values.per_channel, "R,G,B", "float | Sequence[float] | str")
MULTIPLE = Kind(values.multiple, "K+R", "int | tuple[int, int] | str")
NAMES = Kind(values.names, "A,B,C", "Sequence[str] | str")
CLASSES = Kind(values.file_or_names, "FILE", "str | PathLike[str] | Sequence[str | int]")
MODEL = Kind(values.model, "MODULE:CLASS", "type | str")
PROCESSOR = Kind(parse_processor, "NAME", "Any")
ROLES = Kind(values.roles, "ROLE=NAME", _PAIRS, repeats=True)
RULES = Kind(rules.rules, "'NAME>=X'", "Sequence[str] | str", repeats=True)
CONDITIONS = Kind(rules.conditions, RULES.metavar, RULES.annotation, repeats=True)
JSON_VALUES = Kind(values.json_values, "KEY=VALUE", _PAIRS, repeats=True)
KEY_VALUES = Kind(values.key_values, "KEY=VALUE", _PAIRS, repeats=True)
