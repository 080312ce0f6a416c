"""The bookkeeping of speculative decoding."""

import torch
import torch.nn.functional as F
from torch import Tensor


def accept_drafts(sampled: Tensor, inputs: Tensor, rows: Tensor, outcomes: Tensor) -> None:
    last_tokens, accepted = outcomes
    is_first = rows != F.pad(rows[:-1], (1, 0), value=-1)
    begins_run = is_first | (inputs != sampled.roll(1))
    runs = begins_run.cumsum(0)
    lengths, firsts = torch.bincount(runs)[runs[is_first]], is_first.nonzero()[:, 0]
    last_tokens[rows[firsts]] = sampled[firsts + lengths - 1]
    accepted.zero_()[rows[firsts]] = lengths.int() - 1


def shift_features(features: Tensor, ring: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
    depth = ring.shape[1]
    before = ring[rows, (positions - 1) % depth]
    before[1:] = features[:-1].where((rows[1:] == rows[:-1])[:, None], before[1:])
    is_recent = rows != F.pad(rows, (0, depth), value=-1)[depth:]
    ring[rows[is_recent], positions[is_recent] % depth] = features[is_recent]
    return before
