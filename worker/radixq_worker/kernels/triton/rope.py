"""Everything between the QKV projection and attention, in one pass over each token."""

import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.interface import Batch, KVCache, Norm


@triton.jit
def _rotate(
    source: tl.tensor,
    target: tl.tensor,
    angles: tl.tensor,
    norm_ptr: tl.tensor,
    eps: float,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    BLOCK_HEADS: tl.constexpr,
    BLOCK_HALF: tl.constexpr,
) -> None:
    heads, dims = tl.arange(0, BLOCK_HEADS)[:, None], tl.arange(0, BLOCK_HALF)[None, :]
    offsets, inside = heads * 2 * HALF + dims, (heads < HEADS) & (dims < HALF)
    low = tl.load(source + offsets, mask=inside, other=0.0).to(tl.float32)
    high = tl.load(source + offsets + HALF, mask=inside, other=0.0).to(tl.float32)
    cos = tl.load(angles + dims, mask=dims < HALF)
    sin = tl.load(angles + HALF + dims, mask=dims < HALF)
    if norm_ptr is not None:
        scale = tl.rsqrt(tl.sum(low * low + high * high, axis=1) / (2 * HALF) + eps)[:, None]
        low *= scale * tl.load(norm_ptr + dims, mask=dims < HALF).to(tl.float32)
        high *= scale * tl.load(norm_ptr + HALF + dims, mask=dims < HALF).to(tl.float32)
    tl.store(target + offsets, low * cos - high * sin, mask=inside)
    tl.store(target + offsets + HALF, high * cos + low * sin, mask=inside)


@triton.jit
def _rope_and_store(
    qkv_ptr: tl.tensor,
    queries_ptr: tl.tensor,
    keys_ptr: tl.tensor,
    values_ptr: tl.tensor,
    cos_sin_ptr: tl.tensor,
    positions_ptr: tl.tensor,
    slots_ptr: tl.tensor,
    q_norm_ptr: tl.tensor,
    k_norm_ptr: tl.tensor,
    eps: float,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_KV: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    source = qkv_ptr + token * (HEADS + 2 * KV_HEADS) * DIM
    angles = cos_sin_ptr + tl.load(positions_ptr + token).to(tl.int64) * DIM
    if tl.program_id(1) == 0:
        query = queries_ptr + token * HEADS * DIM
        _rotate(source, query, angles, q_norm_ptr, eps, HEADS, DIM // 2, BLOCK_Q, BLOCK_DIM // 2)
    else:
        slot = tl.load(slots_ptr + token).to(tl.int64) * KV_HEADS * DIM
        columns = tl.arange(0, BLOCK_KV * BLOCK_DIM)
        inside = columns < KV_HEADS * DIM
        values = tl.load(source + (HEADS + KV_HEADS) * DIM + columns, mask=inside)
        keys, key = source + HEADS * DIM, keys_ptr + slot
        _rotate(keys, key, angles, k_norm_ptr, eps, KV_HEADS, DIM // 2, BLOCK_KV, BLOCK_DIM // 2)
        tl.store(values_ptr + slot + columns, values, mask=inside)


def rope_and_store(
    qkv: Tensor,
    cos_sin: Tensor,
    cache: KVCache,
    batch: Batch,
    qk_norms: tuple[Norm, Norm] | None = None,
) -> Tensor:
    tokens, (_, kv_heads, dim) = len(qkv), cache.keys.shape
    heads = qkv.shape[1] - 2 * kv_heads
    queries = qkv.new_empty(tokens, heads, dim)
    (q_norm, eps), (k_norm, _) = qk_norms or ((None, 0.0), (None, 0.0))
    _rope_and_store[(tokens, 2)](
        qkv,
        queries,
        *cache,
        cos_sin,
        batch.positions,
        batch.slots,
        q_norm,
        k_norm,
        eps,
        HEADS=heads,
        KV_HEADS=kv_heads,
        DIM=dim,
        BLOCK_Q=triton.next_power_of_2(heads),
        BLOCK_KV=triton.next_power_of_2(kv_heads),
        BLOCK_DIM=triton.next_power_of_2(dim),
    )
    return queries
