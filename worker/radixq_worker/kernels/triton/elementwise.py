"""The norm and the activation, for batches too large to fuse them into a matmul."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.interface import Norm


@triton.jit
def _rms_norm(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    out_ptr: tl.tensor,
    eps: float,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * WIDTH
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    x = tl.load(x_ptr + row + columns, mask=inside, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + columns, mask=inside).to(tl.float32)
    tl.store(out_ptr + row + columns, x * tl.rsqrt(tl.sum(x * x) / WIDTH + eps) * weight, inside)


def rms_norm(x: Tensor, norm: Norm) -> Tensor:
    rows, width = x.shape
    out = torch.empty_like(x)
    block = triton.next_power_of_2(width)
    warps = min(max(block // 512, 1), 16)
    _rms_norm[(rows,)](x, norm.weight, out, norm.eps, width, block, num_warps=warps)
    return out


@triton.jit
def _silu_and_mul(
    x_ptr: tl.tensor, out_ptr: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64) * WIDTH
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < WIDTH
    gate = tl.load(x_ptr + 2 * row + columns, mask=inside).to(tl.float32)
    up = tl.load(x_ptr + 2 * row + WIDTH + columns, mask=inside).to(tl.float32)
    tl.store(out_ptr + row + columns, gate * tl.sigmoid(gate) * up, mask=inside)


def silu_and_mul(x: Tensor) -> Tensor:
    rows, width, block = x.shape[0], x.shape[1] // 2, 1024
    out = x.new_empty(rows, width)
    _silu_and_mul[(rows, triton.cdiv(width, block))](x, out, width, block)
    return out
