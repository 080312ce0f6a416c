"""`--quantization fp8`: rounding a model's projections as they are loaded, one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_worker.kernels.fp8 import dynamic_scales, to_fp8
from radixq_worker.models.loading.weights import FLOAT_TYPES
from radixq_worker.models.quantised.fp8 import Fp8, InputScaling
from radixq_worker.models.quantised.packed_linear import Repacked
from radixq_worker.models.quantised.scheme import Scheme


@dataclass(frozen=True)
class Fp8OnLoad(Fp8):
    optional = ()

    def repack(self, stored: Mapping[str, Tensor]) -> Repacked:
        weight = stored["weight"]
        if weight.dtype not in FLOAT_TYPES:
            raise ValueError(
                f"weight is {weight.dtype}, but the config does not say that it is quantised"
            )
        scales = dynamic_scales(weight)
        return Repacked(to_fp8(weight / scales).view(torch.uint8), scales)


# A scale for each output and for each token, which needs no calibration.
FP8_ON_LOAD = Scheme(Fp8OnLoad(block_rows=1, inputs=InputScaling.DYNAMIC), lambda _: True)


def in_fp8(stored: Scheme | None) -> Scheme:
    """The scheme for a model whose files have that one. A model in FP8 is served as it is."""
    if stored and not isinstance(stored.format, Fp8):
        raise CommandError(
            "--quantization fp8 rounds 16-bit weights, but this model is already quantised in "
            "another format. Leave the flag out."
        )
    return stored or FP8_ON_LOAD
