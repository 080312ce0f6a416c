"""Linear layers in FP8, simulated in float32. They are only the reference for the Triton ones."""

import torch
from torch import Tensor

from radixq_worker.kernels.fp8 import Fp8Matrix, dynamic_scales, to_fp8
from radixq_worker.kernels.interface import Activation, Norm
from radixq_worker.kernels.pytorch.elementwise import normalise
from radixq_worker.kernels.pytorch.packed_matmul import packed_linear


def has_fp8() -> bool:
    return False


def fp8_linear(
    x: Tensor,
    weight: Fp8Matrix,
    bias: Tensor | None = None,
    *,
    norm: Norm | None = None,
    activation: Activation | None = None,
    add_to: Tensor | None = None,
) -> Tensor:
    inputs = rounded(x if norm is None else normalise(x, norm), weight).to(x.dtype)
    return packed_linear(inputs, weight.packed, bias, activation=activation, add_to=add_to)


def rounded(x: Tensor, weight: Fp8Matrix) -> Tensor:
    """What the inputs are worth once rounded for that weight, in float32."""
    groups = []
    for group in x.float().split(weight.packed.group_size, dim=1):
        scales = dynamic_scales(group)
        if weight.input_scale is not None:
            scales.fill_(weight.input_scale)
        groups.append(to_fp8(group * scales.reciprocal()).float() * scales)
    return torch.cat(groups, dim=1)
