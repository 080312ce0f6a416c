"""A vision tower's attention. Neighbouring spans of one length make a batch."""

import math
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from radixq_worker.kernels.interface import Rotation, Spans
from radixq_worker.kernels.pytorch.rope import rotated


def patch_attention(qkv: Tensor, rotation: Rotation | None, spans: Spans) -> Tensor:
    if rotation:
        qk = qkv[:, :2].flatten(1, 2)
        qk.copy_(rotated(qk, rotation))
    shapes = [(len(list(same)), length) for length, same in groupby(spans.lengths)]
    attended = [
        F.scaled_dot_product_attention(*batch.unflatten(0, shape).permute(2, 0, 3, 1, 4))
        for batch, shape in zip(qkv.split([*map(math.prod, shapes)]), shapes, strict=True)
    ]
    return torch.cat([each.transpose(1, 2).flatten(2).flatten(0, 1) for each in attended])
