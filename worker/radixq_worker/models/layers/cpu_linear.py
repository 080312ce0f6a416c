"""Dense projections whose 16-bit weights are laid out for the CPU's fastest matmul."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from radixq_worker.kernels import Activation, Norm
from radixq_worker.kernels.pytorch import onednn_layout, panel_layout
from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.layers.linear import DenseLinear, Linear, Projections
from radixq_worker.models.loading.weights import NamedWeights, require_unquantised


def cpu_linear(backend: Backend, projections: Projections) -> Linear:
    if onednn_layout.is_faster(backend.dtype):
        return OneDnnLinear(backend, projections)
    fills_panels = not any(size % panel_layout.WIDTH for size in projections.outputs.values())
    if fills_panels and panel_layout.is_faster(backend.dtype):
        return PanelLinear(backend, projections)
    return DenseLinear(backend, projections)


class PanelLinear(DenseLinear):
    def __init__(self, backend: Backend, projections: Projections) -> None:
        super().__init__(backend, projections)
        self._weight = self._weight.view(-1, projections.inputs, panel_layout.WIDTH)

    def _named_matrices(self) -> NamedWeights:
        views = self._split(self._weight, panel_layout.WIDTH)
        for (name, size), panels in zip(self._outputs.items(), views, strict=True):
            yield name, _Matrix(name, (size, panels.shape[1]), panels.dtype, partial(_cut, panels))


def _cut(panels: Tensor, matrix: Tensor) -> None:
    panels.copy_(panel_layout.cut(matrix))


class OneDnnLinear(DenseLinear):
    """oneDNN's layout is opaque, so the weight is loaded as a plain matrix and is reordered by
    the first call. The loader gets no view of that matrix, which would keep it from being freed."""

    def __call__(
        self,
        x: Tensor,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        if not self._weight.is_mkldnn:
            self._weight = onednn_layout.reorder(self._weight)
        return self._kernels.linear(
            x, self._weight, self._bias, norm=norm, activation=activation, add_to=add_to
        )

    def _named_matrices(self) -> NamedWeights:
        start, inputs, dtype = 0, self._weight.shape[1], self._weight.dtype
        for name, size in self._outputs.items():
            yield name, _Matrix(name, (size, inputs), dtype, partial(self._write, start))
            start += size

    def _write(self, start: int, matrix: Tensor) -> None:
        self._weight[start : start + len(matrix)] = matrix


@dataclass(frozen=True)
class _Matrix:
    """One projection's weight, which the loader hands to `write`."""

    name: str
    shape: tuple[int, int]
    dtype: torch.dtype
    write: Callable[[Tensor], None]
    optional = ()

    @property
    def shapes(self) -> Mapping[str, tuple[int, int]]:
        return {"weight": self.shape}

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def fill(self, stored: Mapping[str, Tensor]) -> None:
        require_unquantised(f"{self.name}.weight", stored["weight"])
        self.write(stored["weight"])

    def randomise(self, generator: torch.Generator) -> None:
        self.write(torch.empty(self.shape, dtype=self.dtype).normal_(0, 0.02, generator=generator))
