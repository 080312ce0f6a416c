"""The seam that every projection goes through, and where quantised weights plug in."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from radixq_worker.kernels import Activation, Kernels, Norm, Packed
from radixq_worker.kernels.twins import panels
from radixq_worker.models.weights import NamedWeights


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
    def linear(self, kernels: Kernels, like: Tensor, projections: Projections) -> Linear:
        """Allocate one of a layer's projections, for activations like `like`."""


class DenseLinear:
    def __init__(self, kernels: Kernels, like: Tensor, projections: Projections) -> None:
        self._kernels = kernels
        self._outputs = projections.outputs
        self.weight = like.new_empty(sum(self._outputs.values()), projections.inputs)
        self.bias = like.new_empty(len(self.weight)) if projections.bias else None
        if panels.are_faster(like) and not any(n % panels.WIDTH for n in self._outputs.values()):
            self.weight = self.weight.view(-1, projections.inputs, panels.WIDTH)

    def __call__(
        self,
        x: Tensor,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        return self._kernels.linear(
            x, self.weight, self.bias, norm=norm, activation=activation, add_to=add_to
        )

    def named_weights(self) -> NamedWeights:
        sizes, in_panels = list(self._outputs.values()), self.weight.dim() == 3
        parts = self.weight.split([size // (panels.WIDTH if in_panels else 1) for size in sizes])
        for name, part in zip(self._outputs, parts, strict=True):
            yield (name, _Panels(part)) if in_panels else (f"{name}.weight", part)
        if self.bias is not None:
            names = (f"{name}.bias" for name in self._outputs)
            yield from zip(names, self.bias.split(sizes), strict=True)

    def as_experts(self, count: int) -> Tensor:
        return self.weight.view(count, -1, *self.weight.shape[1:])


class _Panels:
    """A matrix that is cut into panels as it loads."""

    optional = ()

    def __init__(self, target: Tensor) -> None:
        self._target = target
        self.shapes = {"weight": (len(target) * panels.WIDTH, target.shape[1])}
        self.nbytes = target.nbytes

    def fill(self, stored: Mapping[str, Tensor]) -> None:
        self._target.copy_(panels.cut(stored["weight"]))

    def randomise(self, generator: torch.Generator) -> None:
        matrix = self._target.new_empty(self.shapes["weight"])
        self.fill({"weight": matrix.normal_(0, 0.02, generator=generator)})
