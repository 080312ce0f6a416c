"""Vectors of 32 float32s, which LLVM spreads over as many registers as this CPU needs.

They take the operators `+ - * /`, and a number beside a vector stands for 32 copies of itself.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from radixq_worker.kernels.numba.compilation import inlined
from radixq_worker.kernels.numba.pointers import emit_call
from radixq_worker.kernels.panels import PANEL_WIDTH

WIDTH = PANEL_WIDTH
Vector = Any  # these exist only in compiled code
FLOATS, WORDS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(cgutils.int32_t, WIDTH)
_LN2_HIGH = 0.693359375  # so short that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_LOG2_E = 1 / math.log(2)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


vector = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def emit_splat(builder: Any, number: Any, lanes: int = WIDTH) -> Any:
    blank = ir.VectorType(number.type, lanes)(ir.Undefined)
    first = builder.insert_element(blank, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, lanes)(None))


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def _on_vectors(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            arg
            if kind == vector
            else emit_splat(builder, context.cast(builder, arg, kind, types.f4))
            for arg, kind in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: vector if vector in (a, b) else None)
    for operands in ((vector, vector), (vector, types.Number), (types.Number, vector)):
        lower_builtin(symbol, *operands)(_on_vectors(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return vector(number), _on_vectors(lambda builder, copies: copies)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return vector(), _on_vectors(lambda builder: FLOATS([*map(float, range(WIDTH))]))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return vector(a, b, c), _on_vectors(emit_multiply_add)


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """A NaN is not less than anything, nor is anything less than it."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return vector(a, b, then, otherwise), _on_vectors(emit)


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], FLOATS.as_pointer()), align=4)

    return vector(pointer), generate


@intrinsic
def store(_: Any, pointer: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.bitcast(args[0], FLOATS.as_pointer()), align=4)

    return types.none(pointer, vector), generate


def _reduction(combine: Callable[..., Any]) -> Any:
    """Combines the two halves of a vector, and so on until one number is left."""

    def emit(builder: Any, value: Any) -> Any:
        while half := value.type.count // 2:
            indices = ir.VectorType(cgutils.int32_t, half)
            halves = (indices([*range(start, start + half)]) for start in (0, half))
            value = combine(builder, *(builder.shuffle_vector(value, value, h) for h in halves))
        return builder.extract_element(value, cgutils.int32_t(0))

    return intrinsic(lambda _, value: (types.float32(vector), _on_vectors(emit)))


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@intrinsic
def _round(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return emit_call(builder, f"llvm.rint.v{WIDTH}f32", FLOATS, x)

    return vector(vector), _on_vectors(emit)


@intrinsic
def _power_of_two(_: Any, exponent: Any) -> Any:
    def emit(builder: Any, exponent: Any) -> Any:
        biased = builder.add(builder.fptosi(exponent, WORDS), WORDS(127))
        return builder.bitcast(builder.shl(biased, WORDS(23)), FLOATS)

    return vector(vector), _on_vectors(emit)


@inlined
def padded(count: int) -> int:
    """The count, rounded up to whole vectors."""
    return (count + WIDTH - 1) & -WIDTH


@inlined
def fill(pointer: Any, count: int, number: float) -> None:
    for i in range(0, count, WIDTH):
        store(pointer + i, splat(number))


@inlined
def exp(x: Vector) -> Vector:
    """To float32's precision. It is 0 below -87, and grows no more above 88."""
    capped = where_less(88, x, 88, x)
    exponent = _round(where_less(-87, capped, capped, -87) * _LOG2_E)
    rest = multiply_add(exponent, -_LN2_LOW, multiply_add(exponent, -_LN2_HIGH, capped))
    series = splat(1 / 5040)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, rest, coefficient)
    return where_less(x, -87, 0, series * _power_of_two(exponent))


@inlined
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))
