"""The seam that every projection goes through, and where quantised weights plug in."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from radixq_worker.kernels import Activation, Kernels, Norm, Packed
from radixq_worker.kernels.pytorch import onednn_layout, panel_layout
from radixq_worker.models.loading.weights import NamedWeights, require_unquantised


class Projections(NamedTuple):
    """Those that read one input. They are stacked into one product."""

    inputs: int
    outputs: Mapping[str, int]  # by each one's full name in the checkpoint
    bias: bool = False


class Linear(Protocol):
    def __call__(
        self,
        x: Tensor,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        """As `Kernels.linear`."""

    def named_weights(self) -> NamedWeights: ...

    def as_experts(self, count: int) -> Tensor | Packed:
        """The weights as `Experts` has them, if each expert's projections are consecutive."""


class Quantisation(Protocol):
    @property
    def unused(self) -> tuple[str, ...]:
        """The endings of stored tensors' names that only other runtimes need."""

    def linear(self, kernels: Kernels, like: Tensor, projections: Projections) -> Linear:
        """Allocate one of a layer's projections, for activations like `like`."""


class DenseLinear:
    def __init__(self, kernels: Kernels, like: Tensor, projections: Projections) -> None:
        self._kernels = kernels
        self._outputs = projections.outputs
        self.weight = like.new_empty(sum(self._outputs.values()), projections.inputs)
        self.bias = like.new_empty(len(self.weight)) if projections.bias else None
        self._awaits_blocks = onednn_layout.are_faster(like)  # until its first call
        if panel_layout.are_faster(like) and not any(
            n % panel_layout.WIDTH for n in self._outputs.values()
        ):
            self.weight = self.weight.view(-1, projections.inputs, panel_layout.WIDTH)

    def __call__(
        self,
        x: Tensor,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        if self._awaits_blocks:
            self.weight, self._awaits_blocks = onednn_layout.reorder(self.weight), False
        return self._kernels.linear(
            x, self.weight, self.bias, norm=norm, activation=activation, add_to=add_to
        )

    def named_weights(self) -> NamedWeights:
        sizes = list(self._outputs.values())
        for index, name in enumerate(self._outputs):
            if self.weight.dim() == 3 or self._awaits_blocks:
                yield name, _Rearranged(name, partial(self._part, index))
            else:
                yield f"{name}.weight", self._part(index)
        if self.bias is not None:
            names = (f"{name}.bias" for name in self._outputs)
            yield from zip(names, self.bias.split(sizes), strict=True)

    def as_experts(self, count: int) -> Tensor:
        return self.weight.view(count, -1, *self.weight.shape[1:])

    def _part(self, index: int) -> Tensor:
        unit = panel_layout.WIDTH if self.weight.dim() == 3 else 1
        return torch.split(self.weight, [size // unit for size in self._outputs.values()])[index]


class _Rearranged:
    """A matrix for one of the CPU's layouts. It keeps no view, so a replaced weight is freed."""

    optional = ()

    def __init__(self, name: str, find_target: Callable[[], Tensor]) -> None:
        self._name, self._find_target = name, find_target
        target = find_target()
        inputs = target.shape[1]
        self.shapes = {"weight": (target.numel() // inputs, inputs)}
        self.nbytes = target.nbytes

    def fill(self, stored: Mapping[str, Tensor]) -> None:
        target, matrix = self._find_target(), stored["weight"]
        require_unquantised(f"{self._name}.weight", matrix)
        target.copy_(panel_layout.cut(matrix) if target.dim() == 3 else matrix)

    def randomise(self, generator: torch.Generator) -> None:
        matrix = self._find_target().new_empty(self.shapes["weight"])
        self.fill({"weight": matrix.normal_(0, 0.02, generator=generator)})
