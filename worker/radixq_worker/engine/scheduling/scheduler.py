"""Decides what each step computes.

Decoding, chunked prefill, prefix hits and resuming after preemption all close a sequence's gap
between computed and known tokens. A step first preempts whoever must give way. Then every answer
gets a token, and prompts take turns at the rest of the budget. Background sequences come after all
the others, and give up their rows and slots to them.
"""

from bisect import insort_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

from radixq_worker.engine.kv_cache.host_tier import HostTier
from radixq_worker.engine.kv_cache.manager import Allocation, KVCacheManager
from radixq_worker.engine.protocol import Capacity, ImageSpan
from radixq_worker.engine.scheduling.adapter_slots import AdapterSlots
from radixq_worker.engine.scheduling.loads import LoadPlanner
from radixq_worker.engine.scheduling.pacer import Pacer
from radixq_worker.engine.scheduling.sequence import Flow, Sequence
from radixq_worker.engine.scheduling.shares import Shares
from radixq_worker.engine.scheduling.snapshots import SnapshotPlanner
from radixq_worker.engine.scheduling.step import Chunk, Step, build_step
from radixq_worker.engine.scheduling.waiting_queue import WaitingQueue

# A CUDA graph holds 31 chunks of several tokens. Jump-forward decoding leaves some to prompts.
MAX_JUMPS_PER_STEP = 24
# How many new tokens a preempted sequence gains before another tenant may take its slots again.
QUANTUM = 64
# The share of the rows that may change hands in a step. More would stand empty during prefills.
MAX_ROWS_TAKEN = 1 / 16


@dataclass
class _PartialStep:
    """A step while it is being filled."""

    budget: int  # tokens
    chunks: list[Chunk] = field(default_factory=list)
    admitted: list[Chunk] = field(default_factory=list)
    num_jumps: int = 0  # sequences with several jump-forward tokens to compute
    promised: int = 0  # the slots that running sequences need for the rest of their prompts
    finished: set[Flow] = field(default_factory=set)  # flows that get no more of this step
    barred: set[Sequence] = field(default_factory=set)  # waiting ones that cannot start in it
    deferred: dict[Sequence, int] = field(default_factory=dict)  # with the rows kept for them


