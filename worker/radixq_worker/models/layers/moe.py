"""The MoE feed-forward part: a router sends each token to a few of many MLPs."""

from dataclasses import dataclass, field

from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_worker.kernels import Activation, Experts, ExpertWeights, Norm
from radixq_worker.models.layers.factory import LayerFactory
from radixq_worker.models.layers.mlp import MlpNames


@dataclass(frozen=True, kw_only=True)
class MoESpec:
    experts: int
    per_token: int
    size: int  # of each expert
    renormalise: bool  # the chosen experts' routing weights are scaled to add up to 1
    activation: Activation = Activation.SWIGLU
    names: MlpNames = field(default_factory=MlpNames)

    def build(self, factory: LayerFactory, prefix: str) -> "MoE":
        return MoE(self, factory, f"{prefix}{self.names.module}.")

    def weights_per_token(self, hidden_size: int) -> int:
        return self.per_token * (len(self.names.up) + 1) * self.size * hidden_size


class MoE:
    def __init__(self, spec: MoESpec, factory: LayerFactory, prefix: str) -> None:
        if not 0 < spec.per_token <= spec.experts:
            raise CommandError("num_experts_per_tok must be between 1 and the number of experts.")
        names, hidden = spec.names, factory.hidden_size
        self._kernels = factory.backend.kernels
        self._router = factory.tensor(f"{prefix}gate.weight", spec.experts, hidden)

        def stack(inputs: int, outputs: int, *projections: str) -> ExpertWeights:
            each = (f"{prefix}experts.{i}.{p}" for i in range(spec.experts) for p in projections)
            return factory.linear(inputs, dict.fromkeys(each, outputs)).as_experts(spec.experts)

        up, down = stack(hidden, spec.size, *names.up), stack(spec.size, hidden, names.down)
        self._experts = Experts(up, down, spec.activation, spec.per_token, spec.renormalise)

    def __call__(self, x: Tensor, norm: Norm | None, add_to: Tensor | None = None) -> Tensor:
        normed = x if norm is None else self._kernels.normalise(x, norm)
        router_logits = self._kernels.linear(normed, self._router)
        return self._kernels.fused_moe(normed, router_logits, self._experts, add_to=add_to)
