"""FP8 projections that round their inputs to FP8 too, to multiply on the tensor cores (W8A8)."""

import math
from functools import cached_property

from torch import Tensor

from radixq_worker.kernels import Activation, Fp8Matrix, Norm
from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.layers.linear import Projections
from radixq_worker.models.quantised.packed_linear import PackedFormat, PackedLinear


class Fp8Linear(PackedLinear):
    def __init__(
        self, backend: Backend, projections: Projections, format: PackedFormat, block_rows: int
    ) -> None:
        super().__init__(backend, projections, format)
        # A projection that ends in mid-block shifts the blocks of those stacked after it.
        self._block_rows = math.gcd(block_rows, *projections.outputs.values())

    def __call__(
        self,
        x: Tensor,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        return self._kernels.fp8_linear(
            x, self._matrix, self._bias, norm=norm, activation=activation, add_to=add_to
        )

    def as_experts(self, count: int) -> Fp8Matrix:
        """Scaled dynamically, because one static scale would have to serve every expert."""
        return Fp8Matrix(self._weight, self._block_rows)

    @cached_property
    def _matrix(self) -> Fp8Matrix:
        """Stacked projections share their input, so the largest of their static scales serves."""
        is_static = len(self._input_scales) == len(self._outputs)
        input_scale = max(self._input_scales) if is_static else None
        return Fp8Matrix(self._weight, self._block_rows, input_scale)
