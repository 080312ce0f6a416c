"""Decides what each step computes.

Decoding, chunked prefill, cache hits and resuming after preemption are one path: spend the step's
token budget on closing each sequence's gap between computed and known tokens, oldest first.
Background sequences come after all the others, and give up their rows and slots to them.
"""

from bisect import insort_right
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from radixq_worker.engine.kv_cache.radix_tree import Node, RadixCache
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.engine.scheduling.waiting_queue import WaitingQueue

# A CUDA graph holds 31 chunks of several tokens. Forced runs leave some of those to prompts.
MAX_RUNS_PER_STEP = 24


class Chunk(NamedTuple):
    """Positions `start:end` of a sequence. If they reach its last token, the step samples."""

    sequence: Sequence
    start: int
    end: int
    samples: bool


@dataclass
class Step:
    chunks: list[Chunk] = field(default_factory=list)
    # The first chunks of sequences that got a row in this step, whose tables need filling.
    admitted: list[Chunk] = field(default_factory=list)
    num_runs: int = 0  # sequences that have a grammar's forced run to catch up with


class Scheduler:
    def __init__(
        self,
        kv_tokens: int,
        max_running: int,
        max_batch_tokens: int,
        max_mixed_tokens: int,
        reuses_prefixes: bool = True,
    ) -> None:
        self.cache = RadixCache(kv_tokens)
        self.running: list[Sequence] = []  # in the order in which they are served
        self.preemptions = 0
        self._lines = {background: WaitingQueue() for background in (False, True)}
        self._max_batch_tokens = max_batch_tokens
        self._max_mixed_tokens = max_mixed_tokens
        self._reuses_prefixes = reuses_prefixes
        self._free_rows = list(reversed(range(max_running)))

    @property
    def waiting(self) -> list[Sequence]:
        return [*self._lines[False], *self._lines[True]]

    def add(self, sequence: Sequence) -> None:
        self._line_of(sequence).add(sequence)

    def remove(self, sequence: Sequence) -> None:
        """End a sequence, running or waiting. What it computed stays cached."""
        if sequence.node is None:
            self._line_of(sequence).remove(sequence)
        else:
            self.running.remove(sequence)
            self._release(sequence, sequence.node)

    def schedule(self) -> Step:
        """Plan a step. Tokens from the step before may still be pending, but no older ones."""
        step, budget = Step(), self._budget()
        preemptions = self.preemptions
        for background in (False, True):
            before = self.preemptions
            budget = self._serve_running(step, budget, background)
            # A sequence that has just stepped back may still have a token pending.
            if self.preemptions == (preemptions if background else before):
                budget = self._serve_waiting(step, budget, background)
        return step

    def audit(self) -> None:
        """Raise unless every slot is in exactly one place, and the counters agree."""
        nodes = list(self.cache.nodes())
        own = [s.slots[s.node.end : s.num_computed] for s in self.running if s.node]
        slots = np.concatenate([self.cache.free_slots(), *(node.slots for node in nodes), *own])
        if not np.array_equal(np.sort(slots), np.arange(self.cache.capacity)):
            raise AssertionError("a KV slot is lost, or is in two places")
        if self.cache.num_evictable != sum(len(node.slots) for node in nodes if not node.locks):
            raise AssertionError("the count of evictable slots is wrong")
        held = sum(1 for s in self.running if s.node for _ in s.node.path())
        if held != sum(node.locks for node in nodes):
            raise AssertionError("a lock has leaked")

    def _serve_running(self, step: Step, budget: int, background: bool) -> int:
        for sequence in self.running:  # preemption shortens the list from the end
            if sequence.request.background != background:
                continue
            if sequence.num_tokens == sequence.max_length:
                continue  # it only waits for its last token to be read
            amount = min(sequence.num_tokens - sequence.num_computed, budget)
            if (
                amount > 1
                and sequence.request.grammar
                and sequence.num_computed >= sequence.num_prompt_tokens
            ):
                step.num_runs += 1
                amount = amount if step.num_runs <= MAX_RUNS_PER_STEP else 1
            if not amount or not self._make_room(amount, sequence):
                break
            step.chunks.append(self._advance(sequence, amount))
            budget -= amount
        return budget

    def _serve_waiting(self, step: Step, budget: int, background: bool) -> int:
        while budget and (line := self._lines[background]):
            if newcomer := self._admit(line):
                amount = min(newcomer.num_tokens - newcomer.num_computed, budget)
                step.chunks.append(self._advance(newcomer, amount))
                step.admitted.append(step.chunks[-1])
                budget -= amount
            elif not background and self.running and self.running[-1].request.background:
                self._preempt()
            else:
                break
        return budget

    def _line_of(self, sequence: Sequence) -> WaitingQueue:
        return self._lines[sequence.request.background]

    def _budget(self) -> int:
        """Large steps prefill fastest, but every answer under way pauses for their length."""
        answering = any(s.num_prompt_tokens < s.num_tokens < s.max_length for s in self.running)
        # So does a newcomer, which background work must not keep waiting.
        in_background = self._lines[True] or (self.running and self.running[-1].request.background)
        return self._max_mixed_tokens if answering or in_background else self._max_batch_tokens

    def _admit(self, line: WaitingQueue) -> Sequence | None:
        """Start the next waiting sequence if what it already has would fit. Its answer may not."""
        if not self._free_rows:
            return None
        sequence = line.first(self.running)
        root = self.cache.root(sequence.request.tenant)
        reusable = sequence.num_reusable if self._reuses_prefixes else 0
        hit = self.cache.match(root, sequence.keys[:reusable])
        self.cache.move_lock(None, hit)
        # Leave the others a slot each, or the next step would only undo this.
        if sequence.num_tokens - hit.end + len(self.running) > self.cache.num_available:
            self.cache.move_lock(hit, None)
            return None
        sequence.node, sequence.num_computed = hit, hit.end
        sequence.slots[: hit.end] = hit.prefix_slots()
        sequence.row = self._free_rows.pop()
        if sequence.cached_tokens is None:
            sequence.cached_tokens = min(hit.end, sequence.num_prompt_tokens)
        line.remove(sequence)
        insort_right(self.running, sequence, key=lambda each: each.request.background)
        return sequence

    def _advance(self, sequence: Sequence, amount: int) -> Chunk:
        start, end = sequence.num_computed, sequence.num_computed + amount
        if amount == 1:
            sequence.slots[start] = self.cache.allocate_one()
        else:
            sequence.slots[start:end] = self.cache.allocate(amount)
        sequence.num_computed = end
        if start < sequence.num_prompt_tokens:
            self._share(sequence, start, end)
        samples = end == sequence.num_tokens
        if samples:
            sequence.expect_token()
        return Chunk(sequence, start, end, samples)

    def _share(self, sequence: Sequence, start: int, end: int) -> None:
        """Put a prompt's chunk in the tree as it is scheduled.

        Each layer writes the whole batch's keys before any token attends, so even a sequence
        admitted later in this same step can use them. That is why requests that arrive together
        compute their common prefix once, without waiting for each other.
        """
        node = sequence.node
        # If the tree has these positions already, our copy stays private until `_release`.
        if node and node.end == start and int(sequence.keys[start]) not in node.children:
            keys, slots = sequence.keys[start:end], sequence.slots[start:end]
            sequence.node = self.cache.add_child(node, keys, slots)
            self.cache.move_lock(node, sequence.node)

    def _make_room(self, amount: int, sequence: Sequence) -> bool:
        """Preempt the newest sequences until `amount` slots are available, or it is our turn."""
        while self.cache.num_available < amount:
            if self._preempt() is sequence:
                return False
        return True

    def _preempt(self) -> Sequence:
        victim = self.running[-1]
        self.remove(victim)
        self._line_of(victim).put_back(victim)
        self.preemptions += 1
        return victim

    def _release(self, sequence: Sequence, node: Node) -> None:
        keys, slots = (
            sequence.keys[: sequence.num_computed],
            sequence.slots[: sequence.num_computed],
        )
        leaf = self.cache.match(node, keys)
        self.cache.free(slots[node.end : leaf.end])
        if leaf.end < len(keys):
            leaf = self.cache.add_child(leaf, keys[leaf.end :], slots[leaf.end :])
        self.cache.move_lock(node, leaf)
        self.cache.move_lock(leaf, None)
        self._free_rows.append(sequence.row)
        sequence.node, sequence.row, sequence.num_computed = None, -1, 0
