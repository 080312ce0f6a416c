"""One pass of a picture's resize."""

import torch
from torch import Tensor

from radixq_worker.kernels.resampling import FRACTION_BITS


def resample(lines: Tensor, taps: Tensor) -> Tensor:
    starts, *weights = taps
    total = taps.new_full((len(lines), len(starts), lines.shape[2]), 1 << (FRACTION_BITS - 1))
    for tap, weight in enumerate(weights):
        total += lines[:, (starts + tap).clamp(max=lines.shape[1] - 1)] * weight[:, None]
    return (total >> FRACTION_BITS).clamp(0, 255).to(torch.uint8)
