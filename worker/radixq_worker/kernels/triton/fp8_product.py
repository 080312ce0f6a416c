"""An FP8 product for Hopper, with a scale for each token and each output. Tiles come through the
tensor memory accelerator (TMA), and the bias, activation and residual are fused in."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from radixq_worker.kernels.fp8 import FP8, Fp8Matrix
from radixq_worker.kernels.interface import Activation, Norm
from radixq_worker.kernels.triton.dependent_launch import launched_early, wait_for_inputs
from radixq_worker.kernels.triton.elementwise import nonlinearity
from radixq_worker.kernels.triton.fp8_inputs import round_inputs


class Tile(NamedTuple):
    tokens: int
    outputs: int  # a gate's included
    depth: int
    warps: int
    stages: int
    persistent: bool = False  # one program on each multiprocessor takes tile after tile


# A larger tile reads less from the L2 cache, so we take the first that keeps the GPU busy.
TILES = (
    Tile(tokens=128, outputs=256, depth=128, warps=8, stages=4, persistent=True),
    Tile(tokens=128, outputs=128, depth=128, warps=8, stages=6),
    Tile(tokens=128, outputs=64, depth=128, warps=4, stages=8),
    Tile(tokens=64, outputs=128, depth=128, warps=4, stages=4),
    Tile(tokens=64, outputs=64, depth=256, warps=4, stages=6),
    Tile(tokens=64, outputs=32, depth=256, warps=4, stages=8),
)
FEW_TOKENS_TILE = Tile(tokens=16, outputs=64, depth=256, warps=4, stages=6)
MIN_BUSY_SHARE = 0.7  # of the multiprocessors
TILES_PER_BAND = tl.constexpr(16)


@launched_early
@triton.jit(do_not_specialize=["tokens"])
def _fp8_product(
    inputs: tl.tensor_descriptor,
    weights: tl.tensor_descriptor,
    input_scales_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    out_ptr: tl.tensor,
    tokens: int,
    N: tl.constexpr,
    K: tl.constexpr,
    ACTIVATION: tl.constexpr,
    HALVES: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    PERSISTENT: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    wait_for_inputs()
    WIDTH: tl.constexpr = BLOCK_N // HALVES
    ACROSS: tl.constexpr = (N + WIDTH - 1) // WIDTH
    # Hopper's instruction takes 64 rows from its left side, so fewer tokens go on its right.
    TRANSPOSED: tl.constexpr = BLOCK_M < 64
    first, down = tl.program_id(0), tl.cdiv(tokens, BLOCK_M)
    end, stride = (down * ACROSS, tl.num_programs(0)) if PERSISTENT else (first + 1, 1)
    for tile in tl.range(first, end, stride, flatten=PERSISTENT):
        i, j = tl.swizzle2d(tile // ACROSS, tile % ACROSS, down, ACROSS, TILES_PER_BAND)
        total = tl.zeros((BLOCK_N, BLOCK_M) if TRANSPOSED else (BLOCK_M, BLOCK_N), tl.float32)
        for start in range(0, K, DEPTH):
            x = inputs.load([i * BLOCK_M, start])
            if HALVES == 2:
                w = weights.load([0, j * WIDTH, start]).reshape(BLOCK_N, DEPTH)
            else:
                w = weights.load([j * WIDTH, start])
            total = tl.dot(w, x.T, total) if TRANSPOSED else tl.dot(x, w.T, total)

        m, lanes = i * BLOCK_M + tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_N)
        rows = lanes // WIDTH * N + tl.minimum(j * WIDTH + lanes % WIDTH, N - 1)
        out = total.T if TRANSPOSED else total
        out = out * tl.load(input_scales_ptr + m)[:, None] * tl.load(scales_ptr + rows)[None, :]
        if bias_ptr is not None:
            out += tl.load(bias_ptr + rows)[None, :]
        if HALVES == 2:
            gate, up = out.reshape(BLOCK_M, 2, WIDTH).permute(0, 2, 1).split()
            out = nonlinearity(gate, ACTIVATION) * up
        elif ACTIVATION is not None:
            out = nonlinearity(out, ACTIVATION)
        n = j * WIDTH + tl.arange(0, WIDTH)[None, :]
        target, real = out_ptr + m[:, None].to(tl.int64) * N + n, (m[:, None] < tokens) & (n < N)
        if ACCUMULATE:
            out += tl.load(target, mask=real)
        tl.store(target, out, mask=real)


def choose_tile(tokens: int, outputs: int, gated: bool, multiprocessors: int) -> Tile:
    if tokens <= FEW_TOKENS_TILE.tokens and not gated:
        return FEW_TOKENS_TILE
    # A CUDA graph is captured in each of these ranges, so no tile is first compiled while serving.
    tokens = min(max(triton.next_power_of_2(tokens), 64), 2048)
    for tile in TILES:
        programs = tokens // tile.tokens * triton.cdiv(outputs, tile.outputs)
        if programs >= MIN_BUSY_SHARE * multiprocessors:
            break
    return tile


def fused_product(
    x: Tensor,
    weight: Fp8Matrix,
    multiprocessors: int,
    bias: Tensor | None = None,
    norm: Norm | None = None,
    activation: Activation | None = None,
    add_to: Tensor | None = None,
) -> Tensor:
    tokens, (outputs, k) = len(x), weight.packed.shape
    halves = 2 if activation and activation.is_gated else 1
    tile = choose_tile(tokens, outputs, halves == 2, multiprocessors)
    # The TMA would fill a tile's missing rows with zeros, but far slower than it reads padding.
    inputs = round_inputs(x, weight, norm, multiple_of=tile.tokens)
    n, width = outputs // halves, tile.outputs // halves
    codes, block = weight.packed.codes.view(FP8), [width, tile.depth]
    if halves == 2:  # a tile takes the same rows from each half
        codes, block = codes.view(2, n, k), [2, *block]
    out = x.new_empty(tokens, n) if add_to is None else add_to
    tiles = triton.cdiv(tokens, tile.tokens) * triton.cdiv(n, width)
    _fp8_product[(min(tiles, multiprocessors) if tile.persistent else tiles,)](
        TensorDescriptor.from_tensor(inputs.codes, [tile.tokens, tile.depth]),
        TensorDescriptor.from_tensor(codes, block),
        inputs.scales,
        weight.packed.scales,
        bias,
        out,
        tokens,
        N=n,
        K=k,
        ACTIVATION=activation and activation.value,
        HALVES=halves,
        ACCUMULATE=add_to is not None,
        PERSISTENT=tile.persistent,
        BLOCK_M=tile.tokens,
        BLOCK_N=tile.outputs,
        DEPTH=tile.depth,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    return out
