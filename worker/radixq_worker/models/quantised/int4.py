"""AWQ and GPTQ. Both store a weight as `(code - zero) * scale`, with eight codes or zeros in each
int32, and with inputs as the first axis. They differ in which eight."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from radixq_worker.kernels.packed import pack_codes, pack_scales
from radixq_worker.models.quantised.linear import Repacked, Shapes, scales_in


@dataclass(frozen=True)
class Awq:
    """The GEMM layout. From its low bits up, a word holds the outputs 0, 2, 4, 6, 1, 3, 5, 7."""

    group_size: int | None
    bits = 4
    reorders = False
    optional = ()

    def shapes(self, outputs: int, inputs: int) -> Shapes:
        return {"qweight": (inputs, outputs // 8)} | _group_shapes(outputs, inputs, self.group_size)

    def repack(self, stored: Mapping[str, Tensor]) -> Repacked:
        codes, zeros = (
            _nibbles(stored, name).unflatten(2, (2, 4)).transpose(2, 3).flatten(1)
            for name in ("qweight", "qzeros")
        )
        return Repacked(pack_codes(codes.T), pack_scales(scales_in(stored, "scales"), zeros).T)


@dataclass(frozen=True)
class Gptq:
    """A word holds eight consecutive inputs' codes, or eight consecutive outputs' zeros. `g_idx`
    gives each input's group, and the inputs are sorted by it here."""

    group_size: int | None
    reorders: bool
    zero_offset: int  # the first version of the format stores each zero less one
    bits = 4
    optional = ("g_idx", "bias")

    def shapes(self, outputs: int, inputs: int) -> Shapes:
        shapes = {
            "qweight": (inputs // 8, outputs),
            **_group_shapes(outputs, inputs, self.group_size),
        }
        return shapes | {"g_idx": (inputs,)} if self.reorders else shapes

    def repack(self, stored: Mapping[str, Tensor]) -> Repacked:
        codes = _nibbles(stored, "qweight").transpose(0, 1).flatten(1)
        zeros = (_nibbles(stored, "qzeros").flatten(1) + self.zero_offset) % 16
        inputs, order = codes.shape[1], None
        regular = torch.arange(inputs, device=codes.device) // (self.group_size or inputs)
        groups = stored.get("g_idx", regular)
        if self.reorders:
            groups, order = groups.sort(stable=True)
            codes = codes[:, order]
        if not torch.equal(groups.long(), regular):
            raise ValueError("g_idx does not agree with the config's group_size and desc_act")
        return Repacked(pack_codes(codes), pack_scales(scales_in(stored, "scales"), zeros).T, order)


def _group_shapes(outputs: int, inputs: int, size: int | None) -> dict[str, tuple[int, ...]]:
    groups = -(-inputs // (size or inputs))
    return {"qzeros": (groups, outputs // 8), "scales": (groups, outputs)}


def _nibbles(stored: Mapping[str, Tensor], name: str) -> Tensor:
    """A new last axis has each word's eight numbers, from its low bits up."""
    if stored[name].dtype != torch.int32:
        raise ValueError(f"{name} is {stored[name].dtype}, not torch.int32")
    octets = stored[name].contiguous()[..., None].view(torch.uint8)
    return torch.stack([octets & 15, octets >> 4], dim=-1).flatten(-2)
