"""Sampling without a sort, by the method of `kernels/triton/sampling.py`. A task is one row."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radixq_worker.kernels.numba.compilation import compiled, inlined, kernel
from radixq_worker.kernels.numba.pointers import Pointer, floats_at, ints_at, longs_at, on_stack
from radixq_worker.kernels.numba.tensors import handle, read
from radixq_worker.kernels.numba.threads import Threads, parallel
from radixq_worker.kernels.numba.vectors import (
    WIDTH,
    Vector,
    exp,
    lane_numbers,
    largest,
    splat,
    store,
    total,
    where_less,
)

INF = math.inf
_WORD = 0xFFFFFFFF


def sample(threads: Threads, logits: Tensor, options: Tensor, noise_keys: Tensor) -> Tensor:
    logits, options, noise_keys = logits.contiguous(), options.contiguous(), noise_keys.contiguous()
    tokens = logits.new_empty(len(logits), dtype=torch.int32)
    addresses = options.data_ptr(), noise_keys.data_ptr(), tokens.data_ptr()
    _sample(threads.board, handle(logits), len(logits), logits.shape[1], *addresses)
    return tokens


class _Row(NamedTuple):
    logits: int
    start: int
    size: int


@inlined
def _logits(row: _Row, token: int) -> Vector:
    """Minus infinity stands for NaN, and for tokens past the end."""
    x = read(row.logits, row.start + token, row.size - token)
    return where_less(lane_numbers(), row.size - token, where_less(-INF, x, x, -INF), -INF)


@inlined
def _greedy(row: _Row) -> tuple[float, int]:
    """The largest logit, and the first token that has it."""
    best, starts = splat(-INF), splat(0)
    for token in range(0, row.size, WIDTH):
        x = _logits(row, token)
        best, starts = where_less(best, x, x, best), where_less(best, x, token, starts)
    peak = largest(best)
    return peak, int(-largest(where_less(best, peak, -INF, 0 - starts - lane_numbers())))


@inlined
def _kth_largest(row: _Row, k: float, peak: float) -> float:
    """Bisect, with both bounds snapping to real logits so that ties cannot prolong it."""
    low, high = -INF, peak
    while low < high:
        middle = np.float32(high - 8 if low == -INF else low / 2 + high / 2)
        pivot = middle if middle > low else high
        count, least_above, most_below = splat(0), splat(INF), splat(-INF)
        for token in range(0, row.size, WIDTH):
            x = _logits(row, token)
            above, below = where_less(x, pivot, INF, x), where_less(x, pivot, x, -INF)
            count = count + where_less(x, pivot, 0, 1)
            least_above = where_less(above, least_above, above, least_above)
            most_below = where_less(most_below, below, below, most_below)
        if total(count) >= k:
            low = -largest(0 - least_above)
        else:
            high = largest(most_below)
    return low


@inlined
def _mix(x: int) -> int:
    x = (x ^ (x >> 16)) * 0x85EBCA6B & _WORD
    x = (x ^ (x >> 13)) * 0xC2B2AE35 & _WORD
    return x ^ (x >> 16)


@compiled
def _gumbel_argmax(
    row: _Row, key: int, peak: float, temperature: float, floor: float, rejected: float
) -> tuple[int, float]:
    """The winning token and its logit. The noise is below `-log(uniform)`, which rules out nearly
    every token without a logarithm."""
    logits, limits = on_stack(WIDTH), on_stack(WIDTH)
    best, winner, its_logit = -INF, 0, peak
    for start in range(0, row.size, WIDTH):
        x = _logits(row, start)
        x = where_less(x, floor, -INF, where_less(rejected, x, x, -INF))
        if largest(x) == -INF:
            continue
        store(logits, x)
        store(limits, 1.001 * exp((x - peak) / temperature - best))
        for lane in range(WIDTH):
            bits = _mix((_mix((start + lane) ^ (key & _WORD)) + (key >> 32)) & _WORD)
            uniform = min((float(np.float32(bits)) + 0.5) * 2.0**-32, 1 - 2.0**-24)
            if uniform < limits[lane]:
                score = (logits[lane] - peak) / temperature - math.log(-math.log1p(-uniform))
                if score > best:
                    best, winner, its_logit = score, start + lane, logits[lane]
    return winner, its_logit


@inlined
def _share_above(row: _Row, logit: float, peak: float, temperature: float, floor: float) -> float:
    """Of the probability of the tokens from `floor` up."""
    above = whole = splat(0)
    for token in range(0, row.size, WIDTH):
        x = _logits(row, token)
        mass = exp((x - peak) / temperature)
        above, whole = above + where_less(logit, x, mass, 0), whole + where_less(x, floor, 0, mass)
    return float(total(above) / total(whole))


@inlined
def _choose(row: _Row, options: Pointer, key: int) -> int:
    temperature, top_k, top_p, min_p = options[0], options[1], options[2], options[3]
    peak, token = _greedy(row)
    if temperature <= 0 or math.isinf(peak):
        return token
    kth = _kth_largest(row, top_k, peak) if 0 < top_k < row.size else -INF
    floor = max(kth, peak + temperature * math.log(min_p)) if min_p > 0 else kth
    logit = -INF
    while True:
        token, logit = _gumbel_argmax(row, key, peak, temperature, floor, logit)
        if top_p >= 1 or logit == peak or _share_above(row, logit, peak, temperature, kth) < top_p:
            return token


@parallel
def _sample_rows(
    start: int, stop: int, logits: int, size: int, options: Pointer, keys: Pointer, out: Pointer
) -> None:
    for index in range(start, stop):
        out[index] = _choose(_Row(logits, index * size, size), options + 4 * index, keys[index])


@kernel
def _sample(
    board: int, logits: int, rows: int, size: int, options: int, keys: int, out: int
) -> None:
    _sample_rows(board, rows, (logits, size, floats_at(options), longs_at(keys), ints_at(out)))
