"""Pointers as C has them: `pointer[i]` is an element, and `pointer + i` its address."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

Pointer = Any  # these exist only in compiled code
CACHE_LINE = 64


def _pointer_to(element: Any) -> Any:
    pointer = types.CPointer(element)

    @intrinsic
    def cast(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(pointer))

        return pointer(types.int64), generate

    return cast


floats_at, ints_at, longs_at = map(_pointer_to, (types.float32, types.int32, types.int64))


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], cgutils.intp_t)

    return types.int64(pointer), generate


@intrinsic
def _advance(_: Any, pointer: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.int64), generate


@overload(operator.add, strict=False, jit_options={"forceinline": True})
def _add(pointer: Any, count: Any) -> Any:
    if isinstance(pointer, types.CPointer):
        return lambda pointer, count: _advance(pointer, count)
    return None


@intrinsic
def on_stack(_: Any, count: Any) -> Any:
    """Room for that many float32s, until the function returns. Never call it in a loop."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = builder.alloca(ir.FloatType(), args[0])
        room.align = CACHE_LINE
        return room

    return types.CPointer(types.float32)(types.int64), generate


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 1)

    return types.none(types.int64, types.int64, types.int64), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, args[0])

    return types.none(types.int64), generate


def emit_prefetch(builder: Any, address: Any) -> None:
    """Start to load a line into the L2 cache. Any address is allowed."""
    read, locality, data = map(cgutils.int32_t, (0, 2, 1))
    line = builder.inttoptr(address, cgutils.voidptr_t)
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, read, locality, data)


def emit_call(builder: Any, name: str, result: Any, *args: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **options)
