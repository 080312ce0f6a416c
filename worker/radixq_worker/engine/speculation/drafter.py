"""What a source of drafts offers, and how likely it is to be right."""

from math import prod
from typing import NamedTuple, Protocol

from radixq_worker.engine.scheduling.step import Drafts


class Odds(NamedTuple):
    """A first draft is accepted with the probability `hits / (hits + misses)`. Each accepted
    draft then counts as one more hit for the next."""

    hits: float
    misses: float

    def of_run(self, length: int) -> float:
        """The probability that so many are accepted in a row."""
        return prod((self.hits + i) / (self.hits + i + self.misses) for i in range(length))


class Offer(NamedTuple):
    drafts: Drafts
    odds: Odds  # before the drafter's record with this sequence is taken into account
    assumed: int = 0  # pending tokens that it has had to guess as well

    @property
    def chance(self) -> float:
        """That its first draft is accepted."""
        return self.odds.of_run(self.assumed + 1)


class Drafter(Protocol):
    """Drafts for one sequence."""

    def offer(self, limit: int, unsettled: list[int]) -> Offer | None:
        """Guess up to `limit` tokens, from the one that the step being planned samples. The step
        before may still be running, with the `unsettled` drafts."""


# An answer changes its character as it goes, so evidence loses half its weight in so many tokens.
HALF_LIFE = 256


class Record:
    """How one drafter's offers have fared."""

    def __init__(self, half_life: int = HALF_LIFE) -> None:
        self._half_life = half_life
        self._hits = self._misses = 0.0
        self._position = 0

    def add(self, drafted: int, accepted: int, position: int) -> None:
        """Drafts after a rejected one say nothing, so a step has at most one miss."""
        self._hits, self._misses = self.weigh(Odds(accepted, accepted < drafted), position)
        self._position = position

    def weigh(self, odds: Odds, position: int) -> Odds:
        weight = 0.5 ** ((position - self._position) / self._half_life)
        return Odds(odds.hits + weight * self._hits, odds.misses + weight * self._misses)
