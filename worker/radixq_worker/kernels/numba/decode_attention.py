"""Attention for single tokens. A task is one token's head, and a vector holds 32 keys' scores."""

import math

from radixq_worker.kernels.numba.attention_blocks import (
    LOWEST,
    Attention,
    first_visible,
    gather,
    multiply,
    scaled,
    slots_of,
)
from radixq_worker.kernels.numba.compilation import compiled, inlined
from radixq_worker.kernels.numba.pointers import Pointer, on_stack
from radixq_worker.kernels.numba.tensors import read_row, write_row
from radixq_worker.kernels.numba.threads import parallel
from radixq_worker.kernels.numba.vectors import (
    WIDTH,
    exp,
    fill,
    lane_numbers,
    largest,
    load,
    multiply_add,
    padded,
    splat,
    store,
    total,
    where_less,
)


@parallel
def attend_decodes(start: int, stop: int, call: Attention) -> None:
    group = call.heads // call.kv_heads
    while start < stop:
        count = min(stop - start, group - start % group)
        _attend(call, start, count)
        start += count


@compiled
def _attend(call: Attention, first: int, heads: int) -> None:
    """Consecutive heads that share a KV head, which is read once for them all."""
    token, dim = first // call.heads, padded(call.dim)
    kv_head = first % call.heads // (call.heads // call.kv_heads)
    queries, sums, block = on_stack(heads * dim), on_stack(heads * dim), on_stack(WIDTH * dim)
    weights, masses, peaks = on_stack(heads * WIDTH), on_stack(heads * WIDTH), on_stack(heads)
    fill(sums, heads * dim, 0.0)
    fill(masses, heads * WIDTH, 0.0)
    for head in range(heads):
        read_row(call.queries, first + head, call.dim, queries + head * dim)
        peaks[head] = LOWEST

    slots, end = slots_of(call, token), call.positions[token] + 1
    for position in range(first_visible(call, token), end, WIDTH):
        keys = min(end - position, WIDTH)
        gather(call, call.keys, kv_head, slots + position, end - position, block)
        for head in range(heads):
            _dot_products(queries + head * dim, block, keys, dim, weights + head * WIDTH)
        gather(call, call.values, kv_head, slots + position, end - position, block)
        for head in range(heads):
            own, mass = weights + head * WIDTH, masses + head * WIDTH
            scores = where_less(lane_numbers(), keys, scaled(call, load(own)), -math.inf)
            peak = largest(scores)
            if peak > peaks[head]:
                decay, peaks[head] = math.exp(peaks[head] - peak), peak
                _scale(sums + head * dim, dim, decay)
                _scale(mass, WIDTH, decay)
            store(own, exp(scores - peaks[head]))
            store(mass, load(mass) + load(own))
        for i in range(0, dim, WIDTH):
            multiply(heads, keys, (weights, WIDTH, 1), (block + i, dim), (sums + i, dim, True))

    for head in range(heads):
        _scale(sums + head * dim, dim, 1 / total(load(masses + head * WIDTH)))
        write_row(call.out, first + head, call.dim, sums + head * dim)


@inlined
def _dot_products(query: Pointer, block: Pointer, keys: int, dim: int, out: Pointer) -> None:
    for key in range(keys):
        terms = splat(0)
        for i in range(0, dim, WIDTH):
            terms = multiply_add(load(query + i), load(block + (key * dim + i)), terms)
        out[key] = total(terms)


@inlined
def _scale(row: Pointer, width: int, factor: float) -> None:
    for i in range(0, width, WIDTH):
        store(row + i, load(row + i) * factor)
