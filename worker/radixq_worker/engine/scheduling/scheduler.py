"""Decides what each step computes.

Decoding, chunked prefill, prefix hits and resuming after preemption are one path: spend the step's
token budget on closing each sequence's gap between computed and known tokens, oldest first.
Background sequences come after all the others, and give up their rows and slots to them.
"""

from bisect import insort_right
from dataclasses import dataclass, field

from radixq_worker.engine.kv_cache.manager import KVCacheManager
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.engine.scheduling.step import Chunk, Step, build_step
from radixq_worker.engine.scheduling.waiting_queue import WaitingQueue

# A CUDA graph holds 31 chunks of several tokens. Jump-forward decoding leaves some to prompts.
MAX_JUMPS_PER_STEP = 24


@dataclass
class _PartialStep:
    """A step while it is being filled."""

    budget: int  # tokens
    chunks: list[Chunk] = field(default_factory=list)
    admitted: list[Chunk] = field(default_factory=list)
    num_jumps: int = 0  # sequences with several jump-forward tokens to compute


class Scheduler:
    def __init__(self, capacity: Capacity, cache: KVCacheManager) -> None:
        self.cache = cache
        self.running: list[Sequence] = []  # in the order in which they are served
        self.preemptions = 0
        self._capacity = capacity
        self._queues = {background: WaitingQueue() for background in (False, True)}
        self._free_rows = list(reversed(range(capacity.max_running)))

    @property
    def waiting(self) -> list[Sequence]:
        return [*self._queues[False], *self._queues[True]]

    def add(self, sequence: Sequence) -> None:
        self._queue_of(sequence).add(sequence)

    def remove(self, sequence: Sequence) -> None:
        """End a sequence, running or waiting. What it computed stays cached."""
        if sequence.row < 0:
            self._queue_of(sequence).remove(sequence)
            return
        self.running.remove(sequence)
        if sequence.kv.num_computed > sequence.num_known:  # a pending token was then rejected
            self.cache.truncate(sequence.kv, sequence.num_known)
        self.cache.release(sequence.kv, sequence.keys)
        self._free_rows.append(sequence.row)
        sequence.row = -1
        del sequence.kv

    def schedule(self) -> Step | None:
        """Plan a step. Tokens from the step before may still be pending, but no older ones."""
        self.cache.slide([sequence.kv for sequence in self.running])
        step, at_start = _PartialStep(self._budget()), self.preemptions
        for background in (False, True):
            self._serve_running(step, background)
            # A sequence that has just been preempted may still have a token pending.
            if self.preemptions == at_start:
                self._serve_waiting(step, background)
        if not step.chunks:
            return None
        return build_step(step.chunks, step.admitted, self.cache, self._capacity.uses_mrope)

    def _serve_running(self, step: _PartialStep, background: bool) -> None:
        for sequence in self.running:  # preemption shortens the list from the end
            if sequence.request.background != background:
                continue
            if sequence.num_tokens == sequence.max_length:
                continue  # it only waits for its last token to be read
            is_decoding = sequence.num_tokens - sequence.kv.num_computed == 1
            amount = 1 if is_decoding else self._chunk_size(sequence, step)
            if not step.budget or not self._add_chunk(step, sequence, amount):
                return

    def _serve_waiting(self, step: _PartialStep, background: bool) -> None:
        while step.budget and (queue := self._queues[background]):
            if sequence := self._admit(queue):
                fits = self._add_chunk(step, sequence, self._chunk_size(sequence, step))
                assert fits, "it was admitted because there is room"
                step.admitted.append(step.chunks[-1])
            elif not background and self.running and self.running[-1].request.background:
                self._preempt()
            else:
                return

    def _queue_of(self, sequence: Sequence) -> WaitingQueue:
        return self._queues[sequence.request.background]

    def _budget(self) -> int:
        """Large steps prefill fastest, but every answer under way waits for a step to end. So
        does a new request, which background work must not delay."""
        answering = any(s.num_prompt_tokens < s.num_tokens < s.max_length for s in self.running)
        background = self._queues[True] or (self.running and self.running[-1].request.background)
        capacity = self._capacity
        return capacity.max_mixed_tokens if answering or background else capacity.max_batch_tokens

    def _admit(self, queue: WaitingQueue) -> Sequence | None:
        """Start the next waiting sequence if its known tokens would fit. Its answer may not."""
        if not self._free_rows:
            return None
        sequence, capacity = queue.first(self.running), self._capacity
        reusable = sequence.keys[: sequence.num_reusable if capacity.reuses_prefixes else 0]
        kv = self.cache.match(sequence.request.tenant, reusable, sequence.max_length)
        # Leave the others a slot each, or the next step would only undo this.
        if not self.cache.has_room(kv, sequence.num_tokens, spare=len(self.running)):
            self.cache.release(kv, reusable)
            return None
        sequence.kv, sequence.row, sequence.forced = kv, self._free_rows.pop(), []
        if sequence.cached_tokens is None:
            sequence.cached_tokens = min(kv.num_computed, sequence.num_prompt_tokens)
        queue.remove(sequence)
        insort_right(self.running, sequence, key=lambda each: each.request.background)
        return sequence

    def _chunk_size(self, sequence: Sequence, step: _PartialStep) -> int:
        gap = sequence.num_tokens - sequence.kv.num_computed
        if sequence.request.grammar and sequence.kv.num_computed >= sequence.num_prompt_tokens:
            step.num_jumps += gap > 1
            if step.num_jumps > MAX_JUMPS_PER_STEP:
                return 1
        return self.cache.fit_chunk(min(gap, step.budget), spare=len(self.running) - 1)

    def _add_chunk(self, step: _PartialStep, sequence: Sequence, amount: int) -> bool:
        """Preempt the newest sequences until there is room. False if that takes this one too."""
        start = sequence.kv.num_computed
        while not self.cache.allocate(sequence.kv, amount):
            if self._preempt() is sequence:
                return False
        end, scored = start + amount, None
        if start < sequence.num_prompt_tokens:
            # Each layer writes the whole step's keys before any token attends, so even a sequence
            # admitted later in this step can use these. Requests that arrive together therefore
            # compute their common prefix once, and none waits for another.
            self.cache.publish(sequence.kv, sequence.keys)
            scored = range(sequence.next_scored, min(end + 1, sequence.num_prompt_tokens))
            sequence.next_scored += len(scored)
        if samples := end == sequence.num_tokens:
            sequence.expect_token()
        step.chunks.append(Chunk(sequence, start, end, samples, scored))
        step.budget -= amount
        return True

    def _preempt(self) -> Sequence:
        victim = self.running[-1]
        self.remove(victim)
        self._queue_of(victim).put_back(victim)
        self.preemptions += 1
        return victim
