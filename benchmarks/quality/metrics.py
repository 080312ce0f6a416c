"""Comparing two models' logits over the whole vocabulary."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor


class Metrics(NamedTuple):
    kl: float  # the mean of KL(reference || candidate), in nats
    top1: float  # the share of positions at which both find the same token likeliest
    perplexity: float  # the candidate's


def compare(
    reference: Iterable[Tensor], candidate: Iterable[Tensor], targets: list[list[int]]
) -> Metrics:
    """Each item is one passage's logits, `[positions, vocabulary]`."""
    means = []
    for exact, logits, following in zip(reference, candidate, targets, strict=True):
        # float16's divergence is small enough for float32's own rounding to show in it.
        p, q = (x.to(logits.device).log_softmax(-1, dtype=torch.float64) for x in (exact, logits))
        kl = (p.exp() * (p - q)).sum(-1).mean()
        top1 = (p.argmax(-1) == q.argmax(-1)).double().mean()
        loss = -q[range(len(following)), following].mean()
        means.append(torch.stack([kl, top1, loss]))
    kl, top1, loss = torch.stack(means).mean(0)
    return Metrics(kl.item(), top1.item(), loss.exp().item())
