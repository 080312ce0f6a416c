"""Chooses the drafts that a step verifies, and settles them when its result is read.

A step may be planned before the one ahead of it is settled. It is planned as if those drafts were
all rejected. The runner shifts its positions by the drafts that were accepted, and `settle` then
does the same on the host.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from radixq_worker.engine.kv_cache.earlier_text import EarlierText
from radixq_worker.engine.kv_cache.manager import Allocation, KVCacheManager
from radixq_worker.engine.plan import StepResult
from radixq_worker.engine.protocol import Speculation
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.engine.scheduling.step import Chunk, Step
from radixq_worker.engine.speculation.costs import DraftCosts
from radixq_worker.engine.speculation.drafter import Drafter, Offer, Record
from radixq_worker.engine.speculation.lookup import Lookup
from radixq_worker.engine.speculation.model_drafter import ModelDrafter


@dataclass(slots=True)
class _Candidate:
    chunk: Chunk
    offer: Offer
    record: Record
    next_chunk: Chunk | None = None  # of the same sequence, planned before these were settled
    is_moot: bool = False  # it counted on drafts that were then rejected


class Speculator:
    def __init__(self, speculation: Speculation, cache: KVCacheManager, is_cpu: bool) -> None:
        self._speculation = speculation
        self._cache = cache
        self._costs = DraftCosts(is_cpu, speculation.pass_cost or 0)
        self._earlier = EarlierText()
        self._drafters: dict[Sequence, list[tuple[Drafter, Record]]] = {}
        self._model_drafter = ModelDrafter()
        self._unsettled: dict[Sequence, deque[_Candidate]] = {}  # the earlier step's first
        self._rest = 0  # steps for which no drafter is asked
        self._last_read = 0.0  # when the last step's result was read
        self._last_had_drafts = False

    def add_drafts(self, chunks: list[Chunk], room: int) -> None:
        """Give the step's decodes drafts, with slots for them. `room` is the most in all."""
        is_adaptive, rows = self._speculation.is_adaptive, len(chunks)
        if self._unsettled:
            self._link(chunks)
        if self._rest:
            self._rest -= 1
            return
        if is_adaptive and (rows > self._speculation.max_rows or not all(map(_can_verify, chunks))):
            return
        room = min(room, self._cache.num_draftable, self._speculation.max_decodes - rows)
        if room <= 0:
            return
        candidates = [each for each in map(self._best_offer, filter(_can_verify, chunks)) if each]
        offers = [each.offer for each in candidates]
        if is_adaptive and offers:
            counts = self._costs.choose(offers, rows, room)
        else:
            counts = _equal_shares([len(offer.drafts.token_ids) for offer in offers], room)
        for candidate, count in zip(candidates, counts, strict=True):
            if count:
                self._place(candidate, count)
        if is_adaptive and not any(counts):
            self._rest = rows - 1  # so that asking in vain costs a step as much under any load

    def settle(self, step: Step, result: StepResult, now: float) -> None:
        """Keep the accepted drafts' slots. Call it before the step's tokens are appended."""
        self._time(step, now)
        self._model_drafter.end_step()
        if not step.drafted:
            return
        sampled = zip(step.sampled, result.token_ids, strict=True)
        accepted = {chunk.sequence: len(token_ids) - 1 for chunk, token_ids in sampled}
        for chunk in step.drafted:
            if chunk.sequence in self._unsettled:  # or else it has ended since
                self._settle(chunk, accepted.get(chunk.sequence))

    def end(self, sequence: Sequence, released: Allocation | None) -> None:
        self._drafters.pop(sequence, None)
        self._unsettled.pop(sequence, None)
        if released:
            self._earlier.add(sequence.tenant, released)

    def clear(self) -> None:
        self._earlier.clear()
        self._costs.clear()
        self._model_drafter = ModelDrafter()

    def _link(self, chunks: list[Chunk]) -> None:
        """Note the chunks that must move up when the drafts before them are settled."""
        for chunk in chunks:
            if unsettled := self._unsettled.get(chunk.sequence):
                unsettled[0].next_chunk = chunk

    def _time(self, step: Step, now: float) -> None:
        plan, seconds, self._last_read = step.plan, now - self._last_read, now
        # A plain step that had to wait for drafts to be read includes the host's time to plan it.
        is_typical = plan.num_drafts or plan.max_shift or not self._last_had_drafts
        self._last_had_drafts = plan.num_drafts > 0
        if is_typical and len(plan.chunk_starts) == 1 and not plan.new_rows:
            modelled = (c.num_drafts for c in step.drafted if c.drafts and c.drafts.needs_model)
            rows = len(plan.token_ids) - plan.num_drafts
            self._costs.observe(rows, plan.num_drafts, max(modelled, default=0), seconds)

    def _settle(self, chunk: Chunk, accepted: int | None) -> None:
        """`accepted` is None if the sequence jumped forward before the drafts were verified."""
        sequence = chunk.sequence
        unsettled = self._unsettled[sequence]
        settled = unsettled.popleft()
        if not unsettled:
            del self._unsettled[sequence]
        if accepted is not None and not settled.is_moot:
            settled.record.add(chunk.num_drafts, accepted, chunk.end)
            if settled.offer.drafts.needs_model:
                self._model_drafter.observe(chunk.num_drafts, accepted)
        if sequence.row < 0:
            return  # it has been preempted, which freed the slots
        shift = accepted or 0
        self._cache.settle_drafts(sequence.kv, chunk.end, shift)
        sequence.expect_drafts(shift)
        if following := settled.next_chunk:
            following.start += shift
            following.end += shift
        for later in unsettled:
            later.is_moot = later.offer.assumed > shift + 1

    def _best_offer(self, chunk: Chunk) -> _Candidate | None:
        sequence, candidates = chunk.sequence, []
        earlier = self._unsettled[sequence][0].chunk.drafts if sequence in self._unsettled else None
        unsettled = earlier.token_ids if earlier else []
        room = sequence.max_length - 1 - chunk.end - len(unsettled)
        if (limit := min(self._speculation.max_drafts, room)) <= 0:
            return None
        if sequence not in self._drafters:
            self._drafters[sequence] = [(each, Record()) for each in self._drafters_for(sequence)]
        for drafter, record in self._drafters[sequence]:
            if offer := drafter.offer(limit, unsettled):
                odds = record.weigh(offer.odds, chunk.end)
                candidates.append(_Candidate(chunk, offer._replace(odds=odds), record))
        return max(candidates, key=self._worth, default=None)

    def _worth(self, candidate: _Candidate) -> float:
        """A draft model must be likelier than lookup by as much as its pass costs."""
        offer = candidate.offer
        return offer.chance - offer.drafts.needs_model * (self._speculation.pass_cost or 0)

    def _drafters_for(self, sequence: Sequence) -> Iterator[Drafter]:
        yield Lookup(sequence, self._earlier.read(sequence.tenant))
        # A grammar's masks depend on the drafts, and the host does not see a draft model's.
        if self._speculation.pass_cost is not None and not sequence.request.grammar:
            yield self._model_drafter

    def _place(self, candidate: _Candidate, count: int) -> None:
        chunk, drafts = candidate.chunk, candidate.offer.drafts
        chunk.drafts = drafts._replace(token_ids=drafts.token_ids[:count])
        self._cache.allocate_drafts(chunk.sequence.kv, count)
        self._unsettled.setdefault(chunk.sequence, deque()).append(candidate)


def can_shift(chunk: Chunk) -> bool:
    """Whether the sequence's next step is the same, but for its positions, however many of the
    chunk's drafts are accepted. They could take it past `min_tokens`, or to `max_tokens`."""
    sequence = chunk.sequence
    first, last = chunk.end + 1, chunk.end + 1 + chunk.num_drafts  # where that step may sample
    first_stop = sequence.num_prompt_tokens + sequence.request.sampling.min_tokens
    return first_stop <= first and last < sequence.max_length


def _can_verify(chunk: Chunk) -> bool:
    """Whether the chunk is one token of an answer, after which the next is sampled."""
    is_single = chunk.end - chunk.start == 1
    return is_single and chunk.samples and chunk.start >= chunk.sequence.num_prompt_tokens


def _equal_shares(lengths: list[int], room: int) -> list[int]:
    counts = [0] * len(lengths)
    for left, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        counts[index] = min(lengths[index], room // (len(lengths) - left))
        room -= counts[index]
    return counts
