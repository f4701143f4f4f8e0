"""Check what a model returns, and bring it to the host as one value for each clip and field."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..format.schema import ARRAY_TYPES, COLUMN, Fields
from ..settings.rules import FIELD_NAME, SCORES, VIDEO_FACTS, Rule

_TAKEN = ("frames", "audio", *SCORES, *VIDEO_FACTS)
_NAME_LENGTH_MOST = 64  # a tar member's name holds it


class BadResult(Exception):
    """What is wrong with a model's result. The message completes a sentence that begins with the model's name."""


def read_result(result: Any, count: int, rules: Iterable[Rule], known: Fields) -> tuple[Fields, list[dict[str, Any]]]:
    """The kinds of the result's fields, and the values of each of the `count` clips."""
    if not isinstance(result, Mapping):
        raise BadResult(f"returned a {type(result).__name__}, not a dict")
    fields = {}
    columns = {}
    for name, value in result.items():
        _require_good_name(name)
        columns[name] = _items(name, value, count, known.get(name, {}).get("dtype"))
        fields[name] = _field_of(name, columns[name])
    numbers = [name for name, kind in fields.items() if not kind["axes"] and kind["dtype"] != "string"]
    for rule in rules:
        if rule.needs_model and rule.name not in numbers:
            raise BadResult(f"gave no number named {rule.name}, which --keep needs; its numbers are {numbers}")
    return fields, [{name: items[clip] for name, items in columns.items()} for clip in range(count)]


def require_same(fields: Fields, expected: Fields) -> None:
    def described(kind: dict[str, Any]) -> str:
        return _words(kind["dtype"], kind["axes"])

    for name in (*expected, *fields):
        if fields.get(name) != expected.get(name):
            got = f"gave {name} as {described(fields[name])}" if name in fields else f"left out {name}"
            wanted = described(expected[name]) if name in expected else "no such field"
            raise BadResult(f"{got}, where {wanted} was expected, as in its earlier calls")


def _require_good_name(name: Any) -> None:
    if not isinstance(name, str) or not FIELD_NAME.fullmatch(name) or name in _TAKEN or len(name) > _NAME_LENGTH_MOST:
        form = f"match {FIELD_NAME.pattern} in at most {_NAME_LENGTH_MOST} characters"
        raise BadResult(f"gave a field named {name!r}; a name must {form}, and not be {', '.join(_TAKEN)}")


def _field_of(name: str, items: list[Any]) -> dict[str, Any]:
    kinds = list(dict.fromkeys(map(_kind, items)))
    if len(kinds) > 1:
        raise BadResult(f"gave {name} as {_words(*kinds[1])} where {_words(*kinds[0])} was expected")
    dtype, axes = kinds[0]
    if dtype not in ARRAY_TYPES and (dtype, axes) != ("string", 0):
        raise BadResult(f"gave {name} as {_words(dtype, axes)}; a number, a text or an array of numbers was expected")
    return {"dtype": dtype, "encoding": COLUMN if axes < 2 else "raw", "axes": axes}


def _items(name: str, value: Any, count: int, known_type: str | None) -> list[Any]:
    if isinstance(value, list | tuple):
        if all(isinstance(item, int | float) for item in value):  # Python's 0 beside 0.5 is no other type
            value = np.array(value, known_type if known_type == "float64" else None)
    else:
        value = _on_host(name, value)
    is_single = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    if is_single or len(value) != count:
        got = "a single value" if is_single else f"{len(value)} items"
        raise BadResult(f"gave {got} for {name}, where {count} were expected: one for each clip")
    items = [_on_host(name, item) for item in value]
    # An empty list has no type of its own.
    dtype = next((item.dtype for item in items if getattr(item, "size", 0)), known_type)
    return [
        item.astype(dtype) if dtype and isinstance(given, list) and not given else item
        for given, item in zip(value, items, strict=True)
    ]


def _on_host(name: str, value: Any) -> Any:
    """A copy, since a model may reuse its buffers."""
    if hasattr(value, "detach"):  # PyTorch
        value = value.detach()
        value = (value.float() if str(value.dtype).endswith("bfloat16") else value).cpu().numpy()
    elif hasattr(value, "__cuda_array_interface__"):
        value = value.get()
    if isinstance(value, str):
        return str(value).encode(errors="replace").decode()
    try:
        array = np.array(value, order="C")
    except ValueError:
        raise BadResult(f"gave one clip's {name} as lists of several lengths, where an array was expected") from None
    return array.astype(np.float32 if array.dtype.name == "bfloat16" else array.dtype.newbyteorder("="), copy=False)[()]


def _kind(item: Any) -> tuple[str, int]:
    if isinstance(item, str):
        return "string", 0
    return (item.dtype.name, item.ndim) if hasattr(item, "dtype") else (type(item).__name__, 0)


def _words(dtype: str, axes: int) -> str:
    if not axes:
        return dtype
    return f"{dtype} with {axes} {'axis' if axes == 1 else 'axes'} for each clip"
