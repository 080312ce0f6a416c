"""The logprobs of a prompt's own tokens."""

from collections.abc import Sequence as Items
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radixq_shared.deltas import Logprobs
from radixq_worker.engine.runner.sampler import logprobs
from radixq_worker.engine.runner.transfer import Download, upload
from radixq_worker.engine.scheduling.scheduler import Chunk
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.models.decoder import Decoder

# Logits are far wider than hidden states, so only this many rows of them exist at once.
ROWS_PER_PASS = 128


class Scores(NamedTuple):
    owners: list[Sequence]  # one for each position
    download: Download

    def deliver(self) -> None:
        for sequence, chosen, top_ids, top in zip(self.owners, *self.download.wait(), strict=True):
            count = sequence.request.sampling.top_logprobs
            sequence.scores.append(Logprobs(chosen, top_ids[:count], top[:count]))


def score(decoder: Decoder, hidden: Tensor, chunks: Items[Chunk]) -> Scores | None:
    """Score what the chunks are the first to predict. `hidden` holds their tokens in order."""
    owners: list[Sequence] = []
    places, targets, offset = [], [], 0
    for sequence, start, end, _ in chunks:
        # A token's score comes from the position before it.
        first, last = sequence.next_scored, min(end + 1, sequence.num_prompt_tokens)
        if first < last:
            owners += [sequence] * (last - first)
            places.append(np.arange(first, last) - 1 - start + offset)
            targets.append(sequence.token_ids[first:last])
            sequence.next_scored = last
        offset += end - start
    if not owners:
        return None

    count = max(sequence.request.sampling.top_logprobs or 0 for sequence in set(owners))
    wanted = upload(np.stack([np.concatenate(places), np.concatenate(targets)]), hidden.device)
    passes = [
        logprobs(decoder.logits(hidden[rows]), tokens, count)
        for rows, tokens in wanted.split(ROWS_PER_PASS, dim=1)
    ]
    return Scores(owners, Download(*map(torch.cat, zip(*passes, strict=True))))
