"""One pass of a picture's resize."""

import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.resampling import FRACTION_BITS

BLOCK = 512


@triton.jit(do_not_specialize=["lines_ptr", "size", "old", "new", "channels", "num_taps"])
def _resample(
    lines_ptr: tl.tensor,
    taps_ptr: tl.tensor,
    out_ptr: tl.tensor,
    size: int,
    old: int,
    new: int,
    channels: int,
    num_taps: int,
    BITS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    offsets = tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), size - 1)
    line, pixel = offsets // channels // new, offsets // channels % new
    source = lines_ptr + line * old * channels + offsets % channels
    start = tl.load(taps_ptr + pixel)
    total = tl.full((BLOCK,), 1 << (BITS - 1), tl.int32)
    for tap in range(num_taps):
        level = tl.load(source + tl.minimum(start + tap, old - 1) * channels).to(tl.int32)
        total += level * tl.load(taps_ptr + (1 + tap) * new + pixel)
    tl.store(out_ptr + offsets, tl.minimum(tl.maximum(total >> BITS, 0), 255).to(tl.uint8))


def resample(lines: Tensor, taps: Tensor) -> Tensor:
    (count, old, channels), new = lines.shape, taps.shape[1]
    out = lines.new_empty(count, new, channels)
    _resample[(triton.cdiv(out.numel(), BLOCK),)](
        lines, taps, out, out.numel(), old, new, channels, len(taps) - 1, FRACTION_BITS, BLOCK
    )
    return out
