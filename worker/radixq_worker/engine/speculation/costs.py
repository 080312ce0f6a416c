"""What drafts add to a step's time, and how many of those on offer are worth that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radixq_worker.engine.speculation.drafter import Offer

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]

# Before anything is measured, a step is taken to cost this many tokens' time besides its own
# tokens'. That time goes to reading the weights.
CPU_FIXED_TOKENS = 5
GPU_FIXED_TOKENS = 64
# And on a GPU, any draft adds this share of a step, since a lone token has faster kernels.
GPU_FIRST_DRAFT = 0.1
# Drafts delay the sequences that have none, so they must promise this much more than they cost.
MIN_SPEEDUP = 1.05
# A measurement moves an estimate by this share of their difference.
LEARNING_RATE = 1 / 8
# Each step without drafts moves the correction this far back to 1, or it could stay high for good.
RELAXATION = 1 / 256


@dataclass(slots=True)
class _Load:
    """What is known of steps with about the same number of rows."""

    plain_seconds: float | None = None
    correction: float = 1  # the measured cost of drafts over the modelled one


class DraftCosts:
    """A simple model of the device, which the steps' measured times correct. They must: a draft
    costs several times as much in a mixture of experts or a long context as otherwise."""

    def __init__(self, is_cpu: bool, pass_cost: float) -> None:
        self._pass_cost = pass_cost
        self._fixed_tokens = CPU_FIXED_TOKENS if is_cpu else GPU_FIXED_TOKENS
        self._first_draft = 0 if is_cpu else GPU_FIRST_DRAFT
        self._loads: dict[int, _Load] = {}

    def choose(self, offers: list[Offer], rows: int, room: int) -> list[int]:
        """How many of each offer's drafts give the most tokens a second, in a step of `rows`."""
        terms = [(*each.odds, each.assumed, each.odds.of_run(each.assumed)) for each in offers]
        hits, misses, assumed, premises = np.array(terms).T[:, :, None]
        lengths = np.array([len(offer.drafts.token_ids) for offer in offers])
        depths = np.arange(lengths.max())
        hits = hits + assumed + depths
        chances = premises * (hits / (hits + misses)).cumprod(axis=1)
        chances[depths >= lengths[:, None]] = 0
        likeliest = np.argsort(-chances, axis=None, kind="stable")[: min(lengths.sum(), room)]
        needs_model = np.array([offer.drafts.needs_model for offer in offers])
        passes = np.maximum.accumulate(np.outer(needs_model, depths + 1).take(likeliest))
        extra = self._modelled(rows, np.arange(1, len(likeliest) + 1), passes)
        tokens = rows + chances.take(likeliest).cumsum()
        speedups = tokens / rows / (1 + self._load(rows).correction * extra)
        best = speedups.argmax()
        chosen = likeliest[: best + 1 if speedups[best] >= MIN_SPEEDUP else 0]
        counts: list[int] = np.bincount(chosen // len(depths), minlength=len(offers)).tolist()
        return counts

    def observe(self, rows: int, drafts: int, passes: int, seconds: float) -> None:
        """Learn from a step that had no prompts."""
        load = self._load(rows)
        if not drafts:
            load.plain_seconds = _towards(load.plain_seconds or seconds, seconds)
            load.correction += RELAXATION * (1 - load.correction)
        elif load.plain_seconds:
            extra = seconds / load.plain_seconds - 1
            measured = extra / self._modelled(rows, np.array(drafts), np.array(passes))
            load.correction = max(_towards(load.correction, float(measured)), 0.25)

    def clear(self) -> None:
        self._loads.clear()

    def _modelled(self, rows: int, drafts: Counts, passes: Counts) -> Floats:
        """The time that drafts add, as a share of the step's without them."""
        return self._first_draft + drafts / (self._fixed_tokens + rows) + passes * self._pass_cost

    def _load(self, rows: int) -> _Load:
        key = rows.bit_length()
        return self._loads.get(key) or self._loads.setdefault(key, _Load())


def _towards(estimate: float, measured: float) -> float:
    """A measurement counts as at most thrice the estimate, so that a stall changes little."""
    return estimate + LEARNING_RATE * (min(max(measured, 0), 3 * estimate) - estimate)
