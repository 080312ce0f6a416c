"""The logprobs of sampled tokens, and of a prompt's own. No sampling option changes them."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radixq_shared.deltas import Logprobs
from radixq_worker.engine.plan import ScoredTokens
from radixq_worker.engine.runner.transfer import Download, upload
from radixq_worker.kernels import Kernels
from radixq_worker.models.interface import Model

# Logits are far wider than hidden states, so only this many of a prompt's exist at once.
ROWS_PER_PASS = 128


def read_logprobs(counts: list[int], *columns: NDArray[Any]) -> list[Logprobs]:
    """From the arrays of `Kernels.top_logprobs`, with each row cut to its own count."""
    rows = zip(counts, *(column.tolist() for column in columns), strict=True)
    return [Logprobs(chosen, ids[:count], top[:count]) for count, chosen, ids, top in rows]


def prompt_logprobs(
    model: Model, kernels: Kernels, hidden: Tensor, scored: ScoredTokens
) -> Download[list[Logprobs]]:
    most = max(scored.top_logprobs)
    wanted = upload(np.stack([scored.indices, scored.token_ids]), hidden.device)
    passes = [
        kernels.top_logprobs(model.logits(hidden[indices]), tokens, most)
        for indices, tokens in wanted.split(ROWS_PER_PASS, dim=1)
    ]
    columns = map(torch.cat, zip(*passes, strict=True))
    return Download(partial(read_logprobs, scored.top_logprobs), *columns)