class Scheduler:
    def __init__(
        self, capacity: Capacity, cache: KVCacheManager, pacer: Pacer, host_tier: HostTier | None
    ) -> None:
        self.cache = cache
        self.running: list[Sequence] = []  # oldest first, and the background last
        self.preemptions = 0
        self._capacity = capacity
        self._pacer = pacer
        self._queues = {background: WaitingQueue() for background in (False, True)}
        self._shares = {background: Shares() for background in (False, True)}
        self._free_rows = list(reversed(range(capacity.max_running)))
        self._adapters = AdapterSlots(capacity.adapter_slots)
        self._short_of_slots: list[Sequence] = []  # those that did not fit in the last step
        takes_snapshots = cache.needs_snapshots and capacity.reuses_prefixes
        self._snapshots = SnapshotPlanner() if takes_snapshots else None
        self._loads = LoadPlanner(host_tier) if host_tier else None

    @property
    def waiting(self) -> list[Sequence]:
        return [*self._queues[False], *self._queues[True]]

    @property
    def has_waiting(self) -> bool:
        return any(self._queues.values())

    def add(self, sequence: Sequence) -> None:
        is_long = sequence.num_prompt_tokens > self._capacity.max_batch_tokens
        sequence.flow = Flow(sequence.tenant, sequence.request.background, is_long)
        self._queues[sequence.request.background].add(sequence)
        if self._snapshots:
            self._snapshots.add(sequence)

    def remove(self, sequence: Sequence) -> None:
        """End a sequence, running or waiting. What it computed stays cached."""
        if sequence.row < 0:
            self._stop_waiting(sequence)
            if sequence in self._short_of_slots:
                self._short_of_slots.remove(sequence)
            return
        self.running.remove(sequence)
        self._shares[sequence.request.background].remove(sequence)
        if sequence.num_known < sequence.kv.num_computed:  # it ended before its last tokens
            self.cache.truncate(sequence.kv, sequence.num_known)
        self.cache.release(sequence.kv, sequence.keys)
        self._adapters.release(sequence)
        self._free_rows.append(sequence.row)
        sequence.row = -1
        del sequence.kv

    def schedule(self, add_drafts: Callable[[list[Chunk], int], None] | None = None) -> Step | None:
        """Plan a step. Tokens from the step before may still be pending, and its drafts count as
        rejected until they are settled. Drafts get only the tokens and slots that are left over."""
        self.cache.slide(sequence.kv for sequence in self.running)
        self._adapters.begin_step()
        step = _PartialStep(self._budget())
        self._preempt_for_next_tokens(step)
        self._preempt_for_rows(step)
        self._preempt_for_slots(step)
        for background in (False, True):
            if self._shares[background].tenants or self._queues[background]:
                self._serve_prompts(step, self._serve_decodes(step, background), background)
        if self._loads and not self._short_of_slots:
            room = self.cache.num_available - step.promised - len(self.running)
            waiting = chain(*self._queues.values())
            self._loads.prefetch(waiting, room, len(self.running), step.promised)
        for sequence, row in reversed(step.deferred.items()):
            self._queues[sequence.request.background].put_back(sequence)
            self._free_rows.append(row)
        if not step.chunks:
            return None
        if add_drafts:
            spare = self.cache.num_available - step.promised - len(self.running)
            add_drafts(step.chunks, min(step.budget, spare))
        return build_step(step.chunks, step.admitted, self.cache, self._capacity.uses_mrope)

    def _budget(self) -> int:
        """Large steps prefill fastest, but every answer under way waits for a step to end. So
        does a new request, which background work must not delay."""
        answering = any(s.num_prompt_tokens < s.num_tokens < s.max_length for s in self.running)
        background = self._queues[True] or self._shares[True].tenants
        capacity = self._capacity
        return capacity.max_mixed_tokens if answering or background else capacity.max_batch_tokens

    def _preempt_for_next_tokens(self, step: _PartialStep) -> None:
        """Leave a slot for each running sequence, so that no allocation in the step can fail."""
        while (available := self.cache.num_available) < len(self.running):
            if available >= sum(each.num_tokens < each.max_length for each in self.running):
                return
            shares = self._shares[self.running[-1].request.background]
            self._preempt(step, shares.victim_for_growth())

    def _preempt_for_rows(self, step: _PartialStep) -> None:
        """Answers that use up the whole budget keep others out, just as if they had every row."""
        queue, shares = self._queues[False], self._shares[False]
        if not queue or shares.num_rows < min(self._capacity.max_running, step.budget):
            return
        needy = min(queue.tenants, key=shares.rows)
        most = max(int(MAX_ROWS_TAKEN * self._capacity.max_running), 1)
        for taken in range(min(queue.count(needy), most)):
            if not (victim := shares.victim_for_row(shares.rows(needy) + taken)):
                return
            self._preempt(step, victim)

    def _preempt_for_slots(self, step: _PartialStep) -> None:
        if not self._short_of_slots:
            return
        # A smaller pool, of windowed layers, may be full long before the first.
        held = sum(each.num_tokens for each in self.running)
        kv_tokens = min(self._capacity.kv_tokens, held + self.cache.num_available)
        shares = self._shares[False]
        for sequence in self._short_of_slots:
            while victim := shares.victim_for_slots(sequence, kv_tokens):
                promised = sum(each.gap for each in self.running)
                if kv := self._match_if_room(sequence, promised):
                    self.cache.release(kv, sequence.keys)
                    break
                self._preempt(step, victim)
        self._short_of_slots.clear()

    def _preempt(self, step: _PartialStep, victim: Sequence) -> None:
        victim.protected_until = victim.num_tokens + QUANTUM
        self.remove(victim)
        self._queues[victim.request.background].put_back(victim)
        step.barred.add(victim)  # it may still have a token pending
        self.preemptions += 1

    def _serve_decodes(self, step: _PartialStep, background: bool) -> list[Sequence]:
        """Returns the running sequences that have more than one token to compute."""
        prefilling = []
        for sequence in self.running:
            if sequence.request.background != background:
                continue
            if sequence.num_tokens == sequence.max_length:
                continue  # it only waits for its last token to be read
            if (gap := sequence.num_tokens - sequence.kv.num_computed) > 1:
                prefilling.append(sequence)
                step.promised += gap
            elif step.budget:
                self._add_chunk(step, sequence, 1)
        return prefilling

    def _serve_prompts(
        self, step: _PartialStep, prefilling: list[Sequence], background: bool
    ) -> None:
        """Running and waiting sequences compete alike: the flow that is due first goes first."""
        due = self._pacer.due
        prefilling.sort(key=due)
        waiting = self._next_waiting(step, background)
        while step.budget and (prefilling or waiting):
            if prefilling and (not waiting or due(prefilling[0]) <= due(waiting)):
                self._prefill(step, prefilling.pop(0))
                if not waiting or waiting.flow not in step.finished:
                    continue
            elif waiting:
                self._start(step, waiting)
            waiting = self._next_waiting(step, background)

    def _next_waiting(self, step: _PartialStep, background: bool) -> Sequence | None:
        """The tenant with the fewest rows goes first. If it cannot start now, another may, but
        must leave it enough rows to catch up, and must not keep slots from it for good."""
        can_displace = not background and self._shares[True].tenants
        if not step.budget or not (self._free_rows or can_displace):
            return None
        shares, heads = self._shares[background], self._queues[background].heads()
        if len(heads) > 1:
            heads.sort(key=lambda each: (shares.rows(each.tenant), self._pacer.due(each), each.id))
        for head in heads:
            lead = shares.rows(head.tenant) - shares.rows(heads[0].tenant)
            if lead >= len(self._free_rows) + (len(self.running) if can_displace else 0):
                return None
            is_free = head not in step.barred and head.flow not in step.finished
            if is_free and all(self._may_overtake(head, each) for each in self._short_of_slots):
                return head
        return None

    def _may_overtake(self, sequence: Sequence, other: Sequence) -> bool:
        """Whether it may start while `other` is short of slots. A tenant with nothing running may,
        for as long as older sequences keep the other out anyway."""
        if sequence.request.background:
            return False
        shares = self._shares[False]
        own = shares.tokens(sequence.tenant)
        if own < shares.tokens(other.tenant):
            return True
        return not own and shares.tokens_before(other) + other.num_tokens > self._capacity.kv_tokens

    def _start(self, step: _PartialStep, sequence: Sequence) -> None:
        """Start a waiting sequence if its known tokens would fit. Its answer may not."""
        for victim in self._adapters.background_in_the_way(sequence):
            self._preempt(step, victim)
        if not self._adapters.admits(sequence):
            step.barred.add(sequence)
            return
        if self._must_wait(step, sequence):
            return
        background = sequence.request.background
        if self._loads and self._loads.num_loading(sequence):
            self._wait_for_load(step, sequence, self._loads.num_loading(sequence))
            return
        while not (kv := self._free_rows and self._match_if_room(sequence, step.promised)):
            if background or not self._shares[True].tenants:
                step.barred.add(sequence)
                if not background:
                    self._short_of_slots.append(sequence)
                return
            self._preempt(step, self.running[-1])
        if kv.is_early:
            self.cache.release(kv, sequence.keys)
            self._defer(step, sequence)
            return
        if self._loads and self._loads.delays(sequence, len(self.running), step.promised):
            self.cache.release(kv, sequence.keys)
            self._wait_for_load(step, sequence, self._loads.num_loading(sequence))
            return
        sequence.kv, sequence.row, sequence.forced = kv, self._free_rows.pop(), []
        sequence.adapter_slot = self._adapters.acquire(sequence)
        if sequence.cached_tokens is None:
            sequence.cached_tokens = min(kv.num_computed, sequence.num_prompt_tokens)
        self._stop_waiting(sequence)
        self._shares[background].add(sequence)
        insort_right(self.running, sequence, key=lambda each: each.request.background)
        step.promised += sequence.gap
        self._add_prompt_chunk(step, sequence)
        step.admitted.append(step.chunks[-1])

    def _defer(self, step: _PartialStep, sequence: Sequence) -> None:
        """Those behind it may pass in this step, but may not take its row."""
        self._queues[sequence.request.background].remove(sequence)
        step.deferred[sequence] = self._free_rows.pop()

    def _wait_for_load(self, step: _PartialStep, sequence: Sequence, num_loading: int) -> None:
        """Once its load has begun, others may pass if they leave it room for the rest."""
        if num_loading and self._free_rows:
            step.promised += sequence.num_tokens - num_loading
            self._defer(step, sequence)
        else:
            step.barred.add(sequence)

    def _stop_waiting(self, sequence: Sequence) -> None:
        self._queues[sequence.request.background].remove(sequence)
        if self._snapshots:
            self._snapshots.discard(sequence)
        if self._loads:
            self._loads.discard(sequence)

    def _match_if_room(self, sequence: Sequence, promised: int) -> Allocation | None:
        reusable = sequence.keys[: sequence.num_reusable if self._capacity.reuses_prefixes else 0]
        kv = self.cache.match(sequence.namespace, reusable, sequence.max_length)
        while image := self._image_across(sequence, kv.num_computed):
            self.cache.release(kv, reusable)
            kv = self.cache.match(sequence.namespace, reusable[: image.start], sequence.max_length)
        # Leave the others a slot each, or the next step would only undo this.
        spare = len(self.running)
        has_room = self.cache.has_room(kv, sequence.num_tokens, spare, promised)
        if has_room and self._next_image_fits(sequence, kv, spare):
            return kv
        self.cache.release(kv, reusable)
        return None

    def _prefill(self, step: _PartialStep, sequence: Sequence) -> None:
        if not self._next_image_fits(sequence, sequence.kv, spare=len(self.running) - 1):
            step.promised -= sequence.gap
            self._preempt(step, sequence)  # or two such could wait for each other's slots
        elif not self._must_wait(step, sequence):
            self._add_prompt_chunk(step, sequence)

    def _image_across(self, sequence: Sequence, boundary: int) -> ImageSpan | None:
        """The image that must not be cut there, because its tokens attend to each other."""
        images = sequence.request.images if self._capacity.bidirectional_tokens else ()
        return next((image for image in images if image.start < boundary < image.end), None)

    def _next_image_fits(self, sequence: Sequence, kv: Allocation, spare: int) -> bool:
        """False if the next chunk begins with such an image, and there are too few slots for it."""
        image = self._image_across(sequence, kv.num_computed + 1)
        return not image or image.end - image.start <= self.cache.num_available - spare

    def _with_whole_images(self, sequence: Sequence, amount: int) -> int:
        """A chunk goes on to the end of its last image, even past the step's budget. If the slots
        do not allow that, it stops before the image."""
        start = sequence.kv.num_computed
        if not (image := self._image_across(sequence, start + amount)):
            return amount
        fits = image.end - start <= self.cache.num_available - (len(self.running) - 1)
        return (image.end if fits else image.start) - start

    def _must_wait(self, step: _PartialStep, sequence: Sequence) -> bool:
        if step.chunks and self._pacer.must_wait(sequence, self._is_contested(sequence)):
            step.finished.add(sequence.flow)
        return sequence.flow in step.finished

    def _is_contested(self, sequence: Sequence) -> bool:
        """Other tenants' requests are protected from every prompt, and a tenant's own from its
        long ones. To cut short prompts as well would cost a lone tenant throughput."""
        if not self._pacer.is_timed:
            return False
        others = self._shares[False].tenants | self._queues[False].tenants
        if len(others) > (not sequence.request.background):
            return True
        uncached = sequence.num_prompt_tokens - (sequence.cached_tokens or 0)
        is_long = sequence.row >= 0 and uncached > self._capacity.max_batch_tokens
        return is_long and len(self.running) > 1

    def _add_prompt_chunk(self, step: _PartialStep, sequence: Sequence) -> None:
        gap = sequence.gap
        if sequence.request.grammar and sequence.kv.num_computed >= sequence.num_prompt_tokens:
            step.num_jumps += gap > 1
            if step.num_jumps > MAX_JUMPS_PER_STEP:
                gap = 1
        point = self._snapshots.next_point(sequence) if self._snapshots else None
        if point and self.cache.can_snapshot:
            gap = min(gap, point - sequence.kv.num_computed)
        amount = self.cache.fit_chunk(min(gap, step.budget), spare=len(self.running) - 1)
        amount = self._pacer.take(sequence, amount, self._is_contested(sequence))
        amount = self._with_whole_images(sequence, amount)
        if amount < gap:  # the flow's next prompt waits, since it may begin like this one
            step.finished.add(sequence.flow)
        step.promised -= amount
        self._add_chunk(step, sequence, amount)
        if sequence.kv.num_computed == point and self.cache.can_snapshot:
            self.cache.snapshot(sequence.kv, sequence.keys)

    def _add_chunk(self, step: _PartialStep, sequence: Sequence, amount: int) -> None:
        start = sequence.kv.num_computed
        fits = self.cache.allocate(sequence.kv, amount)
        assert fits, "every chunk leaves a slot for each of the other sequences"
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
        step.budget = max(step.budget - amount, 0)
