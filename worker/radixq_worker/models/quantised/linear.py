"""Projections that stay packed, and how they are filled from a published format."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_worker.kernels import Activation, Kernels, Norm
from radixq_worker.kernels.packed import PACK_GROUP, Packed, pack_scales
from radixq_worker.models.layers.linear import DenseLinear, Linear, Projections
from radixq_worker.models.loading.weights import FLOAT_TYPES, NamedWeights

Shapes = Mapping[str, tuple[int, ...] | None]


class Repacked(NamedTuple):
    codes: Tensor
    scales: Tensor
    order: Tensor | None = None  # the input that each column multiplies, unless it is its own


class Format(Protocol):
    """How one projection is stored. Its tensors are named by what follows its own name."""

    @property
    def bits(self) -> int: ...

    @property
    def group_size(self) -> int | None:
        """How many of a row's weights share a scale. None stands for all."""

    @property
    def reorders(self) -> bool:
        """Whether a group's inputs are scattered."""

    @property
    def optional(self) -> Collection[str]: ...

    def shapes(self, outputs: int, inputs: int) -> Shapes: ...

    def repack(self, stored: Mapping[str, Tensor]) -> Repacked:
        """As the kernels take it, or a `ValueError` that starts with the faulty tensor's name."""


def scales_in(stored: Mapping[str, Tensor], name: str) -> Tensor:
    """Some formats keep exponents in integers, which must not be taken for the scales."""
    if stored[name].dtype not in FLOAT_TYPES:
        raise ValueError(f"{name} is {stored[name].dtype}, which is not supported")
    return stored[name]


@dataclass(frozen=True)
class Scheme:
    format: Format
    covers: Callable[[str], bool]  # whether the projection of that name is quantised
    unused: tuple[str, ...] = ()

    def linear(self, kernels: Kernels, like: Tensor, projections: Projections) -> Linear:
        if not self._covers_all(projections):
            return DenseLinear(kernels, like, projections)
        return PackedLinear(kernels, like, projections, self.format)

    def _covers_all(self, projections: Projections) -> bool:
        examples = {self.covers(name): name for name in projections.outputs}
        if len(examples) > 1:
            raise CommandError(
                f"{examples[True]} is quantised and {examples[False]} is not, which is not "
                "supported: they are computed together."
            )
        return True in examples


class PackedLinear:
    def __init__(
        self, kernels: Kernels, like: Tensor, projections: Projections, format: Format
    ) -> None:
        inputs, outputs = projections.inputs, sum(projections.outputs.values())
        if inputs % PACK_GROUP:
            raise CommandError(
                f"{min(projections.outputs)} has {inputs} inputs, but a quantised projection "
                f"must have a multiple of {PACK_GROUP}."
            )
        self._kernels = kernels
        self._format = format
        self._outputs = projections.outputs
        group = format.group_size or inputs
        width, dtype = (inputs // 4, torch.int16) if format.bits == 4 else (inputs, torch.uint8)
        scales = like.new_empty(outputs, -(-inputs // group), dtype=torch.float32)
        self._weight = Packed(like.new_empty(outputs, width, dtype=dtype), scales, group)
        self._bias = like.new_empty(outputs) if projections.bias else None
        self._order = like.new_empty(inputs, dtype=torch.int32) if format.reorders else None

    def __call__(
        self,
        x: Tensor,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        if self._order is not None:
            normed = x if norm is None else self._kernels.normalise(x, norm)
            x, norm = normed.index_select(1, self._order), None
        return self._kernels.packed_linear(
            x, self._weight, self._bias, norm=norm, activation=activation, add_to=add_to
        )

    def named_weights(self) -> NamedWeights:
        start = 0
        for name, count in self._outputs.items():
            rows = self._weight.rows(start, count)
            has_bias = self._bias is not None
            yield name, _Projection(name, self._format, rows, self._order, start == 0, has_bias)
            if self._bias is not None:
                yield f"{name}.bias", self._bias[start : start + count]
            start += count

    def as_experts(self, count: int) -> Packed:
        if self._order is not None:
            raise CommandError("desc_act is not supported in a mixture of experts.")
        return self._weight


@dataclass(frozen=True)
class _Projection:
    """Some rows of a stack. The first to be filled sets the order of inputs that all share."""

    name: str
    format: Format
    rows: Packed
    order: Tensor | None
    is_first: bool
    has_bias: bool

    @property
    def shapes(self) -> Shapes:
        return self.format.shapes(*self.rows.shape)

    @property
    def optional(self) -> Collection[str]:
        return self.format.optional

    @property
    def nbytes(self) -> int:
        return self.rows.codes.nbytes + self.rows.scales.nbytes

    def fill(self, stored: Mapping[str, Tensor]) -> None:
        device = self.rows.codes.device
        try:
            codes, scales, order = self.format.repack({n: t.to(device) for n, t in stored.items()})
        except ValueError as error:
            raise CommandError(f"The weight {self.name}.{error}.") from error
        # AutoGPTQ gave every projection a bias, of zeros where the model has none.
        if "bias" in stored and not self.has_bias and stored["bias"].any():
            raise CommandError(f"The weight {self.name}.bias is not zero, but the model has none.")
        self.rows.codes.copy_(codes)
        self.rows.scales.copy_(scales)
        if self.order is not None and order is not None:
            if self.is_first:
                self.order.copy_(order)
            elif (self.order != order).any():
                raise CommandError(
                    f"The weight {self.name}.g_idx differs from that of another projection of "
                    "the same input, which is not supported."
                )

    def randomise(self, generator: torch.Generator) -> None:
        """Uniform codes, scaled to about the spread of dense random weights."""
        codes, scales, _ = self.rows
        codes.view(torch.uint8).random_(generator=generator)
        if self.rows.bits == 4:
            zeros = torch.empty_like(scales, dtype=torch.int32).random_(7, 9, generator=generator)
            scales.copy_(pack_scales(torch.full_like(scales, 0.02 / 4.6), zeros))
        else:
            codes &= ~0x40  # below 2, so none is NaN
            scales.fill_(0.02 / 0.6)
        if self.order is not None:
            order = torch.randperm(len(self.order), generator=generator, device=generator.device)
            self.order.copy_(order)
