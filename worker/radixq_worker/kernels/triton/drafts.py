"""The bookkeeping of speculative decoding. In PyTorch each would be a dozen launches."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.triton.dependent_launch import launched_early, wait_for_inputs


@triton.jit(do_not_specialize=["entries"])
def _accept(
    sampled_ptr: tl.tensor,
    inputs_ptr: tl.tensor,
    rows_ptr: tl.tensor,
    outcomes_ptr: tl.tensor,
    entries: int,
    BLOCK: tl.constexpr,
) -> None:
    row, first, last = tl.program_id(0), entries, entries
    for start in range(0, entries, BLOCK):
        index = start + tl.arange(0, BLOCK)
        is_own = tl.load(rows_ptr + index, mask=index < entries, other=-1) == row
        has_draft = tl.load(rows_ptr + index + 1, mask=index + 1 < entries, other=-1) == row
        draft = tl.load(inputs_ptr + index + 1, mask=has_draft, other=-1)
        is_end = is_own & (tl.load(sampled_ptr + index, mask=is_own, other=0) != draft)
        first = tl.minimum(first, tl.min(tl.where(is_own, index, entries)))
        last = tl.minimum(last, tl.min(tl.where(is_end, index, entries)))
    if last < entries:
        tl.store(outcomes_ptr + row, tl.load(sampled_ptr + last))
    tl.store(outcomes_ptr + tl.num_programs(0) + row, last - first)


def accept_drafts(sampled: Tensor, inputs: Tensor, rows: Tensor, outcomes: Tensor) -> None:
    _accept[(outcomes.shape[1],)](sampled, inputs, rows, outcomes, len(rows), BLOCK=256)


@launched_early
@triton.jit
def _features_before(
    features_ptr: tl.tensor,
    ring_ptr: tl.tensor,
    rows_ptr: tl.tensor,
    positions_ptr: tl.tensor,
    out_ptr: tl.tensor,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    wait_for_inputs()
    token, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    row, inside = tl.load(rows_ptr + token), columns < WIDTH
    if row == tl.load(rows_ptr + token - 1, mask=token > 0, other=-1):
        before = tl.load(features_ptr + (token - 1) * WIDTH + columns, mask=inside)
    else:
        place = row.to(tl.int64) * DEPTH + (tl.load(positions_ptr + token) + DEPTH - 1) % DEPTH
        before = tl.load(ring_ptr + place * WIDTH + columns, mask=inside)
    tl.store(out_ptr + token * WIDTH + columns, before, mask=inside)


@launched_early
@triton.jit
def _keep_features(
    features_ptr: tl.tensor,
    ring_ptr: tl.tensor,
    rows_ptr: tl.tensor,
    positions_ptr: tl.tensor,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    wait_for_inputs()
    token, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    row, inside = tl.load(rows_ptr + token), columns < WIDTH
    # Otherwise a later token of the same row takes its place.
    if row != tl.load(rows_ptr + token + DEPTH, mask=token + DEPTH < tl.num_programs(0), other=-1):
        place = row.to(tl.int64) * DEPTH + tl.load(positions_ptr + token) % DEPTH
        features = tl.load(features_ptr + token * WIDTH + columns, mask=inside)
        tl.store(ring_ptr + place * WIDTH + columns, features, mask=inside)


def shift_features(features: Tensor, ring: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
    (_, depth, width), block, before = ring.shape, 2048, torch.empty_like(features)
    if width:
        grid = len(rows), triton.cdiv(width, block)
        _features_before[grid](features, ring, rows, positions, before, depth, width, block)
        _keep_features[grid](features, ring, rows, positions, depth, width, block)
    return before
