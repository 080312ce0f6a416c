"""FP8 (e4m3) weights, each multiplied by the scale of its tensor, its row or its block."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from radixq_worker.models.quantised.linear import Repacked, Shapes, scales_in

# Despite its name, the second multiplies too.
_SCALES = ("weight_scale", "weight_scale_inv")
# For engines that also round activations to FP8. Here they keep the model's type.
_ACTIVATION_SCALES = ("input_scale", "activation_scale")


@dataclass(frozen=True)
class Fp8:
    # The outputs and the inputs that share a scale. None stands for all.
    block_rows: int | None = None
    group_size: int | None = None
    bits = 8
    reorders = False
    optional = (*_SCALES, *_ACTIVATION_SCALES)

    def shapes(self, outputs: int, inputs: int) -> Shapes:
        return {"weight": (outputs, inputs)}

    def repack(self, stored: Mapping[str, Tensor]) -> Repacked:
        """Each row gets scales of its own, so that projections stack wherever their blocks end."""
        weight, names = stored["weight"], [name for name in _SCALES if name in stored]
        if weight.dtype != torch.float8_e4m3fn:
            raise ValueError(f"weight is {weight.dtype}, not torch.float8_e4m3fn")
        if len(names) != 1:
            raise ValueError(f"weight must have either a {' or a '.join(_SCALES)}")
        (outputs, inputs), scales = weight.shape, torch.atleast_2d(scales_in(stored, names[0]))
        rows, group = self.block_rows or outputs, self.group_size or inputs
        implied = [-(-outputs // rows), -(-inputs // group)]
        if list(scales.shape) != implied:
            raise ValueError(
                f"{names[0]} has the shape {list(stored[names[0]].shape)}, but the config "
                f"implies {implied}"
            )
        return Repacked(weight.view(torch.uint8), scales.repeat_interleave(rows, 0)[:outputs])
