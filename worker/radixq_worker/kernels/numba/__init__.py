"""The kernels on a CPU. Numba compiles the ones that take the time, and PyTorch's do the rest."""

from collections.abc import Sequence

import torch
from torch import Tensor

from radixq_worker.kernels import pytorch
from radixq_worker.kernels.delta_net import DeltaInputs, DeltaState, DeltaWeights
from radixq_worker.kernels.fp8 import FP8
from radixq_worker.kernels.interface import (
    Activation,
    AttentionParams,
    Branches,
    Experts,
    ForwardBatch,
    KVCache,
    Norm,
    Rotation,
    Routes,
    Spans,
)
from radixq_worker.kernels.numba import delta_net, elementwise, paged_attention, rope, sampling
from radixq_worker.kernels.numba.matmul import Matmul
from radixq_worker.kernels.numba.patch_attention import patch_attention
from radixq_worker.kernels.numba.threads import Threads


class NumbaKernels:
    """It owns threads and scratch memory, so only one thread at a time may call it."""

    accept_drafts = staticmethod(pytorch.accept_drafts)
    activate = staticmethod(pytorch.activate)
    add_lora = staticmethod(pytorch.add_lora)
    add_lora_by_head = staticmethod(pytorch.add_lora_by_head)
    apply_token_bitmask = staticmethod(pytorch.apply_token_bitmask)
    fp8_linear = staticmethod(pytorch.fp8_linear)
    gate_heads = staticmethod(pytorch.gate_heads)
    has_fp8 = staticmethod(pytorch.has_fp8)
    pack_slots = staticmethod(pytorch.pack_slots)
    unpack_slots = staticmethod(pytorch.unpack_slots)
    packed_linear = staticmethod(pytorch.packed_linear)
    resample = staticmethod(pytorch.resample)
    route = staticmethod(pytorch.route)
    shift_features = staticmethod(pytorch.shift_features)
    store_latents = staticmethod(pytorch.store_latents)
    soft_cap = staticmethod(pytorch.soft_cap)
    top_logprobs = staticmethod(pytorch.top_logprobs)

    def __init__(self, threads: int) -> None:
        self._threads = Threads(threads)
        self._matmul = Matmul(self._threads)

    def normalise(self, x: Tensor, norm: Norm) -> Tensor:
        return elementwise.normalise(self._threads, x, norm)

    def add_normalised(
        self,
        x: Tensor,
        update: Tensor | Branches,
        norm: Norm,
        *,
        scale: Tensor | None = None,
        next_norms: Sequence[Norm] = (),
    ) -> Sequence[Tensor]:
        return pytorch.add_normalised(
            x, update, norm, scale=scale, next_norms=next_norms, normalise=self.normalise
        )

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        if weight.dim() == 2:
            return pytorch.linear(x, weight, bias, norm=norm, activation=activation, add_to=add_to)
        return self._matmul(x, weight, bias, norm, activation, add_to)

    def fused_moe(
        self,
        x: Tensor,
        routes: Routes,
        experts: Experts,
        *,
        norm: Norm | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        return pytorch.fused_moe(x, routes, experts, norm=norm, add_to=add_to, linear=self.linear)

    def rope_and_store(
        self,
        qkv: Tensor,
        rotation: Rotation | None,
        cache: KVCache | None,
        batch: ForwardBatch,
        norms: tuple[Norm, ...] | None = None,
        keys_as_values: bool = False,
    ) -> Tensor:
        has_plain_values = not keys_as_values and len(norms or ()) < 3
        if cache and cache.keys.dtype != FP8 and has_plain_values:
            return rope.rope_and_store(self._threads, qkv, rotation, cache, batch, norms)
        return pytorch.rope_and_store(qkv, rotation, cache, batch, norms, keys_as_values)

    def attention(
        self, queries: Tensor, cache: KVCache, batch: ForwardBatch, params: AttentionParams
    ) -> Tensor:
        ahead = batch.last_visible if params.bidirectional else None
        sees_ahead = ahead is not None and (ahead > batch.positions).any()
        if cache.keys.dtype == FP8 or params.sinks is not None or params.latent or sees_ahead:
            return pytorch.attention(queries, cache, batch, params)
        return paged_attention.attention(self._threads, queries, cache, batch, params)

    def patch_attention(self, qkv: Tensor, rotation: Rotation | None, spans: Spans) -> Tensor:
        if rotation or qkv.dtype != torch.float32:
            return pytorch.patch_attention(qkv, rotation, spans)
        return patch_attention(self._threads, qkv, spans)

    def gated_delta_net(
        self, inputs: DeltaInputs, weights: DeltaWeights, state: DeltaState, batch: ForwardBatch
    ) -> Tensor:
        return delta_net.gated_delta_net(self._threads, inputs, weights, state, batch)

    def sample(self, logits: Tensor, options: Tensor, noise_keys: Tensor) -> Tensor:
        return sampling.sample(self._threads, logits, options, noise_keys)
