"""Sampling without a sort. Each block of a row's logits puts forward its best token, so that even
one row fills the GPU. One program for each row then chooses, and applies any cut-offs.

For top_p, take the argmax of logits plus noise, and check whether that token is in the nucleus. If
it is not, no less likely token is either, so try again among the likelier tokens. The noise stays
the same, so this ends at exactly the token that sorting would give, most often in the first round.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.triton.dependent_launch import launched_early, wait_for_inputs

INF = tl.constexpr(float("inf"))


@triton.jit
def load_logits(row: tl.tensor, tokens: tl.tensor, VOCAB: tl.constexpr) -> tl.tensor:
    x = tl.load(row + tokens, mask=tokens < VOCAB, other=-INF).to(tl.float32)
    return tl.where(x == x, x, -INF)


@triton.jit
def _mix(x: tl.tensor) -> tl.tensor:
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


@triton.jit
def _gumbel(key: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    bits = _mix(_mix(tokens.to(tl.uint32) ^ key.to(tl.uint32)) + (key >> 32).to(tl.uint32))
    u = tl.minimum((bits.to(tl.float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)
    # The winners are the tokens with a tiny u, where 1 - u would lose its digits.
    series = u * (1 + u * (1 / 2 + u * (1 / 3 + u / 4)))
    return -tl.log(tl.where(u < 1 / 32, series, -tl.log(1 - u)))


@triton.jit
def first_maximum(best: tl.tensor, argmax: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    maximum = tl.max(best)
    return maximum, tl.min(tl.where(best == maximum, argmax, 2**31 - 1))


@triton.jit
def _kth_largest(
    row: tl.tensor, k: tl.tensor, maximum: tl.tensor, VOCAB: tl.constexpr, BLOCK: tl.constexpr
) -> tl.tensor:
    """Bisect, with both bounds snapping to real logits so that ties cannot prolong it."""
    low, high = tl.full((), -INF, tl.float32), maximum
    while low < high:
        pivot = tl.where(low == -INF, high - 8, low / 2 + high / 2)
        pivot = tl.where(pivot > low, pivot, high)
        count = tl.zeros((BLOCK,), tl.int32)
        above, below = tl.full((BLOCK,), INF, tl.float32), tl.full((BLOCK,), -INF, tl.float32)
        for start in range(0, VOCAB, BLOCK):
            x = load_logits(row, start + tl.arange(0, BLOCK), VOCAB)
            count += (x >= pivot).to(tl.int32)
            above = tl.minimum(above, tl.where(x >= pivot, x, INF))
            below = tl.maximum(below, tl.where(x >= pivot, -INF, x))
        enough = tl.sum(count) >= k
        low, high = tl.where(enough, tl.min(above), low), tl.where(enough, high, tl.max(below))
    return low


@triton.jit
def _gumbel_argmax(
    row: tl.tensor,
    key: tl.tensor,
    maximum: tl.tensor,
    inv_temp: tl.tensor,
    floor: tl.tensor,
    rejected: tl.tensor,
    VOCAB: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    best, argmax = tl.full((BLOCK,), -INF, tl.float32), tl.zeros((BLOCK,), tl.int32)
    for start in range(0, VOCAB, BLOCK):
        tokens = start + tl.arange(0, BLOCK)
        x = load_logits(row, tokens, VOCAB)
        score = (x - maximum) * inv_temp + _gumbel(key, tokens)
        score = tl.where((x >= floor) & (x > rejected), score, -INF)
        best, argmax = tl.maximum(best, score), tl.where(score > best, tokens, argmax)
    return first_maximum(best, argmax)[1]


@triton.jit
def _mass_above(
    row: tl.tensor,
    logit: tl.tensor,
    maximum: tl.tensor,
    inv_temp: tl.tensor,
    floor: tl.tensor,
    VOCAB: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    above, total = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, VOCAB, BLOCK):
        x = load_logits(row, start + tl.arange(0, BLOCK), VOCAB)
        mass = tl.exp((x - maximum) * inv_temp)
        above += tl.where(x > logit, mass, 0.0)
        total += tl.where(x >= floor, mass, 0.0)
    return tl.sum(above) / tl.sum(total)


@triton.jit(do_not_specialize_on_alignment=["keys_ptr"])
def _best_of_blocks(
    logits_ptr: tl.tensor,
    options_ptr: tl.tensor,
    keys_ptr: tl.tensor,
    best_ptr: tl.tensor,
    VOCAB: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A block's likeliest token, and its best with noise."""
    index, block = tl.program_id(0), tl.program_id(1)
    tokens = block * BLOCK + tl.arange(0, BLOCK)
    x = load_logits(logits_ptr + index.to(tl.int64) * VOCAB, tokens, VOCAB)
    maximum, likeliest = first_maximum(x, tokens)
    temperature, noisy = tl.load(options_ptr + 4 * index), likeliest
    if (temperature > 0) & (tl.abs(maximum) < INF):
        noise = _gumbel(tl.load(keys_ptr + index), tokens)
        noisy = first_maximum((x - maximum) * (1 / temperature) + noise, tokens)[1]
    best = best_ptr + 2 * (index * tl.num_programs(1) + block)
    tl.store(best, likeliest)
    tl.store(best + 1, noisy)


