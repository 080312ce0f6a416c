"""FP8 (e4m3) numbers, and weights whose inputs are rounded to FP8 too (W8A8)."""

from functools import cached_property

import torch
from torch import Tensor

from radixq_worker.kernels.packed import Packed

FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0
MIN_SCALE = 1e-20  # so that a group of zeros has a scale to divide by
BLOCK = 128  # the only size of scale block that tensor cores multiply by


class Fp8Matrix:
    """8-bit `Packed` weights, with one group in each row or with groups of `BLOCK`.

    Each token's inputs are rounded in the same groups. A group's scale is `input_scale` if there
    is one (static scaling), and otherwise maps its largest input to `FP8_MAX` (dynamic scaling).
    """

    def __init__(self, packed: Packed, block_rows: int = 1, input_scale: float | None = None):
        self.packed = packed
        self.block_rows = block_rows  # each run of this many rows has the same scales
        self.input_scale = input_scale

    @property
    def has_groups(self) -> bool:
        return self.packed.scales.shape[1] > 1

    @cached_property
    def scales_by_group(self) -> Tensor:
        """`[groups, outputs]`, for cuBLAS. Like the next, it is copied when first multiplied by."""
        return self.packed.scales.T.contiguous()

    @cached_property
    def scales_by_block(self) -> Tensor:
        """`[groups, outputs / BLOCK]`, column-major."""
        return self.packed.scales[::BLOCK].contiguous().T


def dynamic_scales(x: Tensor) -> Tensor:
    """A float32 scale for each row."""
    return (x.abs().amax(-1, keepdim=True).float() * (1 / FP8_MAX)).clamp_(min=MIN_SCALE)


def to_fp8(x: Tensor) -> Tensor:
    """Round to nearest. Larger numbers than FP8 has saturate, as they do on a GPU."""
    return x.clamp(-FP8_MAX, FP8_MAX).to(FP8)
