"""MoE, as two matmuls for each expert that any token chose."""

from collections.abc import Callable

import torch
from torch import Tensor

from radixq_worker.kernels.fp8 import Fp8Matrix
from radixq_worker.kernels.interface import Activation, Experts, ExpertWeights
from radixq_worker.kernels.packed import Packed
from radixq_worker.kernels.pytorch.fp8_matmul import rounded
from radixq_worker.kernels.pytorch.matmul import linear
from radixq_worker.kernels.pytorch.packed_matmul import packed_linear


def fused_moe(
    x: Tensor,
    router_logits: Tensor,
    experts: Experts,
    *,
    add_to: Tensor | None = None,
    linear: Callable[..., Tensor] = linear,
) -> Tensor:
    chosen = router_logits.argsort(dim=-1, descending=True, stable=True)[:, : experts.per_token]
    routing = router_logits.float().softmax(-1).gather(1, chosen)
    if experts.renormalise:
        routing /= routing.sum(-1, keepdim=True)

    def product(x: Tensor, weights: ExpertWeights, expert: int, gate: Activation | None) -> Tensor:
        if isinstance(weights, Fp8Matrix):
            x, weights = rounded(x, weights).to(x.dtype), weights.packed
        if not isinstance(weights, Packed):
            return linear(x, weights[expert], activation=gate)
        size = weights.shape[0] // router_logits.shape[1]
        return packed_linear(x, weights.rows(expert * size, size), activation=gate)

    out = torch.zeros_like(x, dtype=torch.float32)
    for expert in chosen.unique().tolist():
        tokens, rank = torch.where(chosen == expert)
        inner = product(x[tokens], experts.up, expert, experts.activation)
        outer = product(inner, experts.down, expert, None)
        out.index_add_(0, tokens, outer * routing[tokens, rank, None])
    return out.to(x.dtype) if add_to is None else add_to.add_(out)
