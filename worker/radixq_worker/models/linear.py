"""The seam that every projection goes through, and where quantised weights plug in."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from torch import Tensor

from radixq_worker.kernels import Activation, Kernels, Norm, Packed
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
        for kind, stacked in (("weight", self.weight), ("bias", self.bias)):
            if stacked is not None:
                parts = stacked.split(list(self._outputs.values()))
                yield from zip((f"{name}.{kind}" for name in self._outputs), parts, strict=True)

    def as_experts(self, count: int) -> Tensor:
        return self.weight.view(count, -1, self.weight.shape[1])
