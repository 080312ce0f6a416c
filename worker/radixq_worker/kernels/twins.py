"""The kernels in plain PyTorch: the path on a CPU, and the reference for the Triton ones."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from radixq_worker.kernels.interface import Batch, KVCache, Norm

# Decoding sequences are gathered and padded together up to this many keys, which bounds the copy.
MAX_GATHERED_KEYS = 8192


def rms_norm(x: Tensor, norm: Norm) -> Tensor:
    return F.rms_norm(x.float(), x.shape[-1:], eps=norm.eps).to(x.dtype) * norm.weight


def silu_and_mul(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return F.silu(gate) * up


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    norm: Norm | None = None,
    gated: bool = False,
    add_to: Tensor | None = None,
) -> Tensor:
    out = F.linear(x if norm is None else rms_norm(x, norm), weight, bias)
    if gated:
        out = silu_and_mul(out)
    return out if add_to is None else add_to.add_(out)


def rope_and_store(
    qkv: Tensor,
    cos_sin: Tensor,
    cache: KVCache,
    batch: Batch,
    qk_norms: tuple[Norm, Norm] | None = None,
) -> Tensor:
    kv_heads = cache.keys.shape[1]
    qk, values = qkv[:, :-kv_heads], qkv[:, -kv_heads:]
    if qk_norms:
        queries, keys = qk[:, :-kv_heads], qk[:, -kv_heads:]
        qk = torch.cat([rms_norm(queries, qk_norms[0]), rms_norm(keys, qk_norms[1])], dim=1)
    cos, sin = cos_sin[batch.positions, None].chunk(2, dim=-1)
    low, high = qk.chunk(2, dim=-1)
    qk = torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1).to(qkv.dtype)
    cache.keys[batch.slots] = qk[:, -kv_heads:]
    cache.values[batch.slots] = values
    return qk[:, :-kv_heads]


class _Block(NamedTuple):
    """Sequences with equally many queries, which attend in one call."""

    tokens: slice
    slots: Tensor  # [sequences, keys]
    visible: Tensor  # [sequences, 1, queries, keys]


def attention(queries: Tensor, cache: KVCache, batch: Batch) -> Tensor:
    if "blocks" not in batch.memo:
        batch.memo["blocks"] = list(_blocks(batch))
    out = torch.empty_like(queries, memory_format=torch.contiguous_format)
    for tokens, slots, visible in batch.memo["blocks"]:
        keys, values = (
            part.index_select(0, slots.flatten()).unflatten(0, slots.shape).transpose(1, 2)
            for part in cache
        )
        block = queries[tokens].unflatten(0, (len(slots), -1)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(block, keys, values, visible, enable_gqa=True)
        out[tokens] = attended.transpose(1, 2).flatten(0, 1)
    return out


def _blocks(batch: Batch) -> Iterator[_Block]:
    def block(start: int, end: int, sequences: int) -> _Block:
        positions = batch.positions[start:end].view(sequences, -1)
        rows = batch.rows[start:end].view(sequences, -1)[:, :1]
        keys = torch.arange(int(positions.max()) + 1, device=positions.device)
        # Padding repeats a real slot: an unwritten one could hold a NaN, which no mask removes.
        slots = batch.slot_table[rows, keys.minimum(positions[:, -1:])]
        return _Block(slice(start, end), slots, (keys <= positions[..., None])[:, None])

    starts = batch.chunk_starts.tolist()
    num_decodes, start, longest = starts[0], 0, 0
    for index, position in enumerate(batch.positions[:num_decodes].tolist()):
        longest = max(longest, position + 1)
        if index > start and longest * (index + 1 - start) > MAX_GATHERED_KEYS:
            yield block(start, index, index - start)
            start, longest = index, position + 1
    if num_decodes:
        yield block(start, num_decodes, num_decodes - start)
    yield from (block(start, end, 1) for start, end in pairwise(starts) if start < end)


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
