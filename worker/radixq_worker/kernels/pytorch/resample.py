"""One pass of a picture's resize."""

import torch
from torch import Tensor

from radixq_worker.kernels.resampling import FRACTION_BITS


def resample(lines: Tensor, taps: Tensor) -> Tensor:
    places = taps[0] + torch.arange(len(taps) - 1, device=taps.device)[:, None]
    total = (lines[:, places.clamp(max=lines.shape[1] - 1)] * taps[1:, :, None]).sum(dim=1)
    return ((total + (1 << FRACTION_BITS - 1)) >> FRACTION_BITS).clamp(0, 255).to(torch.uint8)
