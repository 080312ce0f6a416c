"""A layout for 16-bit weights on a CPU that has no instructions for multiplying them.

A matrix is cut into panels of 64 outputs, `[panels, inputs, 64]`. One row's product with a panel is
then a weighted sum of the panel's rows, which is what PyTorch's `embedding_bag` computes: with code
generated for the CPU, in float32 registers, at close to the memory's speed.
"""

from functools import lru_cache

import torch
from torch import Tensor

WIDTH = 64
MAX_SUMMED_ROWS = 4
# Weights are widened to float32 this many at a time, so that each piece stays in the CPU's cache.
WIDENED_WEIGHTS = 1 << 19


def is_faster(dtype: torch.dtype) -> bool:
    return (
        dtype.itemsize == 2
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and not multiplies_natively(dtype)
    )


def multiplies_natively(dtype: torch.dtype) -> bool:
    """Without instructions for it, a 16-bit matmul is about eight times slower than float32's."""
    return dtype == torch.bfloat16 and bool(torch.cpu._is_avx512_bf16_supported())


def cut(matrix: Tensor) -> Tensor:
    return matrix.reshape(-1, WIDTH, matrix.shape[1]).mT


def product(x: Tensor, panels: Tensor) -> Tensor:
    (count, inputs, _), rows = panels.shape, len(x)
    if rows <= MAX_SUMMED_ROWS:
        indices, starts = _bags(count, inputs, rows)
        factors = x.expand(count, rows, inputs).reshape(-1)
        out = torch.embedding_bag(
            panels.view(-1, WIDTH), indices, starts, False, 0, False, factors
        )[0]
        if rows == 1:
            return out.view(1, -1)
    else:
        wide, pieces = x.float(), panels.chunk(-(-panels.numel() // WIDENED_WEIGHTS))
        out, scratch = wide.new_empty(count, rows, WIDTH), wide.new_empty(pieces[0].shape)
        for piece, part in zip(pieces, out.split(len(scratch)), strict=True):
            torch.bmm(wide.expand(len(piece), -1, -1), scratch[: len(piece)].copy_(piece), out=part)
    by_row = out.view(count, rows, WIDTH).transpose(0, 1)
    return x.new_empty(by_row.shape).copy_(by_row).flatten(1)


@lru_cache(maxsize=32)
def _bags(count: int, inputs: int, rows: int) -> tuple[Tensor, Tensor]:
    """`embedding_bag`'s indices and offsets, with a bag for each panel and row."""
    indices = torch.arange(count * inputs, dtype=torch.int32).view(count, 1, inputs)
    starts = torch.arange(0, count * rows * inputs, inputs, dtype=torch.int32)
    return indices.expand(-1, rows, -1).flatten(), starts
