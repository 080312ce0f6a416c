"""Linear layers whose weights are in panels. They are widened in registers, and sums are float32.

A block of rows goes through three stages: the norm, the product, and whatever is fused after it.
"""

import torch
from torch import Tensor

from radixq_worker.kernels.interface import Activation, Norm
from radixq_worker.kernels.numba.compilation import kernel
from radixq_worker.kernels.numba.elementwise import (
    FUNCTIONS,
    NormArguments,
    activated,
    norm_arguments,
    normalise_row,
)
from radixq_worker.kernels.numba.pointers import Pointer, floats_at
from radixq_worker.kernels.numba.tensors import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    address_in,
    handle,
    item_size,
    kind_of,
    read,
    read_row,
    write,
)
from radixq_worker.kernels.numba.threads import Threads, parallel
from radixq_worker.kernels.numba.tile import TILE_ROWS, multiply_tile
from radixq_worker.kernels.numba.vectors import WIDTH, load, padded

BLOCK_ROWS = 144  # enough to be worth a pass over the weights, and few enough to stay in the cache
_PREFETCH_BYTES = 4096
# Rows of scratch are this much longer than they need be, or those of some sizes share cache sets.
_STAGGER = 16


class Matmul:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._scratch = torch.empty(0)

    def __call__(
        self,
        x: Tensor,
        panels: Tensor,
        bias: Tensor | None,
        norm: Norm | None,
        activation: Activation | None,
        add_to: Tensor | None,
    ) -> Tensor:
        x, (rows, inputs), (count, depth, _) = x.contiguous(), x.shape, panels.shape
        columns = count * WIDTH
        outputs = columns // 2 if activation and activation.is_gated else columns
        out = x.new_empty(rows, outputs) if add_to is None else add_to
        assert depth == inputs and out.shape == (rows, outputs)  # noqa: PT018
        needed = min(rows, BLOCK_ROWS) * (inputs + columns + WIDTH + 2 * _STAGGER) + WIDTH
        if self._scratch.numel() < needed:
            self._scratch = x.new_empty(needed, dtype=torch.float32)
        _linear(
            self._threads.board,
            self._scratch.data_ptr(),
            handle(x),
            handle(panels),
            handle(bias),
            handle(out),
            rows,
            inputs,
            columns,
            outputs,
            FUNCTIONS[activation],
            add_to is not None,
            *norm_arguments(norm),
        )
        return out


Rows = tuple[Pointer, int]  # float32 rows in the scratch, and their stride


@parallel
def _prepare(
    start: int, stop: int, x: int, first: int, inputs: int, norm: NormArguments, wide: Rows
) -> None:
    for index in range(start, stop):
        row = wide[0] + index * wide[1]
        read_row(x, first + index, inputs, row)
        if norm[0]:
            normalise_row(row, inputs, norm, 0)


@parallel
def _multiply(
    start: int, stop: int, wide: Rows, rows: int, inputs: int, panels: int, products: Rows
) -> None:
    """A panel's first tile would wait for memory and the others not at all. So where there are
    several, each prefetches its share of the next panel."""
    row_bytes, tiles = WIDTH * item_size(panels), (rows - 1) // TILE_ROWS + 1
    pace = row_bytes // tiles
    for index in range(start, stop):
        address = address_in(panels, index * inputs * WIDTH)
        upcoming, row = address + (_PREFETCH_BYTES if tiles == 1 else inputs * row_bytes), 0
        while row < rows:
            left = wide[0] + row * wide[1], wide[1], 1
            out = products[0] + (row * products[1] + index * WIDTH), products[1], False
            panel, ahead = (address, row_bytes), (upcoming, pace)
            if kind_of(panels) == BFLOAT16:
                row += multiply_tile(rows - row, inputs, left, panel, BFLOAT16, out, ahead)
            elif kind_of(panels) == FLOAT16:
                row += multiply_tile(rows - row, inputs, left, panel, FLOAT16, out, ahead)
            else:
                row += multiply_tile(rows - row, inputs, left, panel, FLOAT32, out, ahead)
            upcoming += inputs * pace


@parallel
def _finish(
    start: int,
    stop: int,
    products: Rows,
    columns: int,
    bias: int,
    function: int,
    out: int,
    first: int,
    outputs: int,
    adds: bool,
) -> None:
    for index in range(start, stop):
        row = products[0] + index * products[1]
        for i in range(0, outputs, WIDTH):
            place, count = (first + index) * outputs + i, outputs - i
            y = activated(load(row + i) + read(bias, i, count) if bias else load(row + i), function)
            if outputs < columns:
                up = load(row + (outputs + i))
                y = y * (up + read(bias, outputs + i, count) if bias else up)
            write(out, place, count, y + read(out, place, count) if adds else y)


@kernel
def _linear(
    board: int,
    scratch: int,
    x: int,
    panels: int,
    bias: int,
    out: int,
    rows: int,
    inputs: int,
    columns: int,
    outputs: int,
    function: int,
    adds: bool,
    norm_weight: int,
    norm_bias: int,
    eps: float,
    centred: bool,
) -> None:
    wide = floats_at(scratch), padded(inputs) + _STAGGER
    products = wide[0] + min(rows, BLOCK_ROWS) * wide[1], columns + _STAGGER
    for first in range(0, rows, BLOCK_ROWS):
        count = min(rows - first, BLOCK_ROWS)
        _prepare(board, count, (x, first, inputs, (norm_weight, norm_bias, eps, centred), wide))
        _multiply(board, columns // WIDTH, (wide, count, inputs, panels, products))
        _finish(board, count, (products, columns, bias, function, out, first, outputs, adds))
