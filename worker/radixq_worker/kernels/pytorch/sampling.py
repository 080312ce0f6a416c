"""Sampling, by sorting, and logprobs."""

import torch
from torch import Tensor

from radixq_worker.kernels.interface import LOWEST_LOGPROB


def apply_token_bitmask(logits: Tensor, masks: Tensor, rules: Tensor) -> Tensor:
    which, only = rules.unbind(1)
    places = 1 << torch.arange(8, dtype=torch.uint8, device=masks.device)
    bits = (masks[which[which >= 0]].view(torch.uint8)[:, :, None] & places).flatten(1)
    tokens = torch.arange(logits.shape[1], device=logits.device)
    allowed = (only[:, None] < 0) | (tokens == only[:, None])
    allowed[which >= 0] &= bits[:, : len(tokens)] != 0
    return logits.where(allowed, -torch.inf)


def sample(logits: Tensor, options: Tensor, noise_keys: Tensor) -> Tensor:
    logits = logits.float().nan_to_num(-torch.inf, torch.inf, -torch.inf)
    best, tokens = logits.max(dim=-1)
    rows = ((options[:, 0] > 0) & best.isfinite()).nonzero()[:, 0]
    if len(rows):
        temperature, top_k, top_p, min_p = options[rows, :, None].unbind(1)
        scores = (logits[rows] - best[rows, None]) / temperature
        floor = min_p.log()
        if (top_k > 0).any() or (top_p < 1).any():
            floor = floor.maximum(_lowest_kept(scores, top_k, top_p))
        noisy = scores + _gumbel(noise_keys[rows, None], logits.shape[1])
        tokens[rows] = noisy.masked_fill(scores < floor, -torch.inf).argmax(dim=-1)
    return tokens.int()


def top_logprobs(logits: Tensor, tokens: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    scores = logits.log_softmax(-1, dtype=torch.float32)
    scores = scores.nan_to_num_(LOWEST_LOGPROB).clamp_(min=LOWEST_LOGPROB)
    top = scores.topk(min(count, scores.shape[1]))
    return scores.gather(1, tokens[:, None].long())[:, 0], top.indices, top.values


def _lowest_kept(scores: Tensor, top_k: Tensor, top_p: Tensor) -> Tensor:
    ranked = scores.sort(dim=-1, descending=True).values
    count = top_k.where(top_k > 0, torch.inf).clamp(max=scores.shape[1]).long()
    in_top_k = ranked >= ranked.gather(1, count - 1)
    mass = ranked.exp().double() * in_top_k
    above = mass.cumsum(dim=-1) - mass
    kept = in_top_k & ((above < top_p * mass.sum(dim=-1, keepdim=True)) | (top_p >= 1))
    return ranked.gather(1, kept.sum(dim=-1, keepdim=True) - 1)


def _gumbel(keys: Tensor, vocab_size: int) -> Tensor:
    word = 0xFFFFFFFF

    def mix(x: Tensor) -> Tensor:  # MurmurHash3's finaliser
        x = (x ^ (x >> 16)) * 0x85EBCA6B & word
        x = (x ^ (x >> 13)) * 0xC2B2AE35 & word
        return x ^ (x >> 16)

    tokens = torch.arange(vocab_size, device=keys.device)
    bits = mix((mix(tokens ^ (keys & word)) + (keys >> 32)) & word)
    uniform = ((bits.float() + 0.5) * 2.0**-32).clamp(max=1 - 2.0**-24)
    return -(-(-uniform).log1p()).log()
