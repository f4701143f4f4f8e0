"""Show a function's options as its own keywords, in `help` and in a notebook's completion."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .declare import Option

Function = TypeVar("Function", bound=Callable[..., Any])
_INDENT = " " * 4


class _Source(str):
    """Text that a signature shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def shows_options(options: Mapping[str, Option]) -> Callable[[Function], Function]:
    """Put these keywords in the place of a function's `**options`. Its docstring must end with its `Args`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [
            parameter if parameter.annotation is parameter.empty else _unquoted(parameter)
            for parameter in signature.parameters.values()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        function.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[*own, *(_parameter(name, option) for name, option in options.items())],
            return_annotation=_Source(signature.return_annotation),
        )
        lines = [_describe(name, option) for name, option in options.items()]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *lines])
        return function

    return decorate


def _unquoted(parameter: inspect.Parameter) -> inspect.Parameter:
    return parameter.replace(annotation=_Source(parameter.annotation))


def _parameter(name: str, option: Option) -> inspect.Parameter:
    annotation = option.kind.annotation if option.default is not None else f"{option.kind.annotation} | None"
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=_Source(annotation)
    )


def _describe(name: str, option: Option) -> str:
    if option.default is True:  # its help is about the flag that turns it off
        text = f"With False, {option.help}."
    elif option.is_switch:
        text = f"{option.help[0].upper()}{option.help[1:]}."
    else:
        text = f"({option.kind.metavar}) {option.help[0].upper()}{option.help[1:]}."
    return textwrap.fill(f"{name}: {text}", 112, initial_indent=_INDENT, subsequent_indent=2 * _INDENT)
