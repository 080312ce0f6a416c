"""Everything between the QKV projection and attention."""

import torch
from torch import Tensor

from radixq_worker.kernels.interface import Batch, KVCache, Norm
from radixq_worker.kernels.twins.matmul import rms_norm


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
    if "rotation" not in batch.memo:
        cos, sin = cos_sin[batch.positions, None].chunk(2, dim=-1)
        batch.memo["rotation"] = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
        batch.memo["slots"] = batch.slots.long()
    (cos, sin), slots = batch.memo["rotation"], batch.memo["slots"]
    qk = torch.addcmul(qk * cos, qk.roll(qk.shape[-1] // 2, -1), sin).to(qkv.dtype)
    cache.keys.index_copy_(0, slots, qk[:, -kv_heads:])
    cache.values.index_copy_(0, slots, values)
    return qk[:, :-kv_heads]
