"""Linear layers with packed weights. A few rows are bound by reading the weights, which are
unpacked in registers on their way to the tensor cores. For many rows, cuBLAS is fast enough to pay
for unpacking the matrix into memory first."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.target_info import cuda_capability_geq

from radixq_worker.kernels.interface import Activation, Norm
from radixq_worker.kernels.packed import Packed
from radixq_worker.kernels.triton.elementwise import activate, nonlinearity, normalise
from radixq_worker.kernels.triton.matmul import linear
from radixq_worker.kernels.triton.packed_codes import read_tile, tile_options, transposed_product
from radixq_worker.kernels.triton.packed_matvec import one_row


class Tile(NamedTuple):
    tokens: int  # at most
    outputs: int
    warps: int
    stages: int
    programs: int  # split-K aims at this many


TILE = Tile(tokens=64, outputs=64, warps=4, stages=3, programs=512)
# Unpacking 4 bits is slow, so these do it once for a batch. Only Hopper has room for the second.
WIDE_TILE = Tile(tokens=128, outputs=64, warps=4, stages=3, programs=200)
WIDEST_TILE = Tile(tokens=256, outputs=128, warps=8, stages=3, programs=128)
MAX_PACKED_ROWS = 256


def packed_linear(
    x: Tensor,
    weight: Packed,
    bias: Tensor | None = None,
    *,
    norm: Norm | None = None,
    activation: Activation | None = None,
    add_to: Tensor | None = None,
) -> Tensor:
    if len(x) > MAX_PACKED_ROWS:
        dense = unpack(weight, x.dtype)
        return linear(x, dense, bias, norm=norm, activation=activation, add_to=add_to)
    if norm is not None and not (len(x) == 1 and norm.is_rms):
        x, norm = normalise(x, norm), None
    if len(x) > 1:
        return _few_rows(x, weight, bias, activation, add_to)
    if activation in (None, Activation.SWIGLU):
        return one_row(x, weight, bias, norm, activation is not None, add_to)
    out = activate(one_row(x, weight, bias, norm, False, None), activation)
    return out if add_to is None else add_to.add_(out)


@triton.jit(do_not_specialize=["tokens"])
def _packed_product(
    x_ptr: tl.tensor,
    codes_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    splits_ptr: tl.tensor,
    tokens: int,
    N: tl.constexpr,
    K: tl.constexpr,
    BITS: tl.constexpr,
    GROUP: tl.constexpr,
    DEPTH: tl.constexpr,
    SPLITS: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    STEPS: tl.constexpr = K // DEPTH // SPLITS
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    n, split = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N), tl.program_id(2)
    inputs, rows = x_ptr + tl.minimum(m, tokens - 1) * K, tl.minimum(n, N - 1)
    total = transposed_product(
        inputs, codes_ptr, scales_ptr, rows, split * STEPS, STEPS, K, BITS, GROUP, DEPTH
    )
    splits_ptr += (m[None, :] * SPLITS + split) * N + n[:, None]
    tl.store(splits_ptr, total, mask=(m[None, :] < tokens) & (n[:, None] < N))


@triton.jit
def _add_splits(
    splits_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    columns: tl.tensor,
    N: tl.constexpr,
    SPLITS: tl.constexpr,
) -> tl.tensor:
    total = tl.zeros(columns.shape, tl.float32)
    for split in tl.static_range(SPLITS):
        total += tl.load(splits_ptr + split * N + columns, mask=columns < N, other=0.0)
    if bias_ptr is not None:
        total += tl.load(bias_ptr + columns, mask=columns < N, other=0.0)
    return total


@triton.jit
def _finish_product(
    splits_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    out_ptr: tl.tensor,
    N: tl.constexpr,
    WIDTH: tl.constexpr,
    SPLITS: tl.constexpr,
    ACTIVATION: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    token, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    splits_ptr += token * SPLITS * N
    out = _add_splits(splits_ptr, bias_ptr, columns, N, SPLITS)
    if ACTIVATION is not None:
        out = nonlinearity(out, ACTIVATION)
    if WIDTH < N:
        out *= _add_splits(splits_ptr, bias_ptr, WIDTH + columns, N, SPLITS)
    out_ptr += token * WIDTH + columns
    if ACCUMULATE:
        out += tl.load(out_ptr, mask=columns < WIDTH, other=0.0)
    tl.store(out_ptr, out, mask=columns < WIDTH)


def _tile(x: Tensor, bits: int) -> Tile:
    if len(x) <= TILE.tokens or bits == 8 or x.itemsize > 2:
        return TILE
    is_hopper = cuda_capability_geq(9) and not cuda_capability_geq(10)
    return WIDEST_TILE if len(x) > WIDE_TILE.tokens and is_hopper else WIDE_TILE


def _few_rows(
    x: Tensor,
    weight: Packed,
    bias: Tensor | None,
    activation: Activation | None,
    add_to: Tensor | None,
) -> Tensor:
    """If the tiles are too few to fill the GPU, use split-K, and add the splits in order."""
    tokens, (n, k), tile = len(x), weight.shape, _tile(x, weight.bits)
    options = tile_options(weight, 256 // x.element_size())
    block_m = min(max(triton.next_power_of_2(tokens), 16), tile.tokens)
    blocks, steps = triton.cdiv(n, tile.outputs), k // options["DEPTH"]
    count = max(p for p in range(1, 9) if steps % p == 0 and (p - 1) * blocks < tile.programs)
    splits = x.new_empty(tokens, count, n, dtype=torch.float32)
    _packed_product[(triton.cdiv(tokens, block_m), blocks, count)](
        x,
        weight.codes,
        weight.scales,
        splits,
        tokens,
        N=n,
        SPLITS=count,
        BLOCK_M=block_m,
        BLOCK_N=tile.outputs,
        num_warps=tile.warps,
        num_stages=tile.stages,
        **options,
    )
    width = n // 2 if activation and activation.is_gated else n
    out = x.new_empty(tokens, width) if add_to is None else add_to
    _finish_product[(tokens, triton.cdiv(width, 512))](
        splits, bias, out, n, width, count, activation and activation.value, add_to is not None, 512
    )
    return out


@triton.jit
def _unpack(
    codes_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    out_ptr: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    BITS: tl.constexpr,
    GROUP: tl.constexpr,
    DEPTH: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    start, n = tl.program_id(0) * DEPTH, tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    values, scales = read_tile(
        codes_ptr, scales_ptr, tl.minimum(n, N - 1), start, tl.float32, K, BITS, GROUP, DEPTH
    )
    out_ptr += n[:, None] * K + start + tl.arange(0, DEPTH)[None, :]
    tl.store(out_ptr, values * scales, mask=n[:, None] < N)


def unpack(weight: Packed, dtype: torch.dtype) -> Tensor:
    (n, k), options = weight.shape, tile_options(weight, 128)
    out, block_n = weight.codes.new_empty(n, k, dtype=dtype), 4096 // options["DEPTH"]
    _unpack[(k // options["DEPTH"], triton.cdiv(n, block_n))](
        weight.codes, weight.scales, out, N=n, BLOCK_N=block_n, **options
    )
    return out
