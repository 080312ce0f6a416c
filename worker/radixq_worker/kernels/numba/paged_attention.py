"""Attention over the paged KV cache, for a batch's decodes and then its chunks."""

import torch
from torch import Tensor

from radixq_worker.kernels.interface import AttentionParams, ForwardBatch, KVCache
from radixq_worker.kernels.numba.attention_blocks import Attention
from radixq_worker.kernels.numba.compilation import kernel
from radixq_worker.kernels.numba.decode_attention import attend_decodes
from radixq_worker.kernels.numba.pointers import ints_at
from radixq_worker.kernels.numba.prefill_attention import attend_chunks, count_tasks
from radixq_worker.kernels.numba.tensors import handle
from radixq_worker.kernels.numba.threads import Threads


def attention(
    threads: Threads, queries: Tensor, cache: KVCache, batch: ForwardBatch, params: AttentionParams
) -> Tensor:
    queries, (_, heads, dim), context = (
        queries.contiguous(),
        queries.shape,
        batch.slot_table.shape[1],
    )
    out = torch.empty_like(queries)
    _attention(
        threads.board,
        handle(queries),
        handle(cache.keys),
        handle(cache.values),
        handle(out),
        heads,
        cache.keys.shape[1],
        dim,
        params.scale,
        params.window or context,
        params.cap or 0.0,
        batch.positions.data_ptr(),
        batch.rows.data_ptr(),
        batch.slot_table.data_ptr(),
        context,
        batch.chunk_starts.data_ptr(),
        batch.chunk_starts.numel() - 1,
    )
    return out


@kernel
def _attention(
    board: int,
    queries: int,
    keys: int,
    values: int,
    out: int,
    heads: int,
    kv_heads: int,
    dim: int,
    scale: float,
    window: int,
    cap: float,
    positions: int,
    rows: int,
    slot_table: int,
    context: int,
    chunk_starts: int,
    chunks: int,
) -> None:
    places = ints_at(positions), ints_at(rows), ints_at(slot_table), context
    call = Attention(queries, keys, values, out, heads, kv_heads, dim, scale, window, cap, *places)
    starts, tasks = ints_at(chunk_starts), 0
    attend_decodes(board, starts[0] * heads, (call,))
    for chunk in range(chunks):
        tasks += count_tasks(call, starts, chunk)
    attend_chunks(board, tasks, (call, starts))
