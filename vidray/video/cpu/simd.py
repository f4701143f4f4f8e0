"""Two operations on whole vectors, which the CPU kernel needs and Numba lacks.

LLVM splits a vector into what the processor has. Nothing is fused or reordered, so all processors give the same bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 8
_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)


@intrinsic(prefer_literal=True)
def weighted_sum(_: Any, lanes: Any, target: Any, source: Any, pitch: Any, weights: Any, count: Any) -> Any:
    """target[i] = the sum over k < count of weights[k] * source[k * pitch + i], for each i < lanes."""
    floats = ir.VectorType(_FLOAT, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, target, source, pitch, weights, count = arguments
        item = context.get_value_type(signature.args[2].dtype)

        def product(k: Any) -> Any:
            samples = _load(builder, builder.gep(source, [builder.mul(k, pitch)]), ir.VectorType(item, floats.count))
            if item != _FLOAT:
                samples = builder.uitofp(samples, floats)
            weight = builder.insert_element(floats(None), builder.load(builder.gep(weights, [k])), _INDEX(0))
            return builder.fmul(_shuffle(builder, weight, weight, [0] * floats.count), samples)

        total = cgutils.alloca_once_value(builder, product(count.type(0)))
        with cgutils.for_range(builder, count, start=count.type(1)) as loop:
            builder.store(builder.fadd(builder.load(total), product(loop.index)), total)
        _store(builder, target, builder.load(total))

    return types.void(lanes, target, source, types.int64, weights, types.int64), build


@intrinsic
def transpose_block(_: Any, target: Any, target_pitch: Any, source: Any, source_pitch: Any) -> Any:
    """Copy BLOCK by BLOCK floats, with rows and columns exchanged."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, target_pitch, source, source_pitch = arguments

        def row(start: Any, pitch: Any, number: int) -> Any:
            return builder.gep(start, [builder.mul(pitch, pitch.type(number))])

        rows = [_load(builder, row(source, source_pitch, n), ir.VectorType(_FLOAT, BLOCK)) for n in range(BLOCK)]
        # Each round exchanges the two off-diagonal squares of this side, within every square of twice the side.
        for side in (1, 2, 4):
            upper = [BLOCK + lane - side if lane & side else lane for lane in range(BLOCK)]
            lower = [BLOCK + lane if lane & side else lane + side for lane in range(BLOCK)]
            for top in (number for number in range(BLOCK) if not number & side):
                pair = rows[top], rows[top + side]
                rows[top] = _shuffle(builder, *pair, upper)
                rows[top + side] = _shuffle(builder, *pair, lower)
        for number, values in enumerate(rows):
            _store(builder, row(target, target_pitch, number), values)

    return types.void(target, types.int64, source, types.int64), build


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, builder.bitcast(address, values.type.as_pointer()), align=4)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))
