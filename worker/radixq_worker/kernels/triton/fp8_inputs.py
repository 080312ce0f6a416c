"""Rounding a product's inputs to FP8, in the same pass as the norm before it."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.fp8 import FP8, FP8_MAX, MIN_SCALE, Fp8Matrix
from radixq_worker.kernels.interface import Norm
from radixq_worker.kernels.triton.dependent_launch import launched_early, wait_for_inputs
from radixq_worker.kernels.triton.elementwise import normalised, warps_for_row

_MAX = tl.constexpr(FP8_MAX)
_MIN_SCALE = tl.constexpr(MIN_SCALE)


class Rounded(NamedTuple):
    """Any rows after the tokens are padding, and hold anything."""

    codes: Tensor  # [rows, inputs] in FP8
    scales: Tensor  # [groups, rows] in float32


@launched_early
@triton.jit(do_not_specialize=["rows"])
def _round_inputs(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    codes_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    static_scale: float,
    eps: float,
    rows: int,
    STATIC: tl.constexpr,
    CENTRED: tl.constexpr,
    WIDTH: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    wait_for_inputs()
    token, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = columns < WIDTH
    x = tl.load(x_ptr + token * WIDTH + columns, mask=inside, other=0.0).to(tl.float32)
    if weight_ptr is not None:
        x = tl.where(inside, normalised(x, weight_ptr, bias_ptr, eps, CENTRED, WIDTH), 0.0)
    x, groups = x.reshape(BLOCK // GROUP, GROUP), tl.arange(0, BLOCK // GROUP)
    if STATIC:
        scales = tl.full(groups.shape, static_scale, tl.float32)
    else:
        scales = tl.maximum(tl.max(tl.abs(x), axis=1) * (1 / _MAX), _MIN_SCALE)
    scaled = (x * tl.div_rn(1.0, scales)[:, None]).reshape(BLOCK)
    tl.store(codes_ptr + token * WIDTH + columns, scaled, mask=inside)  # which saturates
    tl.store(scales_ptr + groups * rows + token, scales, mask=groups * GROUP < WIDTH)


def round_inputs(
    x: Tensor, weight: Fp8Matrix, norm: Norm | None = None, multiple_of: int = 1
) -> Rounded:
    """The tokens as that weight takes them, padded to a multiple of some number of rows."""
    tokens, width = x.shape
    rows, block = tokens + -tokens % multiple_of, triton.next_power_of_2(width)
    codes = x.new_empty(rows, width, dtype=FP8)
    scales = x.new_empty(weight.packed.scales.shape[1], rows, dtype=torch.float32)
    norm_weight, eps, centred, norm_bias = norm or (None, 0.0, False, None)
    _round_inputs[(tokens,)](
        x,
        norm_weight,
        norm_bias,
        codes,
        scales,
        weight.input_scale or 0.0,
        eps,
        rows,
        STATIC=weight.input_scale is not None,
        CENTRED=centred,
        WIDTH=width,
        GROUP=weight.packed.group_size if weight.has_groups else block,
        BLOCK=block,
        num_warps=warps_for_row(block),
    )
    return Rounded(codes, scales)
