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
# An estimate rests on about this many of the latest measurements.
MEMORY = 8
# Each step without drafts takes this share of their weight from the measurements of drafts. Or a
# cost that was once too high would never be measured again.
FADING = 1 / 256
# After so many steps with drafts, one without is timed again, as contexts will have changed.
MAX_DRAFTED_STEPS = 128
MIN_CORRECTION = 0.25


@dataclass(slots=True)
class _Load:
    """What is known of steps with about the same number of rows."""

    plain_seconds: float | None = None  # there are no drafts until it has been measured
    drafted_steps: int = 0  # since the last without drafts
    measured: float = 1  # the measured cost of drafts over the modelled one
    weight: float = 0  # of that figure, where the model's is 1

    @property
    def correction(self) -> float:
        return max((1 + self.weight * self.measured) / (1 + self.weight), MIN_CORRECTION)

    def add_plain(self, seconds: float) -> None:
        plain = self.plain_seconds or seconds
        self.plain_seconds = plain + (_without_stall(seconds, plain) - plain) / MEMORY
        self.drafted_steps = 0
        self.weight *= 1 - FADING

    def add_drafted(self, seconds: float, modelled: float) -> None:
        """`modelled` is the share of a plain step that the drafts were expected to add."""
        if not self.plain_seconds:
            return
        extra = max(seconds / self.plain_seconds - 1, 0)
        ratio = _without_stall(extra / modelled, self.correction)
        self.weight = min(self.weight + 1, MEMORY)
        self.measured += (ratio - self.measured) / self.weight
        self.drafted_steps += 1
        if self.drafted_steps == MAX_DRAFTED_STEPS:
            self.plain_seconds = None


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
        if (load := self._load(rows)).plain_seconds is None:
            return [0] * len(offers)  # their cost could not be measured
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
        speedups = tokens / rows / (1 + load.correction * extra)
        best = speedups.argmax()
        chosen = likeliest[: best + 1 if speedups[best] >= MIN_SPEEDUP else 0]
        counts: list[int] = np.bincount(chosen // len(depths), minlength=len(offers)).tolist()
        return counts

    def observe(self, rows: int, drafts: int, passes: int, seconds: float) -> None:
        """Learn from a step that had no prompts."""
        if drafts:
            modelled = self._modelled(rows, np.array(drafts), np.array(passes))
            self._load(rows).add_drafted(seconds, float(modelled))
        else:
            self._load(rows).add_plain(seconds)

    def clear(self) -> None:
        self._loads.clear()

    def _modelled(self, rows: int, drafts: Counts, passes: Counts) -> Floats:
        """The time that drafts add, as a share of the step's without them."""
        return self._first_draft + drafts / (self._fixed_tokens + rows) + passes * self._pass_cost

    def _load(self, rows: int) -> _Load:
        key = rows.bit_length()
        return self._loads.get(key) or self._loads.setdefault(key, _Load())


def _without_stall(measured: float, estimate: float) -> float:
    """A measurement counts as at most thrice the estimate, so that a stall changes little."""
    return min(measured, 3 * estimate)
