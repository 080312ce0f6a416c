"""Norms and activations, on float32 rows that are padded to whole vectors."""

import math

import torch
from torch import Tensor

from radixq_worker.kernels.interface import Activation, Norm
from radixq_worker.kernels.numba.compilation import compiled, inlined, kernel
from radixq_worker.kernels.numba.pointers import Pointer, on_stack
from radixq_worker.kernels.numba.tensors import handle, read, read_row, write_row
from radixq_worker.kernels.numba.threads import Threads, parallel
from radixq_worker.kernels.numba.vectors import (
    WIDTH,
    Vector,
    exp,
    lane_numbers,
    load,
    multiply_add,
    padded,
    sigmoid,
    splat,
    store,
    total,
    where_less,
)

NormArguments = tuple[int, int, float, bool]  # the weight's and the bias's handles, eps, centred

NO_ACTIVATION, _SILU, _GELU, _GELU_TANH = range(4)
FUNCTIONS = {
    None: NO_ACTIVATION,
    Activation.SWIGLU: _SILU,
    Activation.GEGLU: _GELU_TANH,
    Activation.GELU: _GELU,
    Activation.GELU_TANH: _GELU_TANH,
}


def norm_arguments(norm: Norm | None) -> NormArguments:
    if norm is None:
        return 0, 0, 0.0, False
    return handle(norm.weight), handle(norm.bias), norm.eps, norm.centred


def normalise(threads: Threads, x: Tensor, norm: Norm) -> Tensor:
    x, width = x.contiguous(), x.shape[-1]
    out = torch.empty_like(x)
    rows, weight_rows = x.numel() // width, norm.weight.numel() // width
    _normalise(
        threads.board, handle(x), handle(out), rows, width, weight_rows, *norm_arguments(norm)
    )
    return out


@compiled
def normalise_row(row: Pointer, width: int, norm: NormArguments, weight_row: int) -> None:
    weight, bias, eps, centred = norm
    sums = squares = splat(0)
    for i in range(0, width if centred else 0, WIDTH):
        sums = sums + load(row + i)
    mean = total(sums) / width
    for i in range(0, width, WIDTH):
        deviation = where_less(lane_numbers(), width - i, load(row + i) - mean, 0)
        squares = multiply_add(deviation, deviation, squares)
    scale = 1 / math.sqrt(total(squares) / width + eps)
    for i in range(0, width, WIDTH):
        x = (load(row + i) - mean) * scale * read(weight, weight_row * width + i, width - i)
        store(row + i, x + read(bias, weight_row * width + i, width - i) if bias else x)


@inlined
def activated(x: Vector, function: int) -> Vector:
    if function == _SILU:
        return x * sigmoid(x)
    if function == _GELU_TANH:
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return x * _normal_cdf(x) if function == _GELU else x


@inlined
def _normal_cdf(x: Vector) -> Vector:
    """Abramowitz and Stegun's formula 26.2.17, whose error is below 1e-7."""
    t, series = 1 / (1 + 0.2316419 * where_less(x, 0, 0 - x, x)), splat(0)
    for coefficient in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530):
        series = (series + coefficient) * t
    tail = series * exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return where_less(x, 0, tail, 1 - tail)


@parallel
def _normalise_rows(
    start: int, stop: int, x: int, out: int, width: int, weight_rows: int, norm: NormArguments
) -> None:
    row = on_stack(padded(width))
    for index in range(start, stop):
        read_row(x, index, width, row)
        normalise_row(row, width, norm, index % weight_rows)
        write_row(out, index, width, row)


@kernel
def _normalise(
    board: int,
    x: int,
    out: int,
    rows: int,
    width: int,
    weight_rows: int,
    weight: int,
    bias: int,
    eps: float,
    centred: bool,
) -> None:
    _normalise_rows(board, rows, (x, out, width, weight_rows, (weight, bias, eps, centred)))
