"""Linear layers."""

import torch
import torch.nn.functional as F
from torch import Tensor

from radixq_worker.kernels.interface import Activation, Norm
from radixq_worker.kernels.pytorch.elementwise import activate, normalise

FEW_ROWS = 64
# Weights are widened to float32 this many at a time, so that each piece stays in the CPU's cache.
WIDENED_WEIGHTS = 1 << 19


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    norm: Norm | None = None,
    activation: Activation | None = None,
    add_to: Tensor | None = None,
) -> Tensor:
    out = _product(x if norm is None else normalise(x, norm), weight)
    if bias is not None:
        out += bias
    if activation:
        out = activate(out, activation)
    return out if add_to is None else add_to.add_(out)


def multiplies_natively(dtype: torch.dtype) -> bool:
    """Without instructions for it, a 16-bit matmul is about eight times slower than float32's."""
    return dtype == torch.bfloat16 and bool(torch.cpu._is_avx512_bf16_supported())


def _product(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`, by whichever of PyTorch's routes is fastest for that many rows."""
    if multiplies_natively(x.dtype):
        return F.linear(x, weight)
    if len(x) == 1:
        return torch.mv(weight, x[0])[None]
    if x.dtype == torch.float32:
        return torch.mm(x, weight.T, out=_output_for(x, weight)).contiguous()
    if len(x) == 2:
        return F.linear(x, weight)

    wide, pieces = x.float(), weight.chunk(-(-weight.numel() // WIDENED_WEIGHTS))
    out, scratch = _output_for(wide, weight), wide.new_empty(pieces[0].shape)
    for piece, columns in zip(pieces, out.split(len(scratch), dim=1), strict=True):
        torch.mm(wide, scratch[: len(piece)].copy_(piece).T, out=columns)
    return out.to(x.dtype, memory_format=torch.contiguous_format)


def _output_for(x: Tensor, weight: Tensor) -> Tensor:
    """For few rows the output is column-major, so that BLAS need not repack the weights."""
    if len(x) <= FEW_ROWS:
        return x.new_empty(len(weight), len(x)).T
    return x.new_empty(len(x), len(weight))
