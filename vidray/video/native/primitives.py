"""What such functions need and Numba lacks: raw memory, and calls to C."""

from typing import Any

from llvmlite import ir
from numba import cfunc, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

# Without Numba's runtime and without exceptions, the machine code needs nothing of Numba or Python.
_STANDALONE: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
compiled = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_STANDALONE)
inlined = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_STANDALONE)


def as_c_function(function: Any) -> Any:
    """Its arguments and its result are integers of 64 bits."""
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    return cfunc(signature, **_STANDALONE)(function)


@intrinsic
def pointer(_: Any, address: Any, item: Any) -> Any:
    """A pointer to items of this NumPy type, at this address."""
    return types.CPointer(item.dtype)(address, item), _address_as_result


@intrinsic
def record(_: Any, address: Any, dtype: Any) -> Any:
    """The structure of this NumPy type at this address."""
    return dtype.dtype(address, dtype), _address_as_result


@intrinsic
def address_of(_: Any, structure: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], ir.IntType(64))

    return types.int64(structure), build


@intrinsic
def moved(_: Any, start: Any, items: Any) -> Any:
    """The pointer so many items further on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return start(start, types.int64), build


@intrinsic
def call(_: Any, address: Any, integers: Any) -> Any:
    """Call the C function at this address with a tuple of integers, which may be addresses. It must give an `int`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # C expects a narrow integer to be widened by its caller.
        given = zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)
        values = [context.cast(builder, value, kind, types.int64) for value, kind in given]
        kind = ir.FunctionType(ir.IntType(32), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.int32(address, integers), build


def _address_as_result(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))
