"""The host's side of a draft model. It only sets positions aside, and the runner fills them."""

from radixq_worker.engine.plan import DRAFTED
from radixq_worker.engine.scheduling.step import Drafts
from radixq_worker.engine.speculation.drafter import Odds, Offer, Record

FIRST_ODDS = Odds(hits=4, misses=2)
HALF_LIFE_STEPS = 2048


class ModelDrafter:
    """A `Drafter` for every sequence. Its odds follow how it has fared in all of them, so that each
    new one need not find out again that the model drafts badly."""

    def __init__(self) -> None:
        self._record = Record(HALF_LIFE_STEPS)
        self._steps = 0

    def offer(self, limit: int, unsettled: list[int]) -> Offer:
        chance = self._record.weigh(FIRST_ODDS, self._steps).of_run(1)
        weight = sum(FIRST_ODDS)  # which a sequence's own record soon outweighs
        return Offer(Drafts([DRAFTED] * limit), Odds(weight * chance, weight * (1 - chance)))

    def observe(self, drafted: int, accepted: int) -> None:
        self._record.add(drafted, accepted, self._steps)

    def end_step(self) -> None:
        self._steps += 1
