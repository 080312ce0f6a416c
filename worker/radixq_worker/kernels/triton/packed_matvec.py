"""One row times packed weights, with the same fused operations as for dense weights.

A GPU reads 4-bit weights about as fast as it runs four instructions on each, so this kernel is
written to save instructions. A thread takes 16 bytes from each of several rows, which share its
work on `x`, and applies a scale and a zero once to each row's sum.
"""

import math

import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.interface import Norm
from radixq_worker.kernels.packed import Packed
from radixq_worker.kernels.triton.dependent_launch import launched_early, wait_for_inputs
from radixq_worker.kernels.triton.packed_codes import from_fp8, scales_and_zeros

# Converting an integer to a float is slow, but a small integer's bits already are a float: the
# subnormal that is 2 ** -149 times as large. We scale inputs up to match, and restore the sums.
SCALE_UP = tl.constexpr(2.0**88)
RESTORE = tl.constexpr(2.0 ** (149 - 88))


@triton.jit
def _stacked_rows(lanes: tl.tensor, N: tl.constexpr, GATED: tl.constexpr) -> tl.tensor:
    """Each of a gate's rows is followed by the row that it multiplies."""
    return lanes // 2 + lanes % 2 * N if GATED else lanes


@launched_early
@triton.jit
def _packed_matvec(
    x_ptr: tl.tensor,
    codes_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    norm_ptr: tl.tensor,
    out_ptr: tl.tensor,
    eps: float,
    N: tl.constexpr,
    K: tl.constexpr,
    BITS: tl.constexpr,
    GROUP: tl.constexpr,
    GATED: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    ROWS: tl.constexpr,
    THREADS: tl.constexpr,
) -> None:
    wait_for_inputs()
    STEP: tl.constexpr = 128 // BITS  # the weights in 16 bytes
    WORDS: tl.constexpr = 8 if BITS == 4 else 16
    OUTPUTS: tl.constexpr = ROWS // 2 if GATED else ROWS
    first = tl.program_id(0) * OUTPUTS
    # Loads are flat, and then reshaped to `[ROWS, THREADS]`. Given both axes, Triton 3.6 would
    # spread threads over the rows, and move every weight through shared memory to undo that.
    cells = tl.arange(0, ROWS * THREADS)
    rows = first + _stacked_rows(cells // THREADS, N, GATED)
    codes_ptr += rows[:, None] * (K // STEP * WORDS) + tl.arange(0, WORDS)[None, :]
    scales_ptr += rows * ((K + GROUP - 1) // GROUP)

    total = tl.zeros((ROWS, THREADS), tl.float32)
    squares = tl.zeros((THREADS, 8), tl.float32)
    for start in range(0, K // STEP, THREADS):
        # Threads beyond the row's end take its last weights again, and inputs of 0.
        steps = tl.minimum(start + cells % THREADS, K // STEP - 1)
        codes = tl.load(codes_ptr + steps[:, None] * WORDS).reshape(ROWS, THREADS, WORDS)
        scales = tl.load(scales_ptr + steps // (GROUP // STEP)).reshape(ROWS, THREADS)
        # Without this, the assembler puts off each row's loads to save registers, and a thread
        # waits for memory once for each row.
        tl.debug_barrier()
        if BITS == 8:
            parts = tl.split(from_fp8(codes).reshape(ROWS, THREADS, 2, 8).permute(0, 1, 3, 2))

        sums = tl.zeros((ROWS, THREADS, 8), tl.float32)
        x_sums = tl.zeros((THREADS, 8), tl.float32)
        own = start + tl.arange(0, THREADS)[:, None]
        for part in tl.static_range(STEP // 8):
            k = own * STEP + part * 8 + tl.arange(0, 8)[None, :]
            x = tl.load(x_ptr + k, own < K // STEP, other=0.0).to(tl.float32)
            if norm_ptr is not None:
                squares += x * x
                x *= tl.load(norm_ptr + k, own < K // STEP, other=0.0).to(tl.float32)
            if BITS == 4:
                x_sums += x
                x *= SCALE_UP / 16**part
                weights = (codes.to(tl.int32) & (15 << 4 * part)).to(tl.float32, bitcast=True)
            else:
                weights = parts[part]
            sums += x[None, :, :] * weights

        products = tl.sum(sums, axis=2)
        if BITS == 4:
            scales, zeros = scales_and_zeros(scales)
            x_sum = tl.sum(x_sums, axis=1) * SCALE_UP
            products -= x_sum[None, :] * zeros.to(tl.float32, bitcast=True)
        total += products * scales

    out = tl.sum(total, axis=1) * (RESTORE if BITS == 4 else 1.0)
    if norm_ptr is not None:
        out *= tl.rsqrt(tl.sum(tl.sum(squares, axis=1)) / K + eps)
    if bias_ptr is not None:
        out += tl.load(bias_ptr + first + _stacked_rows(tl.arange(0, ROWS), N, GATED))
    if GATED:
        gate, up = tl.split(out.reshape(OUTPUTS, 2))
        out = gate * tl.sigmoid(gate) * up
    out_ptr += first + tl.arange(0, OUTPUTS)
    if ACCUMULATE:
        out += tl.load(out_ptr)
    tl.store(out_ptr, out)


def _tile(rows: int, steps: int) -> tuple[int, int]:
    """Rows and warps. Few rows need more warps to fill the GPU, but short rows cannot use them."""
    return 8, min(2 if rows > 4096 else 4, triton.next_power_of_2(triton.cdiv(steps, 32)))


def one_row(
    x: Tensor,
    weight: Packed,
    bias: Tensor | None,
    norm: Norm | None,
    gated: bool,
    add_to: Tensor | None,
) -> Tensor:
    stacked, k = weight.shape
    n = stacked // 2 if gated else stacked
    out = x.new_empty(1, n) if add_to is None else add_to
    norm_weight, eps = norm[:2] if norm else (None, 0.0)
    rows, warps = _tile(stacked, k * weight.bits // 128)
    rows = math.gcd(rows, stacked)
    _packed_matvec[(stacked // rows,)](
        x,
        weight.codes,
        weight.scales,
        bias,
        norm_weight,
        out,
        eps,
        N=n,
        K=k,
        BITS=weight.bits,
        GROUP=weight.group_size,
        GATED=gated,
        ACCUMULATE=add_to is not None,
        ROWS=rows,
        THREADS=32 * warps,
        num_warps=warps,
    )
    return out
