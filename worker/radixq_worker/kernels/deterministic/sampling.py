"""Tokens and logprobs that depend only on their own row of logits.

PyTorch's log-softmax adds in an order that depends on where a row lies in memory. Its `topk` leaves
the order of ties open, and 16-bit logits often tie.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.interface import LOWEST_LOGPROB
from radixq_worker.kernels.triton import sampling
from radixq_worker.kernels.triton.sampling import first_maximum, load_logits

LOWEST = tl.constexpr(LOWEST_LOGPROB)
INF = tl.constexpr(float("inf"))


def sample(logits: Tensor, options: Tensor, noise_keys: Tensor) -> Tensor:
    # Another row's penalty widens the whole batch, and each type's kernel adds in its own order.
    return sampling.sample(logits.float(), options, noise_keys)


@triton.jit
def _logprob(logit: tl.tensor, maximum: tl.tensor, log_sum: tl.tensor) -> tl.tensor:
    logprob = logit - maximum - log_sum
    return tl.where(logprob > LOWEST, logprob, LOWEST)  # NaN too


@triton.jit
def _likeliest(
    row: tl.tensor, VOCAB: tl.constexpr, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    best, argmax = tl.full((BLOCK,), -INF, tl.float32), tl.zeros((BLOCK,), tl.int32)
    for start in range(0, VOCAB, BLOCK):
        tokens = start + tl.arange(0, BLOCK)
        x = load_logits(row, tokens, VOCAB)
        best, argmax = tl.maximum(best, x), tl.where(x > best, tokens, argmax)
    maximum, token = first_maximum(best, argmax)
    return maximum, token


@triton.jit
def _next_likeliest(
    row: tl.tensor, logit: tl.tensor, token: tl.tensor, VOCAB: tl.constexpr, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The logit and token that rank just below the given ones."""
    best, argmax = tl.full((BLOCK,), -INF, tl.float32), tl.full((BLOCK,), VOCAB, tl.int32)
    for start in range(0, VOCAB, BLOCK):
        tokens = start + tl.arange(0, BLOCK)
        x = load_logits(row, tokens, VOCAB)
        is_below = (x < logit) | ((x == logit) & (tokens > token))
        is_best = is_below & ((x > best) | (argmax == VOCAB))
        best, argmax = tl.where(is_best, x, best), tl.where(is_best, tokens, argmax)
    next_logit, next_token = first_maximum(best, argmax)
    return next_logit, next_token


@triton.jit(do_not_specialize=["count"], do_not_specialize_on_alignment=["tokens_ptr"])
def _top_logprobs(
    logits_ptr: tl.tensor,
    tokens_ptr: tl.tensor,
    chosen_ptr: tl.tensor,
    top_ids_ptr: tl.tensor,
    top_ptr: tl.tensor,
    count: int,
    VOCAB: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64)
    row = logits_ptr + index * VOCAB
    logit, token = _likeliest(row, VOCAB, BLOCK)
    maximum, mass = logit, tl.zeros((BLOCK,), tl.float32)
    for start in range(0, VOCAB, BLOCK):
        mass += tl.exp(load_logits(row, start + tl.arange(0, BLOCK), VOCAB) - maximum)
    log_sum = tl.log(tl.sum(mass))

    chosen = load_logits(row, tl.load(tokens_ptr + index), VOCAB)
    tl.store(chosen_ptr + index, _logprob(chosen, maximum, log_sum))
    for rank in range(count):
        if rank > 0:
            logit, token = _next_likeliest(row, logit, token, VOCAB, BLOCK)
        tl.store(top_ids_ptr + index * count + rank, token)
        tl.store(top_ptr + index * count + rank, _logprob(logit, maximum, log_sum))


def top_logprobs(logits: Tensor, tokens: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Of tokens that tie, the lowest id comes first."""
    rows, vocab = logits.shape
    count, block = min(count, vocab), min(triton.next_power_of_2(vocab), 8192)
    chosen = logits.new_empty(rows, dtype=torch.float32)
    top_ids, top = tokens.new_empty(rows, count), chosen.new_empty(rows, count)
    _top_logprobs[(rows,)](logits, tokens, chosen, top_ids, top, count, vocab, block, num_warps=16)
    return chosen, top_ids, top
