"""Reading and writing tensors of any float type as float32 vectors.

A kernel takes such a tensor as a *handle*: its address, with its type in two further bits.
"""

from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from radixq_worker.kernels.numba.compilation import compiled, inlined
from radixq_worker.kernels.numba.pointers import Pointer, address_of, copy_bytes, on_stack
from radixq_worker.kernels.numba.vectors import (
    WIDTH,
    WORDS,
    Vector,
    load,
    splat,
    store,
    vector,
)

FLOAT32, BFLOAT16, FLOAT16 = range(3)
KINDS = {torch.float32: FLOAT32, torch.bfloat16: BFLOAT16, torch.float16: FLOAT16}


def handle(tensor: Tensor | None) -> int:
    """It is 0 for None. The caller must keep the tensor alive."""
    if tensor is None:
        return 0
    assert tensor.is_contiguous()
    return tensor.data_ptr() << 2 | KINDS[tensor.dtype]


@inlined
def kind_of(tensor: int) -> int:
    return tensor & 3


@inlined
def item_size(tensor: int) -> int:
    return 4 if kind_of(tensor) == FLOAT32 else 2


@inlined
def address_in(tensor: int, index: int) -> int:
    return (tensor >> 2) + index * item_size(tensor)


def emit_load(builder: Any, address: Any, kind: int, lanes: int = WIDTH) -> Any:
    floats, words = (ir.VectorType(each, lanes) for each in (ir.FloatType(), cgutils.int32_t))
    stored = ir.VectorType((ir.FloatType(), ir.IntType(16), ir.HalfType())[kind], lanes)
    value = builder.load(builder.inttoptr(address, stored.as_pointer()), align=2)
    if kind == BFLOAT16:
        return builder.bitcast(builder.shl(builder.zext(value, words), words(16)), floats)
    return builder.fpext(value, floats) if kind == FLOAT16 else value


def _emit_store(builder: Any, address: Any, kind: int, value: Any) -> None:
    if kind == BFLOAT16:  # to the nearest, and a tie to the even one
        bits = builder.bitcast(value, WORDS)
        is_odd = builder.and_(builder.lshr(bits, WORDS(16)), WORDS(1))
        rounded = builder.lshr(builder.add(bits, builder.add(is_odd, WORDS(0x7FFF))), WORDS(16))
        rounded = builder.select(
            builder.fcmp_unordered("uno", value, value), WORDS(0x7FC0), rounded
        )
        value = builder.trunc(rounded, ir.VectorType(ir.IntType(16), WIDTH))
    elif kind == FLOAT16:
        value = builder.fptrunc(value, ir.VectorType(ir.HalfType(), WIDTH))
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=2)


@intrinsic(prefer_literal=True)
def _load_as(_: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_load(builder, args[0], kind.literal_value)

    return vector(types.int64, kind), generate


@intrinsic(prefer_literal=True)
def _store_as(_: Any, address: Any, kind: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_store(builder, args[0], kind.literal_value, args[2])

    return types.none(types.int64, kind, vector), generate


@inlined
def read(tensor: int, index: int, count: int) -> Vector:
    """The vector at that index. If `count` does not fill it, zeros do."""
    spare, address = on_stack(WIDTH), address_in(tensor, index)
    if count < WIDTH:
        store(spare, splat(0))
        copy_bytes(address_of(spare), address, count * item_size(tensor))
        address = address_of(spare)
    if kind_of(tensor) == FLOAT32:
        return _load_as(address, FLOAT32)
    if kind_of(tensor) == BFLOAT16:
        return _load_as(address, BFLOAT16)
    return _load_as(address, FLOAT16)


@inlined
def write(tensor: int, index: int, count: int, value: Vector) -> None:
    """Write at most `count` of the vector's numbers."""
    spare = on_stack(WIDTH)
    address = address_of(spare) if count < WIDTH else address_in(tensor, index)
    if kind_of(tensor) == FLOAT32:
        _store_as(address, FLOAT32, value)
    elif kind_of(tensor) == BFLOAT16:
        _store_as(address, BFLOAT16, value)
    else:
        _store_as(address, FLOAT16, value)
    if count < WIDTH:
        copy_bytes(address_in(tensor, index), address, count * item_size(tensor))


@compiled
def read_row(tensor: int, index: int, width: int, row: Pointer) -> None:
    """Read row `index` of a `[rows, width]` tensor, and pad it with zeros to whole vectors."""
    for i in range(0, width, WIDTH):
        store(row + i, read(tensor, index * width + i, width - i))


@compiled
def write_row(tensor: int, index: int, width: int, row: Pointer) -> None:
    for i in range(0, width, WIDTH):
        write(tensor, index * width + i, width - i, load(row + i))
