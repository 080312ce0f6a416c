"""Linear layers in which every output is one running sum over the inputs, from first to last.

The tensor cores take 16 inputs at a time whatever the tile, so the tile can suit the batch without
changing a bit. cuBLAS also splits the inputs among programs, in a way that depends on the batch.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from radixq_worker.kernels.interface import Activation, Norm
from radixq_worker.kernels.triton.elementwise import nonlinearity, normalise


class Tile(NamedTuple):
    tokens: int
    outputs: int  # a gate's included
    depth: int
    warps: int
    stages: int

    def fitted(self, shared_memory: int) -> "Tile":
        stage_bytes = 2 * (self.tokens + self.outputs) * self.depth
        return self._replace(stages=min(self.stages, shared_memory // stage_bytes))


# From the largest to the smallest, as timed on an H200.
TILES = (
    Tile(tokens=128, outputs=256, depth=64, warps=8, stages=4),
    Tile(tokens=128, outputs=128, depth=64, warps=8, stages=6),
    Tile(tokens=128, outputs=64, depth=64, warps=4, stages=8),
    Tile(tokens=64, outputs=128, depth=64, warps=4, stages=4),
    Tile(tokens=64, outputs=64, depth=128, warps=4, stages=6),
    Tile(tokens=32, outputs=64, depth=128, warps=4, stages=4),
    Tile(tokens=16, outputs=64, depth=128, warps=4, stages=5),
)
TILES_PER_BAND = tl.constexpr(16)  # programs that run together share their inputs in the L2 cache


# If the compiler knew that the loop runs only once, it could begin the sum with the bias. So the
# number of inputs is no compile-time constant.
@triton.jit(do_not_specialize=["tokens"])
def _ordered_product(
    x: tl.tensor_descriptor,
    weight: tl.tensor_descriptor,
    bias_ptr: tl.tensor,
    out_ptr: tl.tensor,
    tokens: int,
    outputs: int,
    inputs: int,
    ACTIVATION: tl.constexpr,
    GATED: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    WIDTH: tl.constexpr = BLOCK_N // 2 if GATED else BLOCK_N
    # With 64 or more rows on its left, every product compiles to the same kind of instruction.
    SWAPPED: tl.constexpr = BLOCK_M < 64
    tile, down, across = tl.program_id(0), tl.cdiv(tokens, BLOCK_M), tl.cdiv(outputs, WIDTH)
    i, j = tl.swizzle2d(tile // across, tile % across, down, across, TILES_PER_BAND)
    # Reading past the last token is slow, so the last tile overlaps the one before it instead.
    top, left = tl.maximum(tl.minimum(i * BLOCK_M, tokens - BLOCK_M), 0), j * WIDTH

    total = tl.zeros((BLOCK_N, BLOCK_M) if SWAPPED else (BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, inputs, DEPTH):
        a = x.load([top, k])
        b = weight.load([0, left, k]).reshape(BLOCK_N, DEPTH) if GATED else weight.load([left, k])
        total = tl.dot(b, a.T, total) if SWAPPED else tl.dot(a, b.T, total)

    out = total.T if SWAPPED else total
    if bias_ptr is not None:
        lanes = tl.arange(0, BLOCK_N)[None, :]
        own = left + lanes % WIDTH
        out += tl.load(bias_ptr + lanes // WIDTH * outputs + own, mask=own < outputs, other=0.0)
    if GATED:
        gate, up = out.reshape(BLOCK_M, 2, WIDTH).permute(0, 2, 1).split()
        out = nonlinearity(gate, ACTIVATION) * up
    elif ACTIVATION is not None:
        out = nonlinearity(out, ACTIVATION)
    out = out.to(out_ptr.dtype.element_ty)

    rows, columns = top + tl.arange(0, BLOCK_M)[:, None], left + tl.arange(0, WIDTH)[None, :]
    is_own = (rows >= i * BLOCK_M) & (rows < tokens) & (columns < outputs)
    places = out_ptr + rows.to(tl.int64) * outputs + columns
    if ACCUMULATE:
        out += tl.load(places, mask=is_own)
    tl.store(places, out, mask=is_own)


def choose_tile(tokens: int, outputs: int, multiprocessors: int) -> Tile:
    """The largest tile that gives most multiprocessors work, or else the smallest worth using."""
    # The warm-up has a step in each of these ranges, so it compiles every tile that is chosen.
    tokens = min(max(triton.next_power_of_2(tokens), 16), 2048)
    tiles = [tile for tile in TILES if min(tokens, 64) <= tile.tokens <= tokens]
    for tile in tiles:
        if tokens // tile.tokens * triton.cdiv(outputs, tile.outputs) >= 0.7 * multiprocessors:
            return tile
    return tiles[-1]


def product(
    x: Tensor,
    weight: Tensor,
    tile: Tile,
    bias: Tensor | None = None,
    activation: Activation | None = None,
    add_to: Tensor | None = None,
) -> Tensor:
    """`x` and `weight` have a 16-bit type."""
    (tokens, inputs), gated = x.shape, activation is not None and activation.is_gated
    block = [tile.outputs, tile.depth]
    if gated:  # a tile has the gates of its outputs
        weight, block = weight.view(2, -1, inputs), [2, tile.outputs // 2, tile.depth]
    outputs = weight.shape[-2]
    out = x.new_empty(tokens, outputs) if add_to is None else add_to
    _ordered_product[(triton.cdiv(tokens, tile.tokens) * triton.cdiv(outputs, block[-2]),)](
        TensorDescriptor.from_tensor(x, [tile.tokens, tile.depth]),
        TensorDescriptor.from_tensor(weight, block),
        bias,
        out,
        tokens,
        outputs,
        inputs,
        ACTIVATION=activation and activation.value,
        GATED=gated,
        ACCUMULATE=add_to is not None,
        BLOCK_M=tile.tokens,
        BLOCK_N=tile.outputs,
        DEPTH=tile.depth,
        num_warps=tile.warps,
        num_stages=tile.stages,
        enable_fp_fusion=False,  # or each tile's code might fuse other multiplications and sums
    )
    return out


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    norm: Norm | None = None,
    activation: Activation | None = None,
    add_to: Tensor | None = None,
) -> Tensor:
    gpu = torch.cuda.get_device_properties(x.device)
    tile = choose_tile(len(x), len(weight), gpu.multi_processor_count)
    tile = tile.fitted(gpu.shared_memory_per_block_optin)  # type: ignore[attr-defined]
    return product(normalise(x, norm) if norm else x, weight, tile, bias, activation, add_to)
