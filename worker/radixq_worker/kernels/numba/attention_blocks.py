"""What decode and prefill attention share. Both take 32 keys at a time, with an online softmax."""

from typing import NamedTuple

from radixq_worker.kernels.numba.compilation import compiled, inlined
from radixq_worker.kernels.numba.pointers import CACHE_LINE, Pointer, address_of, prefetch
from radixq_worker.kernels.numba.tensors import FLOAT32, address_in, item_size, read
from radixq_worker.kernels.numba.tile import multiply_tile
from radixq_worker.kernels.numba.vectors import WIDTH, Vector, padded, sigmoid, store

LOWEST = -3e38  # a running maximum starts here, since minus infinity less itself is NaN


class Attention(NamedTuple):
    """One call's arguments. Tensors of floats are handles."""

    queries: int
    keys: int
    values: int
    out: int
    heads: int
    kv_heads: int
    dim: int
    scale: float
    window: int
    cap: float  # 0 for none
    positions: Pointer
    rows: Pointer
    slot_table: Pointer
    context: int  # the slot table's width


@inlined
def slots_of(call: Attention, token: int) -> Pointer:
    return call.slot_table + call.rows[token] * call.context


@inlined
def first_visible(call: Attention, token: int) -> int:
    """Earlier slots may have been freed."""
    return int(max(call.positions[token] + 1 - call.window, 0))


@compiled
def gather(
    call: Attention, cache: int, kv_head: int, slots: Pointer, remaining: int, block: Pointer
) -> None:
    """Widen a block of the remaining keys or values, and prefetch the next block."""
    dim = call.dim
    for key in range(min(remaining, WIDTH)):
        if key + WIDTH < remaining:
            later = address_in(cache, (slots[key + WIDTH] * call.kv_heads + kv_head) * dim)
            for offset in range(0, dim * item_size(cache), CACHE_LINE):
                prefetch(later + offset)
        start = (slots[key] * call.kv_heads + kv_head) * dim
        for i in range(0, dim, WIDTH):
            store(block + (key * padded(dim) + i), read(cache, start + i, dim - i))


@inlined
def scaled(call: Attention, products: Vector) -> Vector:
    if call.cap:
        return call.cap * (2 * sigmoid(products * (2 * call.scale / call.cap)) - 1)
    return products * call.scale


@compiled
def multiply(
    rows: int,
    depth: int,
    left: tuple[Pointer, int, int],
    right: tuple[Pointer, int],
    out: tuple[Pointer, int, bool],
) -> None:
    """As `multiply_tile`, for all the rows and a float32 panel that is already in the cache."""
    panel, row = (address_of(right[0]), 4 * right[1]), 0
    while row < rows:
        own_left, own_out = (left[0] + row * left[1], *left[1:]), (out[0] + row * out[1], *out[1:])
        row += multiply_tile(rows - row, depth, own_left, panel, FLOAT32, own_out, (panel[0], 0))
