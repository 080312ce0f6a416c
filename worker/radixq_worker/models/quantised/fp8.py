"""FP8 (e4m3) weights, with a scale for each tensor, row or block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from msgspec import Meta
from torch import Tensor

from radixq_worker.kernels.packed import PACK_GROUP
from radixq_worker.models.quantised.packed_linear import PackedFormat, Repacked, Shapes, scales_in
from radixq_worker.models.quantised.scheme import MethodConfig, Scheme, require

Block = tuple[Annotated[int, Meta(gt=0)], Annotated[int, Meta(gt=0, multiple_of=PACK_GROUP)]]

# Despite its name, `weight_scale_inv` is a multiplier too.
_SCALES = ("weight_scale", "weight_scale_inv")
# These are for engines that also quantise activations. Ours keep the model's type.
_ACTIVATION_SCALES = ("input_scale", "activation_scale")


class Fp8Config(MethodConfig):
    fmt: str = "e4m3"
    scale_fmt: str | None = None
    weight_block_size: Block | None = None
    kv_cache_scheme: Any = None
    ignored_layers: list[str] | None = None
    modules_to_not_convert: list[str] | None = None

    def scheme(self) -> Scheme:
        require("fmt", self.fmt, "e4m3")
        require("scale_fmt", self.scale_fmt, None, "float")
        require("kv_cache_scheme", self.kv_cache_scheme, None)
        skipped = [*(self.ignored_layers or ()), *(self.modules_to_not_convert or ())]

        def covers(name: str) -> bool:
            """Match whole words, or the router's `mlp.gate` would also match `mlp.gate_proj`."""
            return not any(f".{key.strip('.')}." in f".{name}." for key in skipped)

        return Scheme(Fp8(*self.weight_block_size or ()), covers)


@dataclass(frozen=True)
class Fp8(PackedFormat):
    # How many outputs, and how many inputs, share a scale. None means all.
    block_rows: int | None = None
    group_size: int | None = None
    bits = 8
    reorders = False
    optional = (*_SCALES, *_ACTIVATION_SCALES)

    def shapes(self, outputs: int, inputs: int) -> Shapes:
        return {"weight": (outputs, inputs)}

    def repack(self, stored: Mapping[str, Tensor]) -> Repacked:
        """Each row gets its own scales, so projections can be stacked even in mid-block."""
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