@launched_early
@triton.jit(do_not_specialize_on_alignment=["keys_ptr"])
def _sample(
    logits_ptr: tl.tensor,
    options_ptr: tl.tensor,
    keys_ptr: tl.tensor,
    best_ptr: tl.tensor,
    out_ptr: tl.tensor,
    VOCAB: tl.constexpr,
    BLOCKS: tl.constexpr,
    PADDED_BLOCKS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    wait_for_inputs()
    index = tl.program_id(0)
    row, options = logits_ptr + index.to(tl.int64) * VOCAB, options_ptr + 4 * index
    best = best_ptr + 2 * (index * BLOCKS + tl.minimum(tl.arange(0, PADDED_BLOCKS), BLOCKS - 1))
    likeliest = tl.load(best)
    maximum, token = first_maximum(load_logits(row, likeliest, VOCAB), likeliest)
    temperature = tl.load(options)
    if (temperature > 0) & (tl.abs(maximum) < INF):
        top_k, top_p, min_p = tl.load(options + 1), tl.load(options + 2), tl.load(options + 3)
        key, inv_temp = tl.load(keys_ptr + index), 1 / temperature
        kth = tl.full((), -INF, tl.float32)
        if (top_k > 0) & (top_k < VOCAB):
            kth = _kth_largest(row, top_k, maximum, VOCAB, BLOCK)
        floor = kth
        if min_p > 0:
            floor = tl.maximum(kth, maximum + temperature * tl.log(min_p))
        noisy = tl.load(best + 1)
        scores = (load_logits(row, noisy, VOCAB) - maximum) * inv_temp + _gumbel(key, noisy)
        token = first_maximum(scores, noisy)[1]
        searching = temperature > 0
        while searching:
            logit = tl.load(row + token).to(tl.float32)
            searching = logit < floor
            if (logit >= floor) & (top_p < 1) & (logit < maximum):
                searching = _mass_above(row, logit, maximum, inv_temp, kth, VOCAB, BLOCK) >= top_p
            if searching:
                token = _gumbel_argmax(row, key, maximum, inv_temp, floor, logit, VOCAB, BLOCK)
    tl.store(out_ptr + index, token)


def sample(logits: Tensor, options: Tensor, noise_keys: Tensor) -> Tensor:
    rows, vocab = logits.shape
    small, large = (min(triton.next_power_of_2(vocab), size) for size in (2048, 8192))
    blocks = triton.cdiv(vocab, small)
    best = logits.new_empty(rows, blocks, 2, dtype=torch.int32)
    out, padded = best.new_empty(rows), triton.next_power_of_2(blocks)
    _best_of_blocks[(rows, blocks)](logits, options, noise_keys, best, vocab, small, num_warps=8)
    _sample[(rows,)](
        logits, options, noise_keys, best, out, vocab, blocks, padded, large, num_warps=16
    )
    return out


@triton.jit
def _apply_bitmask(
    logits_ptr: tl.tensor,
    masks_ptr: tl.tensor,
    rules_ptr: tl.tensor,
    out_ptr: tl.tensor,
    VOCAB: tl.constexpr,
    WORDS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, words = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    bits = tl.arange(0, 32)[None, :]
    tokens = words[:, None] * 32 + bits
    which, only = tl.load(rules_ptr + 2 * row), tl.load(rules_ptr + 2 * row + 1)
    is_masked = words < tl.where(which < 0, 0, WORDS)
    masks = tl.load(masks_ptr + which * WORDS + words, mask=is_masked, other=-1)
    allowed = ((masks[:, None] >> bits) & 1 != 0) & (tokens == tl.where(only < 0, tokens, only))
    x = tl.load(logits_ptr + row * VOCAB + tokens, mask=tokens < VOCAB)
    tl.store(out_ptr + row * VOCAB + tokens, tl.where(allowed, x, -INF), mask=tokens < VOCAB)


def apply_token_bitmask(logits: Tensor, masks: Tensor, rules: Tensor) -> Tensor:
    (rows, vocab), words, block = logits.shape, masks.shape[1], 128
    out = torch.empty_like(logits)
    _apply_bitmask[(rows, triton.cdiv(words, block))](
        logits, masks, rules, out, vocab, words, block
    )
    return out
