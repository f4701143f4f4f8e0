"""Rewrite vidray/__init__.pyi, from which editors learn each function's keywords. A test fails when it is outdated."""

import inspect
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import vidray

STUB = Path(vidray.__file__).with_suffix(".pyi")
_HEAD = """\
# `make docs` writes this file from the options' declarations.

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from os import PathLike
from typing import IO, Any, Literal

import pyarrow

from .inputs.table import InputNames
from .ray_backend.blocks import RayDataset
from .version import __version__ as __version__
"""


def stub() -> str:
    public = {name: getattr(vidray, name) for name in vidray.__all__}
    imports = [
        f"from {item.__module__.removeprefix('vidray')} import {name} as {name}"
        for name, item in public.items()
        if inspect.isclass(item)
    ]
    functions = [_declaration(item) for item in public.values() if inspect.isfunction(item)]
    return "\n".join([_HEAD + "\n".join(imports), "", "__all__: list[str]", "", *functions])


def _declaration(function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    parameters = [str(parameter) for parameter in signature.parameters.values()]
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    parameters.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    body = "".join(f"{parameter},\n" for parameter in parameters)
    docstring = f'"""{function.__doc__}\n"""\n'
    return (
        f"def {function.__name__}(\n{textwrap.indent(body, '    ')}) -> {signature.return_annotation}:\n"
        + textwrap.indent(docstring, "    ")
    )


if __name__ == "__main__":
    STUB.write_text(stub())
