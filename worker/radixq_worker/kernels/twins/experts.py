"""A mixture of experts, as one pair of products for each expert that a token chose."""

import torch
from torch import Tensor

from radixq_worker.kernels.interface import Experts
from radixq_worker.kernels.twins.matmul import linear


def mix_experts(
    x: Tensor, affinities: Tensor, experts: Experts, *, add_to: Tensor | None = None
) -> Tensor:
    chosen = affinities.argsort(dim=-1, descending=True, stable=True)[:, : experts.per_token]
    shares = affinities.float().softmax(-1).gather(1, chosen)
    if experts.renormalise:
        shares /= shares.sum(-1, keepdim=True)
    mixed = torch.zeros_like(x, dtype=torch.float32)
    for expert in chosen.unique().tolist():
        tokens, rank = torch.where(chosen == expert)
        inner = linear(x[tokens], experts.up[expert], activation=experts.activation)
        mixed.index_add_(
            0, tokens, linear(inner, experts.down[expert]) * shares[tokens, rank, None]
        )
    return mixed.to(x.dtype) if add_to is None else add_to.add_(mixed)
