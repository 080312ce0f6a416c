"""Attention for chunks of prompts. A task is 32 queries of one KV head, one in each vector lane.

With the queries across the lanes, both products are tiles, and the softmax never combines lanes.
"""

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
    load,
    padded,
    splat,
    store,
    where_less,
)


@inlined
def count_tasks(call: Attention, chunk_starts: Pointer, chunk: int) -> int:
    queries = (chunk_starts[chunk + 1] - chunk_starts[chunk]) * (call.heads // call.kv_heads)
    return int(padded(queries) // WIDTH * call.kv_heads)


@parallel
def attend_chunks(start: int, stop: int, call: Attention, chunk_starts: Pointer) -> None:
    group, chunk, earlier = call.heads // call.kv_heads, 0, 0
    for task in range(start, stop):
        while task >= earlier + count_tasks(call, chunk_starts, chunk):
            earlier += count_tasks(call, chunk_starts, chunk)
            chunk += 1
        per_head = count_tasks(call, chunk_starts, chunk) // call.kv_heads
        kv_head, block = divmod(task - earlier, per_head)
        first = chunk_starts[chunk] * group + block * WIDTH
        _attend(call, kv_head, first, min(chunk_starts[chunk + 1] * group - first, WIDTH))


@compiled
def _attend(call: Attention, kv_head: int, first: int, count: int) -> None:
    """The KV head's queries are numbered by token, and then by head."""
    group, dim = call.heads // call.kv_heads, padded(call.dim)
    queries, sums, block = on_stack(dim * WIDTH), on_stack(dim * WIDTH), on_stack(WIDTH * dim)
    weights, row, offsets = on_stack(WIDTH * WIDTH), on_stack(dim), on_stack(WIDTH)
    first_token, last_token = first // group, (first + count - 1) // group
    fill(sums, dim * WIDTH, 0.0)
    for lane in range(WIDTH):
        token, head = divmod(first + min(lane, count - 1), group)  # spare lanes repeat the last
        read_row(call.queries, token * call.heads + kv_head * group + head, call.dim, row)
        offsets[lane] = token - first_token
        for i in range(call.dim):
            queries[i * WIDTH + lane] = row[i]

    slots, end = slots_of(call, first_token), call.positions[last_token] + 1
    peak, mass = splat(LOWEST), splat(0)
    for position in range(first_visible(call, first_token), end, WIDTH):
        keys, earlier_peak = min(end - position, WIDTH), peak
        gather(call, call.keys, kv_head, slots + position, end - position, block)
        multiply(keys, call.dim, (block, dim, 1), (queries, WIDTH), (weights, WIDTH, False))
        for key in range(keys):
            age = load(offsets) + (call.positions[first_token] - position - key)
            scores = where_less(age, 0, -math.inf, scaled(call, load(weights + key * WIDTH)))
            scores = where_less(age, call.window, scores, -math.inf)
            store(weights + key * WIDTH, scores)
            peak = where_less(peak, scores, scores, peak)
        decay = exp(earlier_peak - peak)
        mass = mass * decay
        for i in range(0, keys * WIDTH, WIDTH):
            store(weights + i, exp(load(weights + i) - peak))
            mass = mass + load(weights + i)
        for i in range(0, call.dim * WIDTH, WIDTH):
            store(sums + i, load(sums + i) * decay)
        gather(call, call.values, kv_head, slots + position, end - position, block)
        multiply(call.dim, keys, (block, 1, dim), (weights, WIDTH), (sums, WIDTH, True))

    for i in range(0, call.dim * WIDTH, WIDTH):
        store(sums + i, load(sums + i) / mass)
    for lane in range(count):
        token, head = divmod(first + lane, group)
        for i in range(call.dim):
            row[i] = sums[i * WIDTH + lane]
        write_row(call.out, token * call.heads + kv_head * group + head, call.dim, row)
