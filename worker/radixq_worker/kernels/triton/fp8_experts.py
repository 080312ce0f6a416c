"""The inner loop of an MoE's grouped matmul in FP8. Its rows are gathered, so it has no TMA."""

import triton
import triton.language as tl


@triton.jit
def fp8_sums(
    inputs: tl.tensor,
    input_scales: tl.tensor,
    group_stride: tl.tensor,
    codes_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    rows: tl.tensor,
    GATED: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    GROUP: tl.constexpr,
    DEPTH: tl.constexpr,
    ONE_BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """`[tokens, rows]` products, and those of the rows `N` further on if they are `GATED`.

    With `ONE_BLOCK`, the rows have the same scales, which halves the work between products."""
    GROUPS: tl.constexpr = (K + GROUP - 1) // GROUP
    depth = tl.arange(0, DEPTH)
    inputs = inputs[:, None] + depth[None, :]
    weights = codes_ptr + rows[None, :] * K + depth[:, None]
    scales = scales_ptr + (tl.min(rows) if ONE_BLOCK else rows[None, :]) * GROUPS
    total = tl.zeros((inputs.shape[0], rows.shape[0]), tl.float32)
    up = tl.zeros((inputs.shape[0], rows.shape[0]), tl.float32)
    for start in range(0, K, DEPTH):
        x = tl.load(inputs + start)
        if GROUPS == 1:
            total = tl.dot(x, tl.load(weights + start), total)
            if GATED:
                up = tl.dot(x, tl.load(weights + N * K + start), up)
        else:
            group = start // GROUP
            own = tl.load(input_scales + group * group_stride)[:, None]
            total += tl.dot(x, tl.load(weights + start)) * (own * tl.load(scales + group))
            if GATED:
                factors = own * tl.load(scales + N * GROUPS + group)
                up += tl.dot(x, tl.load(weights + N * K + start)) * factors
    if GROUPS == 1:
        own = tl.load(input_scales)[:, None]
        total *= own * tl.load(scales)
        if GATED:
            up *= own * tl.load(scales + N)
    return total, up
