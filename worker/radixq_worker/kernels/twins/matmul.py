"""Linear layers and their neighbours."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from radixq_worker.kernels.interface import Norm

# Weights are widened to float32 this many at a time, so that each piece stays in the CPU's cache.
WIDENED_WEIGHTS = 1 << 20
FEW_ROWS = 64


def rms_norm(x: Tensor, norm: Norm) -> Tensor:
    return torch.rms_norm(x, x.shape[-1:], norm.weight, norm.eps)


def silu_and_mul(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return F.silu(gate).mul_(up)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    norm: Norm | None = None,
    gated: bool = False,
    add_to: Tensor | None = None,
) -> Tensor:
    out = _product(x if norm is None else rms_norm(x, norm), weight)
    if bias is not None:
        out += bias
    if gated:
        out = silu_and_mul(out)
    return out if add_to is None else add_to.add_(out)


def _product(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`, by whichever of PyTorch's routes is fastest for that many rows."""
    if len(x) == 1:
        return torch.mv(weight, x[0])[None]
    if len(x) > 2 and not _multiplies_natively(x.dtype):
        wide, pieces = x.float(), weight.split(max(WIDENED_WEIGHTS // weight.shape[1], 1))
        return torch.cat([_product(wide, piece.float()).to(x.dtype) for piece in pieces], dim=1)
    if len(x) <= FEW_ROWS and x.dtype == torch.float32:
        return (weight @ x.T).T.contiguous()  # the other way round, BLAS repacks all the weights
    return F.linear(x, weight)


@cache
def _multiplies_natively(dtype: torch.dtype) -> bool:
    """Without instructions for it, a 16-bit matmul is about eight times slower than float32's."""
    if dtype == torch.bfloat16:
        return bool(torch.cpu._is_avx512_bf16_supported())
    return dtype == torch.float32
