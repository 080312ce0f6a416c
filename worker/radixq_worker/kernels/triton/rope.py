"""Everything between the QKV projection and attention, in one pass over each token."""

import math

import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.interface import ForwardBatch, KVCache, Norm, Rotation
from radixq_worker.kernels.triton.dependent_launch import launched_early, wait_for_inputs
from radixq_worker.kernels.triton.elementwise import warps_for_row


@triton.jit
def _rotate(
    source: tl.tensor,
    target: tl.tensor,
    cos_sin_ptr: tl.tensor,
    norm_ptr: tl.tensor,
    eps: float,
    INTERLEAVED: tl.constexpr,
    CENTRED: tl.constexpr,
    NORM_PER_HEAD: tl.constexpr,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    BLOCK_HEADS: tl.constexpr,
    BLOCK_HALF: tl.constexpr,
) -> None:
    """Each frequency rotates a pair of a head's elements, `low` and `high`."""
    heads, pairs = tl.arange(0, BLOCK_HEADS)[:, None], tl.arange(0, BLOCK_HALF)[None, :]
    dims = 2 * pairs if INTERLEAVED else pairs
    gap: tl.constexpr = 1 if INTERLEAVED else HALF
    offsets, inside = heads * 2 * HALF + dims, (heads < HEADS) & (pairs < HALF)
    low = tl.load(source + offsets, mask=inside, other=0.0).to(tl.float32)
    high = tl.load(source + offsets + gap, mask=inside, other=0.0).to(tl.float32)
    if norm_ptr is not None:
        if CENTRED:
            mean = (tl.sum(low + high, axis=1) / (2 * HALF))[:, None]
            low, high = tl.where(inside, low - mean, 0.0), tl.where(inside, high - mean, 0.0)
        scale = tl.rsqrt(tl.sum(low * low + high * high, axis=1) / (2 * HALF) + eps)[:, None]
        weights = norm_ptr + (offsets if NORM_PER_HEAD else dims)
        stored = inside if NORM_PER_HEAD else pairs < HALF
        low *= scale * tl.load(weights, mask=stored).to(tl.float32)
        high *= scale * tl.load(weights + gap, mask=stored).to(tl.float32)
    if cos_sin_ptr is not None:
        angles = cos_sin_ptr + tl.program_id(0).to(tl.int64) * 2 * HALF + pairs
        cos, sin = tl.load(angles, mask=pairs < HALF), tl.load(angles + HALF, mask=pairs < HALF)
        low, high = low * cos - high * sin, high * cos + low * sin
    tl.store(target + offsets, low, mask=inside)
    tl.store(target + offsets + gap, high, mask=inside)


@launched_early
@triton.jit
def _rope_and_store(
    qkv_ptr: tl.tensor,
    queries_ptr: tl.tensor,
    keys_ptr: tl.tensor,
    values_ptr: tl.tensor,
    cos_sin_ptr: tl.tensor,
    slots_ptr: tl.tensor,
    q_norm_ptr: tl.tensor,
    k_norm_ptr: tl.tensor,
    eps: float,
    INTERLEAVED: tl.constexpr,
    CENTRED: tl.constexpr,
    NORM_PER_HEAD: tl.constexpr,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_KV: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
) -> None:
    wait_for_inputs()
    token = tl.program_id(0).to(tl.int64)
    source = qkv_ptr + token * (HEADS + 2 * KV_HEADS) * DIM
    if tl.program_id(1) == 0:
        query = queries_ptr + token * HEADS * DIM
        _rotate(
            source,
            query,
            cos_sin_ptr,
            q_norm_ptr,
            eps,
            INTERLEAVED,
            CENTRED,
            NORM_PER_HEAD,
            HEADS,
            DIM // 2,
            BLOCK_Q,
            BLOCK_DIM // 2,
        )
    else:
        slot = tl.load(slots_ptr + token).to(tl.int64) * KV_HEADS * DIM
        columns = tl.arange(0, BLOCK_KV * BLOCK_DIM)
        inside = columns < KV_HEADS * DIM
        values = tl.load(source + (HEADS + KV_HEADS) * DIM + columns, mask=inside)
        keys, key = source + HEADS * DIM, keys_ptr + slot
        _rotate(
            keys,
            key,
            cos_sin_ptr,
            k_norm_ptr,
            eps,
            INTERLEAVED,
            CENTRED,
            NORM_PER_HEAD,
            KV_HEADS,
            DIM // 2,
            BLOCK_KV,
            BLOCK_DIM // 2,
        )
        tl.store(values_ptr + slot + columns, values, mask=inside)


def rope_and_store(
    qkv: Tensor,
    rotation: Rotation | None,
    cache: KVCache,
    batch: ForwardBatch,
    qk_norms: tuple[Norm, Norm] | None = None,
) -> Tensor:
    tokens, (_, kv_heads, dim) = len(qkv), cache.keys.shape
    heads = qkv.shape[1] - 2 * kv_heads
    queries = qkv.new_empty(tokens, heads, dim)
    cos_sin, interleaved = rotation or (None, False)
    q_norm, eps, centred, _ = qk_norms[0] if qk_norms else (None, 0.0, False, None)
    _rope_and_store[(tokens, 2)](
        qkv,
        queries,
        *cache,
        cos_sin,
        batch.slots,
        q_norm,
        qk_norms[1].weight if qk_norms else None,
        eps,
        INTERLEAVED=interleaved,
        CENTRED=centred,
        NORM_PER_HEAD=q_norm is not None and q_norm.dim() > 1,
        HEADS=heads,
        KV_HEADS=kv_heads,
        DIM=dim,
        BLOCK_Q=triton.next_power_of_2(heads),
        BLOCK_KV=triton.next_power_of_2(kv_heads),
        BLOCK_DIM=triton.next_power_of_2(dim),
    )
    return queries


@triton.jit
def _rotate_in_place(
    heads_ptr: tl.tensor,
    cos_sin_ptr: tl.tensor,
    INTERLEAVED: tl.constexpr,
    STRIDE: tl.constexpr,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    BLOCK_HEADS: tl.constexpr,
    BLOCK_HALF: tl.constexpr,
) -> None:
    own = heads_ptr + tl.program_id(0).to(tl.int64) * STRIDE
    _rotate(
        own,
        own,
        cos_sin_ptr,
        None,
        0.0,
        INTERLEAVED,
        False,
        False,
        HEADS,
        HALF,
        BLOCK_HEADS,
        BLOCK_HALF,
    )


def rotate_in_place(heads: Tensor, count: int, rotation: Rotation) -> None:
    """Rotate the first `count` of `[tokens, heads, head_dim]`."""
    half = heads.shape[2] // 2
    blocks = triton.next_power_of_2(count), triton.next_power_of_2(half)
    warps = warps_for_row(math.prod(blocks))
    _rotate_in_place[(len(heads),)](
        heads,
        rotation.cos_sin,
        rotation.interleaved,
        heads.stride(0),
        count,
        half,
        *blocks,
        num_warps=warps,
    )
