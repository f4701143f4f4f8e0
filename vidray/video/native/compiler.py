"""Compile functions of one module to an object file: `python -m THIS_MODULE MODULE FUNCTION... > FILE`.

It is a process of its own, so that neither Numba nor a user's settings for it come near the process that decodes.
"""

import sys
from importlib import import_module
from typing import Any

from llvmlite import binding as llvm

from .machine_code import SYMBOL_PREFIX, host_machine
from .primitives import as_c_function


def _as_llvm(function: Any) -> Any:
    compiled = as_c_function(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for own in module.functions:
        if own.name == compiled.native_name:
            own.name = SYMBOL_PREFIX + function.__name__
        elif not own.is_declaration:
            own.linkage = "internal"
    return module


def main() -> None:
    source = import_module(sys.argv[1])
    module, *others = (_as_llvm(getattr(source, name)) for name in sys.argv[2:])
    for other in others:
        module.link_in(other)
    machine, _ = host_machine()
    # With all else internal, this drops the paths on which Numba would report errors through Python.
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    sys.stdout.buffer.write(machine.emit_object(module))


if __name__ == "__main__":
    main()
