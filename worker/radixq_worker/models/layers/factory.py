"""Allocating a decoder's weights, each under the name that it has in a checkpoint."""

from collections.abc import Mapping

from torch import Tensor

from radixq_worker.kernels import Kernels, Norm
from radixq_worker.models.layers.linear import DenseLinear, Linear, Projections
from radixq_worker.models.loading.weights import Weight
from radixq_worker.models.spec import DecoderSpec


class LayerFactory:
    """Makes unfilled parts with the device and dtype of `like`, and lists them in `weights`."""

    def __init__(self, spec: DecoderSpec, kernels: Kernels, like: Tensor) -> None:
        self.spec = spec
        self.kernels = kernels
        self.like = like
        self.weights: dict[str, Weight] = {}

    def tensor(self, name: str, *shape: int) -> Tensor:
        tensor = self.weights[name] = self.like.new_empty(shape)
        return tensor

    def norm(self, name: str, *shape: int) -> Norm:
        spec, shape = self.spec, shape or (self.spec.hidden_size,)
        weight = self.tensor(f"{name}.{spec.names.norm_weight}", *shape)
        bias = self.tensor(f"{name}.bias", *shape) if spec.norm_bias else None
        return Norm(weight, spec.norm_eps, spec.centred_norms, bias)

    def linear(self, inputs: int, outputs: Mapping[str, int], bias: bool = False) -> Linear:
        make = self.spec.quantisation.linear if self.spec.quantisation else DenseLinear
        linear = make(self.kernels, self.like, Projections(inputs, outputs, bias))
        self.weights.update(linear.named_weights())
        return linear
